"""A strided layer as one of stride 1, on copies of every second pixel.

A strided block is no wider than half of the scratchpad's banks, and cannot run on into the next row.
So on a wide array, a layer of many weights does better to have each phase of its source copied out first.
Each tap then reads one of those copies, and the layer has as many steps as before.
"""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ..graph import Linear, Node, Term, Window
from ..graph.terms import layer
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
            planes += groups * len(_phases(term.window))
        block = strided_block(core, window.stride[1])
        wraps = node.shuffle == 1 and width == copied_width
        blocks = width / wrapping_block(width, core.pixels) if wraps else ceil_div(width, core.pixels)
        copying = planes * ceil_div(width, block) * ceil_div(min(block, width), core.epilogue_pixels)
        thin = min(term.source.channels for term in node.terms) < LANES  # which repacking serves better
        return not thin and (steps * blocks + copying) * NOTABLE_GAIN < steps * ceil_div(width, block)

    def _parts(self, term: Term, size: Size) -> list[Term]:
        """A term for each phase that any tap falls in."""
        window, parts = term.window, []
        excess = np.subtract(_copy_size(size, window.stride), window.output_size(size))
        for phase in _phases(window):
            rows, columns = (_axis(window, axis, phase[axis], excess[axis]) for axis in (0, 1))
            weight = np.zeros((*term.weight.shape[:2], rows.kernel, columns.kernel), term.weight.dtype)
            taps = term.weight.take(rows.taps, 2).take(columns.taps, 3)
            weight[:, :, rows.places[:, None], columns.places] = taps
            before, after = (rows.before, columns.before), (rows.after, columns.after)
            copy = self._copy(term.source, size, window.stride, phase)
            parts.append(
                Term(copy, weight, Window((rows.kernel, columns.kernel), before=before, after=after))
            )
        return parts


class _Axis(NamedTuple):
    """The `taps` of a kernel that fall in one phase, and their `places` in the kernel that reads its copy."""

    taps: np.ndarray
    places: np.ndarray
    kernel: int
    before: int
    after: int


def _axis(window: Window, axis: int, phase: int, excess: int) -> _Axis:
    """The copy has `excess` more pixels than the result."""
    pixels, phases = np.divmod(taps(window, axis), window.stride[axis])
    chosen = np.flatnonzero(phases == phase)
    before, last = max(-int(pixels[chosen[0]]), 0), int(max(pixels[chosen[-1]], excess))
    return _Axis(chosen, pixels[chosen] + before, before + last + 1, before, last - int(excess))


def _phases(window: Window) -> list[Size]:
    rows, columns = (sorted({tap % window.stride[axis] for tap in taps(window, axis)}) for axis in (0, 1))
    return list(product(rows, columns))


def _copy_size(size: Size, stride: Size) -> Size:
    return ceil_div(size[0], stride[0]), ceil_div(size[1], stride[1])


def _copy(source: Node, size: Size, stride: Size, phase: Size) -> Node:
    """All phases have one size. What lies beyond the source is zero, like the padding that it stands for."""
    kernel, after = (phase[0] + 1, phase[1] + 1), (-size[0] % stride[0], -size[1] % stride[1])
    weight = np.zeros((source.channels, 1, *kernel), np.int64)
    weight[..., -1, -1] = 1
    term = Term(source, weight, Window(kernel, stride, after=after), depthwise=True)
    return layer(f"{source.name}.phase", [term], min(source.low, 0), max(source.high, 0))
