"""Folds each float operator into the layer before it, wherever the core could do both in one pass.

A node that another reads as its source is stored and rounded. So this is what places the quantisers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..errors import UnsupportedError
from ..graph import POINT, GlobalPool, Input, MaxPool, Node, Term, Window
from ..graph.resampling import Resize
from ..graph.terms import dense, per_row, placed, scaling
from ..sizes import Size
from .network import VARIABLE, Curve, Formula, Largest, Layer, mixes, only_scales
from .values import Value


def copy_of(node: Node) -> Layer:
    terms = (scaling(node, np.ones((), np.float32)),)
    return Layer(name=node.name, channels=node.channels, terms=terms, bias=np.zeros(node.channels))


def _free(node: Node) -> Layer:
    """The node, if a reader can take its sum into its own at no cost. Otherwise a copy of it."""
    return node if isinstance(node, Layer) and node.open and node.pointwise else copy_of(node)


def _unpadded(node: Node) -> Layer:
    layer = _free(node)
    return layer if all(term.window == Window() for term in layer.terms) else copy_of(node)


def _limits(node: Node) -> tuple[float, float]:
    """That its values are known to keep within."""
    if isinstance(node, Input):
        return 0, 1
    if isinstance(node, Curve | Largest) or (isinstance(node, Resize) and node.mode == "cubic"):
        return -math.inf, math.inf
    if not isinstance(node, Layer):
        return _limits(node.sources[0])
    moves_only = node.pointwise and not node.gate and not node.bias.any()
    if moves_only and all(np.isin(term.weight, (0, 1)).all() for term in node.terms):
        least, most = zip(*map(_limits, node.sources), strict=True)
        return max(min(0, *least), node.floor), min(max(0, *most), node.ceiling)
    return node.floor, node.ceiling


class Folding:
    """A `shared` node has several readers, so folding one of them into it would repeat its work."""

    def __init__(self, frame: Input, size: Size) -> None:
        self.shared: set[Node] = set()
        self.pooled: set[Node] = set()  # points at any frame size, among the nodes whose size was asked
        self._sizes: dict[Node, Size] = {frame: size}

    def size(self, node: Node) -> Size:
        if node not in self._sizes:
            self._sizes[node] = node.size({source: self.size(source) for source in node.sources})
            if isinstance(node, GlobalPool) or self.pooled.issuperset(node.sources):
                self.pooled.add(node)
        return self._sizes[node]

    def value(self, node: Node) -> Value:
        return Value(node, (1, node.channels, *self.size(node)))

    def _editable(self, node: Node) -> Layer:
        return node if isinstance(node, Layer) and node not in self.shared else _free(node)

    def _open(self, node: Node) -> Layer:
        layer = self._editable(node)
        return layer if layer.open else copy_of(node)

    def scaled(self, node: Node, factor: float | np.ndarray) -> Node:
        """By a number, for all channels or for each."""
        layer = self._editable(node)
        if layer.clipped and (np.ptp(factor) or not np.all(factor)):
            layer = copy_of(node)
        rows = np.broadcast_to(factor, node.channels).repeat(layer.shuffle**2).astype(np.float32)
        terms = tuple(replace(term, weight=term.weight * per_row(rows)) for term in layer.terms)
        scaled = replace(layer, terms=terms, bias=layer.bias * rows)
        if not layer.clipped:
            return scaled
        floor, ceiling = sorted(limit * float(rows[0]) for limit in (layer.floor, layer.ceiling))
        return replace(scaled, floor=floor, ceiling=ceiling)

    def offset(self, node: Node, bias: float | np.ndarray) -> Node:
        if not np.any(bias):
            return node
        layer = self._editable(node)
        layer = copy_of(node) if layer.gate or layer.clipped else layer
        return replace(layer, bias=layer.bias + np.broadcast_to(bias, node.channels).repeat(layer.shuffle**2))

    def clipped(self, node: Node, floor: float, ceiling: float) -> Node:
        least, most = _limits(node)
        if floor <= least and most <= ceiling + 1e-5 * abs(ceiling):
            return node
        if isinstance(node, MaxPool) and not self.shared & {node, node.source}:
            return replace(node, source=self.clipped(node.source, floor, ceiling))
        layer = self._editable(node)
        floor, ceiling = np.clip([layer.floor, layer.ceiling], floor, ceiling).tolist()
        return replace(layer, floor=floor, ceiling=ceiling)

    def added(self, first: Node, second: Node) -> Node:
        """If their sources differ in size or stride, one is stored first: the smaller, if that will do."""
        larger, smaller = sorted(self._broadcast(first, second), key=lambda node: -self._open(node).macs)
        for ours, theirs in (
            (self._open(larger), self._open(smaller)),
            (self._open(larger), _unpadded(smaller)),
            (self._open(smaller), _unpadded(larger)),
        ):
            try:
                total = _sum_of(ours, theirs)
                # A point's own work would be repeated at every pixel of a map.
                if all(not each.macs or self.size(each) == self.size(total) for each in (ours, theirs)):
                    self.size(total)
                    return total
            except UnsupportedError:
                continue
        return _sum_of(_unpadded(larger), _unpadded(smaller))

    def _broadcast(self, *nodes: Node) -> list[Node]:
        channels = max(node.channels for node in nodes)
        return [
            node if node.channels == channels else self.picked(node, np.zeros(channels, int))
            for node in nodes
        ]

    def multiplied(self, name: str, first: Node, second: Node) -> Node:
        """The smaller is the gate. The other is stored too: a long sum times a gate would pass float32."""

        def bulk(node: Node) -> tuple[int, bool]:
            return node.channels, self.size(node) != POINT

        gate, base = sorted((first, second), key=bulk)
        return replace(_unpadded(base), name=name, gate=gate)

    def picked(self, node: Node, channels: np.ndarray, shuffle: int = 1) -> Node:
        """These of its channels, and then a pixel shuffle."""
        if shuffle == 1 and np.array_equal(channels, np.arange(node.channels)):
            return node
        layer = self._editable(node)
        repeats_work = not layer.pointwise and len(set(channels)) < len(channels)
        if (
            layer.gate
            or layer.shuffle > 1
            or repeats_work
            or any(t.depthwise and mixes(t) for t in layer.terms)
        ):
            layer = copy_of(node)
        terms = [replace(term, weight=term.weight[channels]) for term in map(dense, layer.terms)]
        return replace(
            layer,
            channels=len(channels) // shuffle**2,
            terms=tuple([term for term in terms if term.weight.any()] or terms),
            bias=layer.bias[channels],
            shuffle=shuffle,
            macs=layer.macs * len(channels) // layer.channels,
        )

    def joined(self, name: str, nodes: Sequence[Node]) -> Node:
        """Their concatenation. A convolution that reads it reads them instead."""
        layers, terms, channels = list(map(_unpadded, nodes)), [], sum(node.channels for node in nodes)
        for layer, stop in zip(layers, np.cumsum([node.channels for node in nodes]), strict=True):
            terms += [placed(term, stop - layer.channels, channels) for term in layer.terms]
        bias = np.concatenate([layer.bias for layer in layers])
        return Layer(name=name, channels=channels, terms=tuple(terms), bias=bias)

    def part_by_part(self, node: Node, pool: Callable[[Node], Node]) -> Node:
        """`pool` of the node. A concatenation's parts are pooled one by one, so it need not be stored."""
        layer = _unpadded(node)
        parts = layer.sources
        keeps_order = all(term.weight.min() >= 0 for term in layer.terms) and not layer.bias.any()
        whole_maps = all(self.size(part) == self.size(node) for part in parts)
        if len(parts) > 1 and keeps_order and whole_maps and sum(p.channels for p in parts) <= node.channels:
            return layer.with_sources({part: pool(part) for part in parts}.__getitem__)
        return pool(node)

    def convolved(self, name: str, term: Term, macs: int = 0) -> Layer:
        """It reads through a concatenation, a scaling or a border of zeros, where that is the same."""
        inner, window, weight = _free(term.source), term.window, term.weight.astype(np.float32)
        pads_a_bias = inner.bias.any() and any(window.before + window.after)
        slides_on_a_point = window != Window() and any(self.size(each) == POINT for each in inner.sources)
        if (
            pads_a_bias
            or slides_on_a_point
            or (term.depthwise and not all(each.depthwise for each in inner.terms))
        ):
            inner = copy_of(term.source)

        def through(each: Term) -> Term:
            if term.depthwise:
                folded = weight * each.weight
            elif each.depthwise:
                folded = weight * each.weight.swapaxes(0, 1)
            else:
                used = each.weight.any(axis=(1, 2, 3))
                folded = np.einsum(
                    "oiyx,ic->ocyx", weight[:, used], each.weight[used, :, 0, 0], optimize=True
                )
            return Term(each.source, folded, window.padded_by(each.window), term.depthwise)

        taps = weight.sum(axis=(2, 3))
        bias = taps[:, 0] * inner.bias if term.depthwise else taps @ inner.bias
        return Layer(
            name=name, channels=len(weight), terms=tuple(map(through, inner.terms)), bias=bias, macs=macs
        )


def _sum_of(first: Layer, second: Layer) -> Layer:
    terms, bias, macs = first.terms + second.terms, first.bias + second.bias, first.macs + second.macs
    return replace(first, terms=terms, bias=bias, macs=macs)


def as_formula(node: Node) -> tuple[Node, Formula]:
    """The furthest node back that this one is a function of, the same for all channels; and that function."""
    if isinstance(node, Curve) and node.slopes is None:
        return node.source, node.formula
    if not (isinstance(node, Layer) and len(node.terms) == 1 and node.shuffle == 1 and not node.gate):
        return node, VARIABLE
    (term,) = node.terms
    if not only_scales(term) or np.ptp(term.weight) or np.ptp(node.bias):
        return node, VARIABLE
    source, formula = as_formula(term.source)
    steps = ("Mul", term.weight.item(0), 1), ("Add", node.bias.item(0), 0)
    for op_type, number, idle in (*steps, ("Max", node.floor, -math.inf), ("Min", node.ceiling, math.inf)):
        formula = formula if number == idle else formula.then(op_type, number)
    return source, formula
