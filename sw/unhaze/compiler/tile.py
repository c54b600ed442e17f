"""One tile of a group, placed in the scratchpad."""

from dataclasses import dataclass
from functools import lru_cache

from ..sizes import Size
from .fusion import Extents
from .operations import Batch, Box, Convolution, Slice, Tensor
from .scratchpad import GRAIN, Scratchpad


@lru_cache(maxsize=1 << 14)
def ring_mask(start: int, length: int, size: int) -> int:
    """`length` bits from `start` on, wrapping at `size`."""
    bits = (1 << length) - 1 << start % size
    return (bits | bits >> size) & (1 << size) - 1


class Placement:
    """A `Scratchpad` for one tile size, in plain integers."""

    def __init__(self, scratchpad: Scratchpad, units: Size, capacity: int) -> None:
        self.scratchpad, self.units, self.capacity = scratchpad, units, capacity
        self.start, self.words, self.pitch, self.plane = (
            {tensor: int(value) for tensor, value in values.items()}
            for values in (scratchpad.start, scratchpad.words, scratchpad.pitch, scratchpad.plane)
        )
        self.size, self.advance, self.loaded_words = (
            int(scratchpad.size),
            int(scratchpad.advance),
            int(scratchpad.loaded_words),
        )
        # A tile's origin moves evenly, so an address is linear in the tile's index.
        self.origins: dict[Tensor, tuple[int, int, int]] = {}
        for tensor in scratchpad.group.extents:
            (top, below), (left, beside) = (
                [scratchpad.origin(tensor, n, t, units[n]) for t in (0, 1)] for n in (0, 1)
            )
            pitch = self.pitch[tensor]
            self.origins[tensor] = top * pitch + left, (below - top) * pitch, beside - left

    def slice(self, one: Convolution, batch: Batch) -> Slice | None:
        """What the batch makes, if the layer's result is held only a slice at a time."""
        return one.slices.get(batch) if one in self.scratchpad.group.sliced else None

    def displacement(self, tensor: Tensor, part: Slice | None) -> int:
        """From where a slice would lie in the whole tensor, to its slot."""
        return part.slot * self.words[tensor] // 2 - part.first * self.plane[tensor] if part else 0


@dataclass
class Tile:
    placement: Placement
    index: tuple[int, int]
    base: int

    def box(self, extents: Extents) -> Box | None:
        """None if nothing of it lies in the frame."""
        rows = extents[0].bounds(self.index[0], self.placement.units[0])
        columns = extents[1].bounds(self.index[1], self.placement.units[1])
        return (rows, columns) if rows[0] < rows[1] and columns[0] < columns[1] else None

    def address(self, tensor: Tensor, row: int = 0, column: int = 0) -> int:
        """Of a pixel's first plane."""
        placement = self.placement
        address = self.base + placement.start[tensor]
        if not tensor.broadcast:
            first, down, across = placement.origins[tensor]
            address += (
                row * placement.pitch[tensor] + column - first - self.index[0] * down - self.index[1] * across
            )
        return address % placement.capacity

    def mask(self, tensor: Tensor, part: Slice | None = None) -> int:
        placement = self.placement
        start, words = self.base + placement.start[tensor], placement.words[tensor]
        if part:
            start, words = start + part.slot * words // 2, words // 2
        return ring_mask(start // GRAIN, words // GRAIN, placement.capacity // GRAIN)
