"""The compute engine: sequencer, window, array, accumulators and epilogue, lined up in time."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa
from unhaze.program.target import CoreConfig

from ..parts import WORD_BITS, connect_all, delayed, delayed_briskly, delayed_flag, named, register, struct
from .accumulators import HEADER_INPUTS, Accumulators
from .array import MultiplierArray
from .drain import Drain
from .epilogue import TABLE_WRITE, Epilogue
from .scratchpad import read_delay, side_delay, side_members, write_members
from .sequencer import CONTROL_DELAY, MARKS, Sequencer
from .window import Window


def borrow_members(banks: int) -> dict[str, wiring.Member]:
    """Takes a port of the scratchpad for a cycle, once `granted`. `arrived` pulses with the `words`."""
    asking = {"request": Out(1), "address": Out(isa.ADDRESS_BITS), "granted": In(1)}
    return asking | {"arrived": In(1), "words": In(WORD_BITS).array(banks)}


class Convolver(wiring.Component):
    """Runs one CONVOLVE. `busy` falls when its last result is in the scratchpad."""

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        self.window = Window(config)
        self.array = MultiplierArray(config.pixels, config.double_clock, config.winograd)
        self.array_time = CONTROL_DELAY + self.window.delay
        self.weight_delays = [self.array_time + self.array.weight_delay(lane) for lane in range(isa.LANES)]
        super().__init__(
            {
                "instruction": In(struct(isa.CONVOLVE)),
                "start": In(1),
                "busy": Out(1),
                "row": Out(12),
                "tied": In(1),
                "control": In(8 * isa.CONTROL_BYTES),
                "weights": In(8 * isa.OUTPUTS).array(isa.LANES),
                "address": Out(isa.ADDRESS_BITS),
                "words": In(WORD_BITS).array(config.banks),
                "borrow": In(wiring.Signature(borrow_members(config.banks))),
                "side": Out(wiring.Signature(side_members(config.banks))),
                "table": In(TABLE_WRITE),
                "result": Out(wiring.Signature(write_members(config.epilogue_pixels))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sequencer = sequencer = Sequencer()
        m.submodules.window = window = self.window
        m.submodules.array = array = self.array
        m.submodules.accumulators = accumulators = Accumulators(self.config)
        m.submodules.epilogue = epilogue = Epilogue(self.config)
        m.submodules.drain = drain = Drain(self.config.epilogue_pixels)
        m.d.comb += [part.instruction.eq(self.instruction) for part in (sequencer, window, drain, epilogue)]

        step = struct(isa.STEP)(self.control[: isa.STEP.bits])
        sums_time = self.array_time + array.delay
        # The drain runs ahead of the accumulators, so that the side reads arrive with the sums.
        lead = side_delay(self.config)
        self._share_ports(m, sequencer, drain, lead + epilogue.delay)
        valid, marks = self._marked(m, sequencer, step)
        marks_time = CONTROL_DELAY + 1
        adding_time = sums_time - Accumulators.LEAD
        m.d.comb += [
            sequencer.start.eq(self.start),
            sequencer.tied.eq(self.tied if self.config.winograd else 0),
            sequencer.control.eq(self.control),
            sequencer.header_used.eq(accumulators.header_used),
            self.row.eq(sequencer.row),
            window.step.eq(step),
            window.source.eq(delayed(m, sequencer.source, CONTROL_DELAY)),
            window.x.eq(delayed(m, sequencer.x, CONTROL_DELAY)),
            window.y.eq(delayed(m, sequencer.y, CONTROL_DELAY)),
            array.inputs.eq(delayed_briskly(m, step.inputs, window.delay)),
            array.role.eq(delayed_briskly(m, step.role, window.delay)),
            accumulators.valid.eq(delayed_flag(m, valid, adding_time - marks_time)),
            accumulators.marks.eq(delayed_briskly(m, marks, adding_time - marks_time)),
            accumulators.step.eq(delayed_briskly(m, step, adding_time - CONTROL_DELAY)),
            drain.last.eq(delayed_flag(m, valid & marks.last, sums_time - lead - marks_time)),
            drain.marks.eq(delayed_briskly(m, marks, sums_time - lead - marks_time)),
            accumulators.due.eq(delayed_briskly(m, drain.due, lead)),
            epilogue.place.eq(delayed(m, drain.place, lead)),
            epilogue.table.eq(self.table),
        ]
        for lane in range(HEADER_INPUTS):
            m.d.comb += accumulators.header[lane].eq(
                delayed_flag(m, sequencer.header, self.weight_delays[lane])
            )
        for sinks, sources in (
            (window.words, self.words),
            (epilogue.side_words, self.side.words[: self.config.epilogue_pixels]),
            (array.window, window.o),
            (array.weights, self.weights),
            (accumulators.weights, self.weights[:HEADER_INPUTS]),
            (accumulators.sums, array.sums),
        ):
            connect_all(m, sinks, sources)
        wiring.connect(m, accumulators.o, epilogue.i)
        wiring.connect(m, epilogue.o, wiring.flipped(self.result))

        # Cycles until the last chunk reaches the scratchpad, or until the last step reaches the drain.
        latency = max(lead + epilogue.delay, sums_time - lead) + 1
        in_flight = Signal(range(latency + 1))
        with m.If(sequencer.busy | drain.busy):
            m.d.sync += in_flight.eq(latency)
        with m.Elif(in_flight != 0):
            m.d.sync += in_flight.eq(in_flight - 1)
        m.d.comb += self.busy.eq(sequencer.busy | (in_flight != 0))
        return m

    def _share_ports(self, m: Module, sequencer: Sequencer, drain: Drain, result_delay: int) -> None:
        """A borrower gets the side port if that is idle, and otherwise stops the array for a cycle."""
        borrow, job, config = self.borrow, self.instruction, self.config
        result_is_near = delayed(m, drain.place.enable.any(), result_delay - 2)
        side_is_idle = named(m, ~result_is_near & ~job.side & config.side_reads)
        offers_side = delayed_flag(m, side_is_idle)
        by_side = delayed_flag(m, borrow.request & offers_side)
        by_main = delayed_flag(m, borrow.request & sequencer.can_pause, CONTROL_DELAY + 1)
        from_side = delayed_flag(m, by_side, side_delay(config))
        m.d.comb += [
            sequencer.pause.eq(borrow.request),
            sequencer.runs_on.eq(side_is_idle),
            borrow.granted.eq(offers_side | sequencer.can_pause),
            self.address.eq(Mux(by_main, delayed(m, borrow.address, CONTROL_DELAY + 1), self.window.address)),
            self.side.address.eq(Mux(by_side, delayed(m, borrow.address), drain.side)),
            self.side.enable.eq(Mux(by_side, -1, Mux(job.side, drain.place.enable, 0))),
            borrow.arrived.eq(from_side | delayed_flag(m, by_main, read_delay(config))),
        ]
        words = (Mux(from_side, *pair) for pair in zip(self.side.words, self.words, strict=True))
        connect_all(m, borrow.words, words if config.side_reads else self.words)

    def _marked(self, m: Module, sequencer: Sequencer, step: data.View) -> tuple[Value, data.View]:
        """Whether there is a step, and its marks, a cycle after its control word.

        From here on, the second row of a pair is a block of its own, which ends where it is handed over.
        """
        valid = delayed_flag(m, sequencer.step, CONTROL_DELAY)
        early, marks = MARKS(delayed(m, sequencer.marks, CONTROL_DELAY)), register(MARKS)
        m.d.sync += marks.eq(early)
        if self.config.winograd:
            handed = Signal()
            with m.If(valid):
                m.d.sync += handed.eq((handed | step.hands_over) & ~early.last)
            m.d.sync += [
                marks.opens_pass.eq(early.opens_pass & ~handed),
                marks.last.eq(early.last | step.hands_over),
                marks.target.eq(early.target + Mux(step.hands_over, self.instruction.target_row, 0)),
                marks.pixels.eq(Mux(step.hands_over & early.lone, 0, early.pixels)),
            ]
        return delayed_flag(m, valid), marks
