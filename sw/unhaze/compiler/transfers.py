"""Instructions for the load and store engines."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise, product

import numpy as np

from ..program import isa
from ..program.isa import LANES, Opcode
from ..program.target import Target
from ..sizes import Size
from . import costs
from .assembler import Access, Assembler
from .dram import Dram
from .operations import Box, Reduction, Slice, Tensor
from .tile import Tile


class Transfers:
    def __init__(self, assembler: Assembler, dram: Dram, target: Target) -> None:
        self.assembler, self.dram, self.target = assembler, dram, target
        self._cost = cache(partial(costs.transfer, target))

    def add(self, opcode: Opcode, fields: dict[str, int], access: Access, layer: str, stores: int = 0) -> int:
        columns, run_bytes, piece = (
            fields.get("columns", 0),
            fields.get("run_bytes", 0),
            fields.get("piece_bytes", 0),
        )
        aligned = fields.get("address", 0) % self.target.memory.block_bytes == 0
        cost = self._cost(opcode, fields["rows"] * fields["planes"], columns, run_bytes, piece, aligned)
        return self.assembler.add(opcode, isa.TRANSFER.pack(**fields), access, layer, cost, stores)

    def load(self, tile: Tile, tensor: Tensor, box: Box, layer: str) -> None:
        if tensor.channel_axis is not None:
            return self._transpose(tile, tensor, box, layer)
        home = tensor.home or tensor
        for part, source in _bordered(tensor.places, box) if tensor.places else [(box, box)]:
            fields = self._in_dram(tensor if tensor.repacked else home, source) | self._on_chip(
                tile, tensor, part
            )
            stores = self.dram.stores_before(home, source[0])
            self.add(Opcode.LOAD, fields, Access(writes=tile.mask(tensor)), layer, stores)

    def table(self, table: Tensor, plane: int, mask: int, layer: str) -> None:
        fields = self._in_dram(table, whole(table)) | {"planes": 1, "piece_bytes": table.layout.pixel_bytes}
        fields["address"] += plane * table.layout.plane_stride
        self.add(Opcode.TABLE, fields, Access(writes=mask), layer, self.dram.stores_before(table, (0, 1)))

    def store(self, tile: Tile, tensor: Tensor, box: Box, part: Slice | None = None) -> None:
        fields = self._in_dram(tensor, box) | self._on_chip(tile, tensor, box)
        if part:
            placement = tile.placement
            fields["pad"] = (fields["pad"] + part.slot * placement.words[tensor] // 2) % placement.capacity
            fields["address"] += part.first * tensor.layout.plane_stride
            fields["planes"] = part.planes
        stores = self.add(Opcode.STORE, fields, Access(reads=tile.mask(tensor, part)), tensor.name)
        self.dram.record(tensor, box[0], stores)

    def reduce(self, tile: Tile, reduction: Reduction, box: Box, slot: int) -> None:
        source = reduction.source
        fields = self._on_chip(tile, source, box) | _counters(reduction, slot)
        fields |= {"planes": source.layout.planes, "rows": box[0][1] - box[0][0]}
        self.add(Opcode.REDUCE, fields, Access(reads=tile.mask(source)), reduction.output.name)

    def resolve(self, reduction: Reduction, slot: int) -> None:
        output, source = reduction.output, reduction.source.layout
        fields = self._in_dram(output, whole(output)) | _counters(reduction, slot)
        fields |= {"piece_bytes": output.layout.pixel_bytes, "columns": reduction.slots}
        fields["divisor"] = 1 if reduction.kind == isa.Reduction.MAX else source.height * source.width
        self.dram.record(output, (0, 1), self.add(Opcode.RESOLVE, fields, Access(), output.name))

    def _transpose(self, tile: Tile, tensor: Tensor, box: Box, layer: str) -> None:
        """Whole rows of the home, for the groups of its channels that the tile covers; one half at a time."""
        assert tensor.home is not None and tensor.channel_axis is not None
        layout, axis = tensor.home.layout, tensor.channel_axis
        channels, rows = box[axis], box[1 - axis]
        first = channels[0] // LANES
        steps = tile.placement.pitch[tensor], 1
        plane = tile.placement.plane[tensor]
        for half in range(layout.halves):
            fields = self._in_dram(tensor.home, (rows, (0, layout.width)))
            fields["address"] += (first * layout.halves + half) * layout.plane_stride
            fields |= {
                "planes": isa.ceil_div(channels[1], LANES) - first,
                "plane_stride": layout.halves * layout.plane_stride,
                "piece_bytes": layout.pixel_bytes,
                "pad": (tile.address(tensor, box[0][0], box[1][0]) + half * plane) % tile.placement.capacity,
                "pad_plane": LANES * steps[axis],
                "pad_row": steps[1 - axis],
                "pad_lane": steps[axis],
                "pad_chunk": layout.halves * plane,
            }
            stores = self.dram.stores_before(tensor.home, rows)
            self.add(Opcode.TRANSPOSE, fields, Access(writes=tile.mask(tensor)), layer, stores)

    def _in_dram(self, tensor: Tensor, box: Box) -> dict[str, int]:
        (top, bottom), (left, right) = box
        layout, (region, address) = tensor.layout, self.dram.places[tensor]
        return {
            "region": region,
            "address": address + top * layout.row_stride + left * layout.pixel_bytes,
            "run_bytes": (right - left) * layout.pixel_bytes,
            "planes": layout.planes,
            "plane_stride": layout.plane_stride,
            "rows": bottom - top,
            "row_stride": layout.row_stride,
            "piece_bytes": costs.piece_bytes(layout.pixel_bytes, self.target),
        }

    @staticmethod
    def _on_chip(tile: Tile, tensor: Tensor, box: Box) -> dict[str, int]:
        return {
            "pad": tile.address(tensor, box[0][0], box[1][0]),
            "pad_plane": tile.placement.plane[tensor],
            "pad_row": tile.placement.pitch[tensor],
            "columns": box[1][1] - box[1][0],
        }


def whole(tensor: Tensor) -> Box:
    return (0, tensor.layout.height), (0, tensor.layout.width)


def _bordered(places: list[np.ndarray], box: Box) -> Iterator[tuple[Box, Box]]:
    """Cuts a box of a bordered tensor into parts that are boxes of its home too, and gives both."""

    def runs(axis: int) -> Iterator[tuple[Size, Size]]:
        start, stop = box[axis]
        jumps = start + 1 + np.flatnonzero(np.diff(places[axis][start:stop]) != 1)
        for first, last in pairwise([start, *jumps.tolist(), stop]):
            origin = int(places[axis][first])
            yield (first, last), (origin, origin + last - first)

    for (rows, home_rows), (columns, home_columns) in product(runs(0), runs(1)):
        yield (rows, columns), (home_rows, home_columns)


def _counters(reduction: Reduction, slot: int) -> dict[str, int]:
    return {"reduction": reduction.kind, "slot": slot, "is_signed": reduction.source.layout.signed}
