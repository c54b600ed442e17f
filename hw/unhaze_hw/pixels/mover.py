"""The pipeline's traffic with DRAM, on one AXI port."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.pixel_setup import GRID_BUFFER_BITS
from unhaze.target import CoreConfig

from .. import axi
from ..bursts import BLOCK, OUTSTANDING
from ..dma import BlockReader, BlockWriter
from ..parts import delayed, named, register
from .layouts import GEOMETRY, SIDE_BITS, beat_layout, stride, times
from .loader import LOADER_BUS
from .pool import POOL_BUS

_MOST_READS = OUTSTANDING // 2


class Buffer(IntEnum):
    """Each is two buffers in the grid's working memory, which frames take turns at."""

    STATISTICS = 0
    COEFFICIENTS = 1
    SMOOTHED = 2


def buffer_offset(buffer: Any, turn: Any) -> Any:
    return (buffer << 1 | turn) << GRID_BUFFER_BITS


class Mover(wiring.Component):
    """Serves the pool and the loader, and in memory mode reads and writes the frame.

    `pool_frame` reads the frame in one block. `correct_frame` writes it in one, and reads it a line at
    a time, with rows of coefficients in between. Hold `abort` until `idle` to abandon everything.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        beats = stream.Signature(beat_layout(config.pipeline_pixels))
        super().__init__(
            {
                "geometry": In(GEOMETRY),
                **dict.fromkeys(("source", "destination", "work"), In(32)),
                **dict.fromkeys(("turn", "pool_frame", "correct_frame", "abort"), In(1)),
                **dict.fromkeys(("idle", "read_error", "write_error"), Out(1)),
                "plane_stride": Out(GRID_BUFFER_BITS),
                "statistics": In(POOL_BUS),
                "coefficients": In(LOADER_BUS),
                "i": In(beats),
                "o": Out(beats),
                "read": Out(axi.read_port(config.bus_bytes)),
                "write": Out(axi.write_port(config.bus_bytes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, piece_bytes = self.geometry, 3 * self.config.pipeline_pixels
        shape = (self.config.bus_bytes, self.config.burst_beats, piece_bytes)
        m.submodules.reader = reader = BlockReader(*shape)
        m.submodules.writer = writer = BlockWriter(*shape)
        wiring.connect(m, reader.axi, wiring.flipped(self.read))
        wiring.connect(m, writer.axi, wiring.flipped(self.write))
        self.limit_reads(m, reader.axi.ar)
        m.d.comb += [self.read_error.eq(reader.error), self.write_error.eq(writer.error)]

        line_bytes, plane_bytes = delayed(m, times(geometry.width, 3)), delayed(m, times(geometry.columns, 6))
        line_stride = delayed(m, stride(line_bytes))
        m.d.comb += self.plane_stride.eq(delayed(m, stride(plane_bytes)))
        frame = {"run_bytes": line_bytes, "planes": 1, "piece_bytes": piece_bytes}
        row = {"run_bytes": plane_bytes, "planes": 2, "rows": 1, "piece_bytes": 1}

        free = []
        for dma in (reader, writer):
            m.d.comb += [dma.abort.eq(self.abort), dma.block.payload.eq(block := register(BLOCK, "block"))]
            m.d.comb += [
                dma.block.p.row_stride.eq(line_stride),
                dma.block.p.plane_stride.eq(self.plane_stride),
            ]
            m.d.sync += dma.block.valid.eq(0)
            was_idle = delayed(m, dma.idle & ~dma.block.valid)
            free.append((block, named(m, was_idle & ~dma.block.valid)))
        self.reads(m, reader, *free[0], frame, row, line_stride)
        self.writes(m, writer, *free[1], frame, row)
        m.d.comb += self.idle.eq(free[0][1] & free[1][1])
        with m.If(self.abort):
            m.d.sync += [reader.block.valid.eq(0), writer.block.valid.eq(0)]
        return m

    def limit_reads(self, m: Module, address: Any) -> None:
        """Reads wait on writes here, so they must leave writes some of the port's outstanding bursts."""
        ar, r = self.read.ar, self.read.r
        under_way = Signal(range(_MOST_READS + 1))
        m.d.sync += under_way.eq(under_way + (ar.valid & ar.ready) - (r.valid & r.ready & r.p.last))
        with m.If(under_way == _MOST_READS):
            m.d.comb += [ar.valid.eq(0), address.ready.eq(0)]

    def reads(
        self, m: Module, dma: Any, block: Any, free: Any, frame: dict, row: dict, line_stride: Any
    ) -> None:
        loader = self.coefficients
        line, lines_left = register(32, "line"), Signal(SIDE_BITS)
        whole, for_loader = register(1, "whole"), register(1, "for_loader")
        m.d.comb += loader.read.ready.eq(free)
        with m.If(free & loader.read.valid):
            old = loader.read.payload
            buffer = buffer_offset(Mux(old, Buffer.SMOOTHED, Buffer.COEFFICIENTS), self.turn ^ old)
            m.d.sync += [*_offer(dma, block, self.work + (buffer | loader.offset), row), for_loader.eq(1)]
        # A line that waited for coefficients would keep the reader from fetching them.
        with m.Elif(free & (lines_left != 0) & (whole | loader.resting)):
            m.d.sync += _offer(dma, block, line, frame | {"rows": Mux(whole, lines_left, 1)})
            m.d.sync += [line.eq(line + line_stride), lines_left.eq(Mux(whole, 0, lines_left - 1))]
            m.d.sync += for_loader.eq(0)
        with m.If(self.pool_frame | self.correct_frame):
            m.d.sync += [line.eq(self.source), lines_left.eq(self.geometry.height), whole.eq(self.pool_frame)]
        with m.If(self.abort):
            m.d.sync += lines_left.eq(0)

        m.d.comb += [
            dma.o.ready.eq(for_loader | self.o.ready),
            self.o.valid.eq(dma.o.valid & ~for_loader),
            self.o.p.pixels.eq(dma.o.p.data),
            self.o.p.last.eq(dma.o.p.ends_run),
            loader.i.valid.eq(dma.o.valid & for_loader),
            loader.i.payload.eq(dma.o.p.data),
        ]

    def writes(self, m: Module, dma: Any, block: Any, free: Any, frame: dict, row: dict) -> None:
        loader, pool = self.coefficients, self.statistics
        row_bytes = delayed(m, times(self.geometry.columns, 9))
        row_stride = delayed(m, stride(row_bytes))
        offset = register(GRID_BUFFER_BITS, "offset")
        from_frame, from_pool, from_loader = owners = [register(1, "owner") for _ in range(3)]
        m.d.comb += [pool.row.ready.eq(free), loader.write.ready.eq(free & ~pool.row.valid)]
        with m.If(self.correct_frame):
            m.d.sync += _offer(dma, block, self.destination, frame | {"rows": self.geometry.height})
            m.d.sync += Cat(owners).eq(0b001)
        with m.Elif(free & (pool.row.valid | loader.write.valid)):
            start = named(m, Mux(pool.row.payload, 0, offset))
            statistics = buffer_offset(Buffer.STATISTICS, self.turn) | start
            smoothed = buffer_offset(Buffer.SMOOTHED, self.turn) | loader.offset
            m.d.sync += _offer(dma, block, self.work + Mux(pool.row.valid, statistics, smoothed), row)
            m.d.sync += Cat(owners).eq(0b100)
            with m.If(pool.row.valid):
                m.d.sync += [block.run_bytes.eq(row_bytes), block.planes.eq(1), Cat(owners).eq(0b010)]
                m.d.sync += offset.eq(start + row_stride)

        m.d.comb += dma.i.payload.eq(self.i.p.pixels)
        for owner, source in ((from_frame, self.i), (from_pool, pool.o), (from_loader, loader.o)):
            m.d.comb += source.ready.eq(owner & dma.i.ready)
            with m.If(owner):
                m.d.comb += dma.i.valid.eq(source.valid)
                if source is not self.i:
                    m.d.comb += dma.i.payload[:8].eq(source.payload)


def _offer(dma: Any, block: Any, address: Any, fields: dict) -> list[Any]:
    return [dma.block.valid.eq(1), block.address.eq(address), *(block[k].eq(v) for k, v in fields.items())]
