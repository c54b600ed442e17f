"""The largest of a pixel's channels, and which one that is, as plain layers."""

from __future__ import annotations

import numpy as np

from ..errors import UnsupportedError
from . import WIDE_HIGH, Node, Term
from .terms import layer, scaling


def largest(name: str, source: Node) -> Node:
    """A knockout: each round halves the channels by `max(a, b) = b + relu(a − b)`."""
    if source.high - source.low > WIDE_HIGH:
        raise UnsupportedError(name, "its input has more than 15 bits", "put a narrower quantiser before it")
    while source.channels > 1:
        channels, half = np.eye(source.channels, dtype=np.int64)[..., None, None], -(-source.channels // 2)
        a, b = channels[:half], channels[-half:]  # the middle one of an odd number plays twice
        excess = layer(f"{name}.excess", [Term(source, a - b)], 0, source.high - source.low)
        source = layer(name, [Term(source, b), scaling(excess, 1)], source.low, source.high)
    return source


def place_of_largest(name: str, source: Node, last: bool = False) -> Node:
    """ArgMax. Of channels that tie, it takes the first unless `last`.

    Each channel has a rank from 1 up, which falls to 0 unless it is the largest. The best rank wins.
    """
    count = source.channels
    ranks = np.arange(1, count + 1) if last else np.arange(count, 0, -1)
    less_largest = Term(largest(name, source), np.full((count, 1, 1, 1), -count))
    best = largest(name, layer(f"{name}.rank", [scaling(source, count), less_largest], 0, count, ranks))
    return layer(name, [scaling(best, 1 if last else -1)], 0, count - 1, -1 if last else count)
