"""From the integer graph to a list of things that the core does to whole tensors."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .. import isa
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
    Size,
    Term,
    Transpose,
    Window,
)
from ..target import CoreConfig
from ..tensor_layout import TensorLayout
from .steps import Pass, linear_passes, max_pool_passes

Reach = tuple[Size, Size]  # for each axis, the offsets of the first tap and the last
MAX_OFFSET = 127
MAX_SHIFT = 31


@dataclass(eq=False)
class Tensor:
    """One with a `home` is a way of loading that tensor from DRAM: transposed, or broadcast."""

    name: str
    layout: TensorLayout
    values: np.ndarray | None = None
    home: Tensor | None = None
    channel_axis: int | None = None  # transposed: the axis along which the home's channels lie

    @property
    def broadcast(self) -> bool:
        return self.home is not None and self.channel_axis is None


@dataclass(eq=False)
class Convolution:
    """What CONVOLVE instructions do. Its steps name their tensors by `(source, broadcast)`."""

    output: Tensor
    tensors: dict[tuple[Node | None, bool], Tensor]
    reads: dict[Tensor, Reach]
    passes: list[Pass]
    core: CoreConfig
    stride: Size
    clip: tuple[int, int]
    shuffle: int = 1
    gate: Node | None = None
    table: Tensor | None = None
    macs: int = 0

    @cached_property
    def block(self) -> int:
        """Pixels side by side. The scratchpad reads and writes every word, or every second."""
        if self.stride[1] > 2 or self.shuffle > 2:
            return 1
        return min(self.core.pixels, self.core.banks // self.stride[1])

    @cached_property
    def chunks(self) -> int:
        return isa.ceil_div(self.block, self.core.epilogue_pixels)

    def period(self, one: Pass) -> int:
        return self.chunks * self.output.layout.halves * (1 + one.both)

    def block_cycles(self, passes: list[Pass]) -> int:
        return sum(max(len(one.steps), self.period(one)) for one in passes)

    @cached_property
    def batches(self) -> list[list[Pass]]:
        """The passes of each instruction: few enough that the next ones load while these run."""
        batches: list[list[Pass]] = [[]]
        for one in self.passes:
            if batches[-1] and weight_rows([*batches[-1], one]) > self.core.weight_rows // 3:
                batches.append([])
            batches[-1].append(one)
        return batches


@dataclass(eq=False)
class Reduction:
    """What REDUCE and RESOLVE instructions do."""

    output: Tensor
    source: Tensor
    kind: isa.Reduction
    reads: dict[Tensor, Reach] = field(init=False)

    def __post_init__(self) -> None:
        self.reads = {self.source: ((0, 0), (0, 0))}

    @property
    def slots(self) -> int:
        return self.output.layout.planes * self.output.layout.width


Operation = Convolution | Reduction


def weight_rows(passes: list[Pass]) -> int:
    return sum(1 + len(one.steps) for one in passes)


def needs(operation: Operation) -> list[Tensor]:
    """The tensors that must exist before it runs."""
    table = [operation.table] if isinstance(operation, Convolution) and operation.table else []
    return [tensor.home or tensor for tensor in operation.reads] + table


class Lowering:
    """`operations`, in order, make `output` from `input`. `tensors` has one for each node that survives."""

    def __init__(self, graph: Graph, frame: Size, core: CoreConfig) -> None:
        self.core = core
        self.graph = graph = graph.expanded(frame)
        self.sizes = graph.sizes(frame)
        self.operations: list[Operation] = []
        self.tensors: dict[Node, Tensor] = {}
        self._views: dict[Tensor, Tensor] = {}
        self._tables: dict[bytes, Tensor] = {}
        self._readers = Counter(source for node in graph.nodes for source in node.sources)
        for node in graph.nodes:
            self.tensors[node] = self._lower(node)
        self.input, self.output = self.tensors[graph.input], self.tensors[graph.output]
        if not any(operation.output is self.output for operation in self.operations):
            self.output = self._copy(graph.output).output

    def _lower(self, node: Node) -> Tensor:
        tensor = Tensor(node.name, TensorLayout.of(node, self.sizes[node]))
        match node:
            case Input():
                pass
            case Constant():
                tensor.values = node.values
            case Transpose():
                home = self.tensors[node.source]
                tensor.home = self._copy(node.source).output if home.home else home
                tensor.channel_axis = 0 if node.channels_to_rows else 1
            case Linear():
                self._linear(node, tensor)
            case MaxPool():
                reads = [(node.source, False, node.window)]
                self._convolution(node, tensor, reads, list(max_pool_passes(node))).gate = node.source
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

    def _linear(self, node: Linear, output: Tensor) -> Convolution:
        node = _without_left_shifts(node)
        node.check()
        if node.shift.max() + node.leak > MAX_SHIFT:
            raise UnsupportedError(
                node.name, f"it shifts by more than {MAX_SHIFT} bits", "use a finer output scale"
            )
        parts: list[tuple[Term | Node, Node, Window]] = [
            (term, term.source, term.window) for term in node.terms
        ]
        parts += [(node.gate, node.gate, Window())] if node.gate else []
        points: set[Term | Node] = {
            p for p, source, window in parts if (self.sizes[source], window) == (POINT, Window())
        }
        broadcast = points if len(points) < len(parts) else set()
        reads = [(source, part in broadcast, window) for part, source, window in parts]
        operation = self._convolution(node, output, reads, list(linear_passes(node, broadcast)))
        operation.shuffle, operation.gate = node.shuffle, node.gate
        operation.macs = node.macs * output.layout.height * output.layout.width // node.shuffle**2
        return operation

    def _convolution(
        self, node: Node, output: Tensor, reads: list[tuple[Node, bool, Window]], passes: list[Pass]
    ) -> Convolution:
        stride = next(window.stride for _, broadcast, window in reads if not broadcast)
        operation = Convolution(output, {}, {}, passes, self.core, stride, (node.low, node.high))
        for source, broadcast, window in reads:
            tensor = self._broadcast(source) if broadcast else self.tensors[source]
            operation.tensors[source, broadcast] = tensor
            taps = [(-window.before[axis], window.span(axis) - 1 - window.before[axis]) for axis in (0, 1)]
            if np.abs([*taps, stride]).max() > MAX_OFFSET:
                problem = f"its kernel or stride reaches past {MAX_OFFSET} pixels"
                raise UnsupportedError(node.name, problem, "use a smaller kernel, stride or dilation")
            rows, columns = (
                (min(old[0], new[0]), max(old[1], new[1]))
                for old, new in zip(operation.reads.get(tensor, taps), taps, strict=True)
            )
            operation.reads[tensor] = rows, columns
        if (steps := max(len(one.steps) for one in passes)) >= self.core.weight_rows:
            problem = (
                f"it needs {steps} steps for each output, and the core holds {self.core.weight_rows - 1}"
            )
            raise UnsupportedError(node.name, problem, "use fewer input channels, kernel taps or weight bits")
        self.operations.append(operation)
        return operation

    def _broadcast(self, node: Node) -> Tensor:
        home = self.tensors[node]
        if home not in self._views:
            stored = self._copy(node).output if home.home else home
            self._views[home] = Tensor(home.name, home.layout, home=stored)
        return self._views[home]

    def _copy(self, node: Node) -> Convolution:
        identity = Term(node, np.ones((node.channels, 1, 1, 1), np.int64), depthwise=True)
        zeros = np.zeros(node.channels, np.int64)
        copy = Linear(
            name=node.name,
            channels=node.channels,
            low=node.low,
            high=node.high,
            terms=(identity,),
            bias=zeros,
            shift=zeros,
        )
        return self._linear(copy, Tensor(node.name, self.tensors[node].layout))

    def _table(self, entries: np.ndarray) -> Tensor:
        values = np.broadcast_to(entries.astype(np.uint8), (isa.LANES, 1, isa.TABLE_ENTRIES))
        layout = TensorLayout(*values.shape, wide=False, signed=False)
        return self._tables.setdefault(values.tobytes(), Tensor("table", layout, values))

    def _look_up(self, source: Node, table: Tensor, output: Tensor) -> None:
        """In the epilogue of the source's own convolution, if nothing else reads that."""
        maker = next((one for one in self.operations if one.output is self.tensors[source]), None)
        if (
            isinstance(maker, Convolution)
            and maker.table is None
            and self._readers[source] == 1
            and table.values is not None
        ):
            del self.tensors[source]
        else:
            maker = self._copy(source)
        maker.table, maker.output = table, output

    def _reduce(self, reduction: Reduction) -> None:
        """Goes just after the source is first on the chip, where it needs no load of its own."""
        if reduction.slots > isa.REDUCER_SLOTS:
            raise UnsupportedError(reduction.output.name, "it pools too many channels", "use fewer")
        meets = (n for n, one in enumerate(self.operations) if reduction.source in (one.output, *one.reads))
        self.operations.insert(next(meets, len(self.operations)) + 1, reduction)


def _without_left_shifts(node: Linear) -> Linear:
    """The epilogue shifts only to the right, so a shift to the left goes into the weights."""
    if node.shift.min() >= 0:
        return node
    left = np.maximum(-node.shift.astype(np.int64), 0)
    terms = tuple(
        replace(term, weight=term.weight.astype(np.int64) << left[:, None, None, None]) for term in node.terms
    )
    return replace(node, terms=terms, bias=node.bias.astype(np.int64) << left, shift=node.shift + left)
