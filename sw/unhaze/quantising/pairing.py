"""Keeps weights small enough for Winograd's method, in layers that can spare the part of a bit it takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compiler.blocks import steps_of_weights
from ..graph import Term
from ..program.pairing import Bound, bounds
from .grids import TINY, Grids, scaled_weight
from .network import Layer
from .rounding import rounding_noise
from .simulation import Arrays

ADDED_NOISE = 10**-3.6  # the most that coarser weights may add to a layer's sums, against their variance
WHOLE_SHIFT = 2  # times the noise of the finest units is what a whole shift leaves, on average


def paired_units(
    layer: Layer, finest: np.ndarray, sums: np.ndarray, grids: Grids, inputs: Arrays
) -> np.ndarray | None:
    """Like the `finest` units, for the tighter limits. None if there is nothing to gain, or much to lose."""
    loads = [
        bound.load.max(axis=(1, 2))
        for term in layer.terms
        for _, column in _columns(term, scaled_weight(term.weight, grids[term.source], term.depthwise))
        for bound in column
    ]
    if not loads:
        return None
    units = np.max([finest, *loads], axis=0)
    added = WHOLE_SHIFT * (units**2 - finest**2) / 12 * rounding_noise(layer, grids, inputs)
    # One dead output, whose sums hardly vary, must not decide for all.
    shares = np.minimum(added / (sums[:8].var(axis=(0, 2, 3)) + TINY), 10 * ADDED_NOISE)
    return units if shares.mean() <= ADDED_NOISE else None


def within_bounds(term: Term) -> Term:
    """Shrinks the few columns that rounding has taken past a limit, since each would slow 18 outputs."""
    weight = term.weight.copy()
    for rows, column in _columns(term, term.weight):
        excess = np.max([bound.size / np.float32(bound.limit) for bound in column], axis=0)
        if (over := excess > 1).any():
            load = np.max([bound.load[over] for bound in column], axis=0)
            for row in rows:
                weight[:, :, row][over] = np.rint(weight[:, :, row][over] / load)
    return replace(term, weight=weight)


def _columns(term: Term, weight: np.ndarray) -> Iterator[tuple[range, list[Bound]]]:
    """The kernel's rows that the compiler takes together, with their bounds by output, input and column."""
    height, dilation, stride = term.window.kernel[0], term.window.dilation[0], term.window.stride[0]
    gap = math.lcm(dilation, stride) // dilation
    if term.depthwise or height <= gap:
        return
    # Every row of the kernel is cut into steps alike.
    steps = steps_of_weights(term).reshape(weight.shape[1:])[:, 0].ravel()
    order, (_, places, counts) = steps.argsort(), np.unique(steps, return_inverse=True, return_counts=True)

    def in_nines(sizes: np.ndarray) -> np.ndarray:
        totals = np.add.reduceat(sizes.reshape(len(sizes), -1)[:, order], counts.cumsum() - counts, axis=1)
        return totals[:, places].reshape(sizes.shape)

    for first in range(height - gap):
        if first // gap % 3 == 0:
            rows = range(first, height, gap)[:3]
            top, middle, bottom, *_ = *(weight[:, :, row] for row in rows), 0 * weight[:, :, 0]
            yield rows, bounds(top, middle, bottom, in_nines)
