"""Evaluates a graph from top to bottom, a strip of rows at a time.

A strip is made when a reader needs it and dropped when every reader is past it. So memory holds
a few rows of each tensor, still in cache, and all of only those that wait for a global operator.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Input, Node

if TYPE_CHECKING:
    from .kernels import Kernel


class Rows:
    """The rows of one tensor, height × width × channels, that are made and still needed."""

    def __init__(self) -> None:
        self.strips: deque[tuple[int, np.ndarray]] = deque()
        self.made = 0

    def append(self, strip: np.ndarray) -> None:
        self.strips.append((self.made, strip))
        self.made += len(strip)

    def drop_above(self, row: int) -> None:
        while self.strips and self.strips[0][0] + len(self.strips[0][1]) <= row:
            self.strips.popleft()

    def parts(self, start: int, stop: int) -> Iterator[np.ndarray]:
        for top, strip in self.strips:
            if top >= stop:
                break
            if top + len(strip) > start:
                yield strip[max(start - top, 0) : stop - top]

    def read(self, start: int, stop: int) -> np.ndarray:
        parts = list(self.parts(start, stop))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def whole(self) -> np.ndarray:
        return self.read(0, self.made)


def stream(kernels: dict[Node, Kernel], frame: np.ndarray, keep: Collection[Node]) -> dict[Node, np.ndarray]:
    """The values of the nodes in `keep`."""
    rows = {node: Rows() for node in kernels}
    # For each tensor, the first row that each reader will still need. Keeping it is reading row 0.
    claims: dict[Node, dict[Node | None, int]] = {node: {} for node in kernels}
    for node in keep:
        claims[node][None] = 0
    for node in kernels:
        for source in node.sources:
            claims[source][node] = 0
        if isinstance(node, Input):
            rows[node].append(np.ascontiguousarray(frame, node.dtype))

    wanted = [(node, kernels[node].height) for node in keep]
    while wanted:
        node, goal = wanted[-1]
        kernel, start = kernels[node], rows[node].made
        if start >= goal:
            wanted.pop()
            continue
        stop = min(start + kernel.strip, kernel.height)
        needs = kernel.needs(start, stop).items()
        if missing := [(source, span.stop) for source, span in needs if rows[source].made < span.stop]:
            wanted.append(missing[0])
            continue
        rows[node].append(kernel.compute(rows, start, stop))
        for source, span in kernel.needs(stop, stop + 1).items():
            claims[source][node] = span.start if stop < kernel.height else kernels[source].height
            rows[source].drop_above(min(claims[source].values()))
    return {node: rows[node].whole() for node in keep}
