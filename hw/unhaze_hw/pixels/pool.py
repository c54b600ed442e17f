"""Block statistics: `unhaze.pixels.block_stats`."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from ..parts import delayed, delayed_flag, log2, named, register, select
from .layouts import POINT_BITS, token_layout
from .queue import Queue

BLOCK_SIDE_BITS = 7  # no block is more than 128 pixels a side, nor that on both

# Minima are kept as maxima of the inverse, so that all zeros stand for no pixels.
_PEAKS = data.ArrayLayout(8, 6)


def _summary(count_bits: int) -> data.StructLayout:
    """Of fewer than 2^count_bits pixels."""
    sums = data.ArrayLayout(8 + count_bits, 3)
    return data.StructLayout({"count": count_bits, "sums": sums, "peaks": _PEAKS})


_BLOCK = _summary(2 * BLOCK_SIDE_BITS)
_FINISHED = data.StructLayout({"block": _BLOCK, "first_blocks": 1})

POOL_BUS = wiring.Signature({"row": Out(stream.Signature(1)), "o": Out(stream.Signature(8))})


def _fields(summary: Any) -> list[Any]:
    return [summary.count, *summary.sums, *summary.peaks]


def _merged(first: list[Any], second: list[Any]) -> list[Any]:
    pairs = list(zip(first, second, strict=True))
    return [a + b for a, b in pairs[:4]] + [Mux(a > b, a, b) for a, b in pairs[4:]]


def _assign(targets: list[Any], values: list[Any]) -> list[Any]:
    return [target.eq(value) for target, value in zip(targets, values, strict=True)]


def _registers(layout: data.StructLayout) -> list[Signal]:
    return [register(len(field)) for field in _fields(Signal(layout))]


def _reduced(m: Module, pixels: list[Any], wanted: list[Any], levels: int) -> list[Any]:
    """The summary of the wanted pixels, `1 + levels` cycles later."""
    parts = []
    for pixel, want in zip(pixels, wanted, strict=True):
        values = [delayed(m, Mux(want, value, 0)) for value in (Const(1), *pixel, *(~c for c in pixel))]
        parts.append(values + values[1:4])
    for _ in range(levels):
        pairs = [parts[n : n + 2] for n in range(0, len(parts), 2)]
        parts = [[delayed(m, f) for f in (_merged(*pair) if pair[1:] else pair[0])] for pair in pairs]
    return parts[0] if parts else [Const(0)] * 10


class Pool(wiring.Component):
    """Takes a token a clock while there is `room`, and gives each row of blocks as bytes.

    `row` asks for a row to be written, and says whether it is the frame's first. A block takes 19 cycles.
    """

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(
            {
                "columns": In(POINT_BITS),
                "i": In(token_layout(lanes)),
                "room": Out(1),
                "bus": Out(POOL_BUS),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.finished = finished = Queue(_FINISHED, 256)
        m.d.comb += [self.room.eq(finished.room), self.empty.eq(finished.empty)]
        self.accumulate(m, finished.i)
        self.average(m, finished.o)
        return m

    def accumulate(self, m: Module, finished: Any) -> None:
        """Along the line in registers, then down the frame in memory."""
        token, levels = self.i, log2(self.lanes)
        pixels = list(token.beat.pixels)
        beyond = [named(m, phase.odd_block != token.phases[0].odd_block) for phase in token.phases]
        inside = [used & ~later for used, later in zip(token.used, beyond, strict=False)]
        head = _reduced(m, pixels, inside, levels)
        tail = _reduced(m, pixels[1:], beyond[1:-1], levels)

        valid, prime = (delayed_flag(m, flag, 1 + levels) for flag in (token.valid, token.prime))
        ends = delayed(m, beyond[-1] | token.beat.last, 1 + levels)
        carried, across = (_registers(_summary(BLOCK_SIDE_BITS + 1)) for _ in range(2))
        column = register(POINT_BITS, "column")
        so_far = [named(m, field) for field in _merged(carried, head)]
        with m.If(prime):
            m.d.sync += [*_assign(carried, [0] * 10), column.eq(0)]
        with m.Elif(valid & ends):
            m.d.sync += [*_assign(carried, tail), *_assign(across, so_far), column.eq(column + 1)]
        with m.Elif(valid):
            m.d.sync += _assign(carried, so_far)

        m.submodules.blocks = blocks = memory.Memory(shape=_BLOCK, depth=1 << POINT_BITS, init=[])
        read, write = blocks.read_port(), blocks.write_port()
        top, bottom, first_blocks = (token.line[name] for name in ("top", "bottom", "first_blocks"))
        above, block = register(_BLOCK, "above"), register(_BLOCK, "block")
        fetched = delayed_flag(m, valid & ends)
        summed = delayed_flag(m, fetched, 2)
        m.d.comb += [read.addr.eq(column), read.en.eq(valid & ends)]
        with m.If(delayed(m, top, 2 + levels)):
            m.d.sync += above.as_value().eq(0)
        with m.Elif(fetched):
            m.d.sync += above.eq(read.data)
        m.d.sync += _assign(_fields(block), _merged(_fields(above), [delayed(m, f) for f in across]))
        m.d.comb += [write.en.eq(summed), write.addr.eq(delayed(m, column, 3)), write.data.eq(block)]
        m.d.comb += [
            finished.valid.eq(summed & delayed(m, bottom, 4 + levels)),
            finished.p.block.eq(block),
            finished.p.first_blocks.eq(delayed(m, first_blocks, 4 + levels)),
        ]

    def average(self, m: Module, finished: Any) -> None:
        """Long division, a bit a cycle, which leaves each mean in the low byte of its dividend."""
        bus, block = self.bus, finished.p.block
        dividends = [register(len(total), "dividend") for total in block.sums]
        column, step = Signal(POINT_BITS), register(4, "step")
        means = [dividend[:8] for dividend in dividends]
        channels = [*means, *(~peak for peak in block.peaks[:3]), *block.peaks[3:]]

        with m.If(bus.o.ready):
            m.d.sync += bus.o.valid.eq(0)
        with m.FSM():
            with m.State("load"):
                m.d.comb += [bus.row.valid.eq(finished.valid & (column == 0))]
                with m.If(finished.valid & ((column != 0) | bus.row.ready)):
                    m.d.sync += _assign(dividends, [total + (block.count >> 1) for total in block.sums])
                    m.d.sync += [step.eq(0), column.eq(column + 1)]
                    m.next = "divide"
            with m.State("divide"):
                for dividend in dividends:
                    less = named(m, dividend[7:] - block.count)
                    m.d.sync += dividend.eq(Cat(~less[-1], dividend[:7], Mux(less[-1], dividend[7:], less)))
                m.d.sync += step.eq((step + 1)[:3])
                with m.If(step == 7):
                    m.next = "give"
            with m.State("give"), m.If(~bus.o.valid | bus.o.ready):
                m.d.sync += [bus.o.valid.eq(1), bus.o.payload.eq(select(m, channels, step))]
                m.d.sync += step.eq(step + 1)
                with m.If(step == len(channels) - 1):
                    m.next = "next"
            with m.State("next"):
                m.d.comb += finished.ready.eq(1)
                with m.If(column == self.columns):
                    m.d.sync += column.eq(0)
                m.next = "load"
        m.d.comb += bus.row.payload.eq(finished.p.first_blocks)
