"""FINN's steps, from QONNX to a folded dataflow graph with its FIFOs. Each keeps the network exact."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .library import kind, operator

# isort: split
from finn.analysis.fpgadataflow.res_estimation import res_estimation
from finn.core.onnx_exec import execute_onnx
from finn.transformation.fpgadataflow.convert_to_hw.concat import InferConcatLayer
from finn.transformation.fpgadataflow.convert_to_hw.conv_inp_gen import InferConvInpGen
from finn.transformation.fpgadataflow.convert_to_hw.duplicate_streams import InferDuplicateStreamsLayer
from finn.transformation.fpgadataflow.convert_to_hw.elementwise_binary_operation import (
    InferElementwiseBinaryOperation,
)
from finn.transformation.fpgadataflow.convert_to_hw.pool import InferPool
from finn.transformation.fpgadataflow.convert_to_hw.quantized_matrix_vector_activation import (
    InferQuantizedMatrixVectorActivation,
)
from finn.transformation.fpgadataflow.convert_to_hw.thresholding import InferThresholdingLayer
from finn.transformation.fpgadataflow.convert_to_hw.upsample import InferUpsample
from finn.transformation.fpgadataflow.insert_dwc import InsertDWC
from finn.transformation.fpgadataflow.minimize_accumulator_width import MinimizeAccumulatorWidth
from finn.transformation.fpgadataflow.specialize_layers import SpecializeLayers
from finn.transformation.qonnx.convert_qonnx_to_finn import ConvertQONNXtoFINN
from finn.transformation.streamline import absorb, reorder
from finn.transformation.streamline.round_thresholds import RoundAndClipThresholds
from onnx import helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.general import GiveUniqueNodeNames, RemoveUnusedTensors
from qonnx.transformation.infer_data_layouts import InferDataLayouts
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.transformation.lower_convs_to_matmul import LowerConvsToMatMul
from qonnx.transformation.remove import RemoveIdentityOps
from qonnx.util.basic import get_by_name

from unhaze.errors import UnsupportedError
from unhaze.graph import Graph

from . import buffering, folding
from .goal import Goal
from .restated import restated

LAYERS = "finn.custom_op.fpgadataflow"


def _applied(model: ModelWrapper, *transformations: Any) -> ModelWrapper:
    for transformation in (*transformations, GiveUniqueNodeNames()):
        model = model.transform(transformation, make_deepcopy=False)
    return model


def _inferred(model: ModelWrapper) -> ModelWrapper:
    return _applied(model, RemoveUnusedTensors(), InferShapes(), InferDataTypes(), InferDataLayouts())


def round_ties_to_even(model: ModelWrapper) -> None:
    """FINN's thresholds lie on the ties, so they round up. Those below an odd code move just past them."""
    for node in model.get_nodes_by_op_type("MultiThreshold"):
        thresholds = model.get_initializer(node.input[1]).copy()
        thresholds[:, ::2] = np.nextafter(thresholds[:, ::2], np.float32(np.inf))  # the lowest code is even
        model.set_initializer(node.input[1], thresholds)


def _absorb_leaky_relus(model: ModelWrapper) -> None:
    for node in model.get_nodes_by_op_type("LeakyRelu"):
        reader = model.find_consumer(node.output[0])
        thresholds = model.get_initializer(reader.input[1])
        slope = np.float32(get_by_name(node.attribute, "alpha").f)
        model.set_initializer(reader.input[1], np.where(thresholds < 0, thresholds / slope, thresholds))
        reader.input[0] = node.input[0]
        model.graph.node.remove(node)


def convert(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    model = _applied(model, ConvertQONNXtoFINN(), absorb.AbsorbScalarBiasIntoMultiThreshold())
    round_ties_to_even(model)
    return model


def streamline(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    """Thresholds are rounded before they take in the bias, which would wipe out the move past a tie."""
    _absorb_leaky_relus(model)
    model = _applied(model, absorb.AbsorbMulIntoMultiThreshold())
    return _inferred(
        _applied(_inferred(model), RoundAndClipThresholds(), absorb.AbsorbAddIntoMultiThreshold())
    )


def lower(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    """To matrix products. The transposes that this leaves sink through the graph, until they cancel."""
    model.graph.node[-1].output[0] = "pixels"  # FINN cancels no transpose that makes the graph's output
    model.graph.node.append(helper.make_node("Identity", ["pixels"], [model.graph.output[0].name]))
    model, previous = _inferred(_applied(model, LowerConvsToMatMul())), None
    while (kinds := [node.op_type for node in model.graph.node]) != previous:
        model = _applied(
            model,
            absorb.AbsorbTransposeIntoMultiThreshold(),
            reorder.MoveTransposePastFork(),
            absorb.AbsorbConsecutiveTransposes(),
            reorder.MakeMaxPoolNHWC(),
            InferDataLayouts(),
            reorder.MakeScaleResizeNHWC(),
            reorder.MoveTransposePastJoinConcat(),
            reorder.MoveTransposePastJoinAdd(),
        )
        model, previous = _inferred(model), kinds
    return _inferred(_applied(model, RemoveIdentityOps()))


def to_layers(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    """Thresholds go first, so that they stand alone: FINN's RTL matrix unit has none of its own."""
    model = _applied(
        model,
        InferThresholdingLayer(),
        InferQuantizedMatrixVectorActivation(),
        InferPool(),
        InferConvInpGen(),
        InferUpsample(),
        InferConcatLayer(),
        InferElementwiseBinaryOperation(),
        InferDuplicateStreamsLayer(),
    )
    for node in model.graph.node:
        if node.domain != LAYERS:
            raise UnsupportedError(node.name, "FINN made no hardware layer of it", "use --design core")
    model = _applied(model, MinimizeAccumulatorWidth())
    for node in model.get_nodes_by_op_type("MVAU"):  # the RTL wants a signed sum that holds any one product
        layer = operator(node)
        least, product = (
            layer.get_output_datatype(),
            sum(layer.get_input_datatype(n).bitwidth() for n in (0, 1)),
        )
        for name in ("accDataType", "outputDataType"):
            layer.set_nodeattr(name, f"INT{max(least.bitwidth() + (not least.signed()), product)}")
    return _applied(model, InferDataTypes(), RoundAndClipThresholds())


def fold(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    model = _applied(model, SpecializeLayers(goal.part))
    folding.fold(model, goal.cycles, goal.dsps)
    return _applied(model, InsertDWC(), SpecializeLayers(goal.part))


def add_fifos(model: ModelWrapper, goal: Goal) -> ModelWrapper:
    return _applied(buffering.with_fifos(model, goal.ultra_ram), SpecializeLayers(goal.part))


def steps(graph: Graph, goal: Goal) -> Iterator[tuple[str, ModelWrapper]]:
    """The model after each step. A later step may change it in place."""
    model = restated(graph, goal.size)
    yield "restate", model
    for step in (convert, streamline, lower, to_layers, fold, add_fifos):
        model = step(model, goal)
        yield step.__name__, model


def dataflow(graph: Graph, goal: Goal) -> ModelWrapper:
    *_, (_, model) = steps(graph, goal)
    return model


def execute(model: ModelWrapper, frame: np.ndarray) -> np.ndarray:
    """H×W×C in and out, on FINN's Python model of each node."""
    model = ModelWrapper(model.model, make_deepcopy=True)
    for node in model.graph.node:
        if node.domain.startswith(LAYERS):
            node.op_type, node.domain = kind(node), LAYERS
    outputs = execute_onnx(model, {model.graph.input[0].name: frame[None].astype(np.float32)})
    return outputs[model.graph.output[0].name][0]


def estimates(model: ModelWrapper, part: str) -> dict[str, dict[str, int]]:
    """FINN's own, for each layer: cycles a frame, DSP, LUT, BRAM_18K and URAM."""
    resources = res_estimation(model, part)
    return {
        node.name: {
            "cycles": int(operator(node).get_exp_cycles()),
            **{key: int(resources[node.name][key]) for key in ("DSP", "LUT", "BRAM_18K", "URAM")},
        }
        for node in model.graph.node
    }
