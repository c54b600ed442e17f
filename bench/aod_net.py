"""AOD-Net's architecture (Li et al. 2017), the usual small dehazer. Weights are random: only time counts."""

from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

# Each layer's kernel size and sources. All make three channels.
LAYERS = {"a": (1, "x"), "b": (3, "a"), "c": (5, "ab"), "d": (7, "bc"), "k": (3, "abcd")}


def prepared(frame: np.ndarray) -> Callable[[], object]:
    """One inference under ONNX Runtime. Converting to and from float is left out, in its favour."""
    random = np.random.default_rng(0)
    pixels = np.ascontiguousarray(frame.transpose(2, 0, 1)[None] / 255, np.float32)
    constants: dict[str, np.ndarray] = {"one": np.ones(())}
    nodes = []
    for name, (side, sources) in LAYERS.items():
        constants[f"{name}.weight"] = random.normal(0, 0.1, (3, 3 * len(sources), side, side))
        constants[f"{name}.bias"] = random.normal(0, 0.1, 3)
        if len(sources) > 1:
            nodes.append(helper.make_node("Concat", list(sources), [sources], axis=1))
        operands = [sources, f"{name}.weight", f"{name}.bias"]
        nodes.append(helper.make_node("Conv", operands, [f"{name}.sum"], pads=[side // 2] * 4))
        nodes.append(helper.make_node("Relu", [f"{name}.sum"], [name]))
    nodes += [
        helper.make_node("Mul", ["k", "x"], ["kx"]),
        helper.make_node("Sub", ["kx", "k"], ["kx-k"]),
        helper.make_node("Add", ["kx-k", "one"], ["kx-k+1"]),
        helper.make_node("Relu", ["kx-k+1"], ["y"]),
    ]
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, pixels.shape)] for name in "xy")
    stored = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "aod-net", x, y, stored)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": pixels})
