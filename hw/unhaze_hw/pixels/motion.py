"""Where the scene has changed: `unhaze.pixels.moved`."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from unhaze.pixels import CUT_SHARE, GRID_LIMIT, MOTION_LEVELS

from ..parts import delayed, delayed_flag, named
from .layouts import PIXEL, POINT_BITS

_COMPARED = 4  # cycles from a mean to its verdict


class Motion(wiring.Component):
    """Takes a row of statistics, three bytes a clock, and then the same row of the `newer` frame.

    Then `moved` answers for `column`, a cycle later. `cut` is for all rows since the reset,
    or since the last `mark` before a `restore`.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(PIXEL),
                "valid": In(1),
                "last": In(1),
                "newer": In(1),
                "column": In(POINT_BITS),
                "moved": Out(1),
                "mark": In(1),
                "restore": In(1),
                "cut": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.means = means = memory.Memory(shape=PIXEL, depth=GRID_LIMIT, init=[])
        m.submodules.verdicts = verdicts = memory.Memory(shape=1, depth=GRID_LIMIT, init=[])
        third, column = Signal(3, init=1), Signal(POINT_BITS)
        with m.If(self.valid):
            m.d.sync += [third.eq(third.rotate_left(1)), column.eq(Mux(self.last, 0, column + third[-1]))]
        is_mean = named(m, self.valid & third[0])

        older, keep = means.read_port(), means.write_port()
        m.d.comb += [older.addr.eq(column), older.en.eq(is_mean & self.newer)]
        m.d.comb += [keep.addr.eq(column), keep.data.eq(self.i), keep.en.eq(is_mean & ~self.newer)]
        changes = [
            delayed(m, delayed(m, a, 2) - delayed(m, b)) for a, b in zip(self.i, older.data, strict=True)
        ]
        moved = delayed(
            m, Cat((change > MOTION_LEVELS) | (change < -MOTION_LEVELS) for change in changes).any()
        )

        ask, record = verdicts.read_port(), verdicts.write_port()
        m.d.comb += [ask.addr.eq(self.column), self.moved.eq(ask.data), record.data.eq(moved)]
        m.d.comb += [
            record.addr.eq(delayed(m, column, _COMPARED)),
            record.en.eq(delayed_flag(m, older.en, _COMPARED)),
        ]

        balance, marked = (Signal(signed((CUT_SHARE * GRID_LIMIT**2).bit_length() + 1)) for _ in range(2))
        with m.If(self.restore):
            m.d.sync += balance.eq(marked)
        with m.Elif(record.en):
            m.d.sync += balance.eq(balance + Mux(moved, CUT_SHARE - 1, -1))
        with m.If(self.mark):
            m.d.sync += marked.eq(balance)
        m.d.sync += self.cut.eq(balance > 0)
        return m
