"""From a Brevitas network to a QONNX file that qonnx's executor runs, and proof that it is exact."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from brevitas.export import export_qonnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ..errors import UnsupportedError
from ..golden.kernels import fits_float32
from ..graph import Graph, Linear, Lookup, Size
from . import standard
from .calls import Call
from .importer import VERSION, VERSION_KEY, Imported, interpret
from .operators import Operator

OPSET = 17  # a histogram needs ScatterElements to add

# Functions whose last bit is up to the library.
_IN_TORCH = {
    "Atan": torch.atan,
    "Cos": torch.cos,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Log": torch.log,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Softplus": torch.nn.functional.softplus,
    "Tanh": torch.tanh,
}


def export(network: torch.nn.Module, size: Size = (64, 64), channels: int = 3) -> ModelProto:
    """The network in eval mode, for one frame size. The importer makes it hold for all."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's, about Python values that are constants
        model = export_qonnx(
            network,
            args=torch.zeros(1, channels, *size),
            opset_version=OPSET,
            dynamo=False,
            input_names=["frame"],
            output_names=["result"],
        )
    imported = interpret(model)
    _prove_exact(imported.graph, interpret(model, _TorchCall).graph)
    model = _standardised(model, imported)
    helper.set_model_props(model, {VERSION_KEY: str(VERSION)})
    return model


class _TorchCall(Call):
    def evaluate(self, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        if function := _IN_TORCH.get(self.node.op_type):
            return [function(torch.tensor(arrays[0])).numpy()]
        return super().evaluate(arrays)


def _prove_exact(graph: Graph, with_torch_tables: Graph) -> None:
    """Refuses a network on which float32, as Brevitas and qonnx use it, could leave the integers."""
    for node, twin in zip(graph.nodes, with_torch_tables.nodes, strict=True):
        if isinstance(node, Linear) and not fits_float32(node):
            problem = "its sum can pass 2²⁴, beyond which float32 rounds"
            raise UnsupportedError(node.name, problem, "use fewer bits for its weights, bias or input")
        if isinstance(node, Lookup) and isinstance(twin, Lookup) and (node.table != twin.table).any():
            problem = "torch and ONNX Runtime round an entry of its table differently"
            raise UnsupportedError(node.name, problem, "change the scale of the quantiser before or after it")


def _standardised(model: ModelProto, imported: Imported) -> ModelProto:
    """Fills in the placeholders, and declares every tensor's type and shape, as qonnx's executor needs."""
    values = dict(imported.values)
    constants = {each.name for each in model.graph.initializer}

    def declared(name: str) -> ValueInfoProto:
        value = values[name]
        kind = helper.np_dtype_to_tensor_dtype(value.dtype) if hasattr(value, "dtype") else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, kind, value.shape)

    def assembled(nodes: list[NodeProto], inputs: Sequence[str], outputs: Sequence[str]) -> ModelProto:
        names = dict.fromkeys(
            name for node in nodes for name in (*node.input, *node.output) if name in values
        )
        inner = [name for name in names if name and name not in (*inputs, *outputs)]
        stored = [numpy_helper.from_array(values[name], name) for name in inner if name in constants]
        ends = (list(map(declared, each)) for each in (inputs, outputs))
        graph = helper.make_graph(nodes, "network", *ends, stored, value_info=list(map(declared, inner)))
        opsets = [each for each in model.opset_import if each.domain != "unhaze"]
        return helper.make_model(
            graph, ir_version=model.ir_version, opset_imports=opsets, producer_name="unhaze"
        )

    nodes: list[NodeProto] = []
    inferred: list[ValueInfoProto] = []
    for node in imported.nodes:
        if node.domain != "unhaze":
            nodes.append(node)
            continue
        built = standard.build(
            node.name, Operator.from_json(node.attribute[0].s), node.input, values[node.input[0]].shape
        )
        built.nodes[-1].output[0] = node.output[0]
        values |= built.constants
        constants |= built.constants.keys()
        part = onnx.shape_inference.infer_shapes(
            assembled(built.nodes, node.input, node.output), strict_mode=True
        )
        inferred += [each for each in part.graph.value_info if each.name not in values]
        nodes += built.nodes
    result = assembled(nodes, ["frame"], ["result"])
    result.graph.value_info.extend(inferred)
    return result
