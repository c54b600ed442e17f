"""Exact means. The array only shifts, so dividing by any other number takes a few small layers."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..errors import UnsupportedError
from ..sizes import Size
from . import POINT, WIDE_HIGH, Composite, Linear, Node, Term, Window
from .terms import copied, layer, per_row, scaling, tap_by_tap, turned

LARGEST_QUOTIENT = 4096  # beyond it, fifteen bits could not place the first guess within a half
COLUMNS_IN_A_SUM = 128  # of 8-bit values, for it to fit 16 bits
BLOCK_ROWS, BLOCK_COLUMNS = 4, 2  # the core is slow at greater strides along a row
WEIGHT_BITS = 14  # after the point, of a wide mean's weights


def quotient(total: Linear, divisor: int) -> Linear:
    """The result of `total`, were its sum divided by `divisor` before it is rounded.

    Let the true quotient be `A / N`. A `guess` from the leading bits of `A` is such that the answer is
    `guess` or `guess + 1`. The `side` of `guess + ½` on which the quotient lies is the sign of
    `2A − (2 · guess + 1) · N`. So the answer is `guess + ½ + side / 2`, rounded half to even.
    """
    peak = max(-total.low, total.high) + 2
    if peak > LARGEST_QUOTIENT + 2:
        raise UnsupportedError(total.name, "its mean has more than 12 bits", "use a narrower quantiser")
    # With the shifts moved into the weights and the divisor, one divisor serves all channels.
    most = max(int(total.shift.max()), 0)
    factors, divisor = 1 << most - total.shift, divisor << most
    common = math.gcd(divisor, *factors.tolist())
    factors, divisor = factors // common, divisor // common
    same_size = all(term.window.keeps_size for term in total.terms)
    terms = total.terms if same_size else [tap for term in total.terms for tap in tap_by_tap(term)]

    def times(factor: int) -> list[Term]:
        return [replace(term, weight=term.weight * per_row(factor * factors)) for term in terms]

    def part(name: str, terms: list[Term], bias: int | np.ndarray, shift: int, limit: int) -> Linear:
        biases, shifts = np.full(total.channels, bias), np.full(total.channels, shift)
        shape = replace(total, name=f"{total.name}.{name}", low=-limit, high=limit)
        return replace(shape, terms=tuple(terms), bias=biases, shift=shifts)

    dropped = max((peak * divisor).bit_length() - 15, 0)
    leading = part("leading", times(1), total.bias * factors, dropped, WIDE_HIGH)
    shift = (divisor >> dropped).bit_length() + 13
    reciprocal = round(2 ** (shift + dropped) / divisor)
    guess = part("guess", [scaling(leading, reciprocal)], -(1 << shift - 1), shift, peak)
    side = part("side", [*times(2), scaling(guess, -2 * divisor)], 2 * total.bias * factors - divisor, 0, 1)
    answer = part("answer", [scaling(guess, 2), scaling(side, 1)], 1, 1, peak)
    return replace(answer, name=total.name, low=total.low, high=total.high)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Mean(Composite):
    """`clip(round(mean / 2^shift), low, high)` over each channel of a source that is not wide.

    With no shift, `GlobalPool` gives the same for less work.
    """

    source: Node
    shift: int

    def size(self, sizes: dict[Node, Size]) -> Size:
        return POINT

    def expand(self, sizes: dict[Node, Size]) -> Node:
        """Sums each row in runs that fit 16 bits. The last sum is over rows and runs together."""
        height, width = sizes[self.source]
        runs = np.arange(width) // COLUMNS_IN_A_SUM
        members = (runs == np.unique(runs)[:, None]).astype(np.int64)[..., None, None]
        by_columns = turned(self.source, width)  # W×C×H
        sums = replace(copied(Term(by_columns, members)), name=self.name, low=-WIDE_HIGH, high=WIDE_HIGH)
        by_rows = turned(sums, height)  # H×runs×C
        everything = Term(by_rows, np.ones((1, height, len(members), 1), np.int64), Window((len(members), 1)))
        total = replace(copied(everything), low=self.low, high=self.high, shift=np.array([self.shift]))
        return copied(scaling(turned(quotient(total, height * width), self.channels), 1))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WideMean(Composite):
    """Each channel's mean over a source that may be wide, rounded to its integers three times.

    Blocks of pixels are averaged first, since transposes are slow. The blocks of a row, and then the rows,
    are summed with whole weights that are as equal as can be, so that a shift does for the division.
    """

    source: Node

    def size(self, sizes: dict[Node, Size]) -> Size:
        return POINT

    def expand(self, sizes: dict[Node, Size]) -> Node:
        height, width = sizes[self.source]
        block = rows, columns = BLOCK_ROWS if height >= BLOCK_ROWS else 1, min(width, BLOCK_COLUMNS)
        window = Window(block, block, after=(-height % rows, -width % columns))
        blocks = Term(self.source, np.ones((self.channels, 1, *block), np.int64), window, depthwise=True)
        low, high = min(self.low, 0), max(self.high, 0)  # the last blocks are padded with zeros
        node = layer(self.name, [blocks], low, high, shift=(rows * columns).bit_length() - 1)
        for length, side in ((width, columns), (height, rows)):
            starts = np.arange(0, length + side, side)
            weight = np.diff((starts << WEIGHT_BITS) // length)[None, :, None, None]
            term = Term(turned(node, len(starts) - 1), weight)
            node = layer(self.name, [term], low, high, shift=WEIGHT_BITS)
        return layer(self.name, [scaling(turned(node, self.channels), 1)], self.low, self.high)
