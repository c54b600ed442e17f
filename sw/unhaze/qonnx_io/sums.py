"""A sum in real units, not yet rounded. Operators gather in it until a quantiser makes one node of it.

Take `Quant(Relu(Conv(x) + y))`, where `x` and `y` are nodes. `Conv` starts a sum with one term, `Add`
appends a term for `y`, and `Relu` sets its floor. `Quant` then calls `node`, which counts every weight
in one unit, a power of two, and makes the `Linear` that shifts from that unit to the quantiser's step.

A `Linear` does things in one order: add up, gate or leak, clip, shuffle. When an operator comes too late
for that, such as an addition after a ReLU, the sum so far is `stored` as a node with no rounding, and a new
sum starts from that node. That costs a pass of the core, and works while the values fit 16 bits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedError
from ..golden.linear import FLOAT32_EXACT
from ..graph import POINT, WIDE_HIGH, WIDE_LOW, Linear, Node, Term, Window, extent
from ..graph.terms import dense, per_row, placed, scaling, selection, taken, tap_by_tap
from .moves import Unshuffle
from .powers import units

MIN_SHIFT, MAX_SHIFT = -8, 31


@dataclass(frozen=True, eq=False)
class Sum:
    """`clip(leaky((Σ terms + bias) · gate), floor, ceiling)`, then a pixel shuffle, as in `Linear`.

    A row is one output before the shuffle, so each channel has `shuffle²` rows.
    """

    name: str
    terms: tuple[Term, ...]  # with real weights, which take in the steps of the sources and the gate
    bias: np.ndarray  # one for each row
    macs: float = 0  # none unless a layer of the network is in it
    gate: Node | None = None
    leak: int = 0
    floor: float = -math.inf
    ceiling: float = math.inf
    shuffle: int = 1

    @staticmethod
    def of(node: Node, step: float | np.ndarray) -> Sum:
        """A node's integers, where 1 stands for `step`."""
        return Sum(node.name, (scaling(node, np.asarray(step, np.float64)),), np.zeros(node.channels))

    # What kind of sum it is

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
        """Whether it is just its `source` times a positive `step`, as from `Sum.of`."""
        return self.padded_copy and self.terms[0].window == Window() and self.step.min() > 0

    @property
    def source(self) -> Node:
        return self.terms[0].source

    @property
    def step(self) -> np.ndarray:
        return self.terms[0].weight.ravel()

    def unchanged_by(self, step: float | np.ndarray, low: int, high: int) -> bool:
        """Whether a quantiser would leave it as it is."""
        return (
            self.plain and (self.step == step).all() and low <= self.source.low and self.source.high <= high
        )

    def unit(self) -> np.ndarray:
        """For each row, the largest power of two that all of its values are multiples of, before a leak."""
        return np.min([units(self.bias), *(units(term.weight) for term in self.terms)], axis=0)

    def extent(self) -> np.ndarray:
        """The least and the greatest value of each row, before clipping."""
        ends = self.bias + sum(extent(t.weight, t.source.low, t.source.high) for t in self.terms)
        if self.gate:
            products = np.concatenate([ends * self.gate.low, ends * self.gate.high])
            ends = np.array([products.min(0), products.max(0)])
        return np.maximum(ends, ends / 2**self.leak)

    def _by_row(self, by_channel: float | np.ndarray) -> np.ndarray:
        return np.repeat(np.broadcast_to(by_channel, self.channels), self.shuffle**2)

    # From a sum to a node

    def node(self, step: float | np.ndarray, low: int, high: int) -> Linear:
        """Rounded to a step, for all channels or for each, and saturated to the integers `low..high`."""
        steps = self._by_row(step)
        floors, ceilings = (np.rint(limit / steps).clip(low, high) for limit in (self.floor, self.ceiling))
        if np.ptp(floors) or np.ptp(ceilings):  # a node clips all its channels alike
            return self.stored.node(step, low, high)
        # A row that always rounds to zero is emptied, since its tiny weights would need a long shift.
        live = abs(self.extent()).max(0) > steps / 2
        unit = np.where(live, np.minimum(self.unit(), steps * 2.0**-MIN_SHIFT), steps)
        node = Linear(
            name=self.name,
            channels=self.channels,
            low=int(floors[0]),
            high=int(ceilings[0]),
            terms=tuple(replace(term, weight=term.weight * per_row(live / unit)) for term in self.terms),
            bias=self.bias * live / unit,
            shift=np.rint(np.log2(steps / unit)).astype(np.int64),
            gate=self.gate,
            leak=self.leak,
            shuffle=self.shuffle,
            macs=round(self.macs),
        )
        node.check()  # on the whole numbers as floats, which cannot wrap
        if node.shift.max() + self.leak > MAX_SHIFT:
            problem = f"its result is more than {MAX_SHIFT} bits coarser than its sum"
            raise UnsupportedError(self.name, problem, "use fewer bits for its weights or bias")
        terms = tuple(replace(term, weight=term.weight.astype(np.int64)) for term in node.terms)
        return replace(node, terms=terms, bias=node.bias.astype(np.int64))

    def unsaturated(self, step: float | np.ndarray) -> Node:
        """Rounded to a step, in as few bits as hold every value."""
        if self.unchanged_by(step, WIDE_LOW, WIDE_HIGH):
            return self.source
        ends = np.rint(self.extent().clip(self.floor, self.ceiling) / self._by_row(step))
        if ends.min() < WIDE_LOW or ends.max() > WIDE_HIGH:
            problem = "its result has more than 16 bits, and the next operator cannot share its accumulator"
            raise UnsupportedError(self.name, problem, "put a quantiser after it")
        return self.node(step, min(int(ends.min()), 0), max(int(ends.max()), 0))

    @cached_property
    def stored(self) -> Sum:
        """The same values as a plain sum, of a node whose step is fine enough to round nothing."""
        if self.plain:
            return self
        step = (self.unit() / 2**self.leak).reshape(self.channels, -1).min(1)
        if self.clipped:  # then one step serves all channels, and the limits too
            limits = np.nan_to_num([[self.floor, self.ceiling]], posinf=0, neginf=0)
            step = np.full(self.channels, min(step.min(), units(limits)[0]))
        step[np.isinf(step)] = 1  # any will do for zeros
        return Sum.of(self.unsaturated(step), step)

    def _opened(self) -> Sum:
        """The same values as a sum that can be added to."""
        if self.open:
            return self
        try:
            return self.stored
        except UnsupportedError:
            if self.gate is None or self.clipped:
                raise
        # The product of two unsigned bytes needs a 17th bit, but `(x − middle) · gate` does not.
        factor = replace(self, gate=None)
        unit = np.nan_to_num(factor.unit(), posinf=1)
        middle = np.ceil(factor.extent().mean(0) / unit) * unit
        centred = replace(self, bias=self.bias - middle).stored
        rest = Term(self.gate, per_row(middle), depthwise=self.gate.channels == self.channels)
        return replace(centred, terms=(*centred.terms, rest))

    # Operators

    def scaled(self, factor: float | np.ndarray) -> Sum:
        """Times a number, for all channels or for each."""
        rows = self._by_row(factor)
        if (self.leak or self.clipped) and (rows.min() <= 0 or (self.clipped and np.ptp(rows))):
            return self.stored.scaled(factor)
        terms = tuple(replace(term, weight=term.weight * per_row(rows)) for term in self.terms)
        scaled = replace(self, terms=terms, bias=self.bias * rows)
        if self.clipped:
            return replace(scaled, floor=self.floor * rows[0], ceiling=self.ceiling * rows[0])
        return scaled

    def offset(self, name: str, bias: np.ndarray) -> Sum:
        """Plus a number for each channel."""
        base = self._opened()
        result = replace(base, bias=base.bias + base._by_row(bias))
        unit = result.unit()
        if (abs(result.extent()).max(0) / unit)[unit < base.unit()].max(initial=0) >= FLOAT32_EXACT:
            problem = "its bias is far finer than the sum that it joins, so float32 would round it"
            remedy = "quantise the bias, as the layers of unhaze.quantisers or bias_quant=Int32Bias do"
            raise UnsupportedError(name, problem, remedy)
        return result

    def clip(self, floor: float, ceiling: float) -> Sum:
        floor, ceiling = np.clip([self.floor, self.ceiling], floor, ceiling)
        return replace(self, floor=floor, ceiling=ceiling)

    def leaky(self, bits: int) -> Sum:
        return replace(self._opened(), leak=bits)

    def plus(self, other: Sum) -> Sum:
        first, second = sorted((self._opened(), other._opened()), key=lambda each: -each.shuffle)
        if first.shuffle != second.shuffle:
            if not first.macs:
                return first.stored.plus(second)
            # A layer with a shuffle takes a residual in the layout that it has before the shuffle.
            side = first.shuffle
            places = np.indices((second.channels, side, side)).reshape(3, -1)
            second = second.unshuffled(Unshuffle(places, side)).stored
        if len({_resizing(term.window) for term in first.terms + second.terms}) > 1:
            first, second = first.at_own_size(), second.at_own_size()
        added = tuple(map(dense, second.terms)) if first.shuffle > 1 else second.terms
        name = second.name if second.macs > first.macs else first.name
        return replace(
            first,
            name=name,
            terms=first.terms + added,
            bias=first.bias + second.bias,
            macs=first.macs + second.macs,
        )

    def minus(self, other: Sum) -> Sum:
        return self.plus(other.scaled(-1.0))

    def at_own_size(self) -> Sum:
        """With sources of the size of its result, so that terms or a gate of that size can join them."""
        if all(term.window.keeps_size for term in self.terms):
            return self
        if not self.macs:
            return self.stored
        return replace(self, terms=tuple(tap for term in self.terms for tap in tap_by_tap(term)))

    def times(self, name: str, other: Sum) -> Sum:
        """One factor becomes the gate, and the other's accumulator takes it."""

        def unfitness(factor: Sum) -> tuple[bool, bool, bool]:
            """The better gate is an 8-bit node that exists already, and then one that a table made."""
            return (
                not factor.plain or factor.source.wide,
                bool(factor.macs),
                isinstance(factor.source, Linear),
            )

        gate, base = sorted((self, other), key=unfitness)
        if (gate.macs and not gate.plain) or gate.stored.source.wide:
            problem = "neither factor is an 8-bit quantised tensor"
            raise UnsupportedError(name, problem, "put an 8-bit quantiser on one of them")
        base = base._opened().at_own_size()
        base = base if base.shuffle == 1 else base.stored
        product = replace(base.scaled(gate.stored.step), gate=gate.stored.source)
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

    def shuffled(self, channels: np.ndarray, side: int) -> Sum:
        """A pixel shuffle of these channels."""
        base = self if self.shuffle == 1 and not self.gate else self.stored
        if base.plain and np.ptp(base.step) == 0:
            return Sum.of(selection(base.source, channels, side), base.step[0])
        return replace(replace(base, terms=tuple(map(dense, base.terms))).take(channels), shuffle=side)

    def upsampled(self, side: int) -> Sum:
        """Each pixel repeated."""
        return self.shuffled(np.arange(self.channels).repeat(side**2), side)

    def unshuffled(self, unshuffle: Unshuffle) -> Sum:
        block = unshuffle.side, unshuffle.side
        return self.convolved(self.name, unshuffle.weight(self.channels), Window(block, block))

    def convolved(self, name: str, weight: np.ndarray, window: Window, depthwise: bool = False) -> Sum:
        """Starts a new sum. A border of zeros on this one joins the convolution's own padding."""
        base = self if self.padded_copy else self.stored
        weight = weight * (per_row(base.step) if depthwise else base.step[:, None, None])
        term = Term(base.source, weight, window.padded_by(base.terms[0].window), depthwise)
        return Sum(name, (term,), np.zeros(len(weight)))


def _resizing(window: Window) -> tuple[int, ...]:
    """Terms for which this differs cannot have sources of one size and results of one size."""
    return window.stride if window.stride != (1, 1) else (*window.stride, *window.output_size(POINT))


def joined(name: str, parts: Sequence[Sum]) -> Sum:
    """Their concatenation as one sum, in which each part's terms have zeros for the others' rows."""
    if len(parts) == 1:
        return parts[0]
    parts = [part._opened().at_own_size() if part.shuffle == 1 else part.stored for part in parts]
    terms, start, channels = [], 0, sum(part.channels for part in parts)
    for part in parts:
        terms += [placed(term, start, channels) for term in part.terms]
        start += part.channels
    return Sum(
        name, tuple(terms), np.concatenate([part.bias for part in parts]), sum(part.macs for part in parts)
    )
