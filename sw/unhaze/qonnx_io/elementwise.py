"""ONNX operators that work on each value alone: quantisers, arithmetic and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .calls import Call
from .sums import Sum, grid, significant_bits
from .tensors import Piece, Tensor

FUNCTIONS = frozenset(
    """Abs Add Atan BatchNormalization Ceil Celu Clip Cos Div Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    LeakyRelu Log Max Min Mish Mul Neg Pow PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus
    Softsign Sqrt Sub Tanh""".split()
)
QUANTISERS = frozenset(["Quant", "IntQuant", "Trunc", "BipolarQuant"])
FACTOR_BITS = 8


def _scale(call: Call, index: int) -> np.ndarray:
    scale, source = call.constant(index), call.inputs[0]
    odd = np.frexp(scale)[0] != 0.5
    if not isinstance(source, Tensor):
        odd = odd & (source != 0)  # Brevitas gives weights that are all zero a scale of 1e-10
    if odd.any():
        problem = f"its scale, {np.broadcast_to(scale, odd.shape)[odd][0]:.6g}, is not a power of two"
        remedy = "use unhaze.quantisers, or Brevitas's fixed-point ones such as Int8ActPerTensorFixedPoint"
        raise call.refusal(problem, remedy)
    return scale


def quantiser(call: Call) -> Tensor | np.ndarray:
    source, attributes, truncates = call.inputs[0], call.attributes, call.node.op_type == "Trunc"
    scale, constant = _scale(call, 1), not isinstance(source, Tensor)
    if call.node.op_type == "BipolarQuant" and constant:
        return np.where(source >= 0, scale, -scale)
    if truncates and len(call.inputs) < 6:
        raise call.refusal("it is version 1 of Trunc", "export it with Brevitas 0.12 or later")
    bits = float(np.max(call.constant(5 if truncates else 3, 1)))
    signed, narrow, zero = attributes.get("signed", 1), attributes.get("narrow", 0), call.constant(2, 0)
    if (mode := attributes.get("rounding_mode", "ROUND").upper()) not in ("ROUND", "HALF_EVEN"):
        raise call.refusal(
            f"its rounding mode is {mode}", "use Brevitas's default, which rounds half to even"
        )
    if not (bits.is_integer() and 2 <= bits <= (64 if constant else 15 + signed)):
        raise call.refusal(f"it has {bits:g} bits", "use 2 to 16 bits, or to 15 if it is unsigned")
    count = 1 << int(bits)
    low, high = (narrow - count // 2, count // 2 - 1) if signed else (0, count - 1 - narrow)
    if constant:
        return (np.rint(source / scale + zero).clip(float(low), float(high)) - zero) * scale
    if np.any(zero):
        raise call.refusal("it has a zero point", "use a symmetric quantiser, signed or unsigned")
    if truncates:
        finest = call.per_channel(scale, source)
        if any(
            (piece.unpooled.grid() < finest[span]).any() for piece, span in source.spans() if not piece.pools
        ):
            raise call.refusal("it rounds twice", "use an ordinary quantiser")
        scale = _scale(call, 4)
    return quantised(call.name, source, call.per_channel(scale, source), low, high)


def quantised(name: str, source: Tensor, step: np.ndarray, low: int, high: int) -> Tensor:
    # No table makes wide values, so each piece would cost a pass, and joining them another.
    if high - low > 255 and all(not piece.pools and piece.sum.open for piece in source.pieces):
        source = source.whole
    return source.holding(piece.quantised(name, step[span], low, high) for piece, span in source.spans())


def _scaling(call: Call, factor: np.ndarray) -> Callable[[Sum, slice], Sum]:
    def scaled(value: Sum, span: slice) -> Sum:
        if not np.isfinite(factor).all() or significant_bits(factor) > FACTOR_BITS:
            remedy = "use a power of two, fold it into the weights, or put 8-bit quantisers on both sides"
            raise call.refusal(f"its factor, {factor[0]:.6g}, has no short fixed-point form", remedy)
        return value.scaled(factor[span])

    return scaled


def _on_sums(call: Call, source: Tensor) -> tuple[Callable[[Sum, slice], Sum], str]:
    """What a function of one tensor does to a sum, and which pools it commutes with."""
    op_type, first = call.node.op_type, call.inputs[0] is source
    binary = op_type in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu") and len(call.inputs) == 2
    other = call.per_channel(call.inputs[first], source) if binary else np.zeros(0)
    if op_type == "Add" or (op_type == "Sub" and first):
        return lambda value, span: value.offset(call.name, other[span] * (1 if op_type == "Add" else -1)), ""
    if op_type == "Sub":
        return lambda value, span: value.scaled(np.array([-1.0])).offset(call.name, other[span]), ""
    if op_type in ("Mul", "Neg") or (op_type == "Div" and first and other.all()):
        factor = -np.ones(source.channels) if op_type == "Neg" else other if op_type == "Mul" else 1 / other
        return _scaling(call, factor), "max mean" if (grid(factor) == factor).all() else ""
    if op_type in ("Relu", "Clip") or (op_type in ("Max", "Min") and binary and np.ptp(other) == 0):
        floor = (
            other[0]
            if op_type == "Max"
            else call.constant(1, -math.inf)
            if op_type == "Clip"
            else 0
            if op_type == "Relu"
            else -math.inf
        )
        ceiling = (
            other[0] if op_type == "Min" else call.constant(2, math.inf) if op_type == "Clip" else math.inf
        )
        return lambda value, _: value.clip(float(np.max(floor)), float(np.max(ceiling))), "max"

    problem = f"{op_type} is not between two 8-bit quantisers"
    remedy = "put one on each side, and it becomes a table"
    if op_type in ("LeakyRelu", "PRelu"):
        slopes = other if binary else np.array([call.attributes.get("alpha", 0.01)])
        mantissa, exponent = math.frexp(slopes[0])
        if np.ptp(slopes) == 0 and mantissa == 0.5 and exponent <= 1:
            return lambda value, _: value.leaky(1 - exponent), "max"
        problem = "its slope is not one power of two"
        remedy = "use a slope such as 1/8, or put 8-bit quantisers on both sides"
    elif op_type == "BatchNormalization":
        problem = "batch normalisation has a float scale"
        remedy = "fold it into the convolution with brevitas.nn.utils.merge_bn, then fine-tune"

    def refuse(value: Sum, span: slice) -> Sum:
        raise call.refusal(problem, remedy)

    return refuse, ""


def _tabulated(call: Call, tensor: Tensor, span: slice, tables: list[np.ndarray]) -> np.ndarray:
    """The function on tables of values, one for each input that depends on the frame."""
    waiting, arrays = iter(tables), []
    for each in call.inputs:
        if isinstance(each, Tensor):
            array = np.ones((1, tensor.channels, 1, 256), np.float32)
            array[0, span, 0] = next(waiting)
            each = array
        elif (
            each is not None
            and tensor.rank < 4
            and each.size > 1
            and call.node.op_type != "BatchNormalization"
        ):
            each = each.reshape(-1, 1, 1)
        arrays.append(each)
    return call.evaluate(arrays)[0][0, span, 0]


def _of_one(call: Call, source: Tensor) -> Tensor:
    on_sums, commutes = _on_sums(call, source)

    def mapped(piece: Piece, span: slice) -> Piece:
        return piece.mapped(
            lambda value: on_sums(value, span),
            lambda values: _tabulated(call, source, span, [values]),
            ("mean" if piece.averaged else "max") in commutes,
        )

    return source.holding(mapped(*each) for each in source.spans())


def _of_two(call: Call, left: Tensor, right: Tensor) -> Tensor:
    if left.rank != right.rank or (left.size and right.size and left.size != right.size):
        raise call.refusal(
            "it broadcasts along one side of the frame", "join maps of one size, or a map and N×C×1×1"
        )
    channels, size = max(left.channels, right.channels), left.size or right.size
    left, right = (
        each if each.channels == channels else each.take(np.zeros(channels, int)) for each in (left, right)
    )
    if [piece.channels for piece in left.pieces] != [piece.channels for piece in right.pieces]:
        left, right = left.whole, right.whole

    def on_sums(first: Sum, second: Sum) -> Sum:
        if size:  # a point's own MACs are not made at every pixel
            first = first if left.size or not first.macs else replace(first, macs=0)
            second = second if right.size or not second.macs else replace(second, macs=0)
        match call.node.op_type:
            case "Add":
                return first.plus(second)
            case "Sub":
                return first.plus(second.scaled(np.array([-1.0])))
            case "Mul":
                return first.times(call.name, second)
        raise call.refusal(
            f"{call.node.op_type} of two tensors is not supported",
            "use Add, Sub or Mul, with a table for the rest",
        )

    def joined(first: Piece, span: slice, second: Piece) -> Piece:
        ours, theirs = first.table, second.table
        if not (ours and theirs and ours.source is theirs.source):
            return Piece.of(on_sums(first.sum, second.sum))
        return first.mapped(
            lambda value: on_sums(value, second.sum),
            lambda values: _tabulated(call, left, span, [values, theirs.values]),
            commutes=False,
        )

    pieces = tuple(joined(*each, second) for each, second in zip(left.spans(), right.pieces, strict=True))
    return Tensor(call.name, pieces, size, left.rank)


def function(call: Call) -> Tensor:
    tensors = [each for each in call.inputs if isinstance(each, Tensor)]
    if len(tensors) == 1:
        return _of_one(call, tensors[0])
    if len(call.inputs) > 2:
        raise call.refusal("more than one of its inputs depends on the frame", "make the others constants")
    return _of_two(call, *tensors)
