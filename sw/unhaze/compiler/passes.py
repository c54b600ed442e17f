"""From a node to passes: the steps that the array takes for each block of pixels.

The array has two halves of nine outputs. They make two groups of channels, or, where that shares
more of their reads, one group in two rows or in two phases of a pixel shuffle.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from ..graph import Linear, MaxPool, Node, Term
from ..program.isa import LANES, OUTPUTS, Action, Inputs, Role, ceil_div, round_up
from ..sizes import Size
from .blocks import Read, grouped, taps, term_blocks

CHUNK = 1 << 21  # weights
NOTHING = np.zeros((LANES, LANES), np.int8)
IDENTITY = np.eye(LANES, dtype=np.int8)
FIRST_TO_ALL = IDENTITY[:, [0] * LANES]


class Step(NamedTuple):
    read: Read
    low: np.ndarray = NOTHING  # inputs × outputs 0-8
    high: np.ndarray = NOTHING
    action: Action = Action.ADD
    upper: bool = False
    role: Role = Role.PLAIN  # this and the rest are for pairs of rows, as in `isa.STEP`
    below: bool = False
    hands_over: bool = False


class Next(IntEnum):
    """What the upper half makes, counted from the lower."""

    GROUP = 0
    ROW = 1
    COLUMN = 2  # after a pixel shuffle
    SHUFFLED_ROW = 3  # likewise


@dataclass(frozen=True)
class Pass:
    """Makes `group` and, with `both`, what is `next`."""

    steps: list[Step]
    scaling: np.ndarray  # bias, shift, shift below zero and the operand's factor × outputs
    group: int
    both: bool
    next: Next = Next.GROUP
    phase: tuple[int, int] = (0, 0)  # of the pixel shuffle
    carries: bool = False  # it only puts its sums down, for the next pass to go on with
    apart: int = 0  # if it makes a pair of rows, as in `winograd.py`: from the first to the second

    @property
    def groups(self) -> int:
        return 1 + (self.both and self.next == Next.GROUP)

    @property
    def rows(self) -> int:
        return 1 + (self.next == Next.ROW or self.apart > 0)

    @cached_property
    def reads_neighbours(self) -> bool:
        return any(step.read.inputs != Inputs.CHANNELS for step in self.steps)


class Half(NamedTuple):
    """One group of outputs. Its blocks are keyed by digit level, term and read."""

    blocks: dict[tuple[int, int, Read], np.ndarray]
    scaling: np.ndarray
    gate: Read | None

    def lower(self, rows: int) -> "Half":
        """The same, from sources `rows` further down."""
        blocks = {
            (level, term, read.lower(rows)): block for (level, term, read), block in self.blocks.items()
        }
        return Half(blocks, self.scaling, self.gate and self.gate.lower(rows))


class Style(NamedTuple):
    """How a layer's passes are to be made."""

    broadcast: set[Term | Node]  # the terms and gate that read one pixel everywhere
    stride: int  # down the rows
    shuffle: Size  # that is left, down and across, once neighbours share a word
    groups: int  # of outputs in a pass: two, or one if each has a table of its own
    wrapping_gain: float  # this and the next are as in `term_blocks`
    gathers: bool = False


def linear_passes(
    node: Linear, style: Style, factors: np.ndarray, cycles: Callable[[list[Pass]], float]
) -> Iterator[Pass]:
    """Where there is a choice, those of the fewest `cycles`. No shift may be negative."""
    down, across = style.shuffle
    # By row and column; and within a word, by pixel and then channel.
    outputs = np.arange(len(node.bias)).reshape(node.channels, down, across, -1).transpose(1, 2, 3, 0)
    phases = {
        (row, column): _halves(node, outputs[row, column].ravel(), style, factors)
        for row, column in product(range(down), range(across))
    }
    depthwise = any(term.depthwise for term in node.terms)
    for (row, column), halves in phases.items():
        for group in range(0, len(halves), style.groups):
            two = halves[group : group + style.groups]
            if len(two) == 1 and not node.wide and (across == 2 or row | 1 < down):
                upper = Next.COLUMN if across == 2 else Next.SHUFFLED_ROW
                partner = (row, column | 1) if across == 2 else (row | 1, column)
                if partner != (row, column):  # or else the pass before has made it
                    yield joined([*two, phases[partner][group]], group, upper, (row, column))
                continue
            passes = [joined(two, group, phase=(row, column))]
            if (len(two) == 1 or depthwise) and node.shuffle == 1 and not node.wide:
                paired = [
                    joined([half, half.lower(style.stride)], group + n, Next.ROW)
                    for n, half in enumerate(two)
                ]
                passes = min(passes, paired, key=cycles)
            yield from passes


def max_pool_passes(node: MaxPool) -> Iterator[Pass]:
    """The operands keep the maximum, and gate a sum of one."""
    groups = ceil_div(node.channels, LANES)
    scaling = np.array([[1], [0], [0], [0]]).repeat(2 * LANES, axis=1)
    for group in range(0, groups, 2):
        steps = [
            _operand(
                Read(node.source, plane, dy, dx, is_unsigned=node.low >= 0),
                plane > group,
                keeps_larger=tap > 0,
            )
            for plane in range(group, min(group + 2, groups))
            for tap, (dy, dx) in enumerate(product(taps(node.window, 0), taps(node.window, 1)))
        ]
        yield Pass(steps, scaling, group, both=group + 1 < groups)


def _halves(node: Linear, outputs: np.ndarray, style: Style, factors: np.ndarray) -> list[Half]:
    bias, shift = node.bias[outputs].astype(np.int64), node.shift[outputs]
    blocks: list[dict[tuple[int, int, Read], np.ndarray]] = [{} for _ in range(ceil_div(len(outputs), LANES))]
    for number, term in enumerate(node.terms):
        # Some outputs at a time, so that a large layer's copies reuse their memory.
        count = len(outputs) if term.depthwise else round_up(CHUNK // term.weight[0].size + 1, OUTPUTS)
        for first in range(0, len(outputs), count):
            chosen, broadcast = outputs[first : first + count], term in style.broadcast
            found = term_blocks(term, chosen, broadcast, style.wrapping_gain, style.gathers)
            these = blocks[first // LANES :]
            for group, level, read, block in found:
                these[group][level, number, read] = block
        if term.source.low >= 0 or term.source.wide:  # the array reads unsigned bytes less 128
            bias += 128 * term.weight.sum(axis=(1, 2, 3), dtype=np.int64)[outputs]
    scaling = grouped(np.stack([bias, shift, shift + node.leak, factors[outputs]]), 1)

    def gate(group: int) -> Read | None:
        if node.gate is None:
            return None
        plane = group if node.gate.channels > 1 else 0
        return Read(node.gate, plane, is_unsigned=node.gate.low >= 0, broadcast=node.gate in style.broadcast)

    return [Half(each, scaling[:, group], gate(group)) for group, each in enumerate(blocks)]


def joined(halves: list[Half], group: int, upper: Next = Next.GROUP, phase: tuple[int, int] = (0, 0)) -> Pass:
    """Digits go by Horner's rule. The accumulators may wrap on the way; the final sum fits."""
    low, high = halves[0].blocks, halves[1].blocks if halves[1:] else {}
    levels: dict[int, list[Step]] = {}
    for key in low | high:
        levels.setdefault(key[0], []).append(Step(key[2], low.get(key, NOTHING), high.get(key, NOTHING)))
    steps: list[Step] = []
    for level in range(max(levels, default=0), -1, -1):
        first, *rest = levels.get(level, [Step(Read())])
        steps += [first._replace(action=Action.SHIFT_ADD), *rest]
    steps += [_operand(half.gate, upper=bool(n)) for n, half in enumerate(halves) if half.gate]
    return Pass(
        steps, np.hstack([halves[0].scaling, halves[-1].scaling]), group, len(halves) > 1, upper, phase
    )


def _operand(read: Read, upper: bool, keeps_larger: bool = False) -> Step:
    """A source of one channel serves every output."""
    block = FIRST_TO_ALL if read.source and read.source.channels == 1 else IDENTITY
    return Step(read, block, block, Action.OPERAND_MAX if keeps_larger else Action.OPERAND, upper)
