"""One tile of a group, placed in the scratchpad."""

from dataclasses import dataclass
from functools import lru_cache

from ..sizes import Size
from .fusion import Extents
from .operations import Box, Tensor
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

    def mask(self, tensor: Tensor) -> int:
        placement = self.placement
        start, words = self.base + placement.start[tensor], placement.words[tensor]
        return ring_mask(start // GRAIN, words // GRAIN, placement.capacity // GRAIN)
