"""Random networks whose rows can pair up by Winograd's method."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unhaze.graph import Node, Term, Window

from .random_graphs import OutsizedGraph, RandomGraph


class PairedGraph(OutsizedGraph):
    """Kernels are tall. Most columns of weights are within the method's limits, and a few far past them."""

    def kinds(self, derived: bool) -> list[Callable[[Node], Node]]:
        layers = [self.convolution, self.join, self.gate, self.upsample]
        return [
            *RandomGraph.kinds(self, derived),
            *layers * 3,
            self.long_sum,
            self.long_sum,
            self.thin_stride,
        ]

    def window(self, source: Node, strided: bool = False) -> Window:
        across = super().window(source, strided)
        taps, gap = self.pick(2, 3, 3, 3, 3, 4, 5, 7), self.pick(1, 1, 2, 3)
        above = int(self.random.integers((taps - 1) * gap + 1))
        return replace(
            across,
            kernel=(taps, across.kernel[1]),
            dilation=(gap, across.dilation[1]),
            before=(above, across.before[1]),
            after=((taps - 1) * gap - above, across.after[1]),
        )

    def term(self, source: Node, outputs: int, window: Window, depthwise: bool = False) -> Term:
        term = super().term(source, outputs, window, depthwise)
        shape = term.weight.shape
        small = self.random.integers(-24, 25, shape)
        styles = (
            small,
            self.random.choice([-18, 18], shape[:1])[:, None, None, None]
            + 0 * small,  # sums fill their lanes
            np.where(self.random.random(shape) < 2 / small.size, 8 * small, small),
            term.weight,
        )
        return replace(term, weight=styles[self.pick(0, 0, 0, 1, 2, 2, 3)])
