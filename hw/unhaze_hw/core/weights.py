"""The weight memory, and what fills it."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa
from unhaze.program.target import CoreConfig

from ..parts import delayed, delayed_flag, named, register, struct
from .sequencer import CONTROL_DELAY


class Filler(wiring.Component):
    """Gathers an instruction's `beats` into rows, except while it must `wait`.

    `nearly` says that at most two of a row's beats are to come. In the cycle after the last,
    `complete` says that `data` is to be written to `row`.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.bus_bytes = config.bus_bytes
        super().__init__(
            {
                "instruction": In(struct(isa.TRANSFER)),
                "start": In(1),
                "beats": In(stream.Signature(8 * config.bus_bytes)),
                "wait": In(1),
                "nearly": Out(1),
                "complete": Out(1),
                "row": Out(range(config.weight_rows)),
                "data": Out(8 * isa.weight_row_bytes(config.bus_bytes)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count = isa.weight_row_bytes(self.bus_bytes) // self.bus_bytes
        beats = [register(8 * self.bus_bytes) for _ in range(count)]
        arrived = Signal(range(count))
        last, taken = arrived == count - 1, self.beats.valid & self.beats.ready
        m.d.comb += [
            self.beats.ready.eq(~self.wait),
            self.nearly.eq(arrived >= count - 2),
            self.complete.eq(delayed_flag(m, taken & last)),
            self.data.eq(Cat(beats)),
        ]
        with m.If(taken):
            m.d.sync += [
                beat.eq(new) for beat, new in zip(beats, [*beats[1:], self.beats.payload], strict=True)
            ]
            m.d.sync += arrived.eq(Mux(last, 0, arrived + 1))
        m.d.sync += self.row.eq(self.row + self.complete)
        with m.If(self.start):
            m.d.sync += [self.row.eq(self.instruction.pad), arrived.eq(0)]
        return m


class WeightMemory(wiring.Component):
    """Its `fillers` write a whole row at a time: one for WEIGHTS, and perhaps one for LOAD_WEIGHTS.

    `control` follows `row` by `CONTROL_DELAY` cycles, and `weights[i]` by `delays[i]`.
    Reading each input's RAM later is far cheaper than holding its 18 bytes back.
    `tied` says at once that the next step must follow this one with no gap, as its role requires.
    """

    def __init__(self, config: CoreConfig, delays: list[int]) -> None:
        self.config, self.delays = config, delays
        self.fillers = [Filler(config) for _ in range(1 + config.second_weight_port)]
        super().__init__(
            {
                "row": In(12),
                "tied": Out(1),
                "control": Out(8 * isa.CONTROL_BYTES),
                "weights": Out(8 * isa.OUTPUTS).array(isa.LANES),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules += self.fillers
        first, *others = self.fillers
        complete, row, data = first.complete, first.row, first.data
        for second in others:
            # They must not write together. Neither waits for the other's data, which might be behind its own.
            close = first.nearly & second.nearly
            m.d.sync += [first.wait.eq(close & ~first.beats.valid), second.wait.eq(close & first.beats.valid)]
            complete = complete | second.complete
            row, data = (
                Mux(second.complete, second.row, row),
                named(m, Mux(second.complete, second.data, data)),
            )

        if self.config.winograd:
            role = struct(isa.STEP)(data[8 * isa.WEIGHT_BYTES :][: isa.STEP.bits]).role
            attrs = {"ram_style": "distributed"}
            m.submodules.ties = ties = memory.Memory(
                shape=1, depth=self.config.weight_rows, init=[], attrs=attrs
            )
            write, read = ties.write_port(), ties.read_port(domain="comb")
            m.d.comb += [write.en.eq(complete), write.addr.eq(row), write.data.eq(role[:2].any())]
            m.d.comb += [read.addr.eq(self.row), self.tied.eq(read.data)]

        offset = 0
        for port, delay in zip([*self.weights, self.control], [*self.delays, CONTROL_DELAY], strict=True):
            ram = memory.Memory(shape=len(port), depth=self.config.weight_rows, init=[])
            m.submodules += ram
            write, read = ram.write_port(), ram.read_port()
            m.d.comb += [
                write.en.eq(complete),
                write.addr.eq(row),
                write.data.eq(data[offset : offset + len(port)]),
                read.addr.eq(delayed(m, self.row, delay - CONTROL_DELAY)),
                port.eq(delayed(m, read.data)),
            ]
            offset += len(port)
        return m
