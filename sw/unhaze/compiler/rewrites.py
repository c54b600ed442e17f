"""Exact rewrites of layers that the core cannot run as they stand."""

from dataclasses import replace

import numpy as np

from ..graph import Linear, Node, Term, Window
from ..program.isa import FACTOR_BITS


def without_left_shifts(node: Linear) -> Linear:
    """The epilogue shifts only to the right, so a shift to the left goes into the weights."""
    if node.shift.min() >= 0:
        return node
    left = np.maximum(-node.shift.astype(np.int64), 0)
    terms = tuple(
        replace(term, weight=term.weight.astype(np.int64) << left[:, None, None, None]) for term in node.terms
    )
    return replace(node, terms=terms, bias=node.bias.astype(np.int64) << left, shift=node.shift + left)


def with_compact_weights(node: Linear) -> Linear:
    """In two bytes each where they fit, since a large layer's compiling takes as long as its copying."""

    def compact(term: Term) -> Term:
        fits = max(-term.weight.min(), term.weight.max()) < np.iinfo(np.int16).max
        return replace(term, weight=term.weight.astype(np.int16)) if fits else term

    return replace(node, terms=tuple(map(compact, node.terms)))


def without_operand(node: Linear, broadcast: set[Term | Node]) -> tuple[Linear, Node, np.ndarray] | None:
    """Takes out a gate or a residual that a side read can bring. Returns the rest, it, and its factors."""
    spatial = [term for term in node.terms if term not in broadcast]
    if node.wide or node.shuffle > 1 or any(term.window.stride != (1, 1) for term in spatial):
        return None
    if node.gate is not None:
        matches = node.gate.channels == node.channels and node.gate not in broadcast
        return (replace(node, gate=None), node.gate, 0 * node.bias) if matches else None
    for term in spatial if len(node.terms) > 1 else ():
        plain = term.depthwise and term.window == Window() and not term.source.wide
        if plain and np.abs(term.weight).max() < 1 << FACTOR_BITS - 1:
            rest = tuple(other for other in node.terms if other is not term)
            return replace(node, terms=rest), term.source, term.weight.ravel()
    return None


def treats_channels_alike(node: Linear) -> bool:
    """Whether it only filters each channel of one source, and all by the same few weights."""
    term, *others = node.terms
    alike = ((each == each[0]).all() for each in (term.weight, node.bias, node.shift))
    return term.depthwise and not (others or node.gate) and node.shuffle == 1 and all(alike)
