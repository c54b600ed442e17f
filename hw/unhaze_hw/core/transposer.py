"""Nine words in, nine words out, with pixels and channels exchanged."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.isa import ADDRESS_BITS, LANES

from ..parts import WORD_BITS, byte, register, select


class Transposer(wiring.Component):
    """Byte `n` of the `k`th word out is byte `k` of the `n`th word in.

    A square is complete after nine words, or early at one marked `last`. The next square fills
    while it leaves, from the `address` that came with its words, `stride` apart.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(
                    stream.Signature(
                        data.StructLayout({"word": WORD_BITS, "address": ADDRESS_BITS, "last": 1})
                    )
                ),
                "o": Out(stream.Signature(data.StructLayout({"word": WORD_BITS, "address": ADDRESS_BITS}))),
                "stride": In(ADDRESS_BITS),
                "completes": Out(1),  # the word on offer ends a square
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        filling, leaving = ([register(WORD_BITS) for _ in range(LANES)] for _ in range(2))
        filled, sent, full = Signal(range(LANES)), Signal(range(LANES)), Signal()
        first_address, address = register(ADDRESS_BITS), register(ADDRESS_BITS)
        columns = [Cat(byte(word, lane) for word in leaving) for lane in range(LANES)]

        m.d.comb += [
            self.completes.eq(self.i.p.last | (filled == LANES - 1)),
            self.i.ready.eq(~full | ~self.o.valid),
            self.o.p.word.eq(select(m, columns, sent)),
            self.o.p.address.eq(address),
            self.busy.eq(full | self.o.valid),
        ]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [sent.eq(sent + 1), address.eq(address + self.stride)]
            m.d.sync += self.o.valid.eq(sent != LANES - 1)
        with m.If(~self.o.valid):
            m.d.sync += [old.eq(new) for old, new in zip(leaving, filling, strict=True)]
            m.d.sync += [self.o.valid.eq(full), full.eq(0), sent.eq(0), address.eq(first_address)]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [filled.eq(filled + 1), first_address.eq(self.i.p.address)]
            for index, word in enumerate(filling):
                with m.If(filled == index):
                    m.d.sync += word.eq(self.i.p.word)
            with m.If(self.completes):
                m.d.sync += [filled.eq(0), full.eq(1)]
        return m
