"""A strided layer as one of stride 1, on copies of every second pixel.

A strided block is no wider than half of the scratchpad's banks, and cannot run on into the next row.
So on a wide array, a layer of many weights does better to have each phase of its source copied out first.
Each tap then reads one of those copies, and the layer has as many steps as before.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from ..graph import Linear, Node, Term, Window
from ..graph.terms import copied, scaling
from ..program.isa import LANES, OUTPUTS, ceil_div
from ..program.target import CoreConfig
from ..sizes import Size
from .blocks import taps
from .operations import NOTABLE_GAIN, strided_block, wrapping_block


class Phases:
    """Layers that read the same phase of a node share its copy."""

    def __init__(self, core: CoreConfig) -> None:
        self.core, self._copy = core, cache(_copy)

    def without_stride(self, node: Linear, size: Size) -> Linear:
        """If that is faster. Its sources have this `size`."""
        stride = node.terms[0].window.stride
        plain = all(term.window.stride == stride and not term.depthwise for term in node.terms)
        if stride == (1, 1) or not plain or node.gate or not self._pays(node, size):
            return node
        return replace(node, terms=tuple(part for term in node.terms for part in self._parts(term, size)))

    def _pays(self, node: Linear, size: Size) -> bool:
        """By the array's cycles for each row of the result."""
        core, window = self.core, node.terms[0].window
        width, copied_width = window.output_size(size)[1], ceil_div(size[1], window.stride[1])
        steps = planes = 0
        for term in node.terms:
            groups = ceil_div(term.source.channels, LANES) * (1 + term.source.wide)
            steps += groups * term.weight[0, 0].size * ceil_div(len(node.bias), OUTPUTS)
            planes += groups * len(list(_phases(term.window)))
        block = strided_block(core, window.stride[1])
        wraps = node.shuffle == 1 and width == copied_width
        blocks = width / wrapping_block(width, core.pixels) if wraps else ceil_div(width, core.pixels)
        copying = planes * ceil_div(width, block) * ceil_div(min(block, width), core.epilogue_pixels)
        thin = min(term.source.channels for term in node.terms) < LANES  # which repacking serves better
        return not thin and (steps * blocks + copying) * NOTABLE_GAIN < steps * ceil_div(width, block)

    def _parts(self, term: Term, size: Size) -> list[Term]:
        window, parts = term.window, []
        result, copy_size = window.output_size(size), _copy_size(size, window.stride)
        for phase in _phases(window):
            # Along each axis: which taps fall in this phase, and on which pixels of its copy.
            places = [np.divmod(taps(window, axis), window.stride[axis]) for axis in (0, 1)]
            chosen = [np.flatnonzero(places[axis][1] == phase[axis]) for axis in (0, 1)]
            rows, columns = (places[axis][0][chosen[axis]] for axis in (0, 1))
            weight = term.weight[:, :, chosen[0][:, None], chosen[1]]
            first, last = (int(rows[0]), int(columns[0])), (int(rows[-1]), int(columns[-1]))
            gaps = [int(np.diff(each).max(initial=1)) for each in (rows, columns)]
            after = [result[axis] + last[axis] - copy_size[axis] for axis in (0, 1)]
            part = Window(weight.shape[2:], (1, 1), _pair(gaps), (-first[0], -first[1]), _pair(after))
            parts.append(Term(self._copy(term.source, size, window.stride, phase), weight, part))
        return parts


def _phases(window: Window) -> "product[Size]":
    rows, columns = (sorted({tap % window.stride[axis] for tap in taps(window, axis)}) for axis in (0, 1))
    return product(rows, columns)


def _copy_size(size: Size, stride: Size) -> Size:
    return ceil_div(size[0], stride[0]), ceil_div(size[1], stride[1])


def _copy(source: Node, size: Size, stride: Size, phase: Size) -> Node:
    """All phases have one size. What lies beyond the source is zero, like the padding that it stands for."""
    last = [(_copy_size(size, stride)[axis] - 1) * stride[axis] + phase[axis] for axis in (0, 1)]
    after = _pair([last[axis] + 1 - size[axis] for axis in (0, 1)])
    window = Window(stride=stride, before=(-phase[0], -phase[1]), after=after)
    copy = copied(replace(scaling(source, 1), window=window))
    return replace(copy, name=f"{source.name}.phase", low=min(source.low, 0), high=max(source.high, 0))


def _pair(values: list[int]) -> Size:
    return values[0], values[1]
