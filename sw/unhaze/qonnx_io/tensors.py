"""What the importer knows of an ONNX tensor that depends on the frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np

from ..errors import UnsupportedError
from ..graph import POINT, GlobalPool, Lookup, MaxPool, Node, Window
from ..graph.means import Mean, quotient
from ..graph.resampling import Border
from ..graph.terms import selection
from ..sizes import Size
from .powers import is_power_of_two
from .sums import Sum, joined

LANES = 9  # channels that the core reads in a step

Pool = Window | Literal["mean", "max"]


@dataclass(frozen=True, eq=False)
class Table:
    """A function of one 8-bit node, as float32 computes it."""

    source: Node
    values: np.ndarray  # channels × 256, indexed by the code modulo 256


@dataclass(frozen=True, eq=False)
class Piece:
    """Some channels of a tensor, as a sum, as a table, or both; or as a sum that is yet to be divided.

    `pools` come after the sum. They wait for its quantiser, since the core pools only 8-bit values.
    """

    channels: int
    outcome: Sum | UnsupportedError  # why it is no sum matters only if the table will not do
    table: Table | None = None
    pools: tuple[tuple[str, Pool], ...] = ()
    fraction: tuple[Sum, int] | None = None

    @staticmethod
    def of(value: Sum) -> Piece:
        if not value.plain or value.source.wide:
            return Piece(value.channels, value)
        node = value.source
        codes = np.arange(256).astype(node.dtype).clip(node.low, node.high)
        return Piece(node.channels, value, Table(node, np.outer(value.step, codes).astype(np.float32)))

    @staticmethod
    def divided(total: Sum, divisor: int) -> Piece:
        if divisor.bit_count() == 1:
            return Piece.of(total.scaled(1 / divisor))
        return Piece(total.channels, _unrounded(total.name), fraction=(total, divisor))

    @property
    def unpooled(self) -> Sum:
        if isinstance(self.outcome, UnsupportedError):
            raise self.outcome
        return self.outcome

    @cached_property
    def sum(self) -> Sum:
        if not self.pools:
            return self.unpooled
        name, pool = self.pools[-1]
        if pool == "mean":
            raise _unrounded(name)
        stored = self.unpooled.stored
        return Sum.of(_pooled(stored.source, self.pools), stored.step)

    def pooled(self, name: str, pool: Pool) -> Piece:
        if isinstance(self.outcome, UnsupportedError) or self.averaged:
            return Piece(self.channels, self.sum, pools=((name, pool),))  # which raises
        waiting = Piece(self.channels, self.outcome, pools=(*self.pools, (name, pool)))
        stored = self.outcome.plain and not self.outcome.source.wide
        return Piece.of(waiting.sum) if stored and pool != "mean" else waiting

    @property
    def averaged(self) -> bool:
        return any(pool == "mean" for _, pool in self.pools)

    def mapped(
        self, on_sum: Callable[[Sum], Sum], on_table: Callable[[np.ndarray], np.ndarray], commutes: bool
    ) -> Piece:
        """An element-wise function. If it `commutes` with the pools, they go on waiting."""
        if self.pools and commutes:
            return replace(self, outcome=on_sum(self.unpooled))
        piece = Piece.of(self.sum) if self.pools else self
        table = piece.table and Table(piece.table.source, on_table(piece.table.values))
        try:
            return Piece(self.channels, on_sum(piece.sum), table)
        except UnsupportedError as refusal:
            if table is None:
                raise
            return Piece(self.channels, refusal, table)

    def take(self, channels: np.ndarray) -> Piece:
        if np.array_equal(channels, np.arange(self.channels)):
            return self
        outcome = self.outcome.take(channels) if isinstance(self.outcome, Sum) else self.outcome
        table = self.table and Table(selection(self.table.source, channels), self.table.values[channels])
        fraction = self.fraction and (self.fraction[0].take(channels), self.fraction[1])
        return Piece(len(channels), outcome, table, self.pools, fraction)

    def quantised(self, name: str, step: np.ndarray, low: int, high: int) -> Piece:
        if self.fraction:
            total, divisor = self.fraction
            return Piece.of(Sum.of(quotient(total.node(step, low, high), divisor), step))
        if self.averaged:
            return Piece.of(Sum.of(self._mean(step, low, high), step)).quantised(name, step, low, high)
        if isinstance(self.outcome, Sum) and self.outcome.unchanged_by(step, low, high):
            return Piece.of(self.sum)
        if self.table and high - low < 256:
            in_steps = self.table.values / step[:, None]
            codes = np.rint(in_steps).clip(low, high)
            if np.isnan(codes).any():
                problem = "its input is not a number for some values"
                raise UnsupportedError(name, problem, "clamp the argument of the function before it")
            if (codes == codes[0]).all():
                return Piece.of(Sum.of(_lookup(name, self.table.source, codes[0]), step))
            if not isinstance(self.outcome, Sum):  # which would be faster than a table for each channel
                return Piece.of(Sum.of(_lookup(name, self.table.source, codes), step))
        value = self.unpooled if self.unpooled.macs else replace(self.unpooled, name=name)
        return Piece.of(Sum.of(_pooled(value.node(step, low, high), self.pools), step))

    def _mean(self, step: np.ndarray, low: int, high: int) -> Node:
        """The reducer rounds to its input's step, so it serves if the input fits 8 bits at the result's."""
        stored, (*earlier, (name, _)) = self.unpooled.stored, self.pools
        if (stored.step % step == 0).all() and not (node := stored.unsaturated(step)).wide:
            return _pooled(node, self.pools)
        ratios = step / stored.step
        if np.ptp(ratios) or not is_power_of_two(ratios[0]):
            problem = "the scales before and after it are not in one ratio for all channels"
            raise UnsupportedError(name, problem, "use quantisers with one scale for the tensor")
        source = _eight_bits(name, _pooled(stored.source, earlier))
        return Mean(**source.like(name, low=low, high=high), shift=round(np.log2(ratios[0])))


def _unrounded(name: str) -> UnsupportedError:
    problem = "its mean is not rounded, so it has no fixed-point form"
    return UnsupportedError(name, problem, "put a quantiser straight after it")


def _eight_bits(name: str, node: Node) -> Node:
    if node.wide:
        raise UnsupportedError(name, "its input has more than 8 bits", "put an 8-bit quantiser before it")
    return node


def _pooled(node: Node, pools: Sequence[tuple[str, Pool]]) -> Node:
    for name, pool in pools:
        shape = _eight_bits(name, node).like(name)
        node = MaxPool(**shape, window=pool) if isinstance(pool, Window) else GlobalPool(**shape, kind=pool)
    return node


def _lookup(name: str, source: Node, codes: np.ndarray) -> Lookup:
    low, high = min(int(codes.min()), 0), max(int(codes.max()), 0)
    table = codes.astype(np.int64)
    return Lookup(name=name, channels=source.channels, low=low, high=high, source=source, table=table)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Pieces side by side, so that a concatenation costs nothing until something needs it whole."""

    name: str
    pieces: tuple[Piece, ...]
    size: Size | None  # at the file's frame size; None once it is pooled to a point
    rank: int = 4

    @property
    def channels(self) -> int:
        return sum(piece.channels for piece in self.pieces)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.channels, *(self.size or (1, 1)))[: self.rank]

    def spans(self) -> Iterator[tuple[Piece, slice]]:
        start = 0
        for piece in self.pieces:
            yield piece, slice(start, start + piece.channels)
            start += piece.channels

    def holding(self, pieces: Iterator[Piece] | Sequence[Piece]) -> Tensor:
        return replace(self, pieces=tuple(pieces))

    @cached_property
    def whole(self) -> Tensor:
        if len(self.pieces) == 1:
            return self
        return self.holding([Piece.of(joined(self.name, [piece.sum for piece in self.pieces]))])

    @property
    def sum(self) -> Sum:
        return self.whole.pieces[0].sum

    def take(self, channels: np.ndarray) -> Tensor:
        owners = [(piece, span.start) for piece, span in self.spans() for _ in range(piece.channels)]
        runs = [(*owner, np.array(list(run))) for owner, run in groupby(channels, owners.__getitem__)]
        if len(runs) > len(self.pieces):
            return self.whole.take(channels)
        return self.holding([piece.take(run - start) for piece, start, run in runs])

    def bordered(self, name: str, before: Size, after: Size, mode: Any = "edge") -> Tensor:
        def border(piece: Piece) -> Piece:
            stored = piece.sum.stored
            return Piece.of(
                Sum.of(Border(**stored.source.like(name), before=before, after=after, mode=mode), stored.step)
            )

        size = Window(before=before, after=after).output_size(self.size or POINT)
        return Tensor(name, tuple(map(border, self.pieces)), size)

    def packed(self, window: Window) -> Tensor:
        """Whole, if that saves a convolution enough steps to pay for the copy, and needs no wider values."""
        sums = [piece.sum for piece in self.pieces]
        if not all(each.plain for each in sums) or len({each.source.dtype for each in sums}) > 1:
            return self
        apart = sum(-(-each.channels // LANES) for each in sums)
        worthwhile = apart * (1 / 3 if window.kernel == (1, 1) else 3 / 4)
        return self.whole if -(-self.channels // LANES) <= worthwhile else self
