"""Cuts a term's weights into the 9×9 blocks that half of the array takes in one step."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product, repeat
from typing import NamedTuple

import numpy as np

from ..graph import Node, Term, Window
from ..program.isa import DIGIT_BITS, LANE_LIMIT, LANES, NEIGHBOURS, WEIGHT_LIMIT, Inputs, ceil_div

NARROW = LANES // NEIGHBOURS  # channels in a narrow step


class Read(NamedTuple):
    """One plane of `source`, at (`dy`, `dx`) from the block's first pixel times the stride."""

    source: Node | None = None  # None where every weight is zero
    plane: int = 0
    dy: int = 0
    dx: int = 0
    inputs: Inputs = Inputs.CHANNELS
    is_unsigned: bool = False
    broadcast: bool = False
    carried: bool = False  # it reads the sums that the pass before put down, and no source

    def lower(self, rows: int) -> "Read":
        return self if self.broadcast else self._replace(dy=self.dy + rows)


Phase = slice | np.ndarray  # picks the outputs of one phase of a pixel shuffle

Place = tuple[int, int, int, Inputs]  # a group of inputs, dy, dx, and what the array's inputs are
Blocks = tuple[list[tuple[int, Place]], np.ndarray]  # each with its group of outputs


def term_blocks(
    term: Term, phase: Phase, broadcast: bool, wrapping_gain: float = 1, gathers: bool = False
) -> Iterator[tuple[int, int, Read, np.ndarray]]:
    """Each block that is not all zero: its group of outputs, digit level, read, and inputs × outputs.

    `wrapping_gain` is how much faster steps of one pixel are, whose blocks can run on into the next row.
    With `gathers`, a depthwise step at a stride of 2 takes three pixels too, which then lie 2 apart.
    """
    source = term.source
    halves = ((256, False), (1, True)) if source.wide else ((1, source.low >= 0),)
    for places, blocks in _cut(term, phase, wrapping_gain, gathers):
        for half, (scale, is_unsigned) in enumerate(halves):
            reads = {
                place: Read(source, place[0] * len(halves) + half, *place[1:], is_unsigned, broadcast)
                for place in {place for _, place in places}
            }
            for index, level, digit in digits(blocks if scale == 1 else blocks * scale):
                outputs, place = places[index]
                yield outputs, level, reads[place], digit


def steps_of_weights(term: Term) -> np.ndarray:
    """Numbers an output's weights, flattened, so that those that are summed in one step share a number."""
    shape = term.weight.shape[1:]
    numbers = np.arange(1, math.prod(shape) + 1).reshape(1, *shape)
    source = replace(term.source, channels=shape[0])
    numbered = replace(term, source=source, weight=numbers)
    blocks = np.concatenate([blocks[:, :, 0] for _, blocks in _cut(numbered, slice(None))])
    steps = np.zeros(numbers.size + 1, np.int64)
    steps[blocks] = np.arange(len(blocks))[:, None]
    return steps[1:]


def taps(window: Window, axis: int, step: int | None = None) -> range:
    return range(-window.before[axis], window.span(axis) - window.before[axis], step or window.dilation[axis])


def grouped(values: np.ndarray, axis: int = 0, size: int = LANES) -> np.ndarray:
    """Splits an axis in two, the second of `size`, padding with zeros."""
    before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    padded = np.zeros((*before, length + -length % size, *after), values.dtype)
    padded[(slice(None),) * axis + (slice(length),)] = values
    return padded.reshape(*before, -1, size, *after)


def _cut(term: Term, phase: Phase, wrapping_gain: float = 1, gathers: bool = False) -> Iterator[Blocks]:
    """Takes three neighbouring pixels in a step wherever that is faster than one."""
    window, channels, weight = term.window, term.source.channels, term.weight[phase]
    # Fewer bytes compile in less time. A wide source's weights are yet to be multiplied by 256.
    peak = max(-int(weight.min()), int(weight.max())) << 8 * term.source.wide
    weight = weight.astype(np.int16 if peak < 1 << 14 else np.int64, copy=False)
    strides = ceil_div(window.span(1), NEIGHBOURS) if window.stride[1] == 1 else window.kernel[1]
    if term.depthwise and len(weight) == channels and (gathers or strides < window.kernel[1]):
        yield from (
            _depthwise(weight, window, first) for first in range(min(window.stride[1], window.span(1)))
        )
        return
    if term.depthwise and len(weight) == channels:
        yield _diagonal(weight, window)
        return
    if term.depthwise:
        dense = np.zeros((len(weight), channels, *weight.shape[2:]), np.int64)
        dense[np.arange(len(weight)), np.arange(channels)[phase]] = weight[:, 0]
        weight = dense
    whole, rest = divmod(channels, LANES)
    if 0 < rest <= 2 * NARROW and window.stride[1] == 1:
        narrow = list(_narrow(weight[:, whole * LANES :], window, whole))
        steps = sum(len(places) for places, _ in narrow) / ceil_div(len(weight), LANES) / window.kernel[0]
        saving = (whole + 1) * window.kernel[1] / (whole * window.kernel[1] + steps or 1)
        if saving > 1 and saving >= wrapping_gain:
            yield from narrow
            weight = weight[:, : whole * LANES]
    if weight.size:
        yield _dense(weight, window)


def _dense(weight: np.ndarray, window: Window) -> Blocks:
    blocks = grouped(grouped(weight, 1)).transpose(0, 2, 4, 5, 3, 1)
    places = product(range(blocks.shape[1]), taps(window, 0), taps(window, 1), [Inputs.CHANNELS])
    return list(product(range(len(blocks)), places)), blocks.reshape(-1, LANES, LANES)


def _spread(weight: np.ndarray, window: Window) -> np.ndarray:
    """With zeros in the gaps between the kernel's columns."""
    spread = np.zeros((*weight.shape[:3], window.span(1)), np.int64)
    spread[..., :: window.dilation[1]] = weight
    return spread


def _depthwise(weight: np.ndarray, window: Window, first: int) -> Blocks:
    """The kernel's columns from the `first` on, a stride apart."""
    columns = slice(first, None, window.stride[1])
    rows = grouped(grouped(_spread(weight, window)[..., columns], 3, NEIGHBOURS)[:, 0]).transpose(
        0, 2, 3, 4, 1
    )
    places = product(range(len(rows)), taps(window, 0), taps(window, 1, 1)[columns][::NEIGHBOURS])
    blocks = grouped(rows.reshape(-1, NEIGHBOURS, LANES), 1)[:, 0]
    return [(group, (group, dy, dx, Inputs.DEPTHWISE)) for group, dy, dx in places], blocks


def _diagonal(weight: np.ndarray, window: Window) -> Blocks:
    """A depthwise term, one tap at a time."""
    rows = grouped(weight[:, 0]).transpose(0, 2, 3, 1)
    places = product(range(len(rows)), taps(window, 0), taps(window, 1))
    blocks = rows.reshape(-1, 1, LANES) * np.eye(LANES, dtype=weight.dtype)
    return [(group, (group, dy, dx, Inputs.CHANNELS)) for group, dy, dx in places], blocks


def _narrow(weight: np.ndarray, window: Window, group: int) -> Iterator[Blocks]:
    """Three channels at a time, over just the columns in which they have weights."""
    threes = grouped(_spread(weight, window), 1, NARROW).swapaxes(0, 1)
    for kind, three in zip((Inputs.FIRST_THREE, Inputs.SECOND_THREE), threes, strict=False):
        if (used := np.flatnonzero(three.any(axis=(0, 1, 2)))).size:
            columns = slice(used[0], used[-1] + 1)
            blocks = grouped(grouped(three[..., columns], 3, NEIGHBOURS)).transpose(0, 3, 4, 5, 2, 1)
            places = product([group], taps(window, 0), taps(window, 1, 1)[columns][::NEIGHBOURS], [kind])
            yield list(product(range(len(blocks)), places)), blocks.reshape(-1, LANES, LANES)


def digits(blocks: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Writes each block as Σ digit · 16^level, in digits that are safe to pack. Zero digits are left out."""
    half = 1 << DIGIT_BITS - 1
    indices, level = np.arange(len(blocks)), 0
    while (left := blocks.any(axis=(1, 2))).any():
        if not left.all():
            indices, blocks = indices[left], blocks[left]
        size = np.abs(blocks)
        # A sum can wrap only where a weight is too large anyway.
        safe = size.max(axis=(1, 2)) <= WEIGHT_LIMIT
        safe &= np.einsum("bio->bo", size).max(axis=1) <= LANE_LIMIT
        lowest, rest = blocks.astype(np.int8), blocks[~safe]
        lowest[~safe] = (rest + half) % (2 * half) - half
        used = lowest.any(axis=(1, 2))
        yield from zip(indices[used].tolist(), repeat(level), lowest[used])
        indices, blocks, level = indices[~safe], rest - lowest[~safe] >> DIGIT_BITS, level + 1
