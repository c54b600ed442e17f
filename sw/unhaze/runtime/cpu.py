"""The `cpu` back end: the golden model."""

from collections.abc import Iterator

import numpy as np

from .. import golden, pixels, smoothing
from ..graph.working_size import seen_size
from ..program.executable import Stage
from ..sizes import MAX_SIDE, check_size
from .backend import Backend, Result

# Some of a network's tensors are held whole. A grid or a working size keeps them far below this.
MAX_NETWORK_PIXELS = MAX_SIDE**2


class CpuBackend(Backend):
    def execute(self, frame: np.ndarray, strength: float) -> Result:
        tensors = [frame]
        for stage in self.executable.stages:
            match stage:
                case Stage.POOL:
                    tensors = [pixels.block_stats(frame)]
                case Stage.CORE:
                    tensors = self._core(tensors[0])
                case Stage.CORRECT:
                    tensors = [pixels.correct(frame, tensors[0], pixels.strength_code(strength))]
        return Result(tensors, {})

    def execute_stream(self, frames: Iterator[np.ndarray], strength: float) -> Iterator[Result]:
        if Stage.CORRECT not in self.executable.stages:
            return super().execute_stream(frames, strength)
        stream = smoothing.Stream(lambda grid: self._core(grid)[0], pixels.strength_code(strength))
        return (Result([stream(frame)], {}) for frame in frames)

    def _core(self, source: np.ndarray) -> list[np.ndarray]:
        seen = seen_size(self.executable.core, source.shape[:2])
        check_size(seen, pixels=MAX_NETWORK_PIXELS, whose="this network's")
        values = golden.run_ends(self.executable.core, source.transpose(2, 0, 1))
        return [value.transpose(1, 2, 0) for value in values.values()]
