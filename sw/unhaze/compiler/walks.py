"""How blocks of pixels cover a tile's part of a map.

Row by row, each row's last block is part empty. That wastes most of a wide array on a small map, so:

- A *wrapping* block runs on from one row into the next. The core pads two rows in a block, and no more.
- Blocks longer than a row are *staggered*: two of 21 pixels cover three rows of 14. Each has a CONVOLVE,
  which moves down three rows at a time. Two whole rows in one block are the simplest case.
- A 1×1 layer has no padding, so its rows can be one long *run*, with whatever lies between them.

Rows that Winograd's method pairs at a distance take a CONVOLVE for each row of that distance. Or else the
first rows of a *band* of pairs, which lie end to end, take one that wraps.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..program.isa import CONVOLVE, ceil_div
from .operations import Batch, Convolution
from .stretching import Stretch
from .tile import Placement


class Stroke(NamedTuple):
    """One CONVOLVE. Its first pixel lies `down` and `across` from the corner of what is to be made."""

    fields: int  # packed
    blocks: int  # for each of the layer's repeats
    down: int = 0
    across: int = 0


class Walk:
    """For one batch, in every tile of its group."""

    def __init__(self, placement: Placement, one: Convolution, batch: Batch) -> None:
        self.placement, self.one, self.batch = placement, one, batch
        carried = one.carry if batch.carries else None
        self.target, self.spacing = (carried, one.stride) if carried else (one.output, one.shuffle)
        self.wraps = bool(placement.scratchpad.wraps(one, batch))

    def strokes(self, rows: int, columns: int) -> list[Stroke]:
        one, block, together = self.one, self.one.block, self.batch.rows_together
        if isinstance(one, Stretch):
            return [self._through_planes(rows, columns)]
        if one.repeats > 1:
            return [self._over_groups(columns)]
        if self.batch.apart:
            return list(self._pairs(rows, columns))
        if self.wraps and one.staggered_rows > 1:
            return list(self._staggered(rows, columns))
        if self.wraps:
            return [Stroke(self._fields(rows, columns, wrap=1), ceil_div(rows * columns, block))]
        run = (rows - 1) * self.placement.pitch[one.anchor] + columns
        turns = ceil_div(rows, together)
        blocks = turns * ceil_div(columns, block)
        if self.batch.can_run and run <= CONVOLVE.largest("columns") and ceil_div(run, block) < blocks:
            return [Stroke(self._fields(1, run), ceil_div(run, block))]
        return [Stroke(self._fields(turns, columns, odd=rows % together), blocks)]

    def _pairs(self, rows: int, columns: int) -> Iterator[Stroke]:
        apart, block = self.batch.apart, self.one.block
        across = ceil_div(columns, block)
        if not self.wraps:
            for first in range(min(apart, rows)):
                pairs, lone = divmod(len(range(first, rows, apart)), 2)
                yield Stroke(self._fields(pairs + lone, columns, odd=lone), (pairs + lone) * across, first)
            return
        for band in range(0, rows, 2 * apart):
            if pairs := len(range(band + apart, rows)[:apart]):
                fields = self._fields(pairs, columns, wrap=1, y_step=1)
                yield Stroke(fields, ceil_div(pairs * columns, block), band)
            for lone in range(band + pairs, min(band + apart, rows)):
                yield Stroke(self._fields(1, columns, odd=1), across, lone)

    def _staggered(self, rows: int, width: int) -> Iterator[Stroke]:
        """The nth block starts in the nth row. The last of a tile may write a row too many."""
        period, block = self.one.staggered_rows, self.one.block
        jump = period * width
        for start in range(0, min(jump, rows * width), block):
            pixels, blocks = min(block, jump - start), ceil_div(rows * width - start, jump)
            fields = self._fields(
                blocks, pixels, wrap=1, block=pixels, x_step=jump, target_step=jump, y_step=period
            )
            yield Stroke(fields, blocks, *divmod(start, width))

    def _through_planes(self, rows: int, columns: int) -> Stroke:
        """One row, in each plane in turn. Or one column, with whatever lies between its planes."""
        one, plane, pitch = self.one, self.placement.plane, self.placement.pitch
        if one.shuffle[1] > 1:
            rows += (one.repeats - 1) * plane[one.anchor] // pitch[one.anchor]
            return Stroke(self._fields(rows, 1), ceil_div(rows, one.repeats))
        fields = self._fields(
            one.repeats, columns, source_row=plane[one.anchor], target_row=plane[one.output]
        )
        return Stroke(fields, ceil_div(columns, one.block))

    def _over_groups(self, columns: int) -> Stroke:
        """The map has one row, so the loop over rows is free to go over pairs of groups."""
        one, plane, capacity = self.one, self.placement.plane, self.placement.capacity
        source, target = (2 * t.layout.halves * plane[t] % capacity for t in (one.anchor, one.output))
        odd = one.output.layout.groups % 2
        fields = self._fields(one.repeats, columns, odd=odd, source_row=source, target_row=target, y_step=0)
        return Stroke(fields, ceil_div(columns, one.block))

    def _fields(self, rows: int, columns: int, **changes: int) -> int:
        one, pitch, capacity = self.one, self.placement.pitch, self.placement.capacity
        apart = self.batch.apart
        together = 2 * apart or self.batch.rows_together
        by_rows = {
            "rows": rows,
            "columns": columns,
            "block": one.block,
            "chunks": one.chunks(one.block),
            "source_row": together * one.stride[0] * pitch[one.anchor] % capacity,
            "x_step": one.block * one.stride[1],
            "y_step": together * one.stride[0],
            "gather": one.stride[1] == 2,
            "target_step": one.block * self.spacing[1],
            "paired": apart > 0,
            "target_row": (apart or together) * self.spacing[0] * pitch[self.target] % capacity,
            "scatter": self.spacing[1] == 2,
        }
        return CONVOLVE.pack(**by_rows | changes)
