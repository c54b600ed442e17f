"""A sum in real units, not yet rounded. Operators gather in it until a quantiser makes one node of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedError
from ..graph import Linear, Node, Term, Window

MIN_SHIFT, MAX_SHIFT = -8, 31
WIDE_LOW, WIDE_HIGH = -32768, 32767


def grid(values: np.ndarray) -> np.ndarray:
    """For each row, the largest power of two that divides all of it; infinite for zeros."""
    mantissa, exponent = np.frexp(values.reshape(len(values), -1).astype(np.float64))
    digits = np.ldexp(mantissa, 53).astype(np.int64)
    return np.where(digits == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53)).min(
        1
    )


def significant_bits(values: np.ndarray) -> int:
    """The most that the magnitudes of one row need, on that row's grid."""
    codes = abs(values).reshape(len(values), -1).max(1) / grid(values)
    return math.frexp(codes.max())[1]


def per_row(vector: np.ndarray) -> np.ndarray:
    return vector[:, None, None, None]


def dense(term: Term) -> Term:
    if not term.depthwise:
        return term
    return replace(
        term, weight=term.weight * np.eye(len(term.weight), dtype=int)[..., None, None], depthwise=False
    )


def selection(source: Node, rows: np.ndarray, shuffle: int = 1) -> Node:
    """A copy of some of a node's channels. `tidy` folds most of these away."""
    if shuffle == 1 and np.array_equal(rows, np.arange(source.channels)):
        return source
    zeros = np.zeros(len(rows), np.int64)
    return Linear(
        name=source.name,
        channels=len(rows) // shuffle**2,
        low=source.low,
        high=source.high,
        terms=(Term(source, np.eye(source.channels, dtype=np.int64)[rows, :, None, None]),),
        bias=zeros,
        shift=zeros,
        shuffle=shuffle,
    )


def taken(term: Term, rows: np.ndarray) -> Term:
    """The term that makes only these outputs."""
    source = selection(term.source, rows) if term.depthwise else term.source
    return replace(term, source=source, weight=term.weight[rows])


@dataclass(frozen=True, eq=False)
class Sum:
    """`clip(leaky((Σ terms + bias) · gate), floor, ceiling)`, then a pixel shuffle, as in `Linear`."""

    name: str
    terms: tuple[Term, ...]  # with real weights, which take in the steps of the sources and the gate
    bias: np.ndarray
    macs: float = 0
    gate: Node | None = None
    leak: int = 0
    floor: float = -math.inf
    ceiling: float = math.inf
    shuffle: int = 1

    @staticmethod
    def of(node: Node, step: float | np.ndarray) -> Sum:
        weight = per_row(np.broadcast_to(step, node.channels).astype(np.float64))
        return Sum(node.name, (Term(node, weight, depthwise=True),), np.zeros(node.channels))

    @property
    def channels(self) -> int:
        return len(self.bias) // self.shuffle**2

    @property
    def clipped(self) -> bool:
        return (self.floor, self.ceiling) != (-math.inf, math.inf)

    @property
    def open(self) -> bool:
        """Whether more can be added to it."""
        return not (self.gate or self.leak or self.clipped)

    @property
    def padded_copy(self) -> bool:
        """Whether it is one node times a step for each channel, perhaps with a border of zeros."""
        term, *others = self.terms
        alone = self.open and self.shuffle == 1 and not (others or self.bias.any() or self.macs)
        return alone and term.depthwise and term.window.kernel == term.window.stride == (1, 1)

    @property
    def plain(self) -> bool:
        return self.padded_copy and self.terms[0].window == Window() and self.step.min() > 0

    @property
    def source(self) -> Node:
        return self.terms[0].source

    @property
    def step(self) -> np.ndarray:
        return self.terms[0].weight.ravel()

    def _spread(self, vector: np.ndarray) -> np.ndarray:
        return np.repeat(np.broadcast_to(vector, self.channels), self.shuffle**2)

    def grid(self) -> np.ndarray:
        return np.min([grid(self.bias), *(grid(term.weight) for term in self.terms)], axis=0)

    def _extent(self) -> np.ndarray:
        """The least and the greatest value of each row, before clipping."""
        ends = np.array([self.bias, self.bias])
        for term in self.terms:
            codes = np.array([min(term.source.low, 0), max(term.source.high, 0)])[:, None, None]
            ends += np.sort(codes * term.weight.reshape(len(self.bias), -1), axis=0).sum(2)
        if self.gate:
            ends = np.sort(np.concatenate([ends * self.gate.low, ends * self.gate.high]), axis=0)[[0, -1]]
        return np.maximum(ends, ends / 2**self.leak)

    def node(self, step: float | np.ndarray, low: int, high: int) -> Linear:
        """Rounded to a step, for all channels or for each, and saturated."""
        steps = self._spread(np.asarray(step, np.float64))
        limits = np.rint(np.array([[self.floor], [self.ceiling]]) / steps).clip(low, high)
        if np.ptp(limits, axis=1).any():
            return self.exact.node(step, low, high)
        live = abs(self._extent()).max(0) > steps / 2  # a dead channel's tiny scale would need a long shift
        unit = np.where(live, np.minimum(self.grid(), steps * 2.0**-MIN_SHIFT), steps)
        shift = np.rint(np.log2(steps / unit)).astype(np.int64)
        terms = tuple(replace(term, weight=term.weight * per_row(live / unit)) for term in self.terms)
        node = Linear(
            name=self.name,
            channels=self.channels,
            low=int(limits[0, 0]),
            high=int(limits[1, 0]),
            terms=terms,
            bias=self.bias * live / unit,
            shift=shift,
            gate=self.gate,
            leak=self.leak,
            shuffle=self.shuffle,
            macs=round(self.macs),
        )
        node.check()
        if shift.max() + self.leak > MAX_SHIFT:
            problem = f"its result is more than {MAX_SHIFT} bits coarser than its sum"
            raise UnsupportedError(self.name, problem, "use fewer bits for its weights or bias")
        terms = tuple(replace(term, weight=term.weight.astype(np.int64)) for term in terms)
        return replace(node, terms=terms, bias=node.bias.astype(np.int64))

    def keeps(self, step: float | np.ndarray, low: int, high: int) -> bool:
        """Whether a quantiser would leave it as it is."""
        return (
            self.plain and (self.step == step).all() and low <= self.source.low and self.source.high <= high
        )

    def unsaturated(self, step: float | np.ndarray) -> Node:
        """Rounded to a step, in as few bits as hold every value."""
        if self.keeps(step, WIDE_LOW, WIDE_HIGH):
            return self.source
        ends = np.rint(self._extent().clip(self.floor, self.ceiling) / self._spread(np.asarray(step)))
        if ends.min() < WIDE_LOW or ends.max() > WIDE_HIGH:
            problem = "its result has more than 16 bits, and the next operator cannot share its accumulator"
            raise UnsupportedError(self.name, problem, "put a quantiser after it")
        return self.node(step, min(int(ends.min()), 0), max(int(ends.max()), 0))

    @cached_property
    def exact(self) -> Sum:
        """The same values as a node of their own."""
        if self.plain:
            return self
        step = (self.grid() / 2**self.leak).reshape(self.channels, -1).min(1)
        if self.clipped:
            limits = np.nan_to_num([[self.floor, self.ceiling]], posinf=0, neginf=0)
            step = np.full(self.channels, min(step.min(), grid(limits)[0]))
        step[np.isinf(step)] = 1
        return Sum.of(self.unsaturated(step), step)

    def opened(self) -> Sum:
        return self if self.open else self.exact

    def scaled(self, factor: np.ndarray) -> Sum:
        """Times a number for each channel."""
        if (self.leak or self.clipped) and (factor.min() <= 0 or (self.clipped and np.ptp(factor))):
            return self.exact.scaled(factor)
        rows = self._spread(factor)
        terms = tuple(replace(term, weight=term.weight * per_row(rows)) for term in self.terms)
        scaled = replace(self, terms=terms, bias=self.bias * rows)
        return (
            replace(scaled, floor=self.floor * rows[0], ceiling=self.ceiling * rows[0])
            if self.clipped
            else scaled
        )

    def offset(self, name: str, bias: np.ndarray) -> Sum:
        """Plus a number for each channel."""
        base = self.opened()
        result = replace(base, bias=base.bias + base._spread(bias))
        finer = result.grid() < base.grid()
        if (abs(result._extent()).max(0) / result.grid())[finer].max(initial=0) >= 1 << 24:
            problem = "its bias is far finer than the sum that it joins, so float32 would round it"
            remedy = "quantise the bias, as the layers of unhaze.quantisers or bias_quant=Int32Bias do"
            raise UnsupportedError(name, problem, remedy)
        return result

    def clip(self, floor: float, ceiling: float) -> Sum:
        floor, ceiling = np.clip([self.floor, self.ceiling], floor, ceiling)
        return replace(self, floor=floor, ceiling=ceiling)

    def leaky(self, bits: int) -> Sum:
        return replace(self.opened(), leak=bits)

    def plus(self, other: Sum) -> Sum:
        first, second = sorted((self.opened(), other.opened()), key=lambda each: -each.shuffle)
        if first.shuffle != second.shuffle:
            if not first.macs:
                return first.exact.plus(second)
            # A layer with a shuffle takes a residual in the layout that it has before the shuffle.
            side = first.shuffle
            places = np.indices((second.channels, side, side)).reshape(3, -1)
            second = second.gathered(places, side).exact
        elif len({term.window.stride for term in first.terms + second.terms}) > 1:
            first, second = first._unstrided(), second._unstrided()
        terms = list(first.terms)
        for term in second.terms:
            terms.append(dense(term) if first.shuffle > 1 else term)
        name = second.name if second.macs > first.macs else first.name
        return replace(
            first, name=name, terms=tuple(terms), bias=first.bias + second.bias, macs=first.macs + second.macs
        )

    def _unstrided(self) -> Sum:
        return self if self.terms[0].window.stride == (1, 1) else self.exact

    def times(self, name: str, other: Sum) -> Sum:
        """The better gate is an 8-bit node that exists already, and then one that a table made."""

        def rank(each: Sum) -> tuple[bool, bool, bool]:
            return not each.plain or each.source.wide, bool(each.macs), isinstance(each.source, Linear)

        gate, base = sorted((self, other), key=rank)
        if (gate.macs and not gate.plain) or gate.exact.source.wide:
            problem = "neither factor is an 8-bit quantised tensor"
            raise UnsupportedError(name, problem, "put an 8-bit quantiser on one of them")
        base = base.opened()._unstrided()
        base = base if base.shuffle == 1 else base.exact
        product = replace(base.scaled(gate.exact.step), gate=gate.exact.source)
        return product if base.macs else replace(product, name=name)

    def take(self, channels: np.ndarray) -> Sum:
        rows = np.arange(len(self.bias)).reshape(self.channels, -1)[channels].ravel()
        return replace(
            self,
            terms=tuple(taken(term, rows) for term in self.terms),
            bias=self.bias[rows],
            macs=self.macs * len(set(channels)) / self.channels,
            gate=self.gate and selection(self.gate, rows),
        )

    def shuffled(self, rows: np.ndarray, side: int) -> Sum:
        """A pixel shuffle of these channels, which is upsampling if they repeat."""
        base = self if self.shuffle == 1 and not self.gate else self.exact
        if base.plain and np.ptp(base.step) == 0:
            return Sum.of(selection(base.source, rows, side), base.step[0])
        return replace(replace(base, terms=tuple(map(dense, base.terms))).take(rows), shuffle=side)

    def gathered(self, places: np.ndarray, side: int) -> Sum:
        """An unshuffle: each output is one (channel, row, column) of every block of pixels."""
        weight = np.zeros((places.shape[1], self.channels, side, side))
        weight[(np.arange(len(weight)), *places)] = 1
        return self.convolved(self.name, weight, Window((side, side), (side, side)))

    def convolved(self, name: str, weight: np.ndarray, window: Window, depthwise: bool = False) -> Sum:
        base = self if self.padded_copy else self.exact
        border = base.terms[0].window
        before, after = (
            (own[0] + more[0], own[1] + more[1])
            for own, more in ((window.before, border.before), (window.after, border.after))
        )
        weight = weight * (per_row(base.step) if depthwise else base.step[:, None, None])
        term = Term(base.source, weight, replace(window, before=before, after=after), depthwise)
        return Sum(name, (term,), np.zeros(len(weight)))


def joined(name: str, parts: Sequence[Sum]) -> Sum:
    """Their concatenation as one sum."""
    if len(parts) == 1:
        return parts[0]
    parts = [part.opened()._unstrided() if part.shuffle == 1 else part.exact for part in parts]
    bias = np.concatenate([part.bias for part in parts])
    terms, start = [], 0
    for part in parts:
        for term in map(dense, part.terms):
            weight = np.zeros((len(bias), *term.weight.shape[1:]))
            weight[start : start + part.channels] = term.weight
            terms.append(replace(term, weight=weight))
        start += part.channels
    return Sum(name, tuple(terms), bias, sum(part.macs for part in parts))
