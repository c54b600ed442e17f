"""Enlarging by whole factors, on the chip.

`Resize.expand` serves any sizes, but by three transposes through DRAM. Here each column of the source, and
then each row, has passes of its own, with the weights of the results that it becomes. All channels have the
same weights, so one CONVOLVE takes those passes through every plane. Across, that is a pixel at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ..graph import POINT, Node, Transpose, Window
from ..graph.resampling import WEIGHT_BITS, Resize, whole_shares
from ..program.isa import LANES, NEIGHBOURS, Inputs, ceil_div
from ..sizes import Size
from .blocks import Read, digits, grouped, taps
from .operations import Batch, Box, Convolution
from .passes import IDENTITY, Half, Next, Pass, joined

LARGEST_FACTOR = 32
REACH = 2  # from a source pixel to the furthest that its results read


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Stretched(Resize):
    """Along one axis only: each row or column of the source becomes a whole number of them, `new`."""

    @property
    def axis(self) -> int:
        return int(self.new[1] > 1)


def as_stretches(resize: Resize, size: Size) -> Node | None:
    """If it enlarges by whole factors."""
    node, (factors, excess) = resize.source, np.divmod(resize.size({resize.source: size}), size)
    if excess.any() or not 1 < factors.max() <= LARGEST_FACTOR or node.wide or isinstance(node, Transpose):
        return None
    down, across = factors.tolist()
    for name, new in ((f"{resize.name}.across", (1, across)), (resize.name, (down, 1))):
        if new != POINT:
            node = replace(Stretched(**vars(resize)), name=name, source=node, old=POINT, new=new)
    return replace(node, name=resize.name)


def stretch_taps(node: Stretched, size: Size) -> tuple[np.ndarray, Window]:
    """Each result's weights, for a source of this size; and where they fall, around its own source pixel."""
    matrix = whole_shares(node.matrix(node.axis, size[node.axis]), WEIGHT_BITS)
    results = np.arange(len(matrix))[:, None]
    nearby = results // node.new[node.axis] + np.arange(2 * REACH + 1)
    weight = np.pad(matrix, [(0, 0), (REACH, REACH)])[results, nearby]
    first, last = np.flatnonzero(weight.any(0))[[0, -1]].tolist()
    count, before = last + 1 - first, REACH - first
    window = Window((1, count), before=(0, before)) if node.axis else Window((count, 1), before=(before, 0))
    return weight[:, first : last + 1], window


def stretch_passes(node: Stretched, weight: np.ndarray, window: Window) -> Iterator[Pass]:
    """For the first group of channels. Each makes two neighbouring results of one source pixel."""
    read, factor = Read(node.source, is_unsigned=node.source.low >= 0), node.new[node.axis]
    if node.axis:
        reads = [read._replace(dx=dx, inputs=Inputs.DEPTHWISE) for dx in taps(window, 1, NEIGHBOURS)]
        blocks = grouped(grouped(weight, 1, NEIGHBOURS), 2)[:, :, 0, :, None].repeat(LANES, 3)
    else:
        reads, blocks = list(map(read.lower, taps(window, 0))), weight[..., None, None] * IDENTITY
    # The array reads unsigned bytes less 128, and each result's weights sum to one.
    bias = 128 * read.is_unsigned << WEIGHT_BITS
    scaling = np.array([[bias], [WEIGHT_BITS], [WEIGHT_BITS], [0]]).repeat(LANES, 1)
    halves = [Half({}, scaling, None) for _ in weight]
    for index, level, digit in digits(blocks.reshape(-1, LANES, LANES)):
        result, tap = divmod(index, len(reads))
        halves[result].blocks[level, 0, reads[tap]] = digit
    for start, phase in product(range(0, len(weight), factor), range(0, factor, 2)):
        upper, place = (Next.COLUMN, (0, phase)) if node.axis else (Next.SHUFFLED_ROW, (phase, 0))
        yield joined(halves[start : start + factor][phase : phase + 2], 0, upper, place)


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
