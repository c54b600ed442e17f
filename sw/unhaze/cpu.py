"""The `cpu` back end: the golden model."""

import numpy as np

from . import golden
from .backend import Backend, Result


class CpuBackend(Backend):
    def execute(self, frame: np.ndarray, strength: float) -> Result:
        return Result(golden.run(self.graph, frame.transpose(2, 0, 1)).transpose(1, 2, 0), {})
