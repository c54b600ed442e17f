"""The golden model: what an integer graph computes, with no knowledge of tiles or instructions.

`reference.py` states it plainly, and the rest of this package computes the same, fast.
Arrays are channels × height × width. Those returned lie in memory as pictures do, channels last.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.util import find_spec

import numpy as np

from ..errors import UnhazeError
from ..graph import Graph, Linear, Lookup, MaxPool, Node
from ..graph.resampling import Border
from ..sizes import Size
from .kernels import BorderKernel, Kernel, LookupKernel, MaxPoolKernel
from .linear import LinearKernel
from .stream import stream

RUNTIME_MACS = 1 << 30  # below this, NumPy has finished before ONNX Runtime has started


def evaluate(graph: Graph, frame: np.ndarray) -> dict[Node, np.ndarray]:
    """The value of every node, on NumPy alone."""
    prepared = _Prepared(graph, _size(graph, frame))
    return prepared.values(graph.nodes, prepared.kernels, frame)


def run(graph: Graph, frame: np.ndarray) -> np.ndarray:
    """The value of a graph's only end."""
    return run_ends(graph, frame)[graph.output]


def run_ends(graph: Graph, frame: np.ndarray) -> dict[Node, np.ndarray]:
    """The values of `graph.ends`. Of other nodes, only the rows that are still needed stay in memory."""
    prepared = _prepared(graph, _size(graph, frame))
    return prepared.values(graph.ends, prepared.for_next_frame(), frame)


class _Prepared:
    """A graph's kernels for one frame size.

    Layers move to ONNX Runtime once the frames so far, with the next, are work enough to repay its start.
    """

    def __init__(self, graph: Graph, size: Size) -> None:
        self.expansions = graph.expansions(size)
        self.sizes = graph.with_ends(self.expansions.__getitem__).sizes(size)
        self.kernels = {node: _kernel(node, self.sizes) for node in self.sizes}
        self.macs, self.frames = graph.macs(size), 0

    def values(
        self, nodes: Sequence[Node], kernels: dict[Node, Kernel], frame: np.ndarray
    ) -> dict[Node, np.ndarray]:
        values = stream(kernels, frame.transpose(1, 2, 0), keep=[self.expansions[node] for node in nodes])
        return {node: values[self.expansions[node]].transpose(2, 0, 1) for node in nodes}

    def for_next_frame(self) -> dict[Node, Kernel]:
        self.frames += 1
        worthwhile = self.macs * self.frames >= RUNTIME_MACS and self.macs >= RUNTIME_MACS // 16
        return self._with_runtime if worthwhile else self.kernels

    @cached_property
    def _with_runtime(self) -> dict[Node, Kernel]:
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            return self.kernels
        from . import onnx_kernels

        layers = (node for node in self.sizes if isinstance(node, Linear))
        suited = (node for node in layers if onnx_kernels.supports(node, self.sizes))
        return self.kernels | {node: onnx_kernels.RuntimeKernel(node, self.sizes) for node in suited}


_prepared = lru_cache(maxsize=2)(_Prepared)  # the frames of a video share their preparation


def _kernel(node: Node, sizes: dict[Node, Size]) -> Kernel:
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


def _size(graph: Graph, frame: np.ndarray) -> Size:
    channels, height, width = frame.shape
    if channels != graph.input.channels:
        raise UnhazeError(f"the network takes {graph.input.channels} channels, and the frame has {channels}")
    return height, width
