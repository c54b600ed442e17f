"""The store engine's scratchpad side: a tile as a stream of pieces."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program import isa
from unhaze.program.target import CoreConfig

from ..parts import WORD_BITS, chosen, delayed, log2, named, register, struct
from .convolver import borrow_members
from .cursor import follow_runs


class Storer(wiring.Component):
    """Gives a piece a cycle. A read can cost the array a cycle, so it takes a word from every bank."""

    def __init__(self, config: CoreConfig) -> None:
        self.banks, self.piece_words = config.banks, isa.words_per_cycle(config.bus_bytes)
        piece = data.StructLayout({"data": self.piece_words * WORD_BITS, "plane": 12})
        super().__init__(
            {
                "instruction": In(struct(isa.TRANSFER)),
                "start": In(1),
                "busy": Out(1),
                "borrow": Out(wiring.Signature(borrow_members(config.banks))),
                "o": Out(stream.Signature(piece)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job, request, bank_bits = self.instruction, self.borrow.request, log2(self.banks)
        served = named(m, request & self.borrow.granted)
        columns, plane, rows = register(14), register(12), register(14)  # columns are counted less one
        reading, claimed, landed, leaving = Signal(), Signal(), Signal(), Signal()
        ends_run = named(m, columns[bank_bits:] == 0)
        ends_row = named(m, ends_run & (plane == delayed(m, job.planes - 1)))
        address = follow_runs(m, job, self.start, served, self.banks, ends_run, ends_row)
        m.d.comb += [
            self.borrow.address.eq(address),
            self.busy.eq(reading | claimed | leaving | self.o.valid),
        ]

        batch = data.StructLayout({"final": bank_bits, "plane": 12})
        coming, going = register(batch), register(batch)
        m.d.sync += request.eq(reading & ~claimed & ~served)
        with m.If(served):
            m.d.sync += [claimed.eq(1), coming.plane.eq(plane), coming.final.eq(Mux(ends_run, columns, -1))]
            m.d.sync += columns.eq(Mux(ends_run, job.columns - 1, columns - self.banks))
            with m.If(ends_row):
                m.d.sync += [plane.eq(0), rows.eq(rows - 1), reading.eq(rows[1:] != 0)]
            with m.Elif(ends_run):
                m.d.sync += plane.eq(plane + 1)
        with m.If(self.start):
            m.d.sync += [reading.eq(1), columns.eq(job.columns - 1), plane.eq(0), rows.eq(job.rows)]

        # One batch lands while the one before it leaves.
        landing, held = ([register(WORD_BITS) for _ in range(self.banks)] for _ in range(2))
        with m.If(self.borrow.arrived):
            m.d.sync += [
                landed.eq(1),
                *(old.eq(new) for old, new in zip(landing, self.borrow.words, strict=True)),
            ]
        index = register(bank_bits)
        pairs = delayed(m, job.piece_bytes > isa.LANES)
        advances = named(m, ~self.o.valid | self.o.ready)
        at_final = Mux(pairs, index[1:] == going.final[1:], index == going.final)
        finishes = named(m, advances & at_final)
        piece = [chosen(m, held[n :: n + 1], index[n:]) for n in range(self.piece_words)]
        with m.If(advances):
            m.d.sync += [
                self.o.valid.eq(leaving),
                self.o.p.data.eq(Cat(piece)),
                self.o.p.plane.eq(going.plane),
            ]
            m.d.sync += index.eq(index + 1 + pairs)
        with m.If(~leaving | finishes):
            m.d.sync += [old.eq(new) for old, new in zip(held, landing, strict=True)]
            m.d.sync += [leaving.eq(landed), going.eq(coming), index.eq(0)]
            with m.If(landed):
                m.d.sync += [landed.eq(0), claimed.eq(0), request.eq(reading)]
        return m
