"""One tile of a group, placed in the scratchpad."""

from dataclasses import dataclass

from ..graph import Size
from .fusion import Extents
from .operations import Tensor
from .scratchpad import GRAIN, Scratchpad

Box = tuple[Size, Size]  # rows and columns, each from and up to


def ring_mask(start: int, length: int, size: int) -> int:
    """`length` bits from `start` on, wrapping at `size`."""
    bits = (1 << length) - 1 << start % size
    return (bits | bits >> size) & (1 << size) - 1


class Placement:
    """A `Scratchpad` for one tile size, in plain integers."""

    def __init__(self, pad: Scratchpad, units: Size, capacity: int) -> None:
        self.pad, self.units, self.capacity = pad, units, capacity
        self.start, self.words, self.pitch, self.plane = (
            {tensor: int(value) for tensor, value in values.items()}
            for values in (pad.start, pad.words, pad.pitch, pad.plane)
        )
        self.size, self.advance, self.loaded_words = int(pad.size), int(pad.advance), int(pad.loaded_words)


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
            top, left = (placement.pad.origin(tensor, n, self.index[n], placement.units[n]) for n in (0, 1))
            address += (row - top) * placement.pitch[tensor] + column - left
        return address % placement.capacity

    def mask(self, tensor: Tensor) -> int:
        placement = self.placement
        start, words = self.base + placement.start[tensor], placement.words[tensor]
        return ring_mask(start // GRAIN, words // GRAIN, placement.capacity // GRAIN)
