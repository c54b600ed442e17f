"""A network's working size: it sees a large frame reduced, and its correction is carried back to full size.

A network's reach is so many pixels, so it would treat a larger copy of a scene differently. `Reduce` gives it
a `small` picture of about the size that it was trained on. `Restore` then enlarges the `result`, and adds
the detail that the reduction lost, times the gain that the network gave to the contrast nearby:

    enlarged(result) + enlarged(gain) · (frame − enlarged(small))

A frame that is near the working size, or below it, passes both untouched.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import UnsupportedError
from ..sizes import Size
from . import Composite, Graph, Lookup, Node, Term, Window
from .resampling import Border, whole_shares
from .terms import layer, placed, scaling

POOLING_BITS, ENLARGING_BITS = 7, 6  # of weights, so that the core takes each in one step
GAIN_BITS = 5  # after the point, so a gain is below 8
LOG_STEPS = 36  # in a doubling of contrast, so that its logarithm fills a byte
FLAT_CONTRAST = 2  # in quarters of a level. Well below it there is nothing to measure, and the gain is 1

_LAPLACIAN = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]])  # shifted by 3, it is in levels
_BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])  # shifted by 6, it gives quarters of a level


@dataclass(frozen=True)
class WorkingSize:
    pixels: int  # about how many the network should see
    multiple: int  # of which its sides must be

    def factor(self, frame: Size) -> int:
        """The whole number that divides the frame's sides."""
        return max(1, min(round(math.sqrt(frame[0] * frame[1] / self.pixels)), *frame))

    def reduced(self, frame: Size) -> Size:
        """The size that the network sees."""
        if (factor := self.factor(frame)) == 1:
            return frame
        height, width = (side // factor + -(side // factor) % self.multiple for side in frame)
        return height, width


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Reduce(Composite):
    """The means of the frame's whole square blocks. The last row and column are repeated to fill its size."""

    source: Node
    working: WorkingSize

    def size(self, sizes: dict[Node, Size]) -> Size:
        return self.working.reduced(sizes[self.source])

    def expand(self, sizes: dict[Node, Size]) -> Node:
        """Down, and then across. Each is rounded."""
        node, frame = self.source, sizes[self.source]
        if (factor := self.working.factor(frame)) == 1:
            return node
        shares = whole_shares(np.full(factor, 1 / factor), POOLING_BITS)
        for name, block in (("down", (factor, 1)), ("across", (1, factor))):
            term = _filtered(node, shares.reshape(block), Window(block, stride=block))
            node = layer(f"{self.name}.{name}", [term], 0, 255, shift=POOLING_BITS)
        return _fitted(node, (frame[0] // factor, frame[1] // factor), self.size(sizes))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Restore(Composite):
    """The frame, corrected as the network turned `small` into `result`. All three are pictures."""

    source: Node
    small: Node
    result: Node
    working: WorkingSize

    def undoes(self, node: Node) -> bool:
        return isinstance(node, Reduce) and (node.source, node.working) == (self.source, self.working)

    def size(self, sizes: dict[Node, Size]) -> Size:
        if sizes[self.result] != sizes[self.small]:
            raise UnsupportedError(self.name, "the network changes the picture's size", "keep the size")
        return sizes[self.source]

    def expand(self, sizes: dict[Node, Size]) -> Node:
        """The three maps are enlarged together, since their nine channels fill one word of the core."""
        frame, name = sizes[self.source], self.name
        if (factor := self.working.factor(frame)) == 1:
            return self.result
        maps = _joined(f"{name}.maps", [self.small, self.result, _gain(name, self.small, self.result)])
        rows, columns = (math.ceil(side / factor) for side in frame)  # enough to cover the frame
        maps = _fitted(maps, sizes[self.small], (rows, columns), margin=1)
        maps = _fitted(_enlarged(f"{name}.enlarged", maps, factor), (rows * factor, columns * factor), frame)

        of_small, of_result, of_gain = np.split(_identity(maps.channels), 3)
        gain = layer(f"{name}.gain", [Term(maps, of_gain)], 0, 255)
        lost = [scaling(self.source, 1), Term(maps, -of_small)]
        detail = replace(layer(f"{name}.detail", lost, -255, 255, shift=GAIN_BITS), gate=gain)
        return layer(name, [Term(maps, of_result), scaling(detail, 1)], 0, 255)


def has_working_size(graph: Graph) -> bool:
    return any(isinstance(node, Reduce) for node in graph.nodes)


def seen_size(graph: Graph, frame: Size) -> Size:
    """The size at which the network itself runs on a frame."""
    return next((node.working.reduced(frame) for node in graph.nodes if isinstance(node, Reduce)), frame)


def at_full_size(graph: Graph) -> Graph:
    """The same network with no working size, as the papers run theirs. Any other is returned as it is."""
    if not has_working_size(graph):
        return graph

    def bypassed(_: Node, node: Node) -> Node:
        if isinstance(node, Reduce):
            return node.source
        return node.result if isinstance(node, Restore) else node

    return graph.rewritten(bypassed)


def _gain(name: str, small: Node, result: Node) -> Node:
    """The result's contrast over the small picture's, in each channel and over a few pixels.

    Contrast is the Laplacian, times the sign of the small picture's. So whatever the network adds of its
    own, such as noise, averages out. The core cannot divide, but its tables can take logarithms.
    """
    both = _joined(f"{name}.pair", [small, result])
    both = Border(**both.like(both.name), before=(1, 1), after=(1, 1))
    edges = layer(f"{name}.edges", [_filtered(both, _LAPLACIAN, Window((3, 3)))], -127, 127, shift=3)
    of_small, of_result = np.split(_identity(both.channels), 2)
    sign = layer(f"{name}.sign", [Term(edges, np.concatenate([of_small, of_small]))], -1, 1)
    signed = replace(layer(f"{name}.signed", [scaling(edges, 1)], -127, 127), gate=sign)
    nearby = _filtered(signed, _BLUR, Window((5, 5), before=(2, 2), after=(2, 2)))
    contrast = layer(f"{name}.contrast", [nearby], 0, 255, shift=6)  # white beside black just fits

    codes = np.arange(256)
    logarithms = _table(contrast, LOG_STEPS * np.log2(1 + codes / FLAT_CONTRAST))
    difference = layer(f"{name}.ratio", [Term(logarithms, of_result - of_small)], -128, 127)
    return _table(difference, 2 ** (GAIN_BITS + codes.astype(np.int8) / LOG_STEPS))


def _enlarged(name: str, bordered: Node, factor: int) -> Node:
    """Bilinear, from a map with a border of one pixel."""
    offsets = (np.arange(factor) + 0.5) / factor - 0.5  # of the new pixels from the old one's centre
    line = np.maximum(1 - abs(offsets[:, None] - [-1, 0, 1]), 0)
    taps = whole_shares(np.einsum("ry,cx->rcyx", line, line).reshape(-1, 9), ENLARGING_BITS)
    weight = np.kron(_identity(bordered.channels), taps.reshape(-1, 1, 3, 3))
    blocks = layer(name, [Term(bordered, weight, Window((3, 3)))], 0, 255, shift=ENLARGING_BITS)
    return replace(blocks, channels=bordered.channels, shuffle=factor)


def _fitted(node: Node, size: Size, wanted: Size, margin: int = 0) -> Node:
    """Cropped or extended, below and to the right. Then it gets a `margin` all round."""
    before, after = (margin, margin), (wanted[0] - size[0] + margin, wanted[1] - size[1] + margin)
    return Border(**node.like(node.name), before=before, after=after) if any(before + after) else node


def _joined(name: str, pictures: Sequence[Node]) -> Node:
    each = pictures[0].channels
    terms = [placed(scaling(node, 1), n * each, len(pictures) * each) for n, node in enumerate(pictures)]
    return layer(name, terms, 0, 255)


def _filtered(node: Node, kernel: np.ndarray, window: Window) -> Term:
    return Term(node, np.tile(kernel, (node.channels, 1, 1, 1)), window, depthwise=True)


def _identity(channels: int) -> np.ndarray:
    return np.eye(channels, dtype=np.int64)[..., None, None]


def _table(node: Node, entries: np.ndarray) -> Lookup:
    table = np.rint(entries).clip(0, 255).astype(np.int64)
    return Lookup(**node.like(node.name, low=0, high=255), table=table)
