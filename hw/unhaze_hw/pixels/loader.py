"""Brings coefficients from DRAM to the corrector: `smoothed` and `weakened` of `unhaze.pixels`."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.pixel_setup import GRID_BUFFER_BITS
from unhaze.pixels import (
    COEFFICIENT_BITS,
    FULL_STRENGTH,
    GRID_LIMIT,
    SMOOTHING_BITS,
    SMOOTHING_LIMIT,
    STRENGTH_BITS,
)

from ..parts import delayed, delayed_flag, named, register
from .layouts import COEFFICIENT, GEOMETRY, POINT_BITS, times

_KEPT_ROWS = 2  # which the corrector never replaces
_ROWS_AHEAD = 2  # of the row under the line being corrected

_STAGED = data.ArrayLayout(8, 3)
_SMOOTH_LOW, _SMOOTH_HIGH, _NEW_HIGH = range(3)
_SMOOTHED = 6  # cycles from a low byte to its smoothed coefficient
_WEAKENED = _SMOOTHED + 2

LOADER_SETTINGS = data.StructLayout(
    {"plane_stride": GRID_BUFFER_BITS, "strength": STRENGTH_BITS + 1, "streaming": 1, "smooth": 1}
)
LOADER_BUS = wiring.Signature(
    {
        "offset": Out(GRID_BUFFER_BITS),
        "read": Out(stream.Signature(1)),
        "i": In(stream.Signature(8, always_ready=True)),
        "write": Out(stream.Signature(0)),
        "o": Out(stream.Signature(8)),
        "resting": Out(1),  # it has every row that it has room for
    }
)


class Loader(wiring.Component):
    """Loads one frame's rows, each shortly before it is needed, a byte a cycle. Reset it between frames.

    A row in DRAM is its high bytes, then its low bytes, at `offset` in its buffer. `read` asks for the
    network's row, or with a payload of 1 for the last frame's smoothed one. If `streaming`, both are
    read and `write` stores the new smoothed row, which is the network's own unless `smooth`.
    Loading a row twice gives the same result, so `rewind` may come at any time.
    """

    geometry: In(GEOMETRY)
    settings: In(LOADER_SETTINGS)
    below: In(POINT_BITS)
    rewind: In(1)
    loaded: Out(POINT_BITS)
    coefficient: Out(COEFFICIENT)
    bus: Out(LOADER_BUS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus = self.bus
        m.submodules.staging = staging = memory.Memory(shape=_STAGED, depth=6 * GRID_LIMIT, init=[])
        read, write = staging.read_port(), staging.write_port(granularity=1)
        row, rewinding = Signal(POINT_BITS), Signal()
        index, low, old = Signal(range(6 * GRID_LIMIT)), Signal(), Signal()
        last_but_one = delayed(m, times(self.geometry.columns, 6) - 2)
        arrived, fetched, saving = bus.i.valid, Signal(), Signal()
        moved = named(m, arrived | fetched)
        ends_plane = Signal()
        ends_row = named(m, moved & ends_plane & low)
        flowing = named(m, ~bus.o.valid | bus.o.ready)

        with m.If(moved):
            m.d.sync += [index.eq(Mux(ends_plane, 0, index + 1)), low.eq(low ^ ends_plane)]
            m.d.sync += ends_plane.eq(index == last_but_one)
        m.d.comb += [read.addr.eq(index), read.en.eq(moved), bus.read.payload.eq(old)]

        settled = delayed_flag(m, ends_row & ~old & arrived, _WEAKENED + 1)
        with m.FSM():
            with m.State("choose"):
                m.d.sync += old.eq(self.settings.streaming)
                with m.If(rewinding):
                    m.d.sync += rewinding.eq(0)
                    with m.If(row > _KEPT_ROWS):
                        m.d.sync += [row.eq(_KEPT_ROWS), bus.offset.eq(self.settings.plane_stride << 2)]
                with m.Elif((row != self.geometry.rows) & (row <= self.below + _ROWS_AHEAD)):
                    m.d.sync += bus.resting.eq(0)
                    m.next = "ask"
                with m.Else():
                    m.d.sync += bus.resting.eq(1)
            with m.State("ask"):
                m.d.comb += bus.read.valid.eq(1)
                with m.If(bus.read.ready):
                    m.next = "take"
            with m.State("take"), m.If(ends_row):
                m.d.sync += old.eq(0)
                m.next = "settle"
                with m.If(old):
                    m.next = "ask"
            with m.State("settle"), m.If(settled):
                with m.If(~rewinding | (row < _KEPT_ROWS)):
                    m.d.sync += self.loaded.eq(row + 1)
                m.next = "advance"
                with m.If(self.settings.streaming):
                    m.next = "offer"
            with m.State("offer"):
                m.d.comb += bus.write.valid.eq(1)
                with m.If(bus.write.ready):
                    m.next = "save"
            with m.State("save"):
                m.d.comb += fetched.eq(flowing)
                with m.If(ends_row):
                    m.next = "flush"
            with m.State("flush"), m.If(~saving & ~bus.o.valid):
                m.next = "advance"
            with m.State("advance"):
                m.d.sync += [row.eq(row + 1), bus.offset.eq(bus.offset + (self.settings.plane_stride << 1))]
                m.next = "choose"
        with m.If(self.rewind):
            m.d.sync += rewinding.eq(1)
        with m.If(rewinding & (self.loaded > _KEPT_ROWS)):
            m.d.sync += self.loaded.eq(_KEPT_ROWS)

        saving_low = register(1)
        with m.If(flowing):
            m.d.sync += [saving.eq(fetched), saving_low.eq(low), bus.o.valid.eq(saving)]
            m.d.sync += bus.o.payload.eq(Mux(saving_low, read.data[_SMOOTH_LOW], read.data[_SMOOTH_HIGH]))

        byte = delayed(m, bus.i.payload, 2)
        smooth = self.smoothed(m, delayed(m, read.data), byte)
        plane = Cat(old & low, old & ~low, ~old & ~low)
        whole = named(m, arrived & ~old & low)
        is_whole = delayed_flag(m, whole, _SMOOTHED)
        m.d.comb += [
            write.addr.eq(delayed(m, index, _SMOOTHED)),
            write.data.eq(Mux(is_whole, smooth.as_unsigned(), delayed(m, byte, _SMOOTHED - 2).replicate(3))),
            write.en.eq(delayed(m, Mux(arrived, plane, 0), _SMOOTHED) | is_whole.replicate(2)),
        ]
        self.weaken(m, smooth, is_whole, row)
        return m

    def smoothed(self, m: Module, staged: Any, low_byte: Any) -> Any:
        new = named(m, Cat(low_byte, staged[_NEW_HIGH]).as_signed())
        gap = delayed(m, Cat(staged[_SMOOTH_LOW], staged[_SMOOTH_HIGH]).as_signed() - new)
        clipped = Mux(
            gap < -SMOOTHING_LIMIT, -SMOOTHING_LIMIT, Mux(gap > SMOOTHING_LIMIT, SMOOTHING_LIMIT, gap)
        )
        gap = delayed(m, clipped[: SMOOTHING_LIMIT.bit_length() + 1].as_signed())
        toward_zero = (gap << SMOOTHING_BITS) - gap + gap[-1].replicate(SMOOTHING_BITS)
        kept = delayed(m, Mux(self.settings.smooth, toward_zero.shift_right(SMOOTHING_BITS), 0))
        return delayed(m, (delayed(m, new, 3) + kept)[:16].as_signed())

    def weaken(self, m: Module, value: Any, valid: Any, row: Any) -> None:
        """`value · strength + identity · (1 - strength)`, numbered for the corrector."""
        out, channel, column = self.coefficient, Signal(3), Signal(POINT_BITS)
        rest = delayed(m, (FULL_STRENGTH - self.settings.strength)[: STRENGTH_BITS + 1])
        addend = delayed(m, Mux(channel < 3, rest << COEFFICIENT_BITS, 0) | FULL_STRENGTH // 2)
        with m.If(self.bus.read.valid):
            m.d.sync += column.eq(0)
        with m.Elif(valid):
            m.d.sync += [channel.eq(Mux(channel == 5, 0, channel + 1)), column.eq(column + (channel == 5))]
        m.d.comb += [
            out.valid.eq(delayed_flag(m, valid, 2)),
            out.row.eq(delayed(m, row)),
            out.column.eq(delayed(m, column, 2)),
            out.channel.eq(delayed(m, channel, 2)),
            out.value.eq(delayed(m, delayed(m, value * self.settings.strength) + addend) >> STRENGTH_BITS),
        ]
