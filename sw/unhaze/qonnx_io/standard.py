"""Our own operators as standard ONNX nodes, in float64, which holds their integers exactly.

The last node of each carries a tag. The importer builds the nodes again from the tag and compares
them with the file's, so that it runs what the file computes and not what a tag claims.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from .. import pixels
from ..errors import UnsupportedError
from ..golden.onnx_nodes import DOUBLE, FLOAT, INT64, Builder
from ..graph import (
    POINT,
    WIDE_HIGH,
    WIDE_LOW,
    Composite,
    Constant,
    Graph,
    Input,
    Linear,
    Lookup,
    Node,
    Term,
    Transpose,
    Window,
)
from ..graph.operators import Operator
from ..graph.resampling import Border
from ..graph.working_size import WorkingSize
from ..sizes import Size

TAG = "unhaze:"

Shape = Sequence[int]


class Built(NamedTuple):
    nodes: list[NodeProto]
    constants: dict[str, np.ndarray]


def _equalise(op: Builder, codes: str, shape: Shape) -> str:
    _, channels, height, width = shape
    flat = op.Reshape(codes, [channels, height * width])
    index = op.Cast(flat, to=INT64)
    ones = op.Pow(flat, 0.0)
    counts = op.ScatterElements(np.zeros((channels, 256)), index, ones, axis=1, reduction="add")
    table = op.Round(op.Div(op.Mul(op.CumSum(counts, 1), 255.0), float(height * width)))
    return op.Reshape(op.GatherElements(table, index, axis=1), shape)


def _global_pool(op: Builder, codes: str, shape: Shape, kind: str) -> str:
    if kind == "max":
        return op.ReduceMax(codes, axes=[2, 3])
    return op.Round(op.Div(op.ReduceSum(codes, [2, 3]), float(shape[2] * shape[3])))


def _expansion(op: Builder, node: Node, codes: Sequence[str], source_sizes: Sequence[Size]) -> str:
    """A composite node, as the plain nodes that it expands to. None of them has a bias or a leak."""
    assert isinstance(node, Composite)
    values = dict(zip(node.sources, codes, strict=True))
    sizes = dict(zip(node.sources, source_sizes, strict=True))
    graph = Graph(node.expand(sizes))
    for each in graph.nodes:
        if each not in values:
            sizes[each] = each.size(sizes)
            values[each] = _plain_node(op, each, values, sizes)
    return values[graph.output]


def _plain_node(op: Builder, node: Node, values: Mapping[Node, str], sizes: Mapping[Node, Size]) -> str:
    match node:
        case Constant():
            return op.Cast(node.values[None].astype(np.int8), to=DOUBLE)
        case Transpose():
            order = [0, 3, 1, 2] if node.channels_to_rows else [0, 3, 2, 1]
            return op.Transpose(values[node.source], perm=order)
        case Border():
            rows, columns = (node.places(axis, sizes[node.source][axis]) for axis in (0, 1))
            return op.Gather(op.Gather(values[node.source], rows, axis=2), columns, axis=3)
        case Lookup():  # a negative index counts from the end, as a signed value's does in a table
            return op.Gather(node.table.astype(float), op.Cast(values[node.source], to=INT64))
        case Linear():
            total = None
            for term in node.terms:
                product = _term(op, term, values[term.source], sizes[term.source])
                total = op.Add(total, product) if total else product
            total = op.Mul(total, values[node.gate]) if node.gate else total
            scaled = op.Mul(total, np.ldexp(1.0, -node.shift)[:, None, None])
            result = op.Clip(op.Round(scaled), float(node.low), float(node.high))
            return (
                result if node.shuffle == 1 else op.DepthToSpace(result, blocksize=node.shuffle, mode="CRD")
            )
    raise TypeError(f"{node} has no standard form")


def _term(op: Builder, term: Term, source: str, size: Size) -> str:
    window, channels = term.window, term.source.channels
    if window != Window():  # ONNX Runtime convolves only in float32, so these sums must stay below 2²⁴
        settings = {
            "strides": window.stride,
            "dilations": window.dilation,
            "pads": window.before + window.after,
        }
        weight, groups = term.weight.astype(np.float32), channels if term.depthwise else 1
        return op.Cast(op.Conv(op.Cast(source, to=FLOAT), weight, group=groups, **settings), to=DOUBLE)
    weight = term.weight[:, :, 0, 0].astype(float)
    if term.depthwise:
        return op.Mul(source, weight[..., None])
    return op.Reshape(op.MatMul(weight, op.Reshape(source, [channels, -1])), [1, len(weight), *size])


def _restore(op: Builder, name: str, operator: Operator, codes: Sequence[str], size: Size) -> str:
    working = WorkingSize(**operator.settings)
    if working.factor(size) == 1:
        frame, small, result = codes
        return op.Add(result, op.Sub(frame, small))  # adds zero, but leads the importer to all three inputs
    node = operator.node(name, *(Input(name=name, channels=3, low=0, high=255) for _ in codes))
    return _expansion(op, node, codes, [size, working.reduced(size), working.reduced(size)])


def _block_stats(op: Builder, codes: str, size: Size) -> str:
    sums = least = most = codes
    counts = np.ones(POINT)
    for axis, line in zip((2, 3), pixels.axes(size), strict=True):
        lengths = np.diff(line.edges)[:, None]
        offsets = np.arange(lengths.max())
        # Short blocks repeat their last pixel, which changes no extreme and is masked out of the sum.
        index = np.minimum(line.edges[:-1, None] + np.minimum(offsets, lengths - 1), size[axis - 2] - 1)
        mask = (offsets < lengths).reshape(*index.shape, *[1] * (3 - axis))
        sums = op.ReduceSum(
            op.Mul(op.Gather(sums, index, axis=axis), mask.astype(float)), [axis + 1], keepdims=0
        )
        least = op.ReduceMin(op.Gather(least, index, axis=axis), axes=[axis + 1], keepdims=0)
        most = op.ReduceMax(op.Gather(most, index, axis=axis), axes=[axis + 1], keepdims=0)
        counts = counts * (lengths if axis == 2 else lengths.T)
    mean = op.Floor(op.Div(op.Add(sums, counts // 2), counts))
    return op.Concat(mean, least, most, axis=1)


def _correct(op: Builder, codes: str, coefficients: str, size: Size) -> str:
    def interpolation(line: pixels.Axis, length: int) -> np.ndarray:
        before, after, weight = (tap[:length] for tap in line.taps)
        points = np.eye(line.points)
        return (
            points[before] * ((1 << pixels.WEIGHT_BITS) - weight[:, None]) + points[after] * weight[:, None]
        )

    down, across = map(interpolation, pixels.axes(size), size)
    full = op.MatMul(op.MatMul(down, coefficients), across.T)
    gain, offset = (op.Gather(full, channels, axis=1) for channels in ([0, 1, 2], [3, 4, 5]))
    total = op.Add(op.Mul(op.Floor(op.Mul(gain, 2.0**-pixels.GAIN_SHIFT)), codes), offset)
    return op.Clip(op.Floor(op.Add(op.Mul(total, 2.0**-pixels.OUTPUT_SHIFT), 0.5)), 0.0, 255.0)


def build(name: str, operator: Operator, inputs: Sequence[str], shape: Shape) -> Built:
    """The nodes for an operator whose first input has this shape. The last one is tagged."""
    op = Builder(name)
    codes, *others = (
        op.Round(op.Div(op.Cast(source, to=DOUBLE), step))
        for source, step in zip(inputs, operator.steps, strict=True)
    )
    size = shape[2], shape[3]
    match operator.kind:
        case "Equalise":
            result = _equalise(op, codes, shape)
        case "GlobalPool":
            result = _global_pool(op, codes, shape, operator.settings["kind"])
        case "SpectralFilter":
            source = Input(name=name, channels=shape[1], low=-128, high=127)
            result = _expansion(op, operator.node(name, source), [codes], [size])
        case "Resize" | "Reduce":
            source = Input(name=name, channels=shape[1], low=0, high=0)
            result = _expansion(op, operator.node(name, source), [codes], [size])
        case "WideMean":
            source = Input(name=name, channels=shape[1], low=WIDE_LOW, high=WIDE_HIGH)
            result = _expansion(op, operator.node(name, source), [codes], [size])
        case "Restore":
            result = _restore(op, name, operator, [codes, *others], size)
        case "BlockStats":
            result = _block_stats(op, codes, size)
        case "Correct":
            result = _correct(op, codes, others[0], size)
        case _:
            raise ValueError(operator.kind)
    op.Cast(op.Mul(result, operator.step), to=FLOAT)
    nodes = list(map(NodeProto.FromString, op.nodes))
    nodes[-1].name = name
    nodes[-1].doc_string = TAG + json.dumps([operator.to_json(), list(shape)])
    return Built(nodes, op.constants)


def collapsed(
    last: NodeProto, makers: Mapping[str, NodeProto], constants: Mapping[str, np.ndarray]
) -> NodeProto:
    """One placeholder for the nodes that end in a tagged one, if they are what the tag says."""
    refusal = UnsupportedError(
        last.name, "its nodes are not the ones that its tag describes", "export the network again"
    )
    try:
        text, shape = json.loads(last.doc_string.removeprefix(TAG))
        operator = Operator.from_json(text)
        inputs = [f"input {index}" for index in range(len(operator.steps))]
        expected = build(last.name, operator, inputs, shape)
    except (ValueError, TypeError, LookupError) as error:
        raise refusal from error

    def form(node: NodeProto) -> tuple[Any, ...]:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        return node.op_type, node.domain, len(node.input), attributes

    found = {expected.nodes[-1].output[0]: last.output[0]}  # our names to the file's
    for node in reversed(expected.nodes):
        name = found[node.output[0]]
        if node.op_type == "Cast" and name in constants:  # qonnx's cleanup has folded it
            if not np.array_equal(constants[name], expected.constants.get(node.input[0], np.nan)):
                raise refusal
            continue
        actual = makers.get(name)
        if actual is None or form(actual) != form(node):
            raise refusal
        for ours, theirs in zip(node.input, actual.input, strict=True):
            if ours not in expected.constants:
                same = found.setdefault(ours, theirs) == theirs
            else:
                value, wanted = constants.get(theirs), expected.constants[ours]
                same = value is not None and value.dtype == wanted.dtype and np.array_equal(value, wanted)
            if not same:
                raise refusal
    sources = [found[name] for name in inputs]
    return helper.make_node(
        "Exact", sources, last.output, last.name, domain="unhaze", operator=text, shape=shape
    )
