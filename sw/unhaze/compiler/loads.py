"""When a tile's tensors are loaded. The load engine works in order, so one that waits holds up the rest."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

from .dram import Dram
from .fusion import Group
from .operations import Box, Tensor
from .tile import Tile
from .transfers import Transfers, whole

SLICES = 8  # of each tensor, where its loads take turns with tables or weights


class Loads:
    """For one group, a tile at a time."""

    def __init__(self, group: Group, transfers: Transfers, dram: Dram) -> None:
        self.group, self.transfers, self.dram = group, transfers, dram
        self._first_readers = {t: one.output.name for one in reversed(group.operations) for t in one.reads}
        self._queued: list[tuple[Tile, Tensor, Box]] = []
        self._issued = 0

    def queue_first(self, tile: Tile) -> None:
        """What the group before stores last comes last. The rest then loads while that group still works."""
        parts = [
            (tile, tensor, part)
            for tensor, box in self._boxes(tile)
            for part in _cut(tensor, box, [self.dram.latest_row(tensor)])
        ]
        self._queued, self._issued = sorted(parts, key=lambda part: self._stores_before(*part[1:])), 0

    def queue(self, tile: Tile, in_slices: bool) -> None:
        self._queued, self._issued = [], 0
        for tensor, box in self._boxes(tile):
            (top, bottom), _ = box
            rows = [top + (bottom - top) * n // SLICES for n in range(SLICES)] if in_slices else []
            self._queued += [(tile, tensor, part) for part in _cut(tensor, box, rows)]

    def issue(self, share: float, paced: bool = False) -> None:
        """Up to this share of those queued. If `paced`, not before the latest CONVOLVE begins.

        All at once, they would take the DRAM from the weights for longer than those can wait.
        """
        due = min(ceil(share * len(self._queued)), len(self._queued))
        if paced and due > self._issued:
            self.transfers.assembler.hold_loads()
        for tile, tensor, box in self._queued[self._issued : due]:
            self.transfers.load(tile, tensor, box, self._first_readers[tensor])
        self._issued = max(self._issued, due)

    def _boxes(self, tile: Tile) -> Iterator[tuple[Tensor, Box]]:
        for tensor in self.group.loaded:
            if box := whole(tensor) if tensor.broadcast else tile.box(self.group.extents[tensor]):
                yield tensor, box

    def _stores_before(self, tensor: Tensor, box: Box) -> int:
        home = tensor.home
        return (
            self.dram.stores_before(home, whole(home)[0]) if home else self.dram.stores_before(tensor, box[0])
        )


def _cut(tensor: Tensor, box: Box, rows: list[int]) -> list[Box]:
    """At those of the rows that lie within it. A tensor that has a home stays whole."""
    (top, bottom), columns = box
    if tensor.home or not rows:
        return [box]
    return [
        (band, columns) for band in pairwise(sorted({top, bottom, *(r for r in rows if top < r < bottom)}))
    ]
