"""Seeded random networks that use everything the core has, at awkward sizes and values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unhaze import golden
from unhaze.graph import (
    Constant,
    Equalise,
    GlobalPool,
    Graph,
    Input,
    Linear,
    Lookup,
    MaxPool,
    Node,
    Term,
    Transpose,
    Window,
)
from unhaze.graph.maxima import largest, place_of_largest
from unhaze.graph.means import Mean
from unhaze.graph.resampling import Border, Resize
from unhaze.sizes import Size

RANGES = ((-128, 127), (-128, 127), (0, 255), (0, 255), (-7, 7), (0, 63))
WIDE_RANGES = ((-32768, 32767), (-2000, 2000))


class RandomGraph:
    """Each layer is scaled on the `frame` itself, so that a little of it saturates and little is zero.

    With `derived`, half of the layers are those that the compiler builds from plainer ones.
    """

    def __init__(self, seed: int, size: Size | None = None, layers: int = 7, derived: bool = False) -> None:
        self.random = random = np.random.default_rng(seed)
        height, width = size or (int(random.integers(5, 30)), int(random.integers(5, 45)))
        source = Input(name="input", channels=self.pick(1, 3, 3, 9, 11), low=0, high=255)
        self.frame = random.integers(0, 256, (source.channels, height, width), np.uint8)
        self.values: dict[Node, np.ndarray] = {source: self.frame}
        node: Node = source
        kinds = self.kinds(derived)
        for _ in range(layers):
            node = kinds[random.integers(len(kinds))](node)
        self.graph = Graph(node)

    def kinds(self, derived: bool) -> list[Callable[[Node], Node]]:
        kinds: list[Callable[[Node], Node]] = [self.convolution for _ in range(3)]
        kinds += [
            self.depthwise,
            self.join,
            self.join,
            self.gate,
            self.upsample,
        ]
        kinds += [self.max_pool, self.lookup, self.attention, self.equalise, self.transpose]
        kinds += (
            [self.tables, self.border, self.border, self.resize, self.mean, self.across_channels]
            * 2
            * derived
        )
        return kinds

    def pick(self, *options: int) -> int:
        return int(self.random.choice(options))

    def convolution(self, source: Node) -> Node:
        return self.linear([self.term(source, self.channels(), self.window(source, strided=True))])

    def depthwise(self, source: Node) -> Node:
        return self.linear(
            [self.term(source, source.channels, self.window(source, strided=True), depthwise=True)]
        )

    def join(self, source: Node) -> Node:
        """A concat of two tensors, and a residual on a much coarser scale."""
        skip = self.same_size(source)
        terms = [
            self.term(each, skip.channels, self.window(each)) for each in (source, self.same_size(source))
        ]
        residual = np.full((skip.channels, 1, 1, 1), 1 << self.pick(0, 3, 7, 9, 12))
        return self.linear([*terms, Term(skip, residual, depthwise=True)])

    def gate(self, source: Node) -> Node:
        source = self.narrow(source)
        gate = self.narrow(self.same_size(source))
        if self.pick(0, 0, 1):
            values = self.random.integers(-128, 128, (self.channels(), *self.size(source)))
            gate = self.add(Constant(name="", channels=len(values), low=-128, high=127, values=values))
        channels = gate.channels if gate.channels > 1 else self.channels()
        return self.linear([self.term(source, channels, self.window(source))], gate)

    def upsample(self, source: Node) -> Node:
        shuffle = self.pick(2, 2, 3) if max(self.size(source)) < 40 else 1
        return self.linear(
            [self.term(source, self.channels() * shuffle**2, self.window(source))], shuffle=shuffle
        )

    def max_pool(self, source: Node) -> Node:
        source = self.narrow(source)
        kernel, stride = (self.pick(2, 3), self.pick(1, 2, 2, 3)) if min(self.size(source)) > 5 else (3, 1)
        pad = (kernel - 1) // 2
        window = Window((kernel, kernel), (stride, stride), before=(pad, pad), after=(pad, pad))
        return self.add(MaxPool(**source.like(""), window=window))

    def lookup(self, source: Node, rows: tuple[int, ...] = ()) -> Node:
        source, (low, high) = self.narrow(source), RANGES[self.pick(0, 2)]
        table = self.random.integers(low, high + 1, (*rows, 256))
        return self.add(
            Lookup(name="", channels=source.channels, low=low, high=high, source=source, table=table)
        )

    def tables(self, source: Node) -> Node:
        return self.lookup(source, (source.channels,))

    def attention(self, source: Node) -> Node:
        """Pooled channels come back as a broadcast term and a broadcast gate."""
        source = self.narrow(source)
        mean, largest = (self.add(GlobalPool(**source.like(""), kind=kind)) for kind in ("mean", "max"))
        gate = self.linear([self.term(mean, source.channels, Window())], wide=False)
        return self.linear([self.term(each, source.channels, Window()) for each in (source, largest)], gate)

    def equalise(self, source: Node) -> Node:
        source = self.linear([self.term(source, self.pick(1, 3, 9), Window())], limits=(0, 255))
        return self.add(Equalise(**source.like("")))

    def transpose(self, source: Node) -> Node:
        shape = source.like("", channels=self.size(source)[1])
        return self.convolution(self.add(Transpose(**shape, channels_to_rows=bool(self.pick(0, 1)))))

    def border(self, source: Node) -> Node:
        crop = -1 if min(self.size(source)) > 4 else 0
        before, after = ((self.pick(crop, 0, 1, 3), self.pick(crop, 0, 1, 2)) for _ in "ab")
        mode: Any = self.random.choice(["edge", "reflect", "wrap"]).item()
        return self.add(Border(**source.like(""), before=before, after=after, mode=mode))

    def resize(self, source: Node) -> Node:
        source, new = self.narrow(source), (self.pick(5, 12, 31), self.pick(7, 20, 40))
        if self.pick(0, 1) and max(self.size(source)) < 30:
            new = self.size(source)[0] * self.pick(1, 2, 2, 3), self.size(source)[1] * self.pick(1, 2, 2, 5)
        mode: Any = self.random.choice(["nearest", "linear", "cubic"]).item()
        aligned: Any = self.random.choice(["centres", "corners", "first"]).item()
        return self.add(Resize(**source.like(""), old=self.size(source), new=new, mode=mode, aligned=aligned))

    def mean(self, source: Node) -> Node:
        source = self.narrow(source)
        mean = self.add(Mean(**source.like(""), shift=self.pick(-2, -1, 1)))
        return self.linear([self.term(each, source.channels, Window()) for each in (source, mean)])

    def across_channels(self, source: Node) -> Node:
        source = self.narrow(source)
        found = largest("largest", source) if self.pick(0, 1) else place_of_largest("place", source)
        return self.linear([self.term(each, source.channels, Window()) for each in (source, found)])

    def channels(self) -> int:
        return self.pick(1, 3, 5, 9, 10, 12, 18, 20, 29)

    def size(self, node: Node) -> Size:
        return self.values[node].shape[1], self.values[node].shape[2]

    def same_size(self, node: Node) -> Node:
        made = (other for other in self.values if not isinstance(other, Constant))
        options = [other for other in made if self.size(other) == self.size(node)]
        return options[self.random.integers(len(options))]

    def narrow(self, node: Node) -> Node:
        return self.linear([self.term(node, node.channels, Window())], wide=False) if node.wide else node

    def window(self, source: Node, strided: bool = False) -> Window:
        """Keeps the size unless `strided`, when the padding is arbitrary too."""
        small = source.channels * (1 + source.wide) <= 12
        kernel = (
            (self.pick(1, 3, 3, 2), self.pick(1, 3, 3, 5, 4))
            if small
            else (self.pick(1, 3), self.pick(1, 1, 2))
        )
        window = Window(kernel, dilation=(self.pick(1, 1, 2), self.pick(1, 1, 3)))
        rows, columns = window.span(0) - 1, window.span(1) - 1
        window = replace(
            window, before=(rows // 2, columns // 2), after=(rows - rows // 2, columns - columns // 2)
        )
        if strided and min(self.size(source)) > 12:
            stride = (self.pick(1, 1, 2, 3), self.pick(1, 1, 2, 2, 3))
            window = replace(window, stride=stride, before=(self.pick(0, 1, rows), self.pick(0, 2, columns)))
        return window

    def term(self, source: Node, outputs: int, window: Window, depthwise: bool = False) -> Term:
        shape = (outputs, 1 if depthwise else source.channels, *window.kernel)
        styles = (
            self.random.integers(-56, 57, shape),
            self.random.integers(-128, 128, shape),
            self.random.choice([-128, 127], shape),  # the worst for two products in one multiplier
            self.random.integers(-2, 3, shape),  # small sums, so that ties are common
        )
        return Term(source, styles[self.pick(0, 0, 1, 2, 3)], window, depthwise)

    def linear(
        self,
        terms: list[Term],
        gate: Node | None = None,
        shuffle: int = 1,
        wide: bool = True,
        limits: tuple[int, int] | None = None,
    ) -> Node:
        ranges = RANGES + WIDE_RANGES * wide
        low, high = limits or ranges[self.random.integers(len(ranges))]
        outputs = len(terms[0].weight)
        leak = self.pick(0, 0, 1, 3) if gate is None else 0
        shape: dict[str, Any] = {
            "name": "",
            "channels": outputs // shuffle**2,
            "terms": tuple(terms),
            "shuffle": shuffle,
        }
        zeros = np.zeros(outputs, np.int64)

        # A coarse, unclipped look at the sums tells the bias and the shift that keep them in range.
        probe = Linear(**shape, low=-32768, high=32767, bias=zeros, shift=zeros)
        probe = replace(probe, channels=outputs, shuffle=1)
        coarse = max(probe.bound().bit_length() - 15, 0)
        sums = (
            self.evaluate(replace(probe, shift=zeros + coarse)).reshape(outputs, -1).astype(np.int64)
            << coarse
        )
        centre = sums.mean(1) if sums.shape[1] > 1 else np.zeros(outputs)
        spread = np.abs(sums - centre[:, None]).mean() + 1
        bias = (spread * self.random.uniform(0 if low == 0 else -1, 1, outputs) - centre).astype(np.int64)
        spread *= 1 if gate is None else np.abs(self.values[gate].astype(int)).mean() + 1
        shift = np.log2(3 * spread / high).round().astype(np.int64) + self.random.integers(0, 2, outputs)
        shift = shift.clip(-2 if gate is None else 0, 31 - leak)
        return self.add(Linear(**shape, low=low, high=high, bias=bias, shift=shift, gate=gate, leak=leak))

    def evaluate(self, node: Node) -> np.ndarray:
        return node.values if isinstance(node, Constant) else golden.run(Graph(node), self.frame)

    def add(self, node: Node) -> Node:
        node = replace(node, name=f"{type(node).__name__.lower()}{len(self.values)}")
        self.values[node] = self.evaluate(node)
        return node


class OutsizedGraph(RandomGraph):
    """Half of its layers are past what the core does directly: long sums, and large strides and shuffles."""

    def kinds(self, derived: bool) -> list[Callable[[Node], Node]]:
        outsized = [self.long_sum, self.large_shuffle, self.large_shuffle, self.thin_stride, self.thin_stride]
        return super().kinds(derived) + outsized * 3

    def long_sum(self, source: Node) -> Node:
        """Of more steps than half of the PYNQ-Z2's weight memory holds, and so only on small maps."""
        if math.prod(self.size(source)) > 200:
            return self.thin_stride(source)
        many = self.linear([self.term(source, self.pick(200, 230), Window())], wide=False)
        stride, before = (self.pick(1, 1, 2), self.pick(1, 1, 2, 3)), (self.pick(2, 2, 5), self.pick(2, 2, 5))
        return self.linear(
            [self.term(many, self.channels(), Window((5, 5), stride, before=before, after=(2, 2)))]
        )

    def large_shuffle(self, source: Node) -> Node:
        shuffle, channels = self.pick(2, 3, 4, 4, 6, 8), self.pick(1, 2, 3, 3, 4, 5, 10)
        if math.prod(self.size(source)) * shuffle**2 > 5000:
            return self.thin_stride(source)
        node = self.linear([self.term(source, channels * shuffle**2, self.window(source))], shuffle=shuffle)
        return node if node.wide or self.pick(0, 1) else self.lookup(node, (channels,) * self.pick(0, 1))

    def thin_stride(self, source: Node) -> Node:
        if source.channels > 4:
            source = self.linear([self.term(source, self.pick(1, 2, 3, 4), Window())])
        elif self.pick(0, 1):  # as when a frame is normalised
            source = self.linear(
                [self.term(source, source.channels, Window(), depthwise=bool(self.pick(0, 1)))]
            )
        width = self.size(source)[1]
        strides = [stride for stride in (2, 3, 4, 6, 8) if width % stride == 0] or [4]
        window = self.window(source)
        before, after = ((edge[0], edge[1] + self.pick(0, 0, 1, 3)) for edge in (window.before, window.after))
        window = replace(window, stride=(self.pick(1, 2, 4), self.pick(*strides)), before=before, after=after)
        depthwise = not self.pick(0, 1, 1, 1)
        return self.linear(
            [self.term(source, source.channels if depthwise else self.channels(), window, depthwise)]
        )


class ClassifierGraph(RandomGraph):
    """Half of its layers are a classifier's: many channels on a small map, strides, 1×1 layers and means."""

    def kinds(self, derived: bool) -> list[Callable[[Node], Node]]:
        return (
            super().kinds(derived)
            + [self.pointwise, self.padded, self.strided, self.halved, self.fine_mean] * 3
        )

    def pointwise(self, source: Node) -> Node:
        sources = dict.fromkeys((source, self.same_size(source)))
        channels = self.pick(19, 36, 50, 64)
        return self.linear([self.term(each, channels, Window()) for each in sources])

    def padded(self, source: Node) -> Node:
        window = Window((3, 3), before=(1, 1), after=(1, 1))
        return self.linear([self.term(source, self.pick(18, 36, 40), window)])

    def strided(self, source: Node) -> Node:
        if source.channels < 9:
            source = self.pointwise(source)
        kernel, dilation = (
            (self.pick(1, 3, 3, 4), self.pick(1, 3, 3, 2)),
            (self.pick(1, 1, 2), self.pick(1, 1, 3)),
        )
        window = Window(kernel, (self.pick(1, 2, 2, 3), self.pick(2, 2, 2, 3)), dilation)
        rows, columns = window.span(0) - 1, window.span(1) - 1
        before = rows // 2, self.pick(0, columns // 2, columns // 2)
        window = replace(
            window, before=before, after=(rows - before[0], columns - before[1] + self.pick(0, 0, 2))
        )
        sources, channels = dict.fromkeys((source, self.same_size(source))), self.pick(36, 72)
        return self.linear([self.term(each, channels, window) for each in sources])

    def halved(self, source: Node) -> Node:
        side = self.pick(3, 5, 5, 7)
        window = Window((3, side), (2, 2), before=(1, side // 2), after=(1, side // 2))
        return self.linear([self.term(source, source.channels, window, depthwise=True)])

    def fine_mean(self, source: Node) -> Node:
        """With four more bits, as `quantise` takes it."""
        source = self.narrow(source)
        mean = self.add(Mean(**source.like("", low=-4096, high=4095), shift=-4))
        return self.linear([self.term(each, source.channels, Window()) for each in (source, mean)])
