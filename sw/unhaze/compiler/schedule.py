"""Walks the plan, tile by tile, and writes the instructions."""

from dataclasses import dataclass
from itertools import accumulate, product

from .. import isa
from ..graph import Graph, Size
from ..isa import Opcode
from ..target import Target
from . import costs
from .assembler import Access, Assembler
from .dram import Dram
from .lowering import Convolution, Lowering, Reduction, Tensor, weight_rows
from .planner import Tiling, plan
from .scratchpad import GRAIN, Scratchpad
from .steps import Pass, Step
from .tile import Box, Placement, Tile, ring_mask
from .transfers import Transfers, whole
from .weight_rows import encode


@dataclass
class Batch:
    """The passes of one CONVOLVE, and where their rows are in the weight memory now."""

    address: int
    rows: int
    passes: int
    block_cycles: int
    first_row: int | None = None


class Schedule:
    """With `keep`, nothing is fused or overwritten, so that every layer can be read back afterwards."""

    def __init__(self, graph: Graph, frame: Size, target: Target, keep: bool = False) -> None:
        self.target, self.core = target, target.core
        self.lowered = Lowering(graph, frame, target.core)
        self.tilings = plan(self.lowered, target, fused=not keep)
        self.assembler = Assembler()
        self.dram = Dram(self.lowered, [tiling.group for tiling in self.tilings], self.assembler, keep)
        self._transfers = Transfers(self.assembler, self.dram, target)
        self._table: Tensor | None = None
        self._free_word = self._free_row = 0
        # In an `Access`, the scratchpad's bits come first, then the table's, then the weight rows'.
        self._table_bit = self.core.scratchpad_words // GRAIN
        for tiling in self.tilings:
            self._group(tiling)

    def _group(self, tiling: Tiling) -> None:
        group = tiling.group
        placement = Placement(Scratchpad(group, *tiling.units), tiling.units, self.core.scratchpad_words)
        base = self._free_word - (placement.size - placement.loaded_words)
        first = Tile(placement, (0, 0), base)
        batches = {one: self._batches(one, first) for one in group.work}
        resident = sum(batch.rows for parts in batches.values() for batch in parts) <= self.core.weight_rows
        counts = accumulate((one.slots for one in group.reductions), initial=0)
        slots = dict(zip(group.reductions, counts, strict=False))
        own = {tensor: (down.own(), across.own()) for tensor, (down, across) in group.extents.items()}

        for index in product(*(range(isa.ceil_div(group.units[n], tiling.units[n])) for n in (0, 1))):
            tile = Tile(placement, (index[0], index[1]), base)
            for tensor in group.loaded:
                if box := whole(tensor) if tensor.broadcast else tile.box(group.extents[tensor]):
                    reader = next(one for one in group.operations if tensor in one.reads)
                    self._transfers.load(tile, tensor, box, reader.output.name)
            for one in group.operations:
                if isinstance(one, Reduction):
                    if box := tile.box(own[one.source]):
                        self._transfers.reduce(tile, one, box, slots[one])
                    continue
                if box := tile.box(group.work[one]):
                    self._convolve(tile, one, box, batches[one], resident)
                if one.output in group.stored and (box := tile.box(own[one.output])):
                    self._transfers.store(tile, one.output, box)
            self._free_word = base + placement.size
            base += placement.advance
        for one, slot in slots.items():
            self._transfers.resolve(one, slot)

    def _batches(self, one: Convolution, tile: Tile) -> list[Batch]:
        placement, output = tile.placement, one.output
        anchor = tile.address(_anchor(one))
        distances = {t: placement.start[t] if t.broadcast else tile.address(t) - anchor for t in one.reads}

        def source(step: Step) -> int:
            if step.source is None:
                return 0
            tensor = one.tensors[step.source, step.broadcast]
            return (
                distances[tensor]
                + step.plane * placement.plane[tensor]
                + step.dy * placement.pitch[tensor]
                + step.dx
            )

        def target(part: Pass) -> int:
            planes = part.group * output.layout.halves
            return planes * placement.plane[output] + part.phase[0] * placement.pitch[output] + part.phase[1]

        return [
            Batch(
                self.assembler.data(encode(one, passes, source, target)),
                weight_rows(passes),
                len(passes),
                one.block_cycles(passes),
            )
            for passes in one.batches
        ]

    def _convolve(self, tile: Tile, one: Convolution, box: Box, batches: list[Batch], resident: bool) -> None:
        layer, reads = one.output.name, 0
        for tensor in one.reads:
            reads |= tile.mask(tensor)
        if one.table is not None:
            reads |= 1 << self._table_bit
            if one.table is not self._table:
                self._transfers.table(one.table, 1 << self._table_bit, layer)
                self._table = one.table
        fields = _convolve_fields(tile, one, box)
        blocks = fields["rows"] * isa.ceil_div(fields["columns"], one.block)
        for batch in batches:
            if batch.first_row is None or not resident:
                batch.first_row = self._load_weights(batch, layer)
            self.assembler.add(
                Opcode.CONVOLVE,
                fields | {"weight_row": batch.first_row, "passes": batch.passes},
                Access(reads | self._weight_mask(batch.first_row, batch.rows), tile.mask(one.output)),
                layer,
                cycles=costs.CONVOLVE_CYCLES + batch.passes * costs.PASS_CYCLES + blocks * batch.block_cycles,
            )

    def _load_weights(self, batch: Batch, layer: str) -> int:
        first, self._free_row = self._free_row, (self._free_row + batch.rows) % self.core.weight_rows
        fields = {
            "region": isa.Region.PROGRAM,
            "address": batch.address,
            "planes": 1,
            "rows": 1,
            "pad": first,
        }
        fields |= {
            "run_bytes": batch.rows * isa.weight_row_bytes(self.core.bus_bytes),
            "piece_bytes": self.core.bus_bytes,
        }
        self.assembler.add(Opcode.WEIGHTS, fields, Access(writes=self._weight_mask(first, batch.rows)), layer)
        return first

    def _weight_mask(self, first: int, rows: int) -> int:
        return ring_mask(first, rows, self.core.weight_rows) << self._table_bit + 1


def _anchor(one: Convolution) -> Tensor:
    """The source from which the steps' offsets count."""
    return next(tensor for tensor in one.reads if not tensor.broadcast)


def _convolve_fields(tile: Tile, one: Convolution, box: Box) -> dict[str, int]:
    (top, bottom), (left, right) = box
    placement, anchor, output = tile.placement, _anchor(one), one.output
    y, x = top * one.stride[0], left * one.stride[1]
    return {
        "rows": bottom - top,
        "columns": right - left,
        "block": one.block,
        "chunks": one.chunks,
        "source": tile.address(anchor, y, x),
        "source_row": one.stride[0] * placement.pitch[anchor] % placement.capacity,
        "origin": tile.base % placement.capacity,
        "x": x,
        "y": y,
        "x_step": one.block * one.stride[1],
        "y_step": one.stride[0],
        "width": anchor.layout.width,
        "height": anchor.layout.height,
        "gather": one.stride[1] == 2,
        "target": tile.address(output, top * one.shuffle, left * one.shuffle),
        "target_step": one.block * one.shuffle,
        "target_row": one.shuffle * placement.pitch[output],
        "target_plane": placement.plane[output],
        "scatter": one.shuffle == 2,
        "low": one.clip[0],
        "high": one.clip[1],
        "wide": output.layout.wide,
        "lookup": one.table is not None,
        "gated": one.gate is not None,
        "gate_unsigned": one.gate is not None and one.gate.low >= 0,
    }
