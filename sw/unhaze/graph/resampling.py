"""Nodes that change a map's size and leave its channels alone: borders, crops and resizing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..sizes import Size
from . import Composite, Node, Term
from .terms import copied, layer, scaling, turned

WEIGHT_BITS = 8  # after the point, of a resizing's weights
CUBIC_SHARPNESS = -0.75  # torch's and OpenCV's


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Border(Node):
    """The source with a border made of its own pixels, as by `np.pad`. A negative width crops."""

    source: Node
    before: Size  # above and to the left
    after: Size
    mode: Literal["edge", "reflect", "wrap"] = "edge"

    def size(self, sizes: dict[Node, Size]) -> Size:
        height, width = sizes[self.source]
        return height + self.before[0] + self.after[0], width + self.before[1] + self.after[1]

    def places(self, axis: int, length: int) -> np.ndarray:
        """For each of its rows or columns, the source's, of which there are `length`."""
        before, after = self.before[axis], self.after[axis]
        kept = np.arange(max(-before, 0), length - max(-after, 0))
        return np.pad(kept, (max(before, 0), max(after, 0)), self.mode)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Resize(Composite):
    """Scales the sides by `new / old`: across, and then down. Each is rounded to the source's integers.

    `aligned` is what stays in place: the pixels' centres, the corner pixels, or only the first pixel.
    """

    source: Node
    old: Size
    new: Size
    mode: Literal["nearest", "linear", "cubic"]
    aligned: Literal["centres", "corners", "first"]

    def size(self, sizes: dict[Node, Size]) -> Size:
        height, width = sizes[self.source]
        return height * self.new[0] // self.old[0], width * self.new[1] // self.old[1]

    def matrix(self, axis: int, length: int) -> np.ndarray:
        """Real weights, results × sources, along a side of the source that has `length` pixels."""
        count = length * self.new[axis] // self.old[axis]
        results = np.arange(count)
        positions = {
            "centres": (2 * results + 1) * length / (2 * count) - 0.5,
            "corners": results * (length - 1) / max(count - 1, 1),
            "first": results * length / count,
        }[self.aligned]
        if self.mode == "nearest":
            positions = np.floor(positions + (0 if self.aligned == "first" else 0.5))
        taps = np.floor(positions)[:, None] + np.arange(-1, 3)
        distances = abs(taps - positions[:, None])
        weights = _cubic(distances) if self.mode == "cubic" else np.maximum(1 - distances, 0)
        matrix = np.zeros((count, length))
        np.add.at(matrix, (results[:, None], taps.astype(int).clip(0, length - 1)), weights)
        return matrix

    def expand(self, sizes: dict[Node, Size]) -> Node:
        """Each turn makes channels of a side, which a 1×1 layer then mixes."""
        node, size = self.source, sizes[self.source]
        for axis, name in ((1, "across"), (0, "down")):
            weight = whole_shares(self.matrix(axis, size[axis]), WEIGHT_BITS)[..., None, None]
            mixed = Term(turned(node, size[axis]), weight)
            node = layer(f"{self.name}.{name}", [mixed], self.low, self.high, shift=WEIGHT_BITS)
        # Once copied, it can be read any number of times for the price of one transpose.
        return replace(copied(scaling(turned(node, self.channels), 1)), name=self.name)


def whole_shares(shares: np.ndarray, bits: int) -> np.ndarray:
    """Shares of one along the last axis, as integers. Rounding their running totals keeps the sum exact."""
    return np.diff(np.rint(shares.cumsum(-1) * 2**bits), prepend=0).astype(np.int64)


def _cubic(distances: np.ndarray) -> np.ndarray:
    """Keys's kernel, for distances of up to 2."""
    near = ((CUBIC_SHARPNESS + 2) * distances - (CUBIC_SHARPNESS + 3)) * distances**2 + 1
    far = CUBIC_SHARPNESS * (distances - 1) * (distances - 2) ** 2
    return np.where(distances <= 1, near, far)
