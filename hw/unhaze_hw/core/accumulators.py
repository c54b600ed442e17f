"""Sums a block's steps, then hands the block to the epilogue a few pixels at a time."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unhaze.graph import ACCUMULATOR_BITS
from unhaze.program import isa
from unhaze.program.target import CoreConfig

from ..parts import byte, chosen, connect_all, delayed, delayed_flag, named, register, select, struct
from .array import TWO_SUMS
from .drain import DUE
from .sequencer import MARKS
from .totals import ORDERS, Base, Totals

HEADER_INPUTS = isa.FACTOR_INPUT + isa.FACTOR_BITS // 8

SCALING = data.StructLayout(
    {"bias": signed(ACCUMULATOR_BITS), "shift": 5, "negative_shift": 5, "factor": signed(isa.FACTOR_BITS)}
)


def chunk_members(pixels: int) -> dict[str, wiring.Member]:
    """Nine channels of a few pixels."""
    return {
        "sums": Out(signed(ACCUMULATOR_BITS)).array(pixels, isa.LANES),
        "operands": Out(8).array(pixels, isa.LANES),
        "scaling": Out(SCALING).array(isa.LANES),
    }


class Accumulators(wiring.Component):
    """Takes a step in every cycle, with no flow control: the sequencer keeps blocks far enough apart.

    `header[i]` says that `weights[i]` is a pass's header. It is kept until that pass's first block
    is complete, when `header_used` pulses. `o` is the chunk that was `due` a cycle before.
    """

    LEAD = 1  # cycles by which a step comes before its sums

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        super().__init__(
            {
                "valid": In(1),
                "marks": In(MARKS),
                "step": In(struct(isa.STEP)),
                "sums": In(TWO_SUMS).array(config.pixels, isa.LANES),
                "header": In(HEADER_INPUTS),
                "weights": In(8 * isa.OUTPUTS).array(HEADER_INPUTS),
                "header_used": Out(1),
                "due": In(DUE),
                "o": Out(wiring.Signature(chunk_members(config.epilogue_pixels))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        complete = delayed_flag(m, self.valid & self.marks.last)
        m.d.sync += self.header_used.eq(complete & delayed(m, self.marks.opens_pass))
        pixels = self._accumulate(m, complete)
        scaling = self._scaling(m)
        upper, chunk = self.due.upper, self.due.chunk

        width = self.config.epilogue_pixels
        chunks = isa.ceil_div(self.config.pixels, width)
        index = named(m, Cat(upper, chunk[: (chunks - 1).bit_length()]))
        for lane in range(isa.LANES):
            outputs = (lane, isa.LANES + lane)
            m.d.sync += self.o.scaling[lane].eq(select(m, [scaling[output] for output in outputs], upper))
            for pixel in range(width):
                held = [Cat(each.sums[n], each.operands[n]) for each in pixels[pixel::width] for n in outputs]
                port = Cat(self.o.sums[pixel][lane], self.o.operands[pixel][lane])
                m.d.comb += port.eq(delayed(m, chosen(m, held, index)))
        return m

    def _accumulate(self, m: Module, complete: Value) -> list[Totals]:
        step, first, below = self.step, self.marks.first, register(1)
        takes_operand = step.action >= isa.Action.OPERAND
        orders = Signal(ORDERS)
        m.d.comb += [
            orders.adds.eq(self.valid & ~takes_operand),
            orders.begins.eq(self.valid & first),
            orders.replaces.eq(step.action == isa.Action.OPERAND),
            orders.takes.eq(self.valid & takes_operand),
            orders.upper.eq(step.upper),
            orders.hands_over.eq(complete),
        ]
        with m.If(orders.adds):
            m.d.sync += below.eq(step.below)
        with m.If(first):
            m.d.comb += orders.base.eq(Base.ZERO)
        with m.Elif((step.below != below) & self.config.winograd):
            m.d.comb += orders.base.eq(Base.OTHER_ROW)
        with m.Else():
            m.d.comb += orders.base.eq(Mux(step.action == isa.Action.SHIFT_ADD, Base.SHIFTED, Base.TOTAL))

        pixels = [Totals(self.config.winograd) for _ in self.sums]
        for number, (totals, sums) in enumerate(zip(pixels, self.sums, strict=True)):
            m.submodules[f"pixel{number}"] = totals
            m.d.comb += totals.orders.eq(orders)
            connect_all(m, totals.i, sums)
        return pixels

    def _scaling(self, m: Module) -> list[Value]:
        """Each output's bias and shifts, for the block that is being handed over."""
        waiting = [register(8 * isa.OUTPUTS) for _ in range(HEADER_INPUTS)]
        for lane, held in enumerate(waiting):
            with m.If(self.header[lane]):
                m.d.sync += held.eq(self.weights[lane])
        scaling = [register(SCALING) for _ in range(isa.OUTPUTS)]
        with m.If(self.header_used):
            for output, held in enumerate(scaling):
                m.d.sync += [
                    held.bias.eq(Cat(byte(part, output) for part in waiting[: isa.SHIFT_INPUT])),
                    held.shift.eq(byte(waiting[isa.SHIFT_INPUT], output)),
                    held.negative_shift.eq(byte(waiting[isa.NEGATIVE_SHIFT_INPUT], output)),
                ]
                if self.config.side_reads:
                    m.d.sync += held.factor.eq(
                        Cat(byte(part, output) for part in waiting[isa.FACTOR_INPUT :])
                    )
        return scaling
