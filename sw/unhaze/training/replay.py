"""Runs a function as a CUDA graph. These networks are so small that a GPU would otherwise wait for Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

Shapes = tuple[torch.Size, ...]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class Replayed:
    """Calls a function of tensors. On a GPU, it records the second call with each set of shapes, for replay.

    So the function must launch the same work every time, keep its state in place, and never wait for the GPU.
    What it returns lasts until the next call.
    """

    def __init__(self, function: Callable[[list[Tensor]], Any]) -> None:
        self.function = function
        self.warmed_up: set[Shapes] = set()
        self.recordings: dict[Shapes, _Recording] = {}

    def __call__(self, inputs: list[Tensor]) -> Any:
        if not inputs[0].is_cuda:
            return self.function(inputs)
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self.warmed_up:  # libraries set themselves up in a first call
            self.warmed_up.add(shapes)
            return self.function(inputs)
        if shapes not in self.recordings:
            self.recordings[shapes] = self._recorded([each.clone() for each in inputs])
        recording = self.recordings[shapes]
        torch._foreach_copy_(recording.inputs, inputs)
        recording.graph.replay()
        return recording.result

    def _recorded(self, inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        memory = next((each.graph.pool() for each in self.recordings.values()), None)
        # The data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, memory, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self.function(inputs))
