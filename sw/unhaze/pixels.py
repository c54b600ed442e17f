"""The pixel pipeline's arithmetic: pool a frame to a grid, and correct it with the grid's coefficients.

Haze is smooth, so a network runs on the grid alone and its cost hardly grows with the frame.
Arrays here are height × width × channels, as pictures and DRAM hold them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .errors import UnhazeError
from .sizes import Size

GRID_LIMIT = 96  # points on the long side
GRID_MULTIPLE = 8  # so that a U-Net can halve it three times
MIN_BLOCK = 4  # pixels a side, so that no clock's pixels end two blocks
MIN_SIDE = GRID_MULTIPLE * MIN_BLOCK  # smaller frames are padded by repeating their last row or column

POSITION_BITS = 20  # fraction bits of a pixel's position on the grid
WEIGHT_BITS = 6  # of which interpolation uses these
COEFFICIENT_BITS = 10  # fraction bits of a gain, and of an offset in units of 256 levels
GAIN_SHIFT = 8  # puts gain · pixel on the offset's scale
OUTPUT_SHIFT = COEFFICIENT_BITS + 2 * WEIGHT_BITS - GAIN_SHIFT
STRENGTH_BITS = 8
FULL_STRENGTH = 1 << STRENGTH_BITS
IDENTITY = np.array([1 << COEFFICIENT_BITS] * 3 + [0] * 3, np.int32)

_STRIP_VALUES = 1 << 16  # corrected at a time, so that the intermediates stay in cache


@dataclass(frozen=True)
class Axis:
    """How the rows, or the columns, of a frame fall on the grid."""

    pixels: int  # after padding
    points: int

    @property
    def step(self) -> int:
        """From one pixel to the next, in blocks."""
        return (self.points << POSITION_BITS) // self.pixels

    @cached_property
    def positions(self) -> np.ndarray:
        """Of each pixel's centre. The whole part is its block."""
        return np.arange(self.pixels) * self.step + self.step // 2

    @cached_property
    def edges(self) -> np.ndarray:
        """Block `i` is pixels `edges[i]:edges[i + 1]`."""
        return np.searchsorted(self.positions, np.arange(self.points + 1) << POSITION_BITS)

    @cached_property
    def taps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel, the points before and after it, and the latter's weight out of 64."""
        after, weight = np.divmod(
            (self.positions + (1 << POSITION_BITS - 1)) >> POSITION_BITS - WEIGHT_BITS, 1 << WEIGHT_BITS
        )
        return np.maximum(after - 1, 0), np.minimum(after, self.points - 1), weight.astype(np.int32)


def axes(frame: Size) -> tuple[Axis, Axis]:
    """The rows and columns of a frame's grid: as fine as the limits allow, with blocks near to square."""
    sides = [max(side, MIN_SIDE) for side in frame]
    longest = max(sides)
    most = min(GRID_LIMIT // GRID_MULTIPLE, longest // MIN_SIDE)
    rows, columns = (
        Axis(side, GRID_MULTIPLE * max(1, min((side * most + longest // 2) // longest, side // MIN_SIDE)))
        for side in sides
    )
    return rows, columns


def grid_size(frame: Size) -> Size:
    rows, columns = axes(frame)
    return rows.points, columns.points


def padded(frame: np.ndarray) -> np.ndarray:
    """The frame that the pipeline sees."""
    below, right = (max(MIN_SIDE - side, 0) for side in frame.shape[:2])
    return np.pad(frame, ((0, below), (0, right), (0, 0)), "edge") if below or right else frame


def block_stats(frame: np.ndarray) -> np.ndarray:
    """Each block's mean (ties round up), minimum and maximum: nine uint8 channels."""
    rows, columns = axes(frame.shape[:2])
    heights, widths = np.diff(rows.edges), np.diff(columns.edges)
    lines = _pooled([padded(frame)] * 3, rows, 255 * heights.max())
    # NumPy reduces fastest down whole rows, so the columns become rows.
    turned = [each.reshape(rows.points, -1).T.copy().reshape(columns.pixels, 3, -1) for each in lines]
    blocks = _pooled(turned, columns, 256 * heights.max() * widths.max())
    counts = np.outer(widths, heights)[:, None].astype(blocks[0].dtype)
    blocks[0] = ((blocks[0] + counts // 2) // counts).astype(np.uint8)
    return np.concatenate(blocks, axis=1).transpose(2, 0, 1).copy()


def _pooled(sources: list[np.ndarray], axis: Axis, largest_sum: int) -> list[np.ndarray]:
    """The sums of the first source, minima of the second and maxima of the third, over each block's rows."""
    types = np.min_scalar_type(largest_sum), np.uint8, np.uint8  # the narrowest are the fastest
    results = [np.empty((axis.points, *sources[0].shape[1:]), each) for each in types]
    for block, (start, stop) in enumerate(pairwise(axis.edges.tolist())):
        for operation, source, result in zip((np.add, np.minimum, np.maximum), sources, results, strict=True):
            operation.reduce(source[start:stop], dtype=result.dtype, out=result[block])
    return results


def strength_code(strength: float) -> int:
    """The integer for a strength between 0, which changes nothing, and 1."""
    if not 0 <= strength <= 1:
        raise UnhazeError(f"the strength must be between 0 and 1, not {strength}")
    return round(strength * FULL_STRENGTH)


def weakened(coefficients: np.ndarray, strength: int | np.ndarray) -> np.ndarray:
    """`strength` is one for all six channels, or one for each."""
    return IDENTITY + ((coefficients - IDENTITY) * strength + FULL_STRENGTH // 2 >> STRENGTH_BITS)


def correct(frame: np.ndarray, coefficients: np.ndarray, strength: int = FULL_STRENGTH) -> np.ndarray:
    """`clip((gain >> 8) · pixel + offset + 2¹³ >> 14, 0, 255)`; shifts round down.

    Gain and offset are interpolated with no rounding, so the order of the two axes is free:
    hardware goes down first, to need no line buffer, and this goes across first, to work on whole lines.
    """
    height, width = frame.shape[:2]
    rows, columns = axes((height, width))
    points = weakened(coefficients, strength).astype(np.int32).reshape(rows.points, columns.points, 2, 3)
    points[:, :, 1] += 1 << OUTPUT_SHIFT - 1 - 2 * WEIGHT_BITS
    points = np.ascontiguousarray(points.transpose(0, 2, 1, 3))
    left, right, weight = (tap[:width] for tap in columns.taps)
    across = np.repeat(weight, 3).reshape(width, 3)

    def line(row: int) -> np.ndarray:
        first, second = points[row].take(left, axis=1), points[row].take(right, axis=1)
        return ((first << WEIGHT_BITS) + (second - first) * across)[:, None]

    result = np.empty((height, width, 3), np.uint8)
    above, below, down = (tap[:height] for tap in rows.taps)
    starts = np.flatnonzero(np.diff(above + below, prepend=-1))
    strip_rows = max(1, _STRIP_VALUES // (3 * width))
    scratch = np.empty((2, strip_rows, width, 3), np.int32)
    lower = line(0)
    for start, stop in pairwise([*starts.tolist(), height]):
        upper, lower = lower, line(below[start])
        base, slope = upper << WEIGHT_BITS, lower - upper
        for top in range(start, stop, strip_rows):
            strip = slice(top, min(top + strip_rows, stop))
            interpolated = np.multiply(slope, down[strip, None, None], out=scratch[:, : strip.stop - top])
            interpolated += base
            value, offset = interpolated
            value >>= GAIN_SHIFT
            value *= frame[strip]
            value += offset
            value >>= OUTPUT_SHIFT
            result[strip] = value.clip(np.int32(0), np.int32(255), out=value)
    return result
