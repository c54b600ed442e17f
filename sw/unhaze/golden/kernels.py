"""Each kind of node but `Linear` in NumPy, on strips of height × width × channels."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import pixels
from ..graph import (
    POINT,
    Constant,
    Equalise,
    GlobalPool,
    Lookup,
    MaxPool,
    Node,
    Transpose,
    Window,
)
from ..graph.grid import BlockStats, Correct
from ..graph.resampling import Border
from ..sizes import Size
from .stream import Rows

STRIP_VALUES = 1 << 16  # so that a strip's intermediates stay in cache

Tensors = dict[Node, Rows]


def divide(dividend: np.ndarray, divisor: int) -> np.ndarray:
    """Rounds half to even. Far below 2⁵³, no other quotient can round to a tie."""
    return np.rint(dividend / divisor)


class Kernel:
    """Computes a node all at once, from the whole of its sources."""

    def __init__(self, node: Node, sizes: dict[Node, Size]) -> None:
        self.node, self.sizes = node, sizes
        self.height, self.width = sizes[node]
        self.strip = self.height

    def needs(self, start: int, stop: int) -> dict[Node, range]:
        """The rows of each source that go into rows `start:stop`."""
        return {source: range(self.sizes[source][0]) for source in self.node.sources}

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        node = self.node
        sources = [tensors[source] for source in node.sources]
        match node:
            case Constant():
                value = node.values.transpose(1, 2, 0)
            case GlobalPool():
                value = _global_pool(sources[0], self.sizes[node.source], node.kind)
            case Equalise():
                value = _equalise(sources[0].whole())
            case Transpose():
                value = sources[0].whole().transpose((2, 0, 1) if node.channels_to_rows else (0, 2, 1))
            case BlockStats():
                value = pixels.block_stats(sources[0].whole())
            case Correct():
                value = pixels.correct(sources[0].whole(), sources[1].whole(), node.strength)
            case _:
                raise TypeError(f"the golden model has no kernel for {node}")
        return np.ascontiguousarray(value, node.dtype)


def _global_pool(rows: Rows, size: Size, kind: str) -> np.ndarray:
    strips = rows.parts(0, size[0])
    if kind == "max":
        return np.max([strip.max(0).max(0) for strip in strips], axis=0)[None, None]
    sums = [strip.sum(0, dtype=np.int32).sum(0, dtype=np.int64) for strip in strips]
    return divide(np.sum(sums, axis=0), size[0] * size[1])[None, None]


def _equalise(image: np.ndarray) -> np.ndarray:
    result = np.empty_like(image)
    for channel in range(image.shape[2]):
        plane = np.ascontiguousarray(image[..., channel])
        counts = np.bincount(plane.ravel(), minlength=256)
        result[..., channel] = _look_up(divide(255 * counts.cumsum(), plane.size).astype(np.uint8), plane)
    return result


def _look_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Faster than `take`, which first widens every index to 64 bits."""
    return np.frombuffer(bytearray(values.data).translate(table.tobytes()), table.dtype).reshape(values.shape)


class StripKernel(Kernel):
    """Computes a few rows at a time, reading its sources through windows."""

    def __init__(
        self, node: Node, sizes: dict[Node, Size], reads: Iterable[tuple[Node, Window]], shuffle: int = 1
    ) -> None:
        super().__init__(node, sizes)
        self.reads, self.shuffle = list(reads), shuffle
        taps = max(source.channels * window.kernel[0] * window.kernel[1] for source, window in self.reads)
        self.strip = shuffle * max(1, STRIP_VALUES // (self.width * max(node.channels * shuffle, taps // 8)))

    def span(self, source: Node, window: Window, start: int, stop: int) -> tuple[int, int]:
        """The source's rows under a strip; those outside the source are padding."""
        if self.sizes[source] == POINT and window == Window():
            return 0, 1
        first, last = start // self.shuffle, (stop - 1) // self.shuffle
        top = first * window.stride[0] - window.before[0]
        return top, top + (last - first) * window.stride[0] + window.span(0)

    def needs(self, start: int, stop: int) -> dict[Node, range]:
        needs: dict[Node, range] = {}
        for source, window in self.reads:
            top, bottom = self.span(source, window, start, stop)
            if source in needs:
                top, bottom = min(top, needs[source].start), max(bottom, needs[source].stop)
            needs[source] = range(top, min(bottom, self.sizes[source][0]))
        return needs

    def padded(
        self, tensors: Tensors, source: Node, window: Window, start: int, stop: int, fill: int = 0
    ) -> np.ndarray:
        top, bottom = self.span(source, window, start, stop)
        if not any(window.before + window.after):
            return tensors[source].read(top, bottom)
        left, width = window.before[1], self.sizes[source][1]
        region = np.full((bottom - top, left + width + window.after[1], source.channels), fill, source.dtype)
        row = max(-top, 0)
        for part in tensors[source].parts(top, bottom):
            region[row : row + len(part), left : left + width] = part
            row += len(part)
        return region


def patches(region: np.ndarray, window: Window) -> np.ndarray:
    """A view of a padded region: height × width × kernel rows × kernel columns × channels."""
    size = [(region.shape[axis] - window.span(axis)) // window.stride[axis] + 1 for axis in (0, 1)]
    steps = [
        region.strides[axis] * pace[axis] for pace in (window.stride, window.dilation) for axis in (0, 1)
    ]
    return as_strided(region, (*size, *window.kernel, region.shape[2]), (*steps, region.strides[2]))


class LookupKernel(StripKernel):
    def __init__(self, node: Lookup, sizes: dict[Node, Size]) -> None:
        super().__init__(node, sizes, [(node.source, Window())])
        self.source, self.table = node.source, node.table.astype(node.dtype)

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        values = tensors[self.source].read(start, stop)
        if self.table.ndim == 1:
            return _look_up(self.table, values)
        return self.table.take(values.view(np.uint8) + np.arange(0, self.table.size, 256))


class BorderKernel(StripKernel):
    def __init__(self, node: Border, sizes: dict[Node, Size]) -> None:
        super().__init__(node, sizes, [(node.source, Window())])
        self.source = node.source
        self.rows, self.columns = (node.places(axis, sizes[node.source][axis]) for axis in (0, 1))
        self.only_crops = max(node.before + node.after) <= 0

    def needs(self, start: int, stop: int) -> dict[Node, range]:
        """A reflection goes back to earlier rows, so those count as needed until it is made."""
        return {self.source: range(self.rows[start:].min(initial=self.rows[-1]), self.rows[:stop].max() + 1)}

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        rows = self.rows[start:stop]
        region = tensors[self.source].read(rows.min(), rows.max() + 1)
        if self.only_crops:
            return region[:, self.columns[0] : self.columns[-1] + 1]
        return region.take(rows - rows.min(), 0).take(self.columns, 1)


class MaxPoolKernel(StripKernel):
    def __init__(self, node: MaxPool, sizes: dict[Node, Size]) -> None:
        super().__init__(node, sizes, [(node.source, node.window)])

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        ((source, window),) = self.reads
        taps = patches(self.padded(tensors, source, window, start, stop, source.low), window)
        result = taps[:, :, 0, 0].copy()
        for row, column in list(np.ndindex(window.kernel))[1:]:
            np.maximum(result, taps[:, :, row, column], out=result)
        return result
