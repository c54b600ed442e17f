"""Enlarging by whole factors, on the chip.

`Resize.expand` serves any sizes, but by three transposes through DRAM. Here each column of the source, and
then each row, has passes of its own, with the weights of the results that it becomes. All channels have the
same weights, so one CONVOLVE takes those passes through every plane. Across, that is a pixel at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..graph import Node, Transpose, Window
from ..graph.resampling import WEIGHT_BITS, Resize, whole_shares
from ..program.isa import LANES, NEIGHBOURS, Inputs, ceil_div
from ..sizes import Size
from .blocks import Read, digits, grouped
from .operations import Batch, Box, Convolution
from .passes import IDENTITY, Half, Next, Pass, joined

LARGEST_FACTOR = 32
REACH = 2  # from a source pixel to the furthest that its results read


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Stretched(Node):
    """The source, with `factor` rows or columns for each of its own."""

    source: Node
    axis: int
    factor: int
    weight: np.ndarray  # results × taps, counted from `first` beside the result's own source pixel
    first: int

    def size(self, sizes: dict[Node, Size]) -> Size:
        height, width = sizes[self.source]
        return height * self.shuffle[0], width * self.shuffle[1]

    @property
    def shuffle(self) -> Size:
        return (1, self.factor) if self.axis else (self.factor, 1)

    @property
    def window(self) -> Window:
        taps = self.weight.shape[1]
        if self.axis:
            return Window((1, taps), before=(0, -self.first))
        return Window((taps, 1), before=(-self.first, 0))


def as_stretches(resize: Resize, size: Size) -> Node:
    """If it enlarges by whole factors."""
    node, (factors, excess) = resize.source, np.divmod(resize.size({resize.source: size}), size)
    if excess.any() or not 1 < factors.max() <= LARGEST_FACTOR or node.wide or isinstance(node, Transpose):
        return resize
    for axis in (1, 0):
        if (factor := int(factors[axis])) > 1:
            matrix = np.pad(
                whole_shares(resize.matrix(axis, size[axis]), WEIGHT_BITS), [(0, 0), (REACH,) * 2]
            )
            results = np.arange(len(matrix))[:, None]
            taps = matrix[results, results // factor + np.arange(2 * REACH + 1)]
            first, last = np.flatnonzero(taps.any(0))[[0, -1]].tolist()
            name = f"{resize.name}.across" if axis and factors[0] > 1 else resize.name
            shape = node.like(name, low=resize.low, high=resize.high)
            weight = taps[:, first : last + 1]
            node = Stretched(**shape, axis=axis, factor=factor, weight=weight, first=first - REACH)
    return node


def stretch_passes(node: Stretched) -> Iterator[Pass]:
    """For the first group of channels. Each makes two neighbouring results of one source pixel."""
    unsigned, (results, taps) = node.source.low >= 0, node.weight.shape
    if node.axis:
        reads = [
            Read(node.source, 0, 0, node.first + dx, Inputs.DEPTHWISE, unsigned)
            for dx in range(0, taps, NEIGHBOURS)
        ]
        blocks = grouped(grouped(node.weight, 1, NEIGHBOURS), 2)[:, :, 0, :, None].repeat(LANES, 3)
    else:
        reads = [Read(node.source, 0, node.first + dy, is_unsigned=unsigned) for dy in range(taps)]
        blocks = node.weight[..., None, None] * IDENTITY
    # The array reads unsigned bytes less 128, and each result's weights sum to one.
    scaling = np.array([[128 * unsigned << WEIGHT_BITS], [WEIGHT_BITS], [WEIGHT_BITS], [0]]).repeat(LANES, 1)
    halves = [Half({}, scaling, None) for _ in range(results)]
    for index, level, digit in digits(blocks.reshape(-1, LANES, LANES)):
        result, read = divmod(index, len(reads))
        halves[result].blocks[level, 0, reads[read]] = digit
    for start in range(0, results, node.factor):
        for phase in range(0, node.factor, 2):
            two = halves[start + phase : start + min(phase + 2, node.factor)]
            yield (
                joined(two, 0, Next.COLUMN, (0, phase))
                if node.axis
                else joined(two, 0, Next.SHUFFLED_ROW, (phase, 0))
            )


class Stretch(Convolution):
    """It has a batch for each row of its source, or each column. It `repeats` them for every plane."""

    @cached_property
    def axis(self) -> int:
        return int(self.shuffle[1] > 1)

    @cached_property
    def block(self) -> int:
        return 1 if self.axis else self.core.pixels

    @property
    def unpadded(self) -> bool:
        return True  # whatever lies outside the frame has no weight

    @cached_property
    def batches(self) -> list[Batch]:
        count = ceil_div(self.shuffle[self.axis], 2)
        return [
            self._batch(self.passes[first : first + count]) for first in range(0, len(self.passes), count)
        ]

    def batches_in(self, box: Box) -> list[tuple[Batch, Box]]:
        rows, columns = box
        lines = ((n, (n, n + 1)) for n in range(*box[self.axis]))
        return [(self.batches[n], (rows, line) if self.axis else (line, columns)) for n, line in lines]
