"""`Linear` on ONNX Runtime's 8-bit kernels, which are several times as fast as BLAS, and on every core."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from threading import Lock

import numpy as np
from onnxruntime import InferenceSession

from ..graph import POINT, Linear, Node, Term, Transpose, Window
from ..sizes import Size
from .kernels import Tensors, patches
from .linear import LinearKernel, fits_float32
from .onnx_nodes import FLOAT, RUNTIME_DOMAIN, Builder

THREADS = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or min(os.cpu_count() or 1, 4))
STRIPS = 6  # of the NumPy kernel's for each thread: these values are narrower, and a call costs more
ONE = np.float32(1)


def supports(node: Linear, sizes: dict[Node, Size]) -> bool:
    def eight_bits(term: Term) -> bool:
        if term.depthwise:
            return node.shuffle == 1
        narrow = not term.source.wide and -128 <= term.weight.min() and term.weight.max() <= 127
        banded = isinstance(term.source, Transpose)  # as in a resizing, whose zeros NumPy's kernel skips
        return narrow and not banded and sizes[term.source] != POINT

    # A picture's three channels leave its vectors nearly empty, unless each is a long dot product.
    thin = len(node.bias) <= 3 and all(term.depthwise or term.weight[0].size <= 9 for term in node.terms)
    return not (node.wide or thin) and all(map(eight_bits, node.terms)) and fits_float32(node)


@dataclass
class _Product:
    """`((matrix − zero) @ weight + bias) · scale`, for a uint8 matrix."""

    matrix: str
    zero: int
    weight: np.ndarray
    bias: np.ndarray
    scale: np.ndarray
    weight_zero: np.int8 | np.uint8

    @property
    def codes(self) -> np.ndarray:
        return (self.weight + int(self.weight_zero)).astype(self.weight_zero.dtype)

    def in_float32(self, op: Builder) -> str:
        bias = (self.bias * self.scale).astype(np.float32)
        inputs = self.matrix, self.codes, ONE, self.scale, np.uint8(self.zero), self.weight_zero, bias
        return op.MatMulIntegerToFloat(*inputs, domain=RUNTIME_DOMAIN)

    def rounded(self, op: Builder, zero: int) -> str:
        """Plus `zero`, and saturated to uint8."""
        weight = self.codes.T[..., None, None], self.scale, self.weight_zero
        inputs = (
            self.matrix,
            ONE,
            np.uint8(self.zero),
            *weight,
            ONE,
            np.uint8(zero),
            self.bias.astype(np.int32),
        )
        return op.QLinearConv(*inputs, channels_last=1, domain=RUNTIME_DOMAIN)


@cache
def weight_zero_point() -> np.int8 | np.uint8:
    """Signed weights are faster, but x86 without VNNI saturates the sum of two such products at 16 bits."""
    op, feed = Builder(), {"x": np.full((1, 1, 8, 64), 255, np.uint8)}
    probe = _Product(
        "x", 0, np.full((64, 16), 127), np.zeros(16), np.full(16, 2.0**-14, np.float32), np.int8(0)
    )
    results = op.session(feed, probe.in_float32(op), probe.rounded(op, 0)).run(None, feed)
    return np.int8(0) if (np.rint(results) == round(64 * 255 * 127 / 2**14)).all() else np.uint8(128)


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has its own."""
    return ThreadPoolExecutor(THREADS - 1)


def _zero_point(node: Node) -> int:
    return 128 if node.low < 0 else 0


class RuntimeKernel(LinearKernel):
    """Dense terms become one integer product of their patches, and the rest is float32."""

    def __init__(self, node: Linear, sizes: dict[Node, Size]) -> None:
        super().__init__(node, sizes)
        self.share = self.strip * STRIPS
        self.strip = self.share * THREADS
        self.depthwise = [term for term in node.terms if term.depthwise]
        self.dense: dict[int, list[Term]] = {}  # by zero point
        for term in node.terms:
            if not term.depthwise:
                self.dense.setdefault(_zero_point(term.source), []).append(term)
        self.one_pass = len(self.dense) == 1 and not (self.depthwise or node.gate or node.leak)
        self.session: InferenceSession | None = None
        self.building = Lock()

    def feed(self, tensors: Tensors, start: int, stop: int) -> dict[str, np.ndarray]:
        feed = {}
        for zero, terms in self.dense.items():
            parts = []
            for term in terms:
                region = self.padded(tensors, term.source, term.window, start, stop).view(np.uint8)
                parts.append(patches(region ^ np.uint8(zero) if zero else region, term.window))
            feed[f"patches {zero}"] = _side_by_side(parts)
        for index, term in enumerate(self.depthwise):
            feed[f"depthwise {index}"] = self.padded(tensors, term.source, term.window, start, stop)
        if self.node.gate:
            feed["gate"] = self.padded(tensors, self.node.gate, Window(), start, stop)
        return {name: np.ascontiguousarray(array[None]) for name, array in feed.items()}

    def expression(self, op: Builder, feed: dict[str, np.ndarray]) -> str:
        node, scale = self.node, self.scale.astype(np.float32)
        bias = node.bias[self.order]  # goes with the first part that takes one
        parts = []
        for zero, terms in self.dense.items():
            rows = [term.weight[self.order].transpose(2, 3, 1, 0).reshape(-1, len(bias)) for term in terms]
            product = _Product(
                f"patches {zero}", zero, np.concatenate(rows), bias, scale, weight_zero_point()
            )
            if self.one_pass:
                return product.rounded(op, _zero_point(node))
            parts.append(product.in_float32(op))
            bias = np.zeros_like(bias)
        for index, term in enumerate(self.depthwise):
            name, window = f"depthwise {index}", term.window
            source = op.Cast(name, to=FLOAT)
            weight = (term.weight * self.scale[:, None, None, None]).astype(np.float32)
            if window.kernel == window.stride == (1, 1) and not bias.any():
                parts.append(op.Mul(source, np.tile(weight.ravel(), (feed[name].shape[2], 1))))
                continue
            planes = op.Transpose(source, perm=[0, 3, 1, 2])
            settings = {"group": len(bias), "strides": window.stride, "dilations": window.dilation}
            planes = op.Conv(planes, weight, (bias * scale).astype(np.float32), **settings)
            parts.append(op.Transpose(planes, perm=[0, 2, 3, 1]))
            bias = np.zeros_like(bias)
        total = parts[0]
        for part in parts[1:]:
            total = op.Add(total, part)
        if node.gate:
            total = op.Mul(total, op.Cast("gate", to=FLOAT))
        if node.leak:
            total = op.LeakyRelu(total, alpha=2.0**-node.leak)
        return op.QuantizeLinear(total, ONE, node.dtype(0))

    def compute_share(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        node, feed = self.node, self.feed(tensors, start, stop)
        with self.building:
            if self.session is None:
                op = Builder()
                self.session = op.session(feed, self.expression(op, feed), free_axes=[1])
        result = self.session.run(None, feed)[0][0]
        if self.one_pass and node.low < 0:
            result = (result ^ np.uint8(128)).view(np.int8)
        if node.high - node.low < 255:
            result = result.clip(node.dtype(node.low), node.dtype(node.high))
        return self.shuffled(result)

    def compute(self, tensors: Tensors, start: int, stop: int) -> np.ndarray:
        first, *rest = ((top, min(top + self.share, stop)) for top in range(start, stop, self.share))
        others = [_helpers(os.getpid()).submit(self.compute_share, tensors, *rows) for rows in rest]
        result = self.compute_share(tensors, *first)
        return np.concatenate([result, *(other.result() for other in others)]) if others else result


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Patches as height × width × all their values."""
    runs = []  # of bytes that lie together
    for part in parts:
        height, width, rows, columns, channels = part.shape
        if columns == 1 or part.strides[3] == channels:
            runs += [part[:, :, row].reshape(height, width, -1) for row in range(rows)]
        else:
            runs += [part[:, :, row, column] for row, column in np.ndindex(rows, columns)]
    if len(runs) == 1:
        return runs[0]
    # With each run as one item, NumPy's inner loop is a row of the frame and not a few bytes.
    items = [run.view(f"V{run.shape[2]}")[..., 0] for run in runs]
    matrix = np.empty((height, width), [("", item.dtype) for item in items])
    for name, item in zip(matrix.dtype.names or (), items, strict=True):
        matrix[name] = item
    return matrix.view(np.uint8).reshape(height, width, -1)
