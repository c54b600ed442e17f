"""Instructions for the compute and weight engines."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ..errors import UnsupportedError
from ..program import isa
from ..program.isa import Opcode
from ..program.target import CoreConfig
from . import costs
from .assembler import Access, Assembler
from .blocks import Read
from .operations import Batch, Box, Convolution, Tensor
from .passes import Next, Pass
from .scratchpad import GRAIN
from .tile import Tile, ring_mask
from .transfers import Transfers
from .walks import Stroke, Walk
from .weight_rows import Encoder


class Prepared(NamedTuple):
    """What a batch's instructions have in common in every tile."""

    address: int  # of its weights, in the program
    fixed: int  # fields, packed
    strokes: Callable[[int, int], list[Stroke]]  # for so many rows and columns


class Convolves:
    def __init__(self, assembler: Assembler, transfers: Transfers, core: CoreConfig) -> None:
        self.assembler, self.transfers, self.core = assembler, transfers, core
        self._prepared: dict[Batch, Prepared] = {}
        self._loaded: dict[Batch, tuple[int, int]] = {}  # its first row in the weight memory, and its mask
        self._table: tuple[Tensor, int] | None = None  # and its plane
        self._free_row = self._busy_rows = 0  # those of the batch that was loaded last
        self._group_rows = 0  # loaded since the group was prepared
        self._cost = cache(costs.convolve)
        # In an `Access`, the scratchpad's bits come first, then the table's, then the weight rows'.
        self._table_bit = core.scratchpad_words // GRAIN

    def prepare(self, tile: Tile, one: Convolution) -> None:
        """Puts its weights in the program. Their offsets hold for every tile of the group."""
        placement, output = tile.placement, one.output
        anchor = tile.address(one.anchor)
        distances = {t: placement.start[t] if t.broadcast else tile.address(t) - anchor for t in one.reads}

        def source(read: Read) -> int:
            if read.carried and one.carry:
                return tile.address(one.carry, read.dy) - anchor + read.plane * placement.plane[one.carry]
            if read.source is None:
                return 0
            tensor = one.tensors[read.source, read.broadcast]
            within = read.plane * placement.plane[tensor] + read.dy * placement.pitch[tensor] + read.dx
            return distances[tensor] + within

        def target(part: Pass) -> int:
            if part.carries:
                return 0
            planes = part.group * output.layout.halves
            return planes * placement.plane[output] + part.phase[0] * placement.pitch[output] + part.phase[1]

        encoder, self._group_rows = Encoder(one, source, target), 0
        for batch in one.batches:
            strokes = cache(Walk(placement, one, batch).strokes)
            fields = {"passes": len(batch.passes)}
            fields |= _carry_fields(tile, one) if batch.carries else _epilogue_fields(tile, one, batch)
            try:
                rows, fixed = encoder.rows(batch.passes), isa.CONVOLVE.pack(**fields)
                strokes(1, 1)  # packs the rest, to see that they fit
            except OverflowError as error:  # none of these fields grows with the frame
                problem = f"the core's instructions cannot describe it, since {error}"
                raise UnsupportedError(
                    output.name, problem, "use a smaller stride, shuffle or range"
                ) from error
            fixed |= isa.CONVOLVE.pack(width=one.anchor.layout.width, height=one.anchor.layout.height)
            self._prepared[batch] = Prepared(self.assembler.data(rows), fixed, strokes)

    def convolve(
        self, tile: Tile, one: Convolution, box: Box, resident: bool, two_ports: bool
    ) -> Iterator[Batch]:
        """Gives each batch once it is added. `resident` weights are loaded for one tile alone."""
        layer, reads = one.output.name, 0
        for tensor in one.reads:
            reads |= tile.mask(tensor)
        if one.table is not None:
            reads |= 1 << self._table_bit
        for batch, ((top, bottom), (left, right)) in one.batches_in(box):
            if (
                one.table is not None
                and (table := (one.table, one.table_plane(batch.passes[0]))) != self._table
            ):
                self.transfers.table(*table, 1 << self._table_bit, layer)
                self._table = table
            if not resident or batch not in self._loaded:
                self._load_weights(batch, layer, two_ports)
            first_row, weights = self._loaded[batch]
            writes = tile.mask(one.output, tile.placement.slice(one, batch))
            access = Access(reads | weights, writes)
            if one.carry:
                carry = tile.mask(one.carry)
                access = Access(access.reads | carry, carry if batch.carries else writes)
            _, fixed, strokes = self._prepared[batch]
            for fields, blocks, down, across in strokes(bottom - top, right - left):
                place = _place(tile, one, batch, top + down, left + across, first_row)
                cost = self._cost(batch, blocks)
                self.assembler.add(Opcode.CONVOLVE, fixed | fields | place, access, layer, cost)
            yield batch

    def _load_weights(self, batch: Batch, layer: str, two_ports: bool) -> None:
        """Rows that the batch before is still using come last, so that the others need not wait for it."""
        first, count, capacity = self._free_row, batch.weight_rows, self.core.weight_rows
        early = min(count, capacity - self._busy_rows)
        # A group's first rows come during the group before, while the load engine waits for its results.
        self._group_rows += count
        half = isa.ceil_div(early, 2) if two_ports and self._group_rows > capacity / 2 else early
        row_bytes = isa.weight_row_bytes(self.core.bus_bytes)
        parts = (Opcode.WEIGHTS, 0, half), (Opcode.LOAD_WEIGHTS, half, early), (Opcode.WEIGHTS, early, count)
        for opcode, start, stop in parts:
            if start < stop:
                fields = {
                    "region": isa.Region.PROGRAM,
                    "address": self._prepared[batch].address + start * row_bytes,
                    "run_bytes": (stop - start) * row_bytes,
                    "planes": 1,
                    "rows": 1,
                    "piece_bytes": self.core.bus_bytes,
                    "pad": (first + start) % capacity,
                }
                self.transfers.add(
                    opcode, fields, Access(writes=self._mask(first + start, stop - start)), layer
                )
        self._loaded[batch] = first, self._mask(first, count)
        self._free_row, self._busy_rows = (first + count) % capacity, count

    def _mask(self, first_row: int, rows: int) -> int:
        return ring_mask(first_row, rows, self.core.weight_rows) << self._table_bit + 1


def _place(tile: Tile, one: Convolution, batch: Batch, row: int, column: int, weight_row: int) -> int:
    """The fields that say where the first block reads and writes, packed."""
    y, x = row * one.stride[0], column * one.stride[1]
    if batch.carries and one.carry:
        target = tile.address(one.carry, y, x)
    else:
        target = tile.address(one.output, row * one.shuffle[0], column * one.shuffle[1])
        target = (target + _displacement(tile, one, batch)) % tile.placement.capacity
    source, origin = tile.address(one.anchor, y, x), tile.base % tile.placement.capacity
    return isa.CONVOLVE.pack(source=source, origin=origin, x=x, y=y, target=target, weight_row=weight_row)


def _displacement(tile: Tile, one: Convolution, batch: Batch) -> int:
    return tile.placement.displacement(one.output, tile.placement.slice(one, batch))


def _carry_fields(tile: Tile, one: Convolution) -> dict[str, int]:
    assert one.carry
    return {"carry": 1, "wide": 1, "target_plane": tile.placement.plane[one.carry]}


def _epilogue_fields(tile: Tile, one: Convolution, batch: Batch) -> dict[str, int]:
    plane, pitch = tile.placement.plane[one.output], tile.placement.pitch[one.output]
    upper = {Next.GROUP: plane, Next.ROW: pitch, Next.SHUFFLED_ROW: pitch, Next.COLUMN: 1}
    return {
        "target_plane": upper[batch.passes[0].next],
        "low": one.clip[0],
        "high": one.clip[1],
        "wide": one.output.layout.wide,
        "lookup": one.table is not None,
        "gated": one.gated,
        "unsigned_operands": one.operand is not None and one.operand.low >= 0,
    } | (_side_fields(tile, one, batch) if one.side else {})


def _side_fields(tile: Tile, one: Convolution, batch: Batch) -> dict[str, int]:
    placement, operand, first = tile.placement, one.tensors[one.operand, False], batch.passes[0]
    gain = placement.plane[operand] - placement.plane[one.output]
    offset = tile.address(operand) - tile.address(one.output) + first.group * gain
    offset -= _displacement(tile, one, batch)
    return {
        "side": 1,
        "side_offset": offset % placement.capacity,
        "side_pass": first.groups * gain % placement.capacity,
        "side_plane": (placement.pitch if first.next == Next.ROW else placement.plane)[operand],
    }
