"""From a Brevitas network to a QONNX file that qonnx's executor runs, and proof that it is exact."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from .. import golden
from ..errors import UnhazeError, UnsupportedError
from ..golden.linear import fits_float32
from ..golden.onnx_nodes import OPSET
from ..graph import PIXEL_STEP, Graph, Linear, Lookup, Node
from ..graph.operators import Operator
from ..nets import checkpoint
from ..sizes import Size
from . import checksum, standard
from .calls import Call
from .importer import VERSION, VERSION_KEY, Imported, interpret
from .moves import MOVES

PROBE_SIDE = 64
ACTIVATION_ERROR = 1e-5

# Functions whose last bit is up to the library.
_IN_TORCH: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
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
    """A network on the CPU, in eval mode, for one frame size. The importer makes it hold for all.

    Its output is named `result`. Several are `result0`, `result1` and so on, or the keys of its dict.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Brevitas's about optional kernels, and the tracer's about constants
        from brevitas.export import export_qonnx

        example = np.zeros((channels, *size), np.uint8)
        names = list(run_tensors(network, example))
        # A QuantTensor would be exported with its scale and bit width, as further outputs.
        with network.register_forward_hook(lambda _, __, results: tuple(_named(results).values())):
            model = export_qonnx(
                network,
                args=torch.from_numpy(to_real(example)),
                opset_version=OPSET,
                dynamo=False,
                input_names=["frame"],
                output_names=names,
            )
    imported = interpret(model)
    _check_tables(imported.graph, interpret(model, _TorchCall).graph)
    _check_another_size(network, imported, size)
    model = _standardised(model, imported)
    helper.set_model_props(model, {VERSION_KEY: str(VERSION)})
    checksum.stamp(model)
    return model


def export_checkpoint(name_or_path: str | Path, size: Size = (64, 64)) -> ModelProto:
    """A shipped model or a checkpoint, for `size` as the back ends pad it."""
    trained = checkpoint.load(name_or_path)
    if not trained.exponents:
        raise UnhazeError(f"{name_or_path} is not quantised yet; finish its recipe with `unhaze train`")
    height, width = (side + -side % trained.network.multiple for side in size)
    return export(trained.network, (height, width))


class _TorchCall(Call):
    def evaluate(self, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        if function := _IN_TORCH.get(self.node.op_type):
            return [function(torch.tensor(arrays[0])).numpy()]
        return super().evaluate(arrays)


def _check_tables(graph: Graph, with_torch_tables: Graph) -> None:
    for node, twin in zip(graph.nodes, with_torch_tables.nodes, strict=True):
        if isinstance(node, Lookup) and isinstance(twin, Lookup) and (node.table != twin.table).any():
            problem = "torch and ONNX Runtime round an entry of its table differently"
            raise UnsupportedError(node.name, problem, "change the scale of the quantiser before or after it")


def run_tensors(
    network: torch.nn.Module, frame: np.ndarray, step: float = PIXEL_STEP, float64: bool = False
) -> dict[str, np.ndarray]:
    """Its outputs by name, in eval mode, for uint8 pixels of channels × height × width."""
    training = network.training
    real = torch.from_numpy(to_real(frame, step))
    with torch.no_grad():
        results = network.eval().double()(real.double()) if float64 else network.eval()(real)
    (network.float() if float64 else network).train(training)
    return {name: result.float().numpy() for name, result in _named(results).items()}


def run_network(network: torch.nn.Module, frame: np.ndarray, step: float = PIXEL_STEP) -> np.ndarray:
    """As `run_tensors`, for a network that gives a picture."""
    (result,) = run_tensors(network, frame, step).values()
    return to_pixels(result, step)


def _named(results: Any) -> dict[str, torch.Tensor]:
    if not isinstance(results, Mapping):
        each = [results] if isinstance(results, torch.Tensor) or hasattr(results, "value") else results
        results = {f"result{index if len(each) > 1 else ''}": one for index, one in enumerate(each)}
    tensors = {str(name): getattr(result, "value", result) for name, result in results.items()}
    if not all(isinstance(tensor, torch.Tensor) for tensor in tensors.values()):
        raise UnhazeError("the network's results are nested; return a tensor, or one tuple or dict of them")
    return tensors


def mismatches(graph: Graph, integers: Mapping[Node, np.ndarray], *others: Mapping[str, np.ndarray]) -> int:
    """The output values on which the graph's integers and the `others`, in float, do not all agree."""
    count = 0
    for output in graph.outputs:
        ours, theirs = output.real(integers), [other[output.name] for other in others]
        if output.rounded:
            step = output.parts[0].steps[0]
            theirs = [to_pixels(each, step)[None] * np.float32(step) for each in theirs]
        if any(each.shape != ours.shape for each in theirs):
            count += ours.size
        else:  # the last bits of an activation are up to the library
            tolerance = ACTIVATION_ERROR if output.activation else 0
            count += int((abs(np.array(theirs) - ours) > tolerance).any(0).sum())
    return count


def least_mismatches(graph: Graph, frame: np.ndarray, run: Callable[[bool], Mapping[str, np.ndarray]]) -> int:
    """Against `run(float64)`. float32 rounds sums past 2²⁴ and the core does not, so float64 may decide."""
    integers = golden.run_ends(graph, frame)
    count = mismatches(graph, integers, run(False))
    if count and not all(fits_float32(node) for node in graph.nodes if isinstance(node, Linear)):
        count = min(count, mismatches(graph, integers, run(True)))
    return count


def to_real(frame: np.ndarray, step: float = PIXEL_STEP) -> np.ndarray:
    return np.ascontiguousarray(frame[None], np.float32) * np.float32(step)


def to_pixels(result: np.ndarray, step: float = PIXEL_STEP) -> np.ndarray:
    return (
        np.rint(result[0] / step)
        .clip(0, 255)
        .astype(np.uint8)
        .reshape(*result.shape[1:], *[1] * (4 - result.ndim))
    )


def _check_another_size(network: torch.nn.Module, imported: Imported, size: Size) -> None:
    """A trace records sizes as numbers, so it cannot show that the network depends on them."""
    graph = imported.graph
    other = graph.only_size or [
        (min(side, PROBE_SIDE) // graph.multiple + 1) * graph.multiple for side in size
    ]
    frame = np.random.default_rng(0).integers(0, 256, (graph.input.channels, *other), np.uint8)
    if least_mismatches(graph, frame, partial(run_tensors, network, frame, imported.step)):
        raise UnhazeError(
            f"the export differs from the network on a frame of {other[1]}×{other[0]}; "
            "remove what depends on the size or on the values, such as an adaptive pool or an `if`"
        )


def _standardised(model: ModelProto, imported: Imported) -> ModelProto:
    """Fills in the placeholders, and declares every tensor's type and shape, as qonnx's executor needs."""
    values = dict(imported.values)
    constants = {each.name for each in model.graph.initializer}
    places: set[str] = set()  # what an ArgMax gives, however it is then laid out
    for node in imported.nodes:
        if node.op_type == "ArgMax" or (node.op_type in MOVES and node.input[0] in places):
            places.update(node.output)

    def declared(name: str) -> ValueInfoProto:
        value = values[name]
        kind = helper.np_dtype_to_tensor_dtype(value.dtype) if hasattr(value, "dtype") else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, TensorProto.INT64 if name in places else kind, value.shape)

    def assembled(nodes: list[NodeProto], inputs: Sequence[str], outputs: Sequence[str]) -> ModelProto:
        names = dict.fromkeys(
            name for node in nodes for name in (*node.input, *node.output) if name in values
        )
        inner = [name for name in names if name and name not in (*inputs, *outputs)]
        stored = [numpy_helper.from_array(values[name], name) for name in inner if name in constants]
        first, last, between = (list(map(declared, each)) for each in (inputs, outputs, inner))
        graph = helper.make_graph(nodes, "network", first, last, stored, value_info=between)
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
    result = assembled(nodes, ["frame"], [each.name for each in imported.graph.outputs])
    result.graph.value_info.extend(inferred)
    return result
