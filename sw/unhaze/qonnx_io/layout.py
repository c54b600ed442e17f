"""Operators that only move values: slices, reshapes, pixel shuffles and nearest upsampling.

Exporters spell these in many ways. So each is run on a tensor of indices, and what comes out is
recognised as a choice of channels, a shuffle or an unshuffle, which hold at any frame size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedError
from .calls import Call
from .tensors import Piece, Tensor

MOVES = frozenset(
    """DepthToSpace Expand Flatten Gather Reshape Resize Slice SpaceToDepth Split Squeeze Tile Transpose
    Unsqueeze Upsample""".split()
)


@dataclass(frozen=True, eq=False)
class Moved:
    name: str
    origin: Tensor
    indices: np.ndarray  # into the flattened origin

    @property
    def shape(self) -> tuple[int, ...]:
        return self.indices.shape

    @cached_property
    def tensor(self) -> Tensor:
        tensor = self._from_point() if self.origin.size is None else self._from_map(*self.origin.size)
        if tensor is None:
            problem = "it crops, flips or reorders pixels"
            remedy = "use only slices of channels, pixel shuffles and nearest upsampling by a whole factor"
            raise UnsupportedError(self.name, problem, remedy)
        return tensor

    def _from_point(self) -> Tensor | None:
        """Spreading a point over a map changes nothing, since sums and gates broadcast."""
        if not 2 <= len(self.shape) <= 4 or self.shape[0] != 1:
            return None
        channels = self.indices.reshape(self.shape[1], -1)
        if (channels != channels[:, :1]).any():
            return None
        return replace(self.origin.take(channels[:, 0]), rank=len(self.shape))

    def _from_map(self, height: int, width: int) -> Tensor | None:
        if len(self.shape) != 4 or self.shape[0] != 1 or not self.indices.size:
            return None
        origin, moved, size = self.origin, self.indices[0], (self.shape[2], self.shape[3])
        places = np.arange(height * width, dtype=np.int32).reshape(height, width)
        if size == ((side := size[0] // height) * height, side * width):
            rows = moved[:, :side, :side] // places.size
            expected = rows[:, None, :, None, :] * places.size + places[:, None, :, None]
            if not np.array_equal(moved, expected.reshape(moved.shape)):
                return None
            if side == 1:
                return origin.take(rows.ravel())
            whole = len(origin.pieces) == 1 or (rows.T != np.arange(len(rows))).any()
            if whole:
                return Tensor(self.name, (Piece.of(origin.sum.shuffled(rows.ravel(), side)),), size)
            sums = (
                piece.sum.shuffled(np.arange(piece.channels).repeat(side**2), side) for piece in origin.pieces
            )
            return Tensor(self.name, tuple(map(Piece.of, sums)), size)
        if (height, width) == ((side := height // size[0]) * size[0], side * size[1]):
            corners = np.array(np.unravel_index(moved[:, 0, 0], origin.shape[1:]))
            if corners[1:].max() < side and np.array_equal(moved, moved[:, :1, :1] + places[::side, ::side]):
                return Tensor(self.name, (Piece.of(origin.sum.gathered(corners, side)),), size)
        return None


def move(call: Call) -> list[Moved]:
    if (
        call.node.op_type in ("Resize", "Upsample")
        and (mode := call.attributes.get("mode", "nearest")) != "nearest"
    ):
        raise call.refusal(
            f"its mode is '{mode}'", "use nearest upsampling, a pixel shuffle or a transposed convolution"
        )
    source = call.inputs[0]
    parameters = [call.constant(index) for index in range(1, len(call.inputs))]
    if isinstance(source, Tensor):
        source = Moved(
            call.name, source, np.arange(math.prod(source.shape), dtype=np.int32).reshape(source.shape)
        )
    only_floats = call.node.op_type in ("DepthToSpace", "SpaceToDepth")
    results = call.evaluate([source.indices.astype(np.float64 if only_floats else np.int32), *parameters])
    return [Moved(call.name, source.origin, result.astype(np.int32)) for result in results]
