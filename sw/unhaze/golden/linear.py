"""`Linear` in NumPy, and when float32 is exact for it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..graph import (
    Linear,
    Node,
    Term,
    Window,
)
from ..sizes import Size
from .kernels import StripKernel, Tensors, patches

FLOAT32_EXACT = 1 << 24
BAND = 36  # outputs, of a sparse matrix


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
