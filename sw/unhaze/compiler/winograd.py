"""Winograd's F(2,3), down the rows: two rows of results in four steps, where they would take six.

Let the taps `top`, `middle` and `bottom` fall on rows d0, d1 and d2 for one row of results, and on d1, d2
and d3 for the row below. With `u = (d1 + d2)·(top + middle + bottom)` and
`v = (d2 − d1)·(top − middle + bottom)`, those results are, exactly,

    (d0 − d2)·top + (u + v) / 2      and      (d3 − d1)·bottom + (u − v) / 2

The array halves `u ± v` before it takes a multiplier's two sums apart. So `u` and `v` may overflow their
lanes, and only the four terms above must not. `program/pairing.py` has the limits that follow.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import gcd, inf, lcm
from typing import NamedTuple

import numpy as np

from ..graph import Node
from ..program.isa import LANES, STEP, Action, Inputs, Role
from ..program.pairing import bounds
from ..program.target import Target
from .blocks import Read
from .carrying import in_parts
from .fusion import fuse
from .operations import Convolution, Operation
from .passes import Next, Pass, Step
from .tiling import best_tiling

FURTHEST = STEP.largest("dy") // 2  # rows from a read to the second row's
NO_TAP = -1


class _Column(NamedTuple):
    """Three steps, or two, whose reads lie one below the other."""

    taps: tuple[int, int, int]  # by their indices
    rows: list[Read]  # d0 to d3


def within_limits(top: np.ndarray, middle: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Whether columns of weights can share their products. The last axes are inputs and outputs."""
    column = bounds(top, middle, bottom, lambda sizes: sizes.sum(-2, np.int16, keepdims=True))
    return np.all([bound.size.max(axis=(-2, -1)) <= bound.limit for bound in column], axis=0)


def with_paired_rows(operations: Iterable[Operation], target: Target) -> list[Operation]:
    """Each layer as it is or in pairs of rows, whichever is faster. Pairs have more weights to fetch."""

    @cache
    def cycles(one: Convolution) -> float:
        group = fuse([one], {one.output})
        tiling = group and best_tiling(group, target)
        return tiling.cycles if tiling else inf

    def better(one: Operation) -> Operation:
        if not target.core.winograd or not isinstance(one, Convolution) or not (options := _options(one)):
            return one
        fastest = min(options, key=cycles)
        return fastest if _pays(cycles(fastest), cycles(one)) else one

    return list(map(better, operations))


def _pays(paired: float, direct: float) -> bool:
    return paired < direct


def _options(one: Convolution) -> list[Convolution]:
    """The rows of a pair are as far apart as the taps, if the stride allows."""
    if one.size[0] == 1 or one.pointwise or not one.whole_passes:
        return []
    rows: dict[Node | None, set[int]] = {}
    for step in one.whole_passes[0].steps:
        rows.setdefault(step.read.source, set()).add(step.read.dy)
    spacings = {gcd(*(b - a for a, b in pairwise(taps))) for taps in rows.values()} - {0}
    distances = sorted({lcm(spacing, one.stride[0]) for spacing in spacings})
    options = (_Pairing(one, distance).operation() for distance in distances if distance <= FURTHEST)
    return [option for option in options if option]


class _Pairing:
    """Rewrites a layer's passes for pairs of rows whose sources lie `distance` rows apart."""

    def __init__(self, direct: Convolution, distance: int) -> None:
        self.direct, self.distance = direct, distance
        self.block = min(direct.widest_block, direct.size[1])
        self._columns = cache(self._find_columns)  # passes make much the same reads

    def operation(self) -> Convolution | None:
        whole, rows = self.direct.whole_passes, self.direct.core.weight_rows
        growth = len(self._paired(whole[0]).steps) / len(whole[0].steps)
        passes = list(map(self._paired, in_parts(whole, int(rows / growth))))
        if not any(each.apart for each in passes) or max(len(each.steps) for each in passes) >= rows:
            return None
        paired = replace(self.direct, passes=passes)
        paired.block = self.block
        return paired

    def _paired(self, one: Pass) -> Pass:
        """The pass itself, if it would gain nothing."""
        if one.next == Next.ROW:
            return one
        # Each row goes through its higher digits, or picks its sums up, before anything else is added.
        shift = max((n for n, step in enumerate(one.steps) if step.action == Action.SHIFT_ADD), default=0)
        digits, rest = (one.steps[: shift + 1], one.steps[shift + 1 :]) if shift else ([], one.steps)
        runs, plain = self._runs(rest)
        if not runs:
            return one
        plain = [
            step._replace(action=Action.ADD) if step.action == Action.SHIFT_ADD else step for step in plain
        ]

        # The epilogue takes each row in its turn, so the second is complete a `period` before the first.
        period = self.direct.period(replace(one, both=True), self.direct.side, self.block)
        *earlier, (*last, handing, third, fourth) = runs
        head = [*digits, *map(self._below, digits + plain)]
        tail = [third, fourth, *plain]
        for run in earlier:
            # A fourth step can wait, as two plain ones. With only two taps, d2 can lie outside the tile:
            # whatever is there cancels out, but it might have changed by the time it is read again.
            if len(tail) < period and run[0].role == Role.FIRST:
                *run, late = run
                tail += [late._replace(role=Role.PLAIN), Step(run[-1].read, -late.low, -late.high)]
            head += run
        head += [*last, handing._replace(hands_over=True)]
        idle = [Step(Read())]
        steps = idle * (period - len(head)) + head + tail + idle * (period - len(tail))
        if len(steps) >= 2 * max(len(one.steps), self.direct.period(one, self.direct.side, self.block)):
            return one
        return replace(one, steps=steps, apart=self.distance // self.direct.stride[0])

    def _below(self, step: Step) -> Step:
        return step._replace(read=step.read.lower(self.distance), below=True)

    def _runs(self, steps: list[Step]) -> tuple[list[list[Step]], list[Step]]:
        """Runs of steps that make both rows, and the steps that are in none."""
        columns = self._columns(
            tuple(step.read if step.action < Action.OPERAND else Read() for step in steps)
        )
        if not columns:
            return [], steps
        halves = [step.low for step in steps], [step.high for step in steps]
        weights = np.pad(np.concatenate(halves, -1, dtype=np.int16), [(0, 1), (0, 0), (0, 0)])  # for NO_TAP
        top, middle, bottom = weights[np.transpose([column.taps for column in columns])]
        sums, differences = ((top + bottom + sign * middle).astype(np.int8) for sign in (1, -1))
        runs, used = [], set[int]()
        for n in np.flatnonzero(within_limits(top, middle, bottom)).tolist():
            taps, (d0, d1, d2, d3) = columns[n]
            first, last = steps[taps[0]], steps[taps[2]]
            run = [
                Step(d3, last.low, last.high, role=Role.FIRST, below=True),
                Step(d1, sums[n, :, :LANES], sums[n, :, LANES:], role=Role.SECOND, below=True),
                Step(d2, differences[n, :, :LANES], differences[n, :, LANES:], role=Role.THIRD),
                Step(d0, first.low, first.high, role=Role.FOURTH),
            ]
            runs.append(run[1:] if taps[2] == NO_TAP else run)
            used.update(taps)
        return runs, [step for n, step in enumerate(steps) if n not in used]

    def _find_columns(self, reads: tuple[Read, ...]) -> list[_Column]:
        """From the top down. Depthwise steps bypass the array's input transform."""
        free = {
            read: n
            for n, read in enumerate(reads)
            if read.source and not read.broadcast and read.inputs != Inputs.DEPTHWISE
        }
        columns = []
        for read in sorted(free, key=lambda read: read.dy):
            rows = [read.lower(n * self.distance) for n in range(4)]
            if read in free and rows[1] in free:
                columns.append(_Column((free.pop(read), free.pop(rows[1]), free.pop(rows[2], NO_TAP)), rows))
        return columns
