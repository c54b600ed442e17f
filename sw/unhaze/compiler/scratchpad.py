"""Where one tile's tensors lie in the scratchpad.

From the bottom: what is stored, what lives only inside the tile, what is loaded. Each tile lies
`advance` words above the one before, wrapping at the top, so that it loads into free words while
that one computes. Distances between tensors never change, so the steps can hold them.
A tile that leaves no room for that stays where it is, and the array waits for the next.
"""

from typing import Any

import numpy as np

from ..program import isa
from .fusion import Group
from .operations import Batch, Convolution, Tensor
from .stretching import Stretch

GRAIN = 64  # words; the unit in which instructions are checked for overlap

Places = list[list[Tensor]]  # each with its tenants, which take turns


class Scratchpad:
    """`rows` and `columns` are a tile's units: numbers, or arrays that weigh many tilings at once."""

    def __init__(self, group: Group, rows: Any, columns: Any, capacity: int) -> None:
        self.group = group
        self.single = rows >= group.units[0], columns >= group.units[1]
        spans = {
            tensor: (self._span(tensor, 0, rows), self._span(tensor, 1, columns)) for tensor in group.extents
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

        self.start: dict[Tensor, Any] = {}
        self.size: Any = 0
        leaving, _, self.loaded_words = (self._stack(places) for places in self._places())
        advance = np.maximum(leaving, self.loaded_words)
        self.advance = np.where(self.size + advance <= capacity, advance, 0)

    def origin(self, tensor: Tensor, axis: int, tile: int, units: int) -> int:
        """The row or column of the tensor that a tile's first word stands for. It may lie outside it."""
        extent = self.group.extents[tensor][axis]
        return 0 if self.single[axis] else tile * units * extent.scale - extent.before

    def wraps(self, operation: Convolution, batch: Batch) -> Any:
        """Whether blocks run on into the next row, for which rows must lie end to end."""
        width = operation.output.layout.width
        whole_rows = self.group.work[operation][1].bounds(0, self.group.units[1]) == (0, width)
        return self.single[1] & (self.pitch[operation.output] == width) & (whole_rows and batch.can_wrap)

    def _span(self, tensor: Tensor, axis: int, units: Any) -> Any:
        size, scale, before, after = self.group.extents[tensor][axis]
        whole = isa.round_up(size, isa.LANES) if tensor.channel_axis == axis == 0 else size
        return np.where(self.single[axis], whole, units * scale + before + after)

    def _stack(self, places: Places) -> Any:
        """Adds places, each as large as its largest tenant. Returns the words added."""
        bottom = self.size
        for tenants in places:
            top = self.size
            for tensor in tenants:
                self.start[tensor] = self.size
                top = np.maximum(top, self.size + self.words[tensor])
            self.size = top
        return self.size - bottom

    def _places(self) -> tuple[Places, Places, Places]:
        """The bottom, middle and top. Inner tensors move in wherever a place is vacant for their lives."""
        group, leaving = self.group, self.group.leaving
        born = {one.output: time for time, one in enumerate(group.operations)}
        dies = {tensor: time for time, one in enumerate(group.operations) for tensor in one.reads}
        for time, one in enumerate(group.operations):
            if isinstance(one, Convolution) and one.carry:
                born[one.carry] = dies[one.carry] = time
        dies |= dict.fromkeys([*leaving, *(one.source for one in group.reductions)], len(group.operations))

        def bulk(tensor: Tensor) -> int:
            return 0 if tensor.broadcast else tensor.layout.planes * group.extents[tensor][1].scale ** 2

        def suits(place: list[Tensor], tensor: Tensor) -> bool:
            apart = (dies[other] < born[tensor] or dies[tensor] < born.get(other, -1) for other in place)
            return bulk(place[0]) >= bulk(tensor) and all(apart)

        bottom, top = [[tensor] for tensor in leaving], [[tensor] for tensor in group.loaded]
        middle: Places = []
        inner = (tensor for tensor in born if tensor in group.extents and tensor not in leaving)
        for tensor in sorted(inner, key=bulk, reverse=True):
            if place := next((place for place in middle + bottom + top if suits(place, tensor)), None):
                place.append(tensor)
            else:
                middle.append([tensor])
        return bottom, middle, top
