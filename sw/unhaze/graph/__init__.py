"""The integer graph: what a network computes, with no scales, tiles or instructions.

A node is an operator and the integer tensor, channels × height × width, that it makes.
Heights and widths follow from the frame, so one graph serves every size.
Every shift and division rounds half to even.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..errors import UnhazeError, UnsupportedError
from ..sizes import Size

POINT: Size = (1, 1)
PIXEL_STEP = 2.0**-8  # a network is given `pixel / 256`
NCHW = ((), (0,), (1,), (2,))  # as `Output.axes`

WIDE_LOW, WIDE_HIGH = -32768, 32767
ACCUMULATOR_BITS = 32
GATED_ACCUMULATOR_BITS = 25  # the wide input of a DSP48E1 multiplier


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Node:
    """Values lie in `low..high`, which fits uint8, int8 or, for a wide node, int16."""

    name: str
    channels: int
    low: int
    high: int

    @property
    def wide(self) -> bool:
        return self.low < -128 or self.high > (127 if self.low < 0 else 255)

    @property
    def dtype(self) -> type[np.integer]:
        return np.int16 if self.wide else np.int8 if self.low < 0 else np.uint8

    @property
    def sources(self) -> tuple[Node, ...]:
        return tuple(value for value in vars(self).values() if isinstance(value, Node))

    def size(self, sizes: dict[Node, Size]) -> Size:
        """Height and width, given those of the sources."""
        return sizes[self.sources[0]]

    def like(self, name: str, **changes: Any) -> dict[str, Any]:
        """The fields of a node that reads this one, and keeps its channels and range but for `changes`."""
        kept = {"channels": self.channels, "low": self.low, "high": self.high}
        return {"name": name, "source": self, **kept, **changes}

    def with_sources(self, swap: Callable[[Node], Node]) -> Node:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        changes: dict[str, Any] = {k: swap(v) for k, v in values.items() if isinstance(v, Node)}
        return replace(self, **changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Input(Node):
    """The frame."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Supplied(Node):
    """For the compiler alone: a map of the frame that other hardware leaves in memory, just after it."""

    source: Node


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Constant(Node):
    values: np.ndarray  # channels × height × width

    def size(self, sizes: dict[Node, Size]) -> Size:
        return self.values.shape[1], self.values.shape[2]


@dataclass(frozen=True)
class Window:
    """Where a kernel's taps fall. Pairs are (vertical, horizontal)."""

    kernel: Size = (1, 1)
    stride: Size = (1, 1)
    dilation: Size = (1, 1)
    before: Size = (0, 0)  # padding above and to the left
    after: Size = (0, 0)

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    @property
    def keeps_size(self) -> bool:
        return self.stride == (1, 1) and self.output_size(POINT) == POINT

    def padded_by(self, other: Window) -> Window:
        """With the other's padding as well as its own."""
        before = self.before[0] + other.before[0], self.before[1] + other.before[1]
        return replace(
            self, before=before, after=(self.after[0] + other.after[0], self.after[1] + other.after[1])
        )

    def output_size(self, size: Size) -> Size:
        height, width = (
            (size[axis] + self.before[axis] + self.after[axis] - self.span(axis)) // self.stride[axis] + 1
            for axis in (0, 1)
        )
        return height, width


@dataclass(frozen=True, eq=False)
class Term:
    """One convolution with zero padding. Weights are integers of any width."""

    source: Node
    weight: np.ndarray  # outputs × inputs × kernel; if depthwise, channels × 1 × kernel
    window: Window = Window()
    depthwise: bool = False


def extent(weight: np.ndarray, low: int, high: int) -> np.ndarray:
    """The least and the greatest sum of each output, over values in `low..high` and zero padding."""
    rows, ends = weight.reshape(len(weight), -1), [min(low, 0), max(high, 0)]
    positive, negative = rows.clip(min=0).sum(1, np.float64), rows.clip(max=0).sum(1, np.float64)
    return np.outer(ends, positive) + np.outer(ends[::-1], negative)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Linear(Node):
    """`clip(round((Σ terms + bias) · gate / 2^shift), low, high)`, then a pixel shuffle.

    Convolution, concatenation, addition, multiplication, average pooling, upsampling and
    ReLU are all this node. Sums below zero shift `leak` bits further: a LeakyReLU.
    Sources of 1×1 pixels are broadcast; the others, gate included, share one size and stride.
    The shuffle takes channel `(c · shuffle + row) · shuffle + column` to channel `c`.
    """

    terms: tuple[Term, ...]
    bias: np.ndarray  # one for each channel before the shuffle
    shift: np.ndarray  # likewise; -8..31, negative to the left
    gate: Node | None = None  # not wide; excludes `leak` and `shuffle`
    leak: int = 0
    shuffle: int = 1
    macs: int = 0  # the network's own multiply-accumulates for each pixel before the shuffle

    @property
    def sources(self) -> tuple[Node, ...]:
        gate = () if self.gate is None else (self.gate,)
        return tuple(dict.fromkeys((*(term.source for term in self.terms), *gate)))

    def size(self, sizes: dict[Node, Size]) -> Size:
        reads = [(sizes[term.source], term.window) for term in self.terms]
        reads += [] if self.gate is None else [(sizes[self.gate], Window())]
        spatial = [read for read in reads if read != (POINT, Window())] or reads
        shapes = {(size, window.stride, window.output_size(size)) for size, window in spatial}
        if len(shapes) > 1:
            raise UnsupportedError(
                self.name,
                "it joins tensors of different sizes or strides",
                "put a quantiser on each branch, and pad convolutions to keep the size",
            )
        height, width = shapes.pop()[2]
        return height * self.shuffle, width * self.shuffle

    def with_sources(self, swap: Callable[[Node], Node]) -> Node:
        terms = tuple(replace(term, source=swap(term.source)) for term in self.terms)
        return replace(self, terms=terms, gate=self.gate and swap(self.gate))

    def bound(self) -> int:
        """The largest magnitude that `Σ terms + bias` can reach."""
        bottom, top = self.bias + sum(extent(t.weight, t.source.low, t.source.high) for t in self.terms)
        return int(max(top.max(), -bottom.min()))

    def check(self) -> None:
        """Refuses a node whose accumulator could overflow."""
        bits = ACCUMULATOR_BITS if self.gate is None else GATED_ACCUMULATOR_BITS
        if (bound := self.bound()) >= 1 << bits - 1:
            raise UnsupportedError(
                self.name,
                f"its sum can reach {bound}, which overflows a {bits}-bit accumulator",
                "use fewer bits for its weights or bias, or put a quantiser on each branch",
            )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Lookup(Node):
    """Any function of one value. Neither side is wide."""

    source: Node
    table: np.ndarray  # 256 entries, indexed by the value modulo 256; or a row of them for each channel


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MaxPool(Node):
    """Keeps the source's range, which is not wide. Padding never wins."""

    source: Node
    window: Window

    def size(self, sizes: dict[Node, Size]) -> Size:
        return self.window.output_size(sizes[self.source])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GlobalPool(Node):
    """Each channel's rounded mean or its maximum. Keeps the source's range, which is not wide."""

    source: Node
    kind: Literal["mean", "max"]

    def size(self, sizes: dict[Node, Size]) -> Size:
        return POINT


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Equalise(Node):
    """Histogram equalisation of up to nine uint8 channels: `round(255 · count(≤ value) / pixels)`."""

    source: Node


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Transpose(Node):
    """Makes channels of the columns, so that a 1×1 convolution sums along a row.

    C×H×W becomes W×H×C, or W×C×H with `channels_to_rows`.
    """

    source: Node
    channels_to_rows: bool

    def size(self, sizes: dict[Node, Size]) -> Size:
        height, channels = sizes[self.source][0], self.source.channels
        return (channels, height) if self.channels_to_rows else (height, channels)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Composite(Node):
    """A node that becomes plainer ones once the frame size is known."""

    def expand(self, sizes: dict[Node, Size]) -> Node:
        raise NotImplementedError


Expander = Callable[[Composite, dict[Node, Size]], Node]


def _own_way(node: Composite, sizes: dict[Node, Size]) -> Node:
    return node.expand(sizes)


@dataclass(frozen=True)
class Part:
    """A node's integers, each times its channel's step."""

    node: Node
    steps: tuple[float, ...]


@dataclass(frozen=True)
class Output:
    """How the host turns integers into one of the network's results.

    The result is the sum of the `parts`: one, or two where it has more than 16 bits.
    Its channels are split into the axes `split`, if any, and height and width follow as two more.
    Each of `axes` then lists, by number, those that merge into one axis of the result.
    """

    name: str
    parts: tuple[Part, ...]
    split: tuple[int, ...] = (-1,)
    axes: tuple[tuple[int, ...], ...] = NCHW
    activation: Literal["Sigmoid", "Softmax", "LogSoftmax"] | None = None
    softmax_axis: int = 1
    rounded: bool = False  # to pixels, which the network itself does not do

    @staticmethod
    def of(node: Node, name: str = "result", step: float = PIXEL_STEP) -> Output:
        return Output(name, (Part(node, (step,) * node.channels),))

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """From channels × height × width to the result's shape."""
        values = values.reshape(*self.split, *values.shape[1:])
        shape = [math.prod(values.shape[axis] for axis in merged) for merged in self.axes]
        return values.transpose([axis for merged in self.axes for axis in merged]).reshape(shape)

    def real(self, integers: Mapping[Node, np.ndarray]) -> np.ndarray:
        """The result in float32 and the network's own units, given the nodes' values."""
        first, *others = (
            np.multiply(integers[part.node], np.array(part.steps, np.float32)[:, None, None], order="C")
            for part in self.parts
        )
        result = self.arranged(sum(others, first))
        if self.activation == "Sigmoid":
            return np.exp(-np.logaddexp(0, -result))
        if self.activation:
            result = result - result.max(self.softmax_axis, keepdims=True)
            powers = np.exp(result)
            totals = powers.sum(self.softmax_axis, keepdims=True)
            return powers / totals if self.activation == "Softmax" else result - np.log(totals)
        return result


@dataclass(frozen=True, eq=False, init=False)
class Graph:
    """A network from one input to its outputs. `Graph(node)` has one, in the units of pixels.

    The host pads frames to a `multiple` of pixels. With `any_size`, it does so only if it must.
    A network that may be meant for pictures ends here in pixels. If that rounds its own result,
    `unrounded` is the same network without the rounding, provided that the core can make it.
    A network that flattens a map takes frames of `only_size`.
    """

    outputs: tuple[Output, ...]
    multiple: int
    any_size: bool
    unrounded: Graph | None
    only_size: Size | None

    def __init__(
        self,
        outputs: Node | Sequence[Output],
        multiple: int = 1,
        any_size: bool = False,
        unrounded: Graph | None = None,
        only_size: Size | None = None,
    ) -> None:
        outputs = (Output.of(outputs),) if isinstance(outputs, Node) else tuple(outputs)
        vars(self).update(outputs=outputs, multiple=multiple, any_size=any_size)
        vars(self).update(unrounded=unrounded, only_size=only_size)

    @cached_property
    def ends(self) -> tuple[Node, ...]:
        """The nodes that the outputs are made of."""
        return tuple(dict.fromkeys(part.node for output in self.outputs for part in output.parts))

    @property
    def output(self) -> Node:
        """The end of a graph that has only one."""
        (end,) = self.ends
        return end

    @property
    def gives_picture(self) -> bool:
        first, *others = self.outputs
        plain = not others and len(first.parts) == 1 and first.axes == NCHW and not first.activation
        return plain and self.output.channels in (1, 3) and self.output.dtype is np.uint8

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node after its sources, depth first, so that a value is made shortly before its use."""
        order: dict[Node, None] = {}
        stack = list(reversed(self.ends))
        while stack:
            waiting = next((source for source in stack[-1].sources if source not in order), None)
            if waiting is None:
                order[stack.pop()] = None
            else:
                stack.append(waiting)
        return tuple(order)

    @property
    def input(self) -> Input:
        return next(node for node in self.nodes if isinstance(node, Input))

    def sizes(self, frame: Size) -> dict[Node, Size]:
        if self.only_size and self.only_size != tuple(frame):
            wanted, given = (f"{width}×{height}" for height, width in (self.only_size, frame))
            raise UnhazeError(f"the network takes only frames of {wanted}, not {given}; resize the picture")
        sizes: dict[Node, Size] = {}
        for node in self.nodes:
            sizes[node] = frame if isinstance(node, Input) else node.size(sizes)
            if min(sizes[node]) < 1:
                raise UnsupportedError(node.name, "nothing is left of the frame", "use a larger frame")
        return sizes

    def macs(self, frame: Size) -> int:
        sizes = self.sizes(frame)
        linear = (node for node in self.nodes if isinstance(node, Linear))
        return sum(node.macs * sizes[node][0] * sizes[node][1] // node.shuffle**2 for node in linear)

    def rewritten(self, rule: Callable[[Node, Node], Node]) -> Graph:
        """Applies `rule(original, original on rewritten sources)` to each node, sources first."""
        return self.with_ends(self._rewrites(rule).__getitem__)

    def _rewrites(self, rule: Callable[[Node, Node], Node]) -> dict[Node, Node]:
        new: dict[Node, Node] = {}
        for node in self.nodes:
            new[node] = rule(node, node.with_sources(new.__getitem__))
        return new

    def with_ends(self, swap: Callable[[Node], Node]) -> Graph:
        outputs = tuple(
            replace(output, parts=tuple(Part(swap(part.node), part.steps) for part in output.parts))
            for output in self.outputs
        )
        return replace(self, outputs=outputs)

    def expanded(self, frame: Size, how: Expander = _own_way) -> Graph:
        """This graph for one frame size, with each composite node replaced by what `how` makes of it."""
        return self.with_ends(self.expansions(frame, how).__getitem__)

    def expansions(self, frame: Size, how: Expander = _own_way) -> dict[Node, Node]:
        """For each node, the one that has its values in the expanded graph."""
        sizes = self.sizes(frame)

        def expand(original: Node, node: Node) -> Node:
            node = how(node, sizes) if isinstance(node, Composite) else node
            sizes[node] = sizes[original]
            return node

        return self._rewrites(expand)
