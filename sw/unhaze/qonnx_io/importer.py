"""From any QONNX graph of supported operators to an integer graph that holds at every frame size.

The network is given `pixel / 256`, and a picture's value `y` becomes `clip(round(256 · y), 0, 255)`.
If its first quantiser has a step of a half or more, it is taken to work on 0..255 itself.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from ..errors import UnhazeError, UnsupportedError
from ..graph import PIXEL_STEP, Graph, Input, Output
from ..graph.resampling import Resize
from ..program.executable import partition
from ..sizes import Size
from . import elementwise, layers, layout, moves, onnx_file, quants, reductions, standard
from .calls import Call
from .layout import Moved, settled
from .outputs import ACTIVATIONS, as_pixels, as_tensor
from .sums import Sum
from .tensors import Piece, Tensor
from .tidy import tidy

VERSION_KEY, VERSION = "unhaze.format", 3
OLDEST_OPSET = 11
FREE_SIDE = 256  # stands in for a side that the file leaves open

_SOFTMAX_REMEDY = (
    "make it the last operator, or take the sigmoid of two classes' difference between quantisers"
)


class Imported(NamedTuple):
    graph: Graph
    step: float  # of a pixel, in the network's units
    nodes: list[NodeProto]  # those that lead to the outputs
    values: dict[str, Any]  # by tensor name: an array if it is constant, and else something with a shape


def import_graph(source: ModelProto | str | Path) -> Graph:
    model = source if isinstance(source, ModelProto) else onnx_file.read(source)
    with onnx_file.blaming(model):
        try:
            return interpret(model).graph
        except UnsupportedError as refusal:
            if (form := _unfit_form(model)) is None:
                raise
            name = "FLOAT.onnx" if isinstance(source, ModelProto) else source
            raise UnhazeError(
                f"the network is {form}, and the core needs power-of-two scales; "
                f"run `unhaze quantise {name} PICTURES/ -o MODEL.onnx` first"
            ) from refusal


def _unfit_form(model: ModelProto) -> str | None:
    """What the network is, if it is not QONNX at all."""
    operators = {node.op_type for node in model.graph.node}
    if "DequantizeLinear" in operators:
        return "in QDQ form"
    return None if operators & quants.QUANTISERS else "in float"


def interpret(model: ModelProto, call_type: type[Call] = Call) -> Imported:
    """`call_type` evaluates constants and tables."""
    name, shape, outputs = onnx_file.ends(model)
    opset = _readable_opset(model, name)
    values: dict[str, Any] = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    nodes = _needed(model, outputs, values)
    step, size = _pixel_step(name, nodes, values), (shape[2] or FREE_SIDE, shape[3] or FREE_SIDE)
    frame = Input(name="frame", channels=shape[1], low=0, high=255)
    values[name] = Tensor(name, (Piece.of(Sum.of(frame, step)),), size)
    values[""] = None  # an input that is left out

    read = {each for node in nodes for each in node.input}
    activations: dict[str, Call] = {}  # those that end the network, which the host can apply
    for node in nodes:
        call = call_type(node, [values[each] for each in node.input], opset)
        if node.op_type in ACTIVATIONS and node.output[0] not in read:
            activations[node.output[0]], values[node.output[0]] = call, call.inputs[0]
        else:
            values.update(zip(node.output, _apply(call), strict=False))

    flattens = any(isinstance(each, Moved) and each.flattens for each in values.values())
    pads_by_size = any(map(_pads_by_size, nodes))

    def with_tensors() -> Graph:
        results = [as_tensor(each, values[each], activations.get(each)) for each in outputs]
        return replace(_finished(results, size, flattens, pads_by_size), any_size=not pads_by_size)

    def with_picture() -> Graph:
        result = _apply(activations[first])[0] if first in activations else values[first]
        return _finished([as_pixels(first, settled(result), step)], size, flattens, pads_by_size)

    first, *others = outputs
    may_be_picture = not others and len(values[first].shape) == 4 and values[first].shape[1] in (1, 3)
    graph = _both_endings(with_picture, with_tensors) if may_be_picture else with_tensors()
    return Imported(graph, step, nodes, values)


def _readable_opset(model: ModelProto, name: str) -> int:
    """Refuses a file that is too new or too old."""
    version = int({each.key: each.value for each in model.metadata_props}.get(VERSION_KEY, VERSION))
    if version > VERSION:
        raise UnhazeError(
            f"the QONNX file's format is version {version}, and this unhaze reads {VERSION}; upgrade unhaze"
        )
    if (opset := onnx_file.opset(model)) < OLDEST_OPSET:
        remedy = f"export it with {OLDEST_OPSET} or later"
        raise UnsupportedError(name, f"the file uses ONNX opset {opset}", remedy)
    return opset


def _pixel_step(frame: str, nodes: list[NodeProto], constants: dict[str, np.ndarray]) -> float:
    """One level in the network's units, by the quantisers that read the frame."""
    firsts = [node for node in nodes if node.op_type in quants.QUANTISERS and node.input[0] == frame]
    on_levels = firsts and all(np.min(constants.get(node.input[1], 0)) >= 0.5 for node in firsts)
    return 1.0 if on_levels else PIXEL_STEP


def _finished(results: list[Output], size: Size, flattens: bool, pads_by_size: bool) -> Graph:
    """Tidied and checked, and told which frames it takes besides the file's own `size`."""
    graph = tidy(Graph(results))
    graph.sizes(size)  # these refuse what they cannot join
    partition(graph)
    uneven = any(side % graph.multiple for side in size)
    if flattens or (uneven and pads_by_size):
        return replace(graph, multiple=1, only_size=size)
    return replace(graph, multiple=1) if uneven and not _can_pad(graph, size) else graph


def _both_endings(with_picture: Callable[[], Graph], with_tensors: Callable[[], Graph]) -> Graph:
    """Of a network that may be meant for pictures, or whichever of the two the core can make."""
    try:
        graph = with_picture()
    except UnsupportedError as refusal:
        try:
            return with_tensors()
        except UnsupportedError:
            raise refusal from None
    if graph.outputs[0].rounded:
        with suppress(UnsupportedError):
            return replace(graph, unrounded=with_tensors())
    return graph


def _can_pad(graph: Graph, size: Size) -> bool:
    """Not if the network mends the odd sizes in the file by resizing or padding its own maps."""
    height, width = (side + -side % graph.multiple for side in size)
    try:
        graph.sizes((height, width))
    except UnsupportedError:
        return False
    return not any(isinstance(node, Resize) for node in graph.nodes)


def _pads_by_size(node: NodeProto) -> bool:
    """Whether its padding holds only for sizes that leave the same remainder by its stride."""
    settings = {each.name: each for each in node.attribute}
    same = "auto_pad" in settings and settings["auto_pad"].s.startswith(b"SAME")
    return same or (
        node.op_type == "AveragePool" and "ceil_mode" in settings and bool(settings["ceil_mode"].i)
    )


def _needed(model: ModelProto, outputs: list[str], constants: dict[str, np.ndarray]) -> list[NodeProto]:
    """The nodes that lead to the outputs, in order, with one for each of our own operators."""
    makers = {name: node for node in model.graph.node for name in node.output}
    wanted, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output):
            tagged = node.doc_string.startswith(standard.TAG)
            nodes.append(standard.collapsed(node, makers, constants) if tagged else node)
            wanted.update(filter(None, nodes[-1].input))
    return nodes[::-1]


def _apply(call: Call) -> list[Any]:
    op_type, first = call.node.op_type, call.inputs[0] if call.inputs else None
    if (results := call.folded()) is not None:
        return results
    if op_type in moves.MOVES and call.attributes.get("mode") not in ("linear", "cubic"):
        return layout.move(call)
    if op_type in reductions.REDUCTIONS:
        return [reductions.reduce(call)]
    if op_type in ("Gemm", "MatMul"):
        return [layers.matrix_product(call)]
    if op_type in quants.QUANTISERS:
        handler: Any = quants.quantiser
    elif op_type in elementwise.FUNCTIONS:
        handler = elementwise.function
    elif not (handler := layers.HANDLERS.get(op_type)):
        general = "replace it with the operators listed in docs/own-networks.md"
        raise call.refusal(
            f"the operator {op_type} is not supported", _SOFTMAX_REMEDY if "Softmax" in op_type else general
        )
    if isinstance(first, Moved) and not first.recognised and call.uniform and op_type not in layers.HANDLERS:
        # What it does to each value can come before the move, such as a quantiser after `flatten`.
        return [replace(first, origin=handler(call.before_move(first.origin)))]
    return [handler(replace(call, inputs=list(map(settled, call.inputs))))]
