"""From the integer graph to a list of things that the core does to whole tensors."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import UnsupportedError
from ..graph import (
    POINT,
    Constant,
    Equalise,
    GlobalPool,
    Graph,
    Input,
    Linear,
    Lookup,
    MaxPool,
    Node,
    Supplied,
    Term,
    Transpose,
    Window,
)
from ..graph.resampling import Border
from ..graph.terms import copied, scaling
from ..program import isa
from ..program.target import CoreConfig
from ..program.tensor_layout import TensorLayout
from ..sizes import Size
from .blocks import grouped
from .carrying import in_parts
from .operations import Convolution, Operation, Reduction, Tensor
from .passes import Style, linear_passes, max_pool_passes
from .preparing import prepared
from .repacking import (
    Repacked,
    is_per_pixel,
    on_repacked_source,
    per_word,
    pixels_in_a_word,
)
from .rewrites import treats_channels_alike, with_compact_weights, without_left_shifts, without_operand
from .stretching import Stretch, Stretched, stretch_passes, stretch_taps

MAX_REACH = 63  # half of what a step can say, which leaves room for a second row
MAX_SHIFT = 31


class Lowering:
    """`operations`, in order, make `outputs` from `input`. `tensors` has one for each surviving node."""

    def __init__(self, graph: Graph, frame: Size, core: CoreConfig) -> None:
        self.core = core
        self.graph = graph = prepared(graph, frame, core)
        self.sizes = graph.sizes(frame)
        self.operations: list[Operation] = []
        self.tensors: dict[Node, Tensor] = {}
        self._views: dict[Tensor, Tensor] = {}
        self._tables: dict[bytes, Tensor] = {}
        self._readers = Counter(source for node in graph.nodes for source in node.sources)
        self._readers.update(graph.ends)  # the host reads these
        self._tabled_by_channel = {
            node.source
            for node in graph.nodes
            if isinstance(node, Lookup) and node.table.ndim > 1 and self._readers[node.source] == 1
        }
        for node in graph.nodes:
            self.tensors[node] = self._lower(node)
        self.tensors = {node: t for node, t in self.tensors.items() if not isinstance(node, Repacked)}
        self.input = self.tensors[graph.input]
        made = {operation.output for operation in self.operations}
        ends = {end: _written(self.tensors[end]) for end in graph.ends}
        self.outputs = [tensor if tensor in made else self._copy(end).output for end, tensor in ends.items()]

    def _lower(self, node: Node) -> Tensor:
        tensor = Tensor(node.name, TensorLayout.of(node, self.sizes[node]))
        match node:
            case Input() | Supplied():
                pass
            case Constant():
                tensor.values = node.values
            case Transpose():
                tensor.home = self._in_dram(node.source)
                tensor.channel_axis = 0 if node.channels_to_rows else 1
            case Border():
                tensor.home = self._in_dram(node.source)
                tensor.places = [node.places(axis, self.sizes[node.source][axis]) for axis in (0, 1)]
            case Linear():
                self._layer(node, tensor)
            case MaxPool():
                if 2 * math.prod(node.window.kernel) >= self.core.weight_rows:
                    raise UnsupportedError(node.name, "its window is too large", "use two smaller pools")
                operation = self._convolution(node, tensor, [(node.source, False, node.window)])
                operation.passes = list(max_pool_passes(node))
                operation.operand, operation.gated = node.source, True
            case Stretched():
                weight, window = stretch_taps(node, self.sizes[node.source])
                operation = self._convolution(node, tensor, [(node.source, False, window)], node.new, Stretch)
                operation.passes = list(stretch_passes(node, weight, window))
                operation.repeats = tensor.layout.groups
            case GlobalPool():
                self._reduce(Reduction(tensor, self.tensors[node.source], isa.Reduction[node.kind.upper()]))
            case Lookup():
                self._look_up(node.source, self._table(node.table), tensor)
            case Equalise():
                layout = replace(tensor.layout, height=1, width=isa.TABLE_ENTRIES)
                table = Tensor(f"{node.name}.histogram", layout)
                self._reduce(Reduction(table, self.tensors[node.source], isa.Reduction.HISTOGRAM))
                self._look_up(node.source, table, tensor)
            case _:
                raise UnsupportedError(node.name, f"the core has no {type(node).__name__}", "remove it")
        return tensor

    def _layer(self, node: Linear, tensor: Tensor) -> None:
        """A thin tensor is repacked if it passes through DRAM anyway, or else would go a pixel at a time."""
        groups, output = 1 if node in self._tabled_by_channel else 2, tensor
        if groups == 2 and (node.shuffle > 2 or node in self.graph.ends):
            output = self._repacked_home(tensor, pixels_in_a_word(node.channels, node.shuffle))
        node = _checked(node)
        source, stride = node.terms[0].source, node.terms[0].window.stride[1]
        follows_frame = isinstance(source, Input) or self._prepares_frame(source)
        repacked = on_repacked_source(node, self.sizes[source][1]) if follows_frame or stride > 2 else None
        if repacked:
            self._repack(repacked.terms[0].source)
        self._linear(repacked or node, output, groups)

    def _prepares_frame(self, node: Node) -> bool:
        """Whether it only normalises or reorders each pixel of the frame, for one reader."""
        return is_per_pixel(node) and isinstance(node.sources[0], Input) and self._readers[node] == 1

    def _repack(self, node: Node) -> None:
        """Gives a `Repacked` node its tensor. A layer that prepares the frame is repacked too."""
        (source,) = node.sources
        pixels, plain = node.channels // source.channels, self.tensors[source]
        self.tensors[node] = tensor = Tensor(node.name, _repacked(plain.layout, pixels))
        self.sizes[node] = tensor.layout.size
        if isinstance(source, Linear) and self._prepares_frame(source):
            self.operations = [one for one in self.operations if one.output is not plain]
            del self.tensors[source]
            widened = per_word(_checked(source), pixels)
            self._repack(widened.terms[0].source)
            self._linear(widened, tensor, groups=2)
        else:
            tensor.home, tensor.repacked = self._in_dram(source), True

    @staticmethod
    def _repacked_home(tensor: Tensor, pixels: int) -> Tensor:
        """What to write so as to make the tensor, with so many pixels in a word."""
        if pixels > 1:
            tensor.home, tensor.repacked = Tensor(tensor.name, _repacked(tensor.layout, pixels)), True
        return _written(tensor)

    def _linear(self, node: Linear, output: Tensor, groups: int) -> Convolution:
        """`groups` of channels may share a pass."""
        parts: list[tuple[Term | Node, Node, Window]] = [
            (term, term.source, term.window) for term in node.terms
        ]
        parts += [(node.gate, node.gate, Window())] if node.gate else []
        points: set[Term | Node] = {
            p for p, source, window in parts if (self.sizes[source], window) == (POINT, Window())
        }
        broadcast = points if len(points) < len(parts) else set()
        reads = [(source, part in broadcast, window) for part, source, window in parts]
        shuffle = node.shuffle, node.shuffle * node.channels // output.layout.channels
        operation = self._convolution(node, output, reads, shuffle)
        style = Style(broadcast, operation.stride[0], shuffle, groups, operation.wrapping_gain)
        self._choose_passes(operation, node, style)
        self._try_gathering(operation, node, style)
        operation.whole_passes = operation.passes
        operation.passes = passes = in_parts(operation.passes, self.core.weight_rows)
        if groups == 2 and operation.size[0] == 1 and not passes[0].carries and treats_channels_alike(node):
            operation.passes, operation.repeats = passes[:1], len(passes)
        operation.macs = node.macs * math.prod(operation.size)
        return operation

    def _choose_passes(self, operation: Convolution, node: Linear, style: Style) -> None:
        """A side read saves the array's steps, and halves the epilogue's rate."""
        plain, with_side = (
            partial(operation.cycles, side=side, block=operation.wrapping_block) for side in (False, True)
        )
        operation.operand, operation.gated = node.gate, node.gate is not None
        operation.passes = list(linear_passes(node, style, 0 * node.bias, plain))
        if self.core.side_reads and (parts := without_operand(node, style.broadcast)):
            rest, operand, factors = parts
            passes = list(linear_passes(rest, style, factors, with_side))
            if with_side(passes) < plain(operation.passes):
                operation.passes, operation.operand, operation.side = passes, operand, True

    def _try_gathering(self, operation: Convolution, node: Linear, style: Style) -> None:
        """A strided block's last two pixels are then only the neighbours of others."""
        block = operation.widest_block - (isa.NEIGHBOURS - 1)
        if operation.stride[1] != 2 or block < 1 or not any(term.depthwise for term in node.terms):
            return
        cycles = partial(operation.cycles, side=False, block=block)
        passes = list(linear_passes(node, style._replace(gathers=True), 0 * node.bias, cycles))
        if cycles(passes) < cycles(operation.passes, block=operation.widest_block):
            operation.passes, operation.block = passes, block

    def _convolution(
        self,
        node: Node,
        output: Tensor,
        reads: list[tuple[Node, bool, Window]],
        shuffle: Size = (1, 1),
        kind: type[Convolution] = Convolution,
    ) -> Convolution:
        stride = next(window.stride for _, broadcast, window in reads if not broadcast)
        operation = kind(output, self.core, stride, shuffle, (node.low, node.high))
        for source, broadcast, window in reads:
            tensor = self._broadcast(source) if broadcast else self.tensors[source]
            operation.tensors[source, broadcast] = tensor
            taps = [(-window.before[axis], window.span(axis) - 1 - window.before[axis]) for axis in (0, 1)]
            if np.abs([*taps, stride]).max() > MAX_REACH:
                problem = f"its kernel or stride reaches past {MAX_REACH} pixels"
                raise UnsupportedError(node.name, problem, "use a smaller kernel, stride or dilation")
            rows, columns = (
                (min(old[0], new[0]), max(old[1], new[1]))
                for old, new in zip(operation.reads.get(tensor, taps), taps, strict=True)
            )
            operation.reads[tensor] = rows, columns
        sources = list(operation.reads)
        turned = len(sources) == 1 and sources[0].channel_axis is not None
        self.operations.insert(self._first_use(sources[0]) if turned else len(self.operations), operation)
        return operation

    def _first_use(self, tensor: Tensor) -> int:
        """The place just after it is first on the chip, where a reader needs no load of its own."""
        meets = (n + 1 for n, one in enumerate(self.operations) if tensor in (one.output, *one.reads))
        return next(meets, len(self.operations))

    def _in_dram(self, node: Node) -> Tensor:
        """A tensor that can be a home: one that is not itself a way of loading another."""
        return self._copy(node).output if self.tensors[node].home else self.tensors[node]

    def _broadcast(self, node: Node) -> Tensor:
        tensor = self.tensors[node]
        if tensor not in self._views:
            self._views[tensor] = Tensor(tensor.name, tensor.layout, home=self._in_dram(node))
        return self._views[tensor]

    def _copy(self, node: Node, groups: int = 2) -> Convolution:
        return self._linear(copied(scaling(node, 1)), Tensor(node.name, self.tensors[node].layout), groups)

    def _table(self, entries: np.ndarray) -> Tensor:
        """Each lane has its own entries, so tables for each channel are loaded nine at a time."""
        lanes = grouped(entries) if entries.ndim > 1 else np.tile(entries, (isa.LANES, 1))
        values = lanes.astype(np.uint8).reshape(-1, 1, isa.TABLE_ENTRIES)
        layout = TensorLayout(*values.shape, wide=False, signed=False)
        return self._tables.setdefault(values.tobytes(), Tensor("table", layout, values))

    def _look_up(self, source: Node, table: Tensor, output: Tensor) -> None:
        """In the epilogue of the source's own convolution, if nothing else reads that."""
        maker = next((one for one in self.operations if one.output is _written(self.tensors[source])), None)
        groups = 1 if table.layout.planes > 1 else 2
        if (
            isinstance(maker, Convolution)
            and maker.table is None
            and self._readers[source] == 1
            and table.values is not None
            and (groups == 2 or all(one.groups == maker.repeats == 1 for one in maker.passes))
        ):
            del self.tensors[source]
            output = self._repacked_home(output, maker.output.layout.channels // source.channels)
        else:
            maker = self._copy(source, groups)
        maker.table, maker.output = table, output

    def _reduce(self, reduction: Reduction) -> None:
        if reduction.slots > isa.REDUCER_SLOTS:
            raise UnsupportedError(reduction.output.name, "it pools too many channels", "use fewer")
        self.operations.insert(self._first_use(reduction.source), reduction)


def _written(tensor: Tensor) -> Tensor:
    return tensor.home if tensor.home and tensor.repacked else tensor


def _repacked(layout: TensorLayout, pixels: int) -> TensorLayout:
    return replace(layout, channels=layout.channels * pixels, width=layout.width // pixels)


def _checked(node: Linear) -> Linear:
    node = with_compact_weights(without_left_shifts(node))
    node.check()
    if node.shift.max() + node.leak > MAX_SHIFT:
        raise UnsupportedError(
            node.name, f"it shifts by more than {MAX_SHIFT} bits", "use a finer output scale"
        )
    return node
