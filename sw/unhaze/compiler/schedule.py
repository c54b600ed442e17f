"""Walks the plan, tile by tile, and writes the instructions."""

from itertools import accumulate, product

from .. import isa
from ..graph import Graph, Size
from ..isa import Opcode
from ..target import Target
from . import costs
from .assembler import Access, Assembler
from .blocks import Read
from .dram import Dram
from .lowering import Lowering
from .operations import Batch, Convolution, Reduction, Tensor
from .passes import Next, Pass
from .planner import Tiling, plan
from .scratchpad import GRAIN, Scratchpad
from .tile import Box, Placement, Tile, ring_mask
from .transfers import Transfers, whole
from .weight_rows import encode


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
        self._weight_addresses: dict[Batch, int] = {}  # in the program
        self._first_rows: dict[Batch, int] = {}  # in the weight memory, when last loaded
        # In an `Access`, the scratchpad's bits come first, then the table's, then the weight rows'.
        self._table_bit = self.core.scratchpad_words // GRAIN
        for tiling in self.tilings:
            self._group(tiling)

    def _group(self, tiling: Tiling) -> None:
        group = tiling.group
        placement = Placement(Scratchpad(group, *tiling.units), tiling.units, self.core.scratchpad_words)
        base = self._free_word - (placement.size - placement.loaded_words)
        for convolution in group.work:
            self._place_weights(convolution, Tile(placement, (0, 0), base))
        resident = sum(b.weight_rows for one in group.work for b in one.batches) <= self.core.weight_rows
        counts = accumulate((one.slots for one in group.reductions), initial=0)
        slots = dict(zip(group.reductions, counts, strict=False))

        for index in product(*(range(isa.ceil_div(group.units[n], tiling.units[n])) for n in (0, 1))):
            tile = Tile(placement, (index[0], index[1]), base)
            for tensor in group.loaded:
                if box := whole(tensor) if tensor.broadcast else tile.box(group.extents[tensor]):
                    reader = next(one for one in group.operations if tensor in one.reads)
                    self._transfers.load(tile, tensor, box, reader.output.name)
            for one in group.operations:
                if isinstance(one, Reduction):
                    if box := tile.box(group.own(one.source)):
                        self._transfers.reduce(tile, one, box, slots[one])
                    continue
                if box := tile.box(group.work[one]):
                    self._convolve(tile, one, box, resident)
                if one.output in group.stored and (box := tile.box(group.own(one.output))):
                    self._transfers.store(tile, one.output, box)
            self._free_word = base + placement.size
            base += placement.advance
        for one, slot in slots.items():
            self._transfers.resolve(one, slot)

    def _place_weights(self, one: Convolution, tile: Tile) -> None:
        """Puts its rows in the program. Their offsets hold for every tile."""
        placement, output = tile.placement, one.output
        anchor = tile.address(one.anchor)
        distances = {t: placement.start[t] if t.broadcast else tile.address(t) - anchor for t in one.reads}

        def source(read: Read) -> int:
            if read.source is None:
                return 0
            tensor = one.tensors[read.source, read.broadcast]
            within = read.plane * placement.plane[tensor] + read.dy * placement.pitch[tensor] + read.dx
            return distances[tensor] + within

        def target(part: Pass) -> int:
            planes = part.group * output.layout.halves
            return planes * placement.plane[output] + part.phase[0] * placement.pitch[output] + part.phase[1]

        for batch in one.batches:
            self._weight_addresses[batch] = self.assembler.data(encode(one, batch.passes, source, target))

    def _convolve(self, tile: Tile, one: Convolution, box: Box, resident: bool) -> None:
        layer, reads = one.output.name, 0
        for tensor in one.reads:
            reads |= tile.mask(tensor)
        if one.table is not None:
            reads |= 1 << self._table_bit
            if one.table is not self._table:
                self._transfers.table(one.table, 1 << self._table_bit, layer)
                self._table = one.table
        common = _convolve_fields(tile, one, box)
        for batch in one.batches:
            if batch not in self._first_rows or not resident:
                self._load_weights(batch, layer)
            fields = common | {"weight_row": self._first_rows[batch], "passes": len(batch.passes)}
            if batch.rows_together == 2:
                fields |= {name: 2 * common[name] for name in ("source_row", "y_step", "target_row")}
                fields |= {"rows": isa.ceil_div(common["rows"], 2), "odd": common["rows"] % 2}
                fields["target_plane"] = common["target_row"]
            if batch.passes[0].next == Next.COLUMN:
                fields["target_plane"] = 1
            if one.side:
                fields |= _side_fields(tile, one, batch)
            fields["wrap"] = wraps = int(tile.placement.pad.wraps(one, batch))
            rows, columns = (
                (1, fields["rows"] * fields["columns"]) if wraps else (fields["rows"], fields["columns"])
            )
            cycles = costs.convolve_cycles(batch, rows * isa.ceil_div(columns, one.block))
            access = Access(reads | self._weight_mask(batch), tile.mask(one.output))
            self.assembler.add(Opcode.CONVOLVE, fields, access, layer, cycles=cycles)

    def _load_weights(self, batch: Batch, layer: str) -> None:
        self._first_rows[batch] = first = self._free_row
        self._free_row = (first + batch.weight_rows) % self.core.weight_rows
        fields = {
            "region": isa.Region.PROGRAM,
            "address": self._weight_addresses[batch],
            "run_bytes": batch.weight_rows * isa.weight_row_bytes(self.core.bus_bytes),
            "planes": 1,
            "rows": 1,
            "piece_bytes": self.core.bus_bytes,
            "pad": first,
        }
        self.assembler.add(Opcode.WEIGHTS, fields, Access(writes=self._weight_mask(batch)), layer)

    def _weight_mask(self, batch: Batch) -> int:
        return (
            ring_mask(self._first_rows[batch], batch.weight_rows, self.core.weight_rows)
            << self._table_bit + 1
        )


def _convolve_fields(tile: Tile, one: Convolution, box: Box) -> dict[str, int]:
    (top, bottom), (left, right) = box
    placement, anchor, output = tile.placement, one.anchor, one.output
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
        "gated": one.gated,
        "unsigned_operands": one.operand is not None and one.operand.low >= 0,
    }


def _side_fields(tile: Tile, one: Convolution, batch: Batch) -> dict[str, int]:
    placement, operand, first = tile.placement, one.tensors[one.operand, False], batch.passes[0]
    gain = placement.plane[operand] - placement.plane[one.output]
    offset = tile.address(operand) - tile.address(one.output) + first.group * gain
    return {
        "side": 1,
        "side_offset": offset % placement.capacity,
        "side_pass": first.groups * gain % placement.capacity,
        "side_plane": (placement.pitch if first.next == Next.ROW else placement.plane)[operand],
    }
