"""An imported network as QONNX again, for one frame size and in the form that FINN converts.

The export spells a layer as one convolution for each source, each with scales of its own, which
FINN would build as separate matrix units and adders. Here sources are joined first, and a layer
reads: Conv, Add (bias), Mul (scale), LeakyRelu, Quant. Tensors hold codes; the ends are NHWC.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from qonnx.core import data_layout
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.infer_shapes import InferShapes

from unhaze.errors import UnsupportedError
from unhaze.graph import Graph, Linear, MaxPool, Node, Window
from unhaze.graph.terms import dense
from unhaze.program.front import is_upsampling, obstacles
from unhaze.sizes import Size

OPSET = 13
QONNX = "qonnx.custom_op.general"


def restated(graph: Graph, size: Size) -> ModelWrapper:
    for node, reason in obstacles(graph).items():
        raise UnsupportedError(node.name, reason, "leave it to the core")
    frame, result = graph.input, graph.output
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, *sides, node.channels))]
        for name, node, sides in (("frame", frame, size), ("map", result, graph.sizes(size)[result]))
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(QONNX, 1)]
    proto = helper.make_model(
        helper.make_graph([], "front", inputs, outputs), opset_imports=opsets, ir_version=8
    )
    model = ModelWrapper(proto)
    model.set_tensor_datatype("frame", DataType["INT8" if frame.low < 0 else "UINT8"])
    model.set_tensor_layout("frame", data_layout.NHWC)

    writer = _Writer(model)
    writer.tensors[frame] = writer.add("Transpose", "frame", perm=[0, 3, 1, 2])
    for node in graph.nodes:
        if node is not frame:
            writer.tensors[node] = writer.layer(node)
    writer.add("Transpose", writer.tensors[result], perm=[0, 2, 3, 1])
    model.graph.node[-1].output[0] = "map"
    return model.transform(InferShapes())


def _placement(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": window.before + window.after}


class _Writer:
    def __init__(self, model: ModelWrapper) -> None:
        self.model = model
        self.tensors: dict[Node, str] = {}

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def constant(self, values: Any) -> str:
        name = f"constant_{len(self.model.graph.initializer)}"
        self.model.set_initializer(name, np.asarray(values, np.float32))
        return name

    def quantised(self, tensor: str, bits: int, signed: bool, narrow: bool = False) -> str:
        settings = {"signed": int(signed), "narrow": int(narrow), "rounding_mode": "ROUND"}
        return self.add("Quant", tensor, *map(self.constant, (1, 0, bits)), domain=QONNX, **settings)

    def layer(self, node: Node) -> str:
        source = self.tensors[node.sources[0]]
        if isinstance(node, MaxPool):
            return self.add("MaxPool", source, **_placement(node.window))
        assert isinstance(node, Linear)
        if is_upsampling(node):
            scales = self.constant([1, 1, node.shuffle, node.shuffle])
            return self.add("Resize", source, self.constant([]), scales, mode="nearest")

        groups: dict[tuple[Window, int], dict[Node, np.ndarray]] = {}  # what one matrix can multiply
        for term in node.terms:
            group = groups.setdefault((term.window, term.source.low), {})
            group[term.source] = group.get(term.source, 0) + dense(term).weight
        sums = [self.convolution(window, group) for (window, _), group in groups.items()]
        bias = self.constant(node.bias.reshape(1, -1, 1, 1))
        self.model.set_tensor_datatype(bias, DataType["INT32"])
        x = reduce(lambda total, part: self.add("Add", total, part), [*sums, bias])
        x = self.add("Mul", x, self.constant(0.5 ** node.shift.reshape(1, -1, 1, 1)))
        if node.leak:
            x = self.add("LeakyRelu", x, alpha=0.5**node.leak)
        return self.quantised(x, 8, node.low < 0)

    def convolution(self, window: Window, weights: dict[Node, np.ndarray]) -> str:
        sources = [self.tensors[source] for source in weights]
        joined = sources[0] if len(sources) == 1 else self.add("Concat", *sources, axis=1)
        codes = np.concatenate(list(weights.values()), 1)
        bits = max(8, int(np.abs(codes).max()).bit_length() + 1)
        weight = self.quantised(self.constant(codes), bits, signed=True, narrow=True)
        return self.add("Conv", joined, weight, dilations=window.dilation, group=1, **_placement(window))
