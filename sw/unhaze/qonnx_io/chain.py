"""Runs one frame through Brevitas, qonnx's executor and the golden model, and compares them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from onnx import ModelProto
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

from .. import golden
from ..graph import POINT, Graph, Linear
from .export import export, run_network, to_pixels, to_real
from .importer import import_graph


class Comparison(NamedTuple):
    graph: Graph
    mismatches: int  # output values on which the three do not all agree
    idle: dict[str, float]  # for each layer, the share of its values that are zero or saturated


def run_qonnx(model: ModelProto, frame: np.ndarray) -> np.ndarray:
    (result,) = execute_onnx(ModelWrapper(model), {model.graph.input[0].name: to_real(frame)}).values()
    return to_pixels(result)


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
