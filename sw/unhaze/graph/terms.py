"""Small helpers for writing terms and layers, and for copies of a node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import Linear, Node, Term, Transpose, Window


def per_row(vector: np.ndarray) -> np.ndarray:
    """Shaped to multiply a weight: one number for each of its outputs."""
    return vector[:, None, None, None]


def scaling(source: Node, factor: float | np.ndarray) -> Term:
    """The source times one number, or one for each channel."""
    return Term(source, per_row(np.full(source.channels, factor)), depthwise=True)


def layer(
    name: str, terms: Sequence[Term], low: int, high: int, bias: int | np.ndarray = 0, shift: int = 0
) -> Linear:
    channels = len(terms[0].weight)
    biases, shifts = np.full(channels, bias), np.full(channels, shift)
    return Linear(
        name=name, channels=channels, low=low, high=high, terms=tuple(terms), bias=biases, shift=shifts
    )


def dense(term: Term) -> Term:
    if not term.depthwise:
        return term
    diagonal = np.eye(len(term.weight), dtype=term.weight.dtype)[..., None, None]
    return replace(term, weight=term.weight * diagonal, depthwise=False)


def copied(term: Term, shuffle: int = 1) -> Linear:
    """A node of one term whose outputs are each one value of the source."""
    copy = layer(term.source.name, [term], term.source.low, term.source.high)
    return replace(copy, channels=copy.channels // shuffle**2, shuffle=shuffle)


def selection(source: Node, rows: np.ndarray, shuffle: int = 1) -> Node:
    """Some of a node's channels."""
    if shuffle == 1 and np.array_equal(rows, np.arange(source.channels)):
        return source
    return copied(Term(source, np.eye(source.channels, dtype=np.int64)[rows, :, None, None]), shuffle)


def turned(source: Node, width: int) -> Transpose:
    """C×H×W as W×C×H, so that a 1×1 layer mixes columns. Three turns give C×H×W again."""
    return Transpose(**source.like(source.name, channels=width), channels_to_rows=True)


def taken(term: Term, rows: np.ndarray) -> Term:
    """The term that makes only these outputs."""
    source = selection(term.source, rows) if term.depthwise else term.source
    return replace(term, source=source, weight=term.weight[rows])


def placed(term: Term, start: int, outputs: int) -> Term:
    """The term among more `outputs`, as in a concatenation: it makes those from `start` on, and zeros."""
    weight = dense(term).weight
    margins = [(start, outputs - start - len(weight)), (0, 0), (0, 0), (0, 0)]
    return Term(term.source, np.pad(weight, margins), term.window)


def tap_by_tap(term: Term) -> list[Term]:
    """As 1×1 terms, each on a copy of the pixels under one tap. Those have the size of the result."""
    source, terms = term.source, []
    for row, column in np.ndindex(term.window.kernel):
        tap = np.zeros((source.channels, 1, *term.window.kernel), np.int64)
        tap[..., row, column] = 1
        copy = copied(Term(source, tap, term.window, depthwise=True))
        # Its padding is zero, which the source's range need not hold.
        copy = replace(copy, name=f"{source.name}.tap", low=min(source.low, 0), high=max(source.high, 0))
        terms.append(Term(copy, term.weight[:, :, row, column, None, None], Window(), term.depthwise))
    return terms
