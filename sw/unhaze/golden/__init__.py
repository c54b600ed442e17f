"""The golden model: what an integer graph computes, with no knowledge of tiles or instructions.

Arrays are channels × height × width. Those returned lie in memory as pictures do, channels last.
"""

from __future__ import annotations

from functools import lru_cache
from importlib.util import find_spec

import numpy as np

from ..errors import UnhazeError
from ..graph import Graph, Linear, Node, Size
from .kernels import Kernel, prepare
from .stream import stream

RUNTIME_MACS = 1 << 30  # below this, NumPy has finished before ONNX Runtime has started


def evaluate(graph: Graph, frame: np.ndarray) -> dict[Node, np.ndarray]:
    """The value of every node, on NumPy alone."""
    values = stream(prepare(graph, _size(graph, frame)), frame.transpose(1, 2, 0), keep=graph.nodes)
    return {node: value.transpose(2, 0, 1) for node, value in values.items()}


def run(graph: Graph, frame: np.ndarray) -> np.ndarray:
    """The output alone. Only the rows that are still needed stay in memory."""
    values = stream(_prepared(graph, _size(graph, frame)), frame.transpose(1, 2, 0), keep=[graph.output])
    return values[graph.output].transpose(2, 0, 1)


@lru_cache(maxsize=2)  # the frames of a video share their preparation
def _prepared(graph: Graph, size: Size) -> dict[Node, Kernel]:
    kernels = prepare(graph, size)
    if graph.macs(size) >= RUNTIME_MACS and find_spec("onnxruntime"):
        from . import runtime

        sizes = graph.sizes(size)
        for node in graph.nodes:
            if isinstance(node, Linear) and runtime.supports(node, sizes):
                kernels[node] = runtime.RuntimeKernel(node, sizes)
    return kernels


def _size(graph: Graph, frame: np.ndarray) -> Size:
    channels, height, width = frame.shape
    if channels != graph.input.channels:
        raise UnhazeError(f"the network takes {graph.input.channels} channels, and the frame has {channels}")
    return height, width
