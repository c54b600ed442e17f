"""Reads the float operators that mix pixels or channels: convolutions, pools, padding and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..graph import GlobalPool, MaxPool, Node, Term, Window
from ..graph.resampling import Border, Resize
from ..qonnx_io import moves, windows
from ..qonnx_io.calls import Call
from . import layouts
from .folding import Folding
from .values import CUT_HERE, Moved, Value


def _biased(folding: Folding, call: Call, layer: Node, factor: float = 1) -> Node:
    return folding.offset(layer, call.constant(2, np.zeros(1)).ravel() * factor)


def conv(folding: Folding, call: Call, name: str) -> Value:
    source, weight, groups = call.inputs[0], call.constant(1), call.attributes.get("group", 1)
    window = windows.window_of(call, weight.shape[2:])
    if groups == len(weight) == source.shape[1]:
        term = Term(source.node, weight, window, depthwise=True)
    else:
        term = Term(source.node, windows.ungrouped(weight, groups), window)
    layer = _biased(folding, call, folding.convolved(name, term, weight.size))
    return Value(layer, (1, layer.channels, *window.output_size(source.shape[2:])))


def conv_transpose(folding: Folding, call: Call, name: str) -> Value:
    stored = call.constant(1)
    weight, window, side, (rows, columns) = windows.untransposed(call, stored)
    layer = folding.convolved(name, Term(call.inputs[0].node, weight, window), stored.size)
    node = _biased(folding, call, folding.picked(layer, np.arange(len(weight)), side))
    if rows or columns:
        node = Border(**node.like(name), before=(0, 0), after=(-rows, -columns))
    return folding.value(node)


def matrix_product(folding: Folding, call: Call, name: str) -> Value:
    """On a flattened map, it is a convolution whose kernel is the whole map."""
    source, weight, attributes = call.inputs[0], call.constant(1), call.attributes
    on_vector = not isinstance(source, np.ndarray) and source.shape[:-1] == (1,)
    if not on_vector or weight.ndim != 2 or attributes.get("transA"):
        raise call.refusal("it is not a plain layer on one vector", f"use a 1×1 convolution, or {CUT_HERE}")
    weight = (weight if attributes.get("transB") else weight.T) * np.float32(attributes.get("alpha", 1))
    if weight.shape[1] != source.shape[1]:
        raise call.refusal("its weights are for another size of frame", "export the network at a fixed size")
    indices = layouts.as_moved(folding, source).indices
    kernel = moves.unflattened(weight, indices, folding.value(source.node).shape)
    layer = folding.convolved(name, Term(source.node, kernel, Window(folding.size(source.node))), weight.size)
    return Value(_biased(folding, call, layer, attributes.get("beta", 1)), (1, len(weight)))


def along_channels(folding: Folding, call: Call, name: str) -> Value | Moved:
    """A 1-D convolution of a pooled vector, as in ECA. Its matrix is its answer to each channel alone."""
    source, weight = layouts.as_moved(folding, call.inputs[0]), call.constant(1)
    channels = np.arange(-1, source.node.channels)  # first none, for the bias
    probes = (source.indices == channels[:, None, None]).astype(np.float32)
    (answers,) = call.evaluate([probes, weight, call.constant(2)])
    bias, *columns = answers.reshape(len(probes), -1)
    term = Term(source.node, (np.array(columns) - bias).T[..., None, None])
    layer = folding.offset(folding.convolved(name, term, bias.size * weight[0].size), bias)
    indices = moves.own_indices((1, *answers.shape[1:]))
    return layouts.recognised(folding, name, Moved(call.name, folding.value(layer), indices, None))


def concat(folding: Folding, call: Call, name: str) -> Value:
    shape = call.inputs[0].shape
    if call.attributes["axis"] % len(shape) != 1 or not all(isinstance(each, Value) for each in call.inputs):
        raise call.refusal("it does not join the channels of maps", f"concatenate on dim=1, or {CUT_HERE}")
    node = folding.joined(name, [each.node for each in call.inputs])
    return Value(node, (1, node.channels, *shape[2:]))


def max_pool(folding: Folding, call: Call, name: str) -> Value:
    node, window = call.inputs[0].node, windows.pool_window(call)
    if windows.covers(window, folding.size(node)):
        return folding.value(GlobalPool(**node.like(name), kind="max"))
    return folding.value(folding.part_by_part(node, lambda part: MaxPool(**part.like(name), window=window)))


def average_pool(folding: Folding, call: Call, name: str) -> Value:
    node, window = call.inputs[0].node, windows.average_window(call)
    if windows.covers(window, folding.size(node)):
        return folding.value(GlobalPool(**node.like(name), kind="mean"))
    return _filtered(folding, name, node, window)


def _filtered(folding: Folding, name: str, node: Node, window: Window) -> Value:
    """The mean under a window. One of a single pixel just adds its padding."""

    def filtered(part: Node) -> Node:
        weight = np.full((part.channels, 1, *window.kernel), 1 / math.prod(window.kernel))
        return folding.convolved(name, Term(part, weight, window, True))

    return folding.value(node if window == Window() else folding.part_by_part(node, filtered))


def pad(folding: Folding, call: Call, name: str) -> Value:
    node, (border, zeros, (before, after)) = call.inputs[0].node, windows.padding(call)
    if border and border["mode"] == "wrap":
        raise call.refusal("it pads with the opposite edge", "pad with zeros, the edge or a reflection")
    if before or after:
        weight = np.eye(before + node.channels + after, node.channels, -before)
        node = folding.convolved(name, Term(node, weight[..., None, None]))
    return _filtered(folding, name, Border(**node.like(name), **border) if border else node, zeros)


def resize(folding: Folding, call: Call, name: str) -> Value:
    source, settings = call.inputs[0], windows.resizing(call)
    if settings["old"] == settings["new"] or source.node in folding.pooled:  # a point broadcasts
        return Value(source.node, (*source.shape[:2], *settings["new"]))
    return folding.value(Resize(**source.node.like(name), **settings))


HANDLERS: dict[str, Callable[[Folding, Call, str], Value]] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Concat": concat,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "Pad": pad,
    "Resize": resize,
}
