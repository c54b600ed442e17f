"""The loops of a CONVOLVE: passes, rows, blocks of pixels, steps."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa

from ..parts import delayed, delayed_flag, named, register, struct

CONTROL_DELAY = 2  # from a row's number to its control word

# What the accumulators and the epilogue need to know of a step's block.
MARKS = data.StructLayout(
    {"first": 1, "last": 1, "opens_pass": 1, "both": 1, "lone": 1, "pixels": 6}
    | dict.fromkeys(("target", "side_offset"), isa.ADDRESS_BITS)
)


class Sequencer(wiring.Component):
    """Names one row of the weight memory in each cycle, unless told to `pause` while it `can_pause`.

    It cannot after a step that is `tied` to the next, nor after a cycle in which it `runs_on`.
    A block's last step is held back until the epilogue will have finished the block before.
    The next `header` is read only once `header_used` says that the last one has been taken up.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "instruction": In(struct(isa.CONVOLVE)),
                "start": In(1),
                "busy": Out(1),
                "pause": In(1),
                "can_pause": Out(1, init=1),
                "tied": In(1),
                "runs_on": In(1),
                "header_used": In(1),
                "row": Out(12),
                "control": In(8 * isa.CONTROL_BYTES),
                "header": Out(1),
                "step": Out(1),
                "marks": Out(MARKS),
                "source": Out(isa.ADDRESS_BITS),
                "x": Out(14),
                "y": Out(14),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job, marks = self.instruction, self.marks
        header = struct(isa.PASS)(self.control[: isa.PASS.bits])
        first_row, passes, both, opens_pass = register(12), register(10), register(1), register(1)
        row_source, row_target, target, side_offset = (register(isa.ADDRESS_BITS) for _ in range(4))
        # These count down to below zero, so that each test is one register: their sign.
        steps, first_steps, rows, columns = (register(signed(bits)) for bits in (13, 13, 15, 15))
        cooldown, period = Signal(signed(9), init=-1), register(signed(9))
        cool, last_row, ends_row = cooldown[-1], rows[-1], columns[-1]
        header_waiting, header_arrived = Signal(), delayed_flag(m, self.header, CONTROL_DELAY)
        carried = delayed(m, (job.columns - job.block)[:14])
        target_row = delayed(m, Mux(job.paired, job.target_row << 1, job.target_row)[: isa.ADDRESS_BITS])
        m.d.sync += self.can_pause.eq(~(self.step & self.tied) & ~self.runs_on)

        m.d.comb += [
            marks.last.eq(steps[-1]),
            marks.first.eq(self.row == first_row),
            marks.lone.eq(job.odd & last_row),
            marks.both.eq(both & (job.paired | ~marks.lone)),
            marks.pixels.eq(job.block + Mux(ends_row & (last_row | ~job.wrap), columns[:6] + 1, 0)),
            marks.opens_pass.eq(opens_pass),
            marks.target.eq(target),
            marks.side_offset.eq(side_offset),
        ]
        with m.If(~cool):
            m.d.sync += cooldown.eq(cooldown - 1)
        with m.If(self.header_used):
            m.d.sync += header_waiting.eq(0)

        first_columns = delayed(m, job.columns - job.block - 1)

        def begin_row(source: Value, first_target: Value) -> None:
            source, first_target = named(m, source), named(m, first_target)
            m.d.sync += [row_source.eq(source), self.source.eq(source), self.x.eq(job.x)]
            m.d.sync += [row_target.eq(first_target), target.eq(first_target), columns.eq(first_columns)]

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.sync += [self.row.eq(job.weight_row), passes.eq(job.passes)]
                m.d.sync += side_offset.eq(job.side_offset)
                with m.If(self.start):
                    m.next = "ask"
            with m.State("ask"), m.If(~header_waiting):
                m.d.comb += self.header.eq(1)
                m.d.sync += [header_waiting.eq(1), self.row.eq(self.row + 1), first_row.eq(self.row + 1)]
                m.next = "read"
            with m.State("read"):
                m.d.sync += [count.eq(header.steps - 2) for count in (steps, first_steps)]
                m.d.sync += [period.eq(header.period - 2), both.eq(header.both), opens_pass.eq(1)]
                m.d.sync += [rows.eq(job.rows - 2), self.y.eq(job.y)]
                begin_row(job.source, job.target + header.offset)
                with m.If(header_arrived):
                    m.next = "run"
            with m.State("run"), m.If(~(self.pause & self.can_pause) & (~marks.last | cool)):
                m.d.comb += self.step.eq(1)
                m.d.sync += [self.row.eq(self.row + 1), steps.eq(steps - 1)]
                with m.If(marks.last):
                    m.d.sync += [cooldown.eq(period), steps.eq(first_steps), opens_pass.eq(0)]
                    m.d.sync += [columns.eq(columns - job.block), target.eq(target + job.target_step)]
                    m.d.sync += [self.source.eq(self.source + job.x_step), self.x.eq(self.x + job.x_step)]
                    with m.If(ends_row):
                        m.d.sync += [rows.eq(rows - 1), self.y.eq(self.y + job.y_step)]
                    with m.If(ends_row & job.wrap):
                        m.d.sync += [columns.eq(columns + carried), self.x.eq(self.x - carried)]
                    with m.Elif(ends_row):
                        begin_row(row_source + job.source_row, row_target + target_row)
                    with m.If(~ends_row | ~last_row):
                        m.d.sync += self.row.eq(first_row)
                    with m.Else():
                        m.d.sync += [passes.eq(passes - 1), side_offset.eq(side_offset + job.side_pass)]
                        with m.If(passes[1:] != 0):
                            m.next = "ask"
                        with m.Else():
                            m.next = "idle"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m
