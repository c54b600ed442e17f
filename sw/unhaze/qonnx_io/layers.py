"""ONNX operators that mix pixels or channels: convolutions, padding, resizing and concatenation."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from ..graph import WIDE_HIGH, WIDE_LOW, Window
from ..graph.operators import Operator
from ..graph.working_size import Restore
from ..sizes import Size
from . import moves, reductions, windows
from .calls import Call
from .layout import Moved, settled
from .powers import significant_bits
from .sums import Sum
from .tensors import Piece, Tensor

WEIGHT_BITS = 16
# Begins the doc string of a Conv whose weights hold zeros that its network lacks, and is followed by a count.
MACS_NOTE = "Multiply-accumulates of the original network for each pixel: "


def _weight(call: Call, weight: np.ndarray) -> np.ndarray:
    if not np.isfinite(weight).all() or significant_bits(weight) > WEIGHT_BITS:
        problem = "its weights are not quantised to a power-of-two scale"
        raise call.refusal(
            problem, "use the layers of unhaze.quantisers, or run `unhaze quantise` on this file"
        )
    return weight.astype(np.float64)


def _mixed(call: Call, source: Tensor, weight: np.ndarray, window: Window, macs: int) -> Sum:
    spans = source.packed(window).spans()
    parts = (piece.sum.convolved(call.name, weight[:, span], window) for piece, span in spans)
    return replace(reduce(Sum.plus, parts), macs=macs)


def _depthwise(call: Call, source: Tensor, weight: np.ndarray, window: Window, macs: int = 0) -> list[Sum]:
    return [
        replace(
            piece.sum.convolved(call.name, weight[span], window, True),
            macs=macs * piece.channels / len(weight),
        )
        for piece, span in source.spans()
    ]


def _result(call: Call, sums: list[Sum], size: Size | None, bias: np.ndarray | None = None) -> Tensor:
    result = Tensor(call.name, tuple(map(Piece.of, sums)), size, len(call.inputs[0].shape))
    if bias is None:
        return result
    bias = call.per_channel(bias.reshape(-1, *[1] * (result.rank - 2)), result)
    return result.holding(Piece.of(piece.sum.offset(call.name, bias[span])) for piece, span in result.spans())


def _slid(source: Tensor, window: Window) -> Size | None:
    return source.size and window.output_size(source.size)


def conv(call: Call) -> Tensor:
    source, weight, groups = call.inputs[0], _weight(call, call.constant(1)), call.attributes.get("group", 1)
    window, note = windows.window_of(call, weight.shape[2:]), call.node.doc_string.removeprefix(MACS_NOTE)
    macs = int(note) if call.node.doc_string.startswith(MACS_NOTE) and note.isdecimal() else weight.size
    if groups == len(weight) == source.channels:
        sums = _depthwise(call, source, weight, window, macs)
    else:
        sums = [_mixed(call, source, windows.ungrouped(weight, groups), window, macs)]
    return _result(call, sums, _slid(source, window), call.constant(2))


def conv_transpose(call: Call) -> Tensor:
    source, stored = call.inputs[0], call.constant(1)
    if not source.size:
        raise call.refusal("its input is a pooled vector", "use a 1×1 convolution")
    weight, window, side, excess = windows.untransposed(call, stored)
    total = _mixed(call, source, _weight(call, weight), window, stored.size)
    size = windows.pair(np.multiply(window.output_size(source.size), side))
    result = _result(call, [replace(total, shuffle=side)], size, call.constant(2))
    if any(excess):
        problem = "its output is not a whole number of square blocks for each input pixel"
        raise call.refusal(
            problem, "use padding that multiplies the size by the stride, or run `unhaze quantise`"
        )
    return result


def matrix_product(call: Call) -> Tensor:
    """On a flattened map, it is a convolution whose kernel is the whole map."""
    source, weight, attributes = call.inputs[0], call.constant(1), call.attributes
    scaled = (attributes.get("alpha", 1), attributes.get("beta", 1), attributes.get("transA", 0)) != (1, 1, 0)
    if scaled or len(source.shape) != 2 or source.shape[0] != 1 or weight.ndim != 2:
        raise call.refusal("it is not a plain layer on one vector", "use a 1×1 convolution")
    weight = _weight(call, weight if attributes.get("transB") else weight.T)
    if isinstance(source, Moved) and source.flattens:
        kernel = moves.unflattened(weight, source.indices, source.origin.shape)
        source = source.origin
    else:
        source, kernel = settled(source), weight[..., None, None]
    total = _mixed(call, source, kernel, Window(windows.pair(kernel.shape[2:])), weight.size)
    return _result(call, [total], None, call.constant(2))


def pad(call: Call) -> Tensor:
    source, (border, zeros, channels) = call.inputs[0], windows.padding(call)
    if any(channels):
        raise call.refusal("it pads the channels", "use a 1×1 convolution")
    source = source.bordered(call.name, **border) if border else source
    if zeros == Window():
        return source
    return _result(
        call, _depthwise(call, source, np.ones((source.channels, 1, 1, 1)), zeros), _slid(source, zeros)
    )


def interpolate(call: Call) -> Tensor | Moved:
    """Bilinear upsampling repeats each pixel, and then takes the mean of a square as large as a pixel was."""
    source, settings = call.inputs[0], windows.resizing(call)
    if source.size is None:
        spread = moves.own_indices(source.shape).repeat(settings["new"][0], 2).repeat(settings["new"][1], 3)
        return Moved(call.name, source, spread)
    side = windows.whole_factor(settings["old"], settings["new"]) or 0
    if (settings["mode"], settings["aligned"]) != ("linear", "centres") or side.bit_count() != 1:
        problem = "its weights are not short binary fractions, so float32 rounds them"
        remedy = "use align_corners=False and a factor of 2, 4 or 8, or unhaze.nets.exact.Resize"
        raise call.refusal(problem, remedy)
    if side == 1:
        return source
    repeated = source.holding(Piece.of(piece.sum.stored.upsampled(side)) for piece in source.pieces)
    bordered = repeated.bordered(call.name, (side // 2, side // 2), (side // 2, side // 2))
    line = np.convolve(np.ones(side), [0.5, 0.5]) / side  # the square's edges run through pixels
    weight = np.tile(np.outer(line, line), (source.channels, 1, 1, 1))
    return _result(call, _depthwise(call, bordered, weight, Window((side + 1, side + 1))), settings["new"])


def concat(call: Call) -> Tensor:
    first = call.inputs[0]
    alike = all(isinstance(each, Tensor) and each.size == first.size for each in call.inputs)
    if not alike or call.attributes["axis"] % first.rank != 1:
        raise call.refusal(
            "it does not join the channels of maps of one size",
            "concatenate on dim=1, and add what is pooled or constant",
        )
    return Tensor(
        call.name, tuple(piece for each in call.inputs for piece in each.pieces), first.size, first.rank
    )


def exact(call: Call) -> Tensor:
    """One of the layers of `nets.exact`."""
    operator, first = Operator.from_json(call.attributes["operator"]), call.inputs[0]
    if tuple(call.attributes.get("shape", first.shape)) != first.shape:
        raise call.refusal("it was exported for another frame size", "export the network again")
    sources = [each.sum.unsaturated(step) for each, step in zip(call.inputs, operator.steps, strict=True)]
    if operator.kind == "Correct" and not sources[1].wide:
        sources[1] = Sum.of(sources[1], 1).node(1, WIDE_LOW, WIDE_HIGH)
    node = operator.node(call.name, *sources)
    if isinstance(node, Restore) and not node.undoes(node.small):
        raise call.refusal("its small picture is not its frame, reduced", "export the network again")
    sizes = {source: each.shape[2:] for source, each in zip(sources, call.inputs, strict=True)}
    size = None if operator.kind in ("GlobalPool", "WideMean") else node.size(sizes)
    return Tensor(call.name, (Piece.of(Sum.of(node, operator.step)),), size)


HANDLERS = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "AveragePool": reductions.average_pool,
    "MaxPool": reductions.max_pool,
    "Pad": pad,
    "Resize": interpolate,
    "Concat": concat,
    "Exact": exact,
}
