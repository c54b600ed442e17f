"""Runs one frame through Brevitas, qonnx's executor and the golden model, and compares them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from onnx import ModelProto, helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

from .. import golden
from ..graph import POINT, Graph, Linear
from .export import export, run_network, to_pixels, to_real
from .importer import import_graph

STRETCH = 100  # nodes


class Comparison(NamedTuple):
    graph: Graph
    mismatches: int  # output values on which the three do not all agree
    idle: dict[str, float]  # for each layer, the share of its values that are zero or saturated


def run_qonnx(model: ModelProto, frame: np.ndarray) -> np.ndarray:
    """A long graph goes in stretches, since for each node the executor searches every tensor."""
    graph = model.graph
    values = {graph.input[0].name: to_real(frame)}
    declared = {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}
    constants = {each.name: each for each in graph.initializer}
    last_read = {name: index for index, node in enumerate(graph.node) for name in node.input}
    last_read[graph.output[0].name] = len(graph.node)
    for start in range(0, len(graph.node), STRETCH):
        nodes = graph.node[start : start + STRETCH]
        names = dict.fromkeys(name for node in nodes for name in (*node.input, *node.output) if name)
        inputs = {name: values[name] for name in names if name in values}
        made = (name for node in nodes for name in node.output)
        outputs = [name for name in made if last_read.get(name, 0) >= start + len(nodes)]
        inner = [name for name in names if name not in inputs and name not in outputs]
        first, last, between = ([declared[name] for name in each] for each in (inputs, outputs, inner))
        stored = [constants[name] for name in inner if name in constants]
        part = helper.make_graph(nodes, graph.name, first, last, stored, value_info=between)
        stretch = helper.make_model(part, ir_version=model.ir_version, opset_imports=model.opset_import)
        values |= execute_onnx(ModelWrapper(stretch), inputs)
        values = {name: value for name, value in values.items() if last_read[name] >= start + len(nodes)}
    return to_pixels(values[graph.output[0].name])


def compare(network: torch.nn.Module, frame: np.ndarray) -> Comparison:
    """The frame is uint8, channels × height × width. Its sides are multiples of the network's strides."""
    model = export(network, frame.shape[1:], len(frame))
    graph = import_graph(model)
    values = golden.evaluate(graph, frame)
    others = [run_network(network, frame), run_qonnx(model, frame), golden.run(graph, frame)]
    wrong = np.any([each != values[graph.output] for each in others], axis=0)
    idle = {
        node.name: float(np.isin(value, (node.low, 0, node.high)).mean())
        for node, value in values.items()
        if isinstance(node, Linear) and value.shape[1:] != POINT
    }
    return Comparison(graph, int(wrong.sum()), idle)
