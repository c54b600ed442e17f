"""From a node's weights to the steps that the array takes for each block of pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..graph import Linear, MaxPool, Node, Term, Window
from ..isa import DEPTHWISE_TAPS, DIGIT_BITS, LANE_LIMIT, LANES, OUTPUTS, Action, ceil_div

NOTHING = np.zeros((LANES, OUTPUTS), np.int64)


class Step(NamedTuple):
    """Reads one plane of `source`, at (`dy`, `dx`) from the block's first pixel times the stride."""

    weights: np.ndarray  # inputs × outputs
    source: Node | None = None  # None where every weight is zero
    plane: int = 0
    dy: int = 0
    dx: int = 0
    is_unsigned: bool = False
    depthwise: bool = False
    broadcast: bool = False
    action: Action = Action.ADD
    upper: bool = False


@dataclass(frozen=True)
class Pass:
    """Makes 18 channels from `group` on, or nine, at one `phase` of the pixel shuffle."""

    steps: list[Step]
    bias: np.ndarray
    shift: np.ndarray
    negative_shift: np.ndarray
    group: int
    both: bool
    phase: tuple[int, int] = (0, 0)


def linear_passes(node: Linear, broadcast: set[Term | Node]) -> Iterator[Pass]:
    """`broadcast` holds the terms, and perhaps the gate, that read one pixel everywhere. No shift is negative."""
    phases = node.shuffle**2
    for index, (row, column) in enumerate(product(range(node.shuffle), repeat=2)):
        bias, shift = (_by_pass(values[index::phases]) for values in (node.bias, node.shift))
        levels: list[dict[int, list[Step]]] = [{} for _ in bias]
        for term in node.terms:
            weight = term.weight[index::phases].astype(np.int64)
            for number, level, step in _term_steps(term, weight, term in broadcast):
                levels[number].setdefault(level, []).append(step)
            if term.source.low >= 0 or term.source.wide:  # the array reads unsigned bytes less 128
                bias += 128 * _by_pass(weight.sum(axis=(1, 2, 3)))
        for number, digits in enumerate(levels):
            group, steps = 2 * number, _most_significant_first(digits)
            both = node.channels > (group + 1) * LANES
            if node.gate is not None:
                steps += [
                    _operand(node.gate, group, half, node.gate in broadcast) for half in range(1 + both)
                ]
            yield Pass(
                steps, bias[number], shift[number], shift[number] + node.leak, group, both, (row, column)
            )


def max_pool_passes(node: MaxPool) -> Iterator[Pass]:
    """The operands keep the maximum, and gate a sum of one."""
    ones, zeros = np.ones(OUTPUTS, np.int64), np.zeros(OUTPUTS, np.int64)
    for group in range(0, ceil_div(node.channels, LANES), 2):
        both = node.channels > (group + 1) * LANES
        steps = [
            _operand(node.source, group, half)._replace(
                dy=dy, dx=dx, action=Action.OPERAND_MAX if tap else Action.OPERAND
            )
            for half in range(1 + both)
            for tap, (dy, dx) in enumerate(product(_taps(node.window, 0), _taps(node.window, 1)))
        ]
        yield Pass(steps, ones, zeros, zeros, group, both)


def _taps(window: Window, axis: int) -> range:
    return range(-window.before[axis], window.span(axis) - window.before[axis], window.dilation[axis])


def _padded(values: np.ndarray, axis: int, multiple: int) -> np.ndarray:
    widths = [(0, -values.shape[axis] % multiple if n == axis else 0) for n in range(values.ndim)]
    return np.pad(values.astype(np.int64), widths)


def _by_pass(values: np.ndarray) -> np.ndarray:
    return _padded(values, 0, OUTPUTS).reshape(-1, OUTPUTS, *values.shape[1:])


def _operand(source: Node, group: int, half: int, broadcast: bool = False) -> Step:
    """Sets the operands of a pass's first or second plane. A source of one channel serves every output."""
    weights = NOTHING.copy()
    lanes = np.arange(LANES)
    weights[lanes if source.channels > 1 else 0, half * LANES + lanes] = 1
    plane = group + half if source.channels > 1 else 0
    return Step(
        weights,
        source,
        plane,
        0,
        0,
        source.low >= 0,
        False,
        broadcast,
        action=Action.OPERAND,
        upper=bool(half),
    )


def _term_steps(term: Term, weight: np.ndarray, broadcast: bool) -> Iterator[tuple[int, int, Step]]:
    """Each step with its pass's number and its digit's level."""
    source, window = term.source, term.window
    sliding = (
        term.depthwise and len(weight) == source.channels and window.stride[1] == 1 and window.kernel[1] > 1
    )
    places, blocks = _depthwise_blocks(weight, window) if sliding else _dense_blocks(term, weight)
    halves = ((256, False), (1, True)) if source.wide else ((1, source.low >= 0),)
    for half, (scale, is_unsigned) in enumerate(halves):
        for index, level, digit in _digits(blocks * scale):
            number, group, dy, dx = places[index]
            plane = group * len(halves) + half
            yield number, level, Step(digit, source, plane, dy, dx, is_unsigned, sliding, broadcast)


def _dense_blocks(term: Term, weight: np.ndarray) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """One inputs × outputs block for each pass, group of inputs and tap."""
    if term.depthwise:
        outputs = np.arange(len(weight))
        dense = np.zeros((len(weight), term.source.channels, *weight.shape[2:]), np.int64)
        dense[outputs, outputs * term.source.channels // len(weight)] = weight[:, 0]
        weight = dense
    weight = _by_pass(_padded(weight, 1, LANES))
    passes, groups = len(weight), weight.shape[2] // LANES
    blocks = weight.reshape(passes, OUTPUTS, groups, LANES, -1).transpose(0, 2, 4, 3, 1)
    places = product(range(passes), range(groups), _taps(term.window, 0), _taps(term.window, 1))
    return list(places), blocks.reshape(-1, LANES, OUTPUTS)


def _depthwise_blocks(weight: np.ndarray, window: Window) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """One block for each group of channels, kernel row and three neighbouring columns."""
    spread = np.zeros((len(weight), window.kernel[0], window.span(1)), np.int64)
    spread[:, :, :: window.dilation[1]] = weight[:, 0]
    spread = _padded(_padded(spread, 0, LANES), 2, DEPTHWISE_TAPS)
    groups = len(spread) // LANES
    taps = spread.reshape(groups, LANES, -1, DEPTHWISE_TAPS).transpose(0, 2, 3, 1)
    blocks = np.zeros((*taps.shape[:2], LANES, OUTPUTS), np.int64)
    blocks[0::2, :, :DEPTHWISE_TAPS, :LANES] = taps[0::2]
    blocks[1::2, :, :DEPTHWISE_TAPS, LANES:] = taps[1::2]
    columns = range(-window.before[1], window.span(1) - window.before[1], DEPTHWISE_TAPS)
    places = product(range(groups), _taps(window, 0), columns)
    return [(group // 2, group, dy, dx) for group, dy, dx in places], blocks.reshape(-1, LANES, OUTPUTS)


def _digits(blocks: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Writes each block as Σ digit · 16^level, in digits that are safe to pack. Zero digits are left out."""
    half = 1 << DIGIT_BITS - 1
    indices, level = np.arange(len(blocks)), 0
    while (left := blocks.any(axis=(1, 2))).any():
        indices, blocks = indices[left], blocks[left]
        size = np.abs(blocks)
        safe = (size.max(axis=(1, 2)) <= 127) & (size[:, :, :LANES].sum(axis=1).max(axis=1) <= LANE_LIMIT)
        digits = blocks.copy()
        digits[~safe] = (blocks[~safe] + half) % (2 * half) - half
        for position in np.flatnonzero(digits.any(axis=(1, 2))):
            yield indices[position], level, digits[position]
        blocks, level = blocks - digits >> DIGIT_BITS, level + 1


def _most_significant_first(levels: dict[int, list[Step]]) -> list[Step]:
    """Horner's rule. The accumulators may wrap on the way; the final sum fits."""
    steps: list[Step] = []
    for level in range(max(levels, default=0), -1, -1):
        first, *rest = levels.get(level, [Step(NOTHING)])
        steps += [first._replace(action=Action.SHIFT_ADD), *rest]
    return steps
