"""From chunks of sums to scratchpad words: requantisation, then the table."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unhaze import isa

from ..parts import WORD_BITS, byte, delayed, struct
from .accumulators import chunk_members
from .requantiser import Requantiser
from .scratchpad import write_members

TABLE_WRITE = data.StructLayout({"valid": 1, "index": 8, "word": WORD_BITS})


class Epilogue(wiring.Component):
    """Takes a chunk in every cycle, and writes it `DELAY` cycles later. Each channel has its own table."""

    DELAY = Requantiser.DELAY + 3

    def __init__(self, pixels: int) -> None:
        super().__init__(
            {
                "instruction": In(struct(isa.CONVOLVE)),
                "i": In(wiring.Signature(chunk_members(pixels))),
                "table": In(TABLE_WRITE),
                "o": Out(wiring.Signature(write_members(pixels))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job = self.instruction
        high_bytes = delayed(m, self.i.high_bytes, Requantiser.DELAY)
        results: list[list[Signal]] = [[] for _ in self.o.words]
        for lane, scaling in enumerate(self.i.scaling):
            shift, negative_shift = (
                delayed(m, field, Requantiser.SHIFT_DELAY)
                for field in (scaling.shift, scaling.negative_shift)
            )
            for pixel, word in enumerate(results):
                m.submodules[f"lane{pixel}_{lane}"] = unit = Requantiser()
                m.d.comb += [
                    unit.sum.eq(self.i.sums[pixel][lane]),
                    unit.operand.eq(self.i.operands[pixel][lane]),
                    unit.bias.eq(scaling.bias),
                    unit.shift.eq(shift),
                    unit.negative_shift.eq(negative_shift),
                    unit.gated.eq(job.gated),
                    unit.gate_unsigned.eq(job.gate_unsigned),
                    unit.low.eq(job.low),
                    unit.high.eq(job.high),
                ]
                value = delayed(m, Mux(high_bytes, byte(unit.o, 1), byte(unit.o, 0)))
                word.append(delayed(m, Mux(job.lookup, self._looked_up(m, value, lane), delayed(m, value))))

        place = self.o.place
        m.d.comb += [port.eq(Cat(word)) for port, word in zip(self.o.words, results, strict=True)]
        m.d.comb += [
            place.valid.eq(1),
            place.p.address.eq(delayed(m, self.i.address, self.DELAY)),
            place.p.enable.eq(delayed(m, self.i.enable, self.DELAY)),
            place.p.scatter.eq(job.scatter),
        ]
        return m

    def _looked_up(self, m: Module, value: Any, lane: int) -> Any:
        table = memory.Memory(shape=8, depth=isa.TABLE_ENTRIES, init=[], attrs={"ram_style": "distributed"})
        m.submodules += table
        write, read = table.write_port(), table.read_port(domain="comb")
        m.d.comb += [
            write.en.eq(self.table.valid),
            write.addr.eq(self.table.index),
            write.data.eq(byte(self.table.word, lane)),
            read.addr.eq(value),
        ]
        return delayed(m, read.data)
