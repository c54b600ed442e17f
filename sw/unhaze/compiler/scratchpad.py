"""Where one tile's tensors lie in the scratchpad.

What is stored lies at the bottom, and what is loaded at the top. Tensors that live at different times
share words. Each tile lies `advance` words above the one before, wrapping at the top, so that it loads into
free words while that one computes. Distances between tensors never change, so the steps can hold them.
A tile that leaves no room for that stays where it is, and the array waits for the next.
"""

from functools import cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from ..program import isa
from .fusion import Extent, Group
from .operations import Batch, Convolution, Tensor
from .stretching import Stretch

GRAIN = 64  # words; the unit in which instructions are checked for overlap


class Scratchpad:
    """`rows` and `columns` are a tile's units: numbers, or arrays that weigh many tilings at once."""

    def __init__(self, group: Group, rows: Any, columns: Any, capacity: int) -> None:
        self.group = group
        self.single = rows >= group.units[0], columns >= group.units[1]
        self.units, span = (rows, columns), cache(self._span)
        spans = {
            tensor: (span(down, 0, tensor.channel_axis == 0), span(across, 1, False))
            for tensor, (down, across) in group.extents.items()
        }
        # One convolution's sources share a pitch, since its steps are offsets from one address.
        pitches: dict[int, Any] = {}
        for tensor, (_, across) in group.extents.items():
            pitches[across.scale] = np.maximum(pitches.get(across.scale, 0), spans[tensor][1])
        self.pitch = {tensor: pitches[across.scale] for tensor, (_, across) in group.extents.items()}
        self.plane = {tensor: spans[tensor][0] * pitch for tensor, pitch in self.pitch.items()}
        for tensor in group.loaded:
            if tensor.broadcast:
                self.pitch[tensor] = self.plane[tensor] = 1
            elif tensor.channel_axis == 1:
                # It is loaded nine columns at a time. A row's excess falls on the next, which replaces it.
                self.plane[tensor] = self.plane[tensor] + isa.LANES - 1
        for one in group.work:
            for written in (one.output, one.carry):
                if written and one.staggered_rows > 1:
                    self.plane[written] = self.plane[written] + self.pitch[written]
        for one in group.work:
            if isinstance(one, Stretch) and one.axis:  # it goes down the rows of all planes, end to end
                self.plane[one.output] = (
                    self.plane[one.anchor] // self.pitch[one.anchor] * self.pitch[one.output]
                )
        self.words = {t: isa.round_up(plane * t.layout.planes, GRAIN) for t, plane in self.plane.items()}
        for one in group.sliced:
            planes = max(each.planes for each in one.slices.values())
            self.words[one.output] = 2 * isa.round_up(self.plane[one.output] * planes, GRAIN)

        self.start, self.size = self._laid_out()
        leaving, self.loaded_words = (
            sum(self.words[t] for t in each) for each in (group.leaving, group.loaded)
        )
        self.shares_ends = self.size < leaving + self.loaded_words  # what is stored, with what is loaded
        advance = np.maximum(leaving, self.loaded_words)
        self.advance = np.where(self.size + advance <= capacity, advance, 0)
        # With no room for a third tile, a load must wait for the store of the tile two before it.
        self.crowded = self.size + 2 * advance > capacity

    def origin(self, tensor: Tensor, axis: int, tile: int, units: int) -> int:
        """The row or column of the tensor that a tile's first word stands for. It may lie outside it."""
        extent = self.group.extents[tensor][axis]
        return 0 if self.single[axis] else tile * units * extent.scale - extent.before

    def wraps(self, operation: Convolution, batch: Batch) -> Any:
        """Whether blocks run on into the next row, for which rows must lie end to end."""
        width = operation.output.layout.width
        whole_rows = self.group.work[operation][1].bounds(0, self.group.units[1]) == (0, width)
        return self.single[1] & (self.pitch[operation.output] == width) & (whole_rows and batch.can_wrap)

    def _span(self, extent: Extent, axis: int, in_nines: bool) -> Any:
        size, scale, before, after = extent
        whole = isa.round_up(size, isa.LANES) if in_nines else size
        return np.where(self.single[axis], whole, self.units[axis] * scale + before + after)

    def _laid_out(self) -> tuple[dict[Tensor, Any], Any]:
        """Each tensor's first word, and the words in all."""
        lives, start, ends = _Lives(self.group), dict[Tensor, Any](), dict[Tensor, Any]()
        for tensor, beneath in lives.stacked():
            start[tensor] = reduce(np.maximum, (ends[other] for other in beneath), 0)
            ends[tensor] = start[tensor] + self.words[tensor]
        loaded = sorted(self.group.loaded, key=lambda tensor: -lives.dies[tensor])
        depths = dict(zip(loaded, accumulate(self.words[tensor] for tensor in loaded), strict=True))
        size = sum(self.words[tensor] for tensor in loaded)
        for tensor, end in ends.items():
            lowest = next((other for other in reversed(loaded) if lives.meet(tensor, other)), None)
            size = np.maximum(size, end + depths[lowest] if lowest else end)
        return start | {tensor: size - depth for tensor, depth in depths.items()}, size


class _Lives:
    """When a group's tensors are made and last read, by the numbers of its operations."""

    def __init__(self, group: Group) -> None:
        self.group, operations = group, group.operations
        self.born = {one.output: time for time, one in enumerate(operations) if one in group.work}
        self.dies = {tensor: time for time, one in enumerate(operations) for tensor in one.reads}
        for time, one in enumerate(operations):
            if isinstance(one, Convolution) and one.carry:
                self.born[one.carry] = self.dies[one.carry] = time
        self.dies |= dict.fromkeys(
            [*group.leaving, *(one.source for one in group.reductions)], len(operations)
        )

    def meet(self, first: Tensor, second: Tensor) -> bool:
        return self.born.get(first, -1) <= self.dies[second] and self.born.get(second, -1) <= self.dies[first]

    def stacked(self) -> list[tuple[Tensor, list[Tensor]]]:
        """The tensors that it makes, from the bottom up, each with those that it must lie above.

        What leaves comes first. Then each, the largest first, takes the lowest gap that it fits for its life.
        Sizes are taken without margins here, so that one order serves every size of tile.
        """
        extents, leaving = self.group.extents, sorted(self.group.leaving, key=self.born.__getitem__)
        bulk = {t: t.layout.planes * extents[t][0].scale * extents[t][1].scale for t in self.born}
        inner = sorted((tensor for tensor in self.born if tensor not in leaving), key=lambda t: -bulk[t])
        floors: dict[Tensor, int] = {}
        for tensor in leaving + inner:
            floor = 0
            for other in sorted(
                (other for other in floors if self.meet(tensor, other)), key=floors.__getitem__
            ):
                if floors[other] < floor + bulk[tensor]:
                    floor = max(floor, floors[other] + bulk[other])
            floors[tensor] = floor
        order = sorted(floors, key=floors.__getitem__)
        return [
            (tensor, [other for other in order[:n] if self.meet(tensor, other)])
            for n, tensor in enumerate(order)
        ]
