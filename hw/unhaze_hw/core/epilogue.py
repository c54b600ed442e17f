"""From chunks of sums to scratchpad words: the gate, requantisation, then the table."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa
from unhaze.program.target import CoreConfig

from ..parts import WORD_BITS, byte, delayed, delayed_briskly, struct
from .accumulators import chunk_members
from .drain import place_layout
from .gate import Gate
from .requantiser import Requantiser
from .scratchpad import write_members

TABLE_WRITE = data.StructLayout({"valid": 1, "index": 8, "word": WORD_BITS})


class Epilogue(wiring.Component):
    """Takes a chunk in every cycle, and writes it `delay` cycles later. Each channel has its own table."""

    def __init__(self, config: CoreConfig) -> None:
        self.config, pixels = config, config.epilogue_pixels
        self.gates = [Gate(pixels, config.double_clock) for _ in range(isa.LANES)]
        self.delay = self.gates[0].delay + Requantiser.DELAY + 3
        super().__init__(
            {
                "instruction": In(struct(isa.CONVOLVE)),
                "i": In(wiring.Signature(chunk_members(pixels))),
                "place": In(place_layout(pixels)),
                "side_words": In(WORD_BITS).array(pixels),
                "table": In(TABLE_WRITE),
                "o": Out(wiring.Signature(write_members(pixels))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job = self.instruction
        high_bytes = delayed(m, self.place.high_bytes, self.delay - 3)
        truncates = delayed(m, job.carry)
        results: list[list[Signal]] = [[] for _ in self.o.words]
        for lane, (gate, scaling) in enumerate(zip(self.gates, self.i.scaling, strict=True)):
            m.submodules[f"gate{lane}"] = gate
            m.d.comb += [
                gate.bias.eq(scaling.bias),
                gate.factor.eq(scaling.factor if self.config.side_reads else 0),
                gate.gated.eq(job.gated),
                gate.is_unsigned.eq(job.unsigned_operands),
            ]
            shift, negative_shift = (  # by 16 for the high half of a carried sum
                delayed_briskly(m, Cat(field[:4], field[4] | self.place.high_half), gate.delay)
                for field in (scaling.shift, scaling.negative_shift)
            )
            units = [Requantiser() for _ in results]
            entries = self._looked_up(m, [byte(unit.o, 0) for unit in units], lane)
            for pixel, (word, unit) in enumerate(zip(results, units, strict=True)):
                m.submodules[f"lane{pixel}_{lane}"] = unit
                m.d.comb += [
                    gate.sums[pixel].eq(self.i.sums[pixel][lane]),
                    gate.operands[pixel].eq(self._operand(pixel, lane)),
                    unit.i.eq(gate.o[pixel]),
                    unit.shift.eq(shift),
                    unit.negative_shift.eq(negative_shift),
                    unit.low.eq(job.low),
                    unit.high.eq(job.high),
                    unit.truncates.eq(truncates),
                ]
                value = delayed(m, Mux(high_bytes, byte(unit.o, 1), byte(unit.o, 0)))
                word.append(delayed(m, Mux(job.lookup, entries[pixel], delayed(m, value))))

        place = self.o.place
        m.d.comb += [port.eq(Cat(word)) for port, word in zip(self.o.words, results, strict=True)]
        m.d.comb += [
            place.valid.eq(1),
            place.p.address.eq(delayed_briskly(m, self.place.address, self.delay)),
            place.p.enable.eq(delayed_briskly(m, self.place.enable, self.delay)),
            place.p.scatter.eq(job.scatter),
        ]
        return m

    def _operand(self, pixel: int, lane: int) -> Value:
        job, stepped = self.instruction, self.i.operands[pixel][lane]
        if not self.config.side_reads:
            return stepped
        return Mux(job.side, byte(self.side_words[pixel], lane) ^ job.unsigned_operands << 7, stepped)

    def _looked_up(self, m: Module, values: list[Value], lane: int) -> list[Value]:
        """Two cycles later. Two pixels share a block RAM, which is filled through the first one's port."""
        entries = []
        for first in range(0, len(values), 2):
            table = memory.Memory(shape=8, depth=isa.TABLE_ENTRIES, init=[], attrs={"ram_style": "block"})
            m.submodules += table
            write = table.write_port()
            m.d.comb += [
                write.en.eq(self.table.valid),
                write.addr.eq(Mux(self.table.valid, self.table.index, values[first])),
                write.data.eq(byte(self.table.word, lane)),
            ]
            for address in (write.addr, *values[first + 1 : first + 2]):
                read = table.read_port()
                m.d.comb += read.addr.eq(address)
                entries.append(delayed(m, read.data))
        return entries
