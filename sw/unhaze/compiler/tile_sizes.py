"""The tile sizes worth trying for a group, and what each takes to cover a tensor or to move it."""

from functools import lru_cache

import numpy as np

from ..program import isa
from ..program.target import Target
from ..program.tensor_layout import TensorLayout
from ..sizes import Size
from . import costs
from .fusion import Extent, Extents
from .operations import Tensor


class TileSizes:
    """For a frame of so many `units`. Arrays have a row for each tile height, and a column for each width."""

    def __init__(self, units: Size) -> None:
        self.units = units
        self.heights, self.widths = _sides(units[0])[:, None], _sides(units[1])[None, :]
        self.down, self.across = _divided_up(units[0], self.heights), _divided_up(units[1], self.widths)
        self.tiles = self.down * self.across

    def blocks(
        self, extents: Extents, height: int = 1, width: int = 1, apart: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many blocks of this size the tiles need, down and across, with their margins."""
        down = _blocks_along(extents[0], self.units[0], height, apart)
        return down[:, None], _blocks_along(extents[1], self.units[1], width)

    def traffic(self, tensor: Tensor, extents: Extents, target: Target) -> costs.Traffic:
        """Of loading or storing these parts of a tensor, in all tiles."""
        home = tensor.home if tensor.channel_axis is not None else None
        return _traffic(self.units, (home or tensor).layout, home is not None, extents, target)


@lru_cache(maxsize=512)  # groups that overlap move the same tensors
def _traffic(
    units: Size, layout: TensorLayout, transposed: bool, extents: Extents, target: Target
) -> costs.Traffic:
    sizes = TileSizes(units)
    rows, columns = sizes.blocks(extents)
    if transposed:  # whole rows, a word a cycle
        runs = rows * columns * (layout.halves / isa.LANES)
        return costs.traffic(target, runs, layout.width * layout.pixel_bytes, layout.pixel_bytes, True)
    runs, run_bytes = rows * (sizes.across * layout.planes), columns * layout.pixel_bytes / sizes.across
    piece = costs.piece_bytes(layout.pixel_bytes, target)
    return costs.traffic(target, runs, run_bytes, piece, aligned=sizes.across == 1)


@lru_cache(maxsize=256)
def _sides(units: int) -> np.ndarray:
    """The tile sizes worth trying, along an axis of so many units."""
    counts = np.union1d(np.geomspace(1, units, 24).astype(int), np.arange(1, 9))
    even_cuts = _divided_up(units, counts)
    in_nines = (even_cuts + -even_cuts % isa.LANES)[even_cuts < 300]  # for transposes
    small = np.concatenate([np.arange(1, 33), np.arange(34, 81, 2)])  # some of which suit the array's width
    return np.unique(np.concatenate([even_cuts, in_nines, small]).clip(1, units))


@lru_cache(maxsize=4096)
def _blocks_along(extent: Extent, units: int, block: int, apart: int = 1) -> np.ndarray:
    """For each of `_sides(units)`, the blocks along the axis, in all tiles. A block's pixels lie `apart`."""
    side = _sides(units)[:, None] * extent.scale
    tiles = _divided_up(units * extent.scale, side)
    # The frame cuts the first and the last tile. Those between are taken to be like the second.
    starts = np.hstack([np.zeros_like(side), side, (tiles - 1) * side])
    counts = np.hstack([np.ones_like(tiles), np.maximum(tiles - 2, 0), tiles > 1])
    lengths = np.minimum(starts + side + extent.after, extent.size) - np.maximum(starts - extent.before, 0)
    bands, rest = np.divmod(lengths.clip(0), block * apart)
    return (counts * (bands * apart + np.minimum(rest, apart))).sum(axis=1).astype(float)


def _divided_up(value: np.ndarray | int, divisor: np.ndarray | int) -> np.ndarray:
    return -np.floor_divide(-value, divisor)
