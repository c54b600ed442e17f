"""Each kind of node in NumPy, on strips of height × width × channels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import pixels
from ..graph import (
    POINT,
    Constant,
    Equalise,
    GlobalPool,
    Graph,
    Linear,
    Lookup,
    MaxPool,
    Node,
    Term,
    Transpose,
    Window,
)
from ..graph.grid import BlockStats, Correct
from ..graph.resampling import Border
from ..sizes import Size
from .stream import Rows

FLOAT32_EXACT = 1 << 24
STRIP_VALUES = 1 << 16  # so that a strip's intermediates stay in cache
BAND = 36  # outputs, of a sparse matrix

Tensors = dict[Node, Rows]


def partial_sum_bound(node: Linear) -> int:
    """The largest magnitude on the way to `Σ terms + bias`, in whatever order it is added up."""
    signs = (np.maximum(node.bias, 0), np.minimum(node.bias, 0))
    return max(replace(node, bias=bias).bound() for bias in signs)


def fits_float32(node: Linear) -> bool:
    """Whether float32 arithmetic gives exactly this node's result."""
    bound = partial_sum_bound(node)
    if node.gate is None or bound >= FLOAT32_EXACT:
        return bound < FLOAT32_EXACT
    # A product that is too large to be exact does no harm if it saturates the output anyway.
    unsaturated = max(-node.low, node.high) * 2.0 ** int(node.shift.max())
    return min(bound * max(-node.gate.low, node.gate.high), unsaturated) <= FLOAT32_EXACT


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


def _bands(weight: np.ndarray) -> list[tuple[slice, slice]]:
    """Blocks of inputs × outputs that hold all but zeros: several, if that leaves out most of the matrix."""
    bands = []
    for first in range(0, weight.shape[1], BAND):
        used = np.flatnonzero(weight[:, first : first + BAND].any(1))
        bands.append((slice(used[0], used[-1] + 1) if used.size else slice(0), slice(first, first + BAND)))
    return bands if 2 * sum(weight[band].size for band in bands) < weight.size else [np.s_[:, :]]


class LinearKernel(StripKernel):
    """BLAS has no integers, so this works in the narrowest float that is exact."""

    node: Linear

    def __init__(self, node: Linear, sizes: dict[Node, Size]) -> None:
        reads = [(term.source, term.window) for term in node.terms]
        super().__init__(node, sizes, reads + ([(node.gate, Window())] if node.gate else []), node.shuffle)
        self.float = np.float32 if fits_float32(node) else np.float64
        # Outputs in the order row, column, channel make the shuffle a move of whole pixels.
        self.order = np.arange(len(node.bias)).reshape(node.channels, -1).T.ravel()
        self.scale = np.ldexp(1.0, -node.shift.astype(np.int32))[self.order]
        self.bias = (node.bias[self.order] * self.scale).astype(self.float)

    @cached_property
    def weights(self) -> list[np.ndarray]:
        """Scaled, and laid out kernel rows × kernel columns × inputs × outputs.

        A depthwise one has a row's pixels in place of its one input, so that NumPy loops over whole rows.
        """
        weights = []
        for term in self.node.terms:
            weight = term.weight[self.order].transpose(2, 3, 1, 0) * self.scale
            pixels = term.window.output_size(self.sizes[term.source])[1] if term.depthwise else 1
            weights.append(np.ascontiguousarray(weight, self.float).repeat(pixels, axis=2))
        return weights

    @cached_property
    def row_of_biases(self) -> np.ndarray:
        return np.tile(self.bias, (self.width // self.shuffle, 1))

    @cached_property
    def bands(self) -> dict[Term, list[tuple[slice, slice]]]:
        pairs = zip(self.node.terms, self.weights, strict=True)
        return {
            term: _bands(weight.reshape(-1, weight.shape[3])) for term, weight in pairs if not term.depthwise
        }

    def convolve(self, term: Term, weight: np.ndarray, region: np.ndarray) -> np.ndarray:
        if not term.depthwise:
            taps = patches(region.astype(self.float), term.window)
            weight = weight.reshape(-1, weight.shape[3])
            matrix = taps.reshape(-1, len(weight))
            products = np.empty((len(matrix), weight.shape[1]), self.float)
            for inputs, outputs in self.bands[term]:
                np.matmul(matrix[:, inputs], weight[inputs, outputs], out=products[:, outputs])
            return products.reshape(*taps.shape[:2], -1)
        region = region[..., self.order] if self.shuffle > 1 else region
        taps = patches(region.astype(self.float, order="C"), term.window)
        total = taps[:, :, 0, 0] * weight[0, 0]
        for row, column in list(np.ndindex(term.window.kernel))[1:]:
            total += taps[:, :, row, column] * weight[row, column]
        return total

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        node = self.node
        total = self.row_of_biases[None].repeat((stop - start) // self.shuffle, axis=0)
        for term, weight in zip(node.terms, self.weights, strict=True):
            total += self.convolve(term, weight, self.padded(tensors, term.source, term.window, start, stop))
        if node.gate:
            total *= self.padded(tensors, node.gate, Window(), start, stop)
        if node.leak:
            np.maximum(total, total * self.float(2.0**-node.leak), out=total)
        np.rint(total, out=total).clip(self.float(node.low), self.float(node.high), out=total)
        return self.shuffled(total.astype(node.dtype))

    def shuffled(self, strip: np.ndarray) -> np.ndarray:
        blocks = strip.reshape(*strip.shape[:2], self.shuffle, -1)
        return blocks.swapaxes(1, 2).reshape(-1, self.width, self.node.channels)


def prepare(graph: Graph, frame: Size) -> dict[Node, Kernel]:
    """For a graph with no composite nodes."""
    sizes = graph.sizes(frame)

    def kernel(node: Node) -> Kernel:
        match node:
            case Linear():
                return LinearKernel(node, sizes)
            case Lookup():
                return LookupKernel(node, sizes)
            case MaxPool():
                return MaxPoolKernel(node, sizes)
            case Border():
                return BorderKernel(node, sizes)
        return Kernel(node, sizes)

    return {node: kernel(node) for node in graph.nodes}
