"""The geometry of ONNX's convolutions, pools, padding and resizing. Nothing here needs a quantiser."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..graph import POINT, Window
from ..sizes import Size
from .calls import Call

LARGEST_LOCAL_POOL = 4
_ALIGNMENTS = {
    "half_pixel": "centres",
    "pytorch_half_pixel": "centres",
    "half_pixel_symmetric": "centres",
    "align_corners": "corners",
    "asymmetric": "first",
}


def pair(values: object) -> Size:
    first, second = np.asarray(values).tolist()
    return int(first), int(second)


def window_of(call: Call, kernel: object) -> Window:
    """`auto_pad` gives the padding for the size that the input has in the file."""
    attributes, shape = call.attributes, call.inputs[0].shape
    if len(shape) != 4:
        raise call.refusal("it is not two-dimensional", "use the 2d layer")
    pads = attributes.get("pads", [0] * 4)
    stride, dilation = (pair(attributes.get(name, [1, 1])) for name in ("strides", "dilations"))
    window = Window(pair(kernel), stride, dilation, pair(pads[:2]), pair(pads[2:]))
    if (mode := attributes.get("auto_pad", "")).startswith("SAME"):
        last_stride = np.subtract(shape[2:], 1) % stride + 1
        total = np.maximum([window.span(0), window.span(1)] - last_stride, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        window = replace(window, before=pair(before), after=pair(total - before))
    return window


def pool_window(call: Call) -> Window:
    """With `ceil_mode`, a last window may hang over the edge, if it starts inside. That is more padding."""
    window = window_of(call, call.attributes["kernel_shape"])
    if not call.attributes.get("ceil_mode"):
        return window
    after = [min(window.after[axis] + window.stride[axis], window.span(axis)) - 1 for axis in (0, 1)]
    return replace(window, after=pair(after))


def covers(window: Window, size: Size | None) -> bool:
    """Whether a pool is global. torch exports an adaptive pool to one pixel as a window of the map's size."""
    whole = window.kernel == size and not any(window.before) and window.output_size(window.kernel) == POINT
    return whole and max(window.kernel) > LARGEST_LOCAL_POOL


def average_window(call: Call) -> Window:
    """Refuses a pool whose windows do not all divide by their whole area."""
    window, size = window_of(call, call.attributes["kernel_shape"]), pair(call.inputs[0].shape[2:])
    uncounted = any(window.before + window.after) and not call.attributes.get("count_include_pad")
    if uncounted or pool_window(call).output_size(size) != window.output_size(size):
        problem = "it divides by less at the edges"
        raise call.refusal(problem, "use count_include_pad=True and ceil_mode=False")
    return window


def ungrouped(weight: np.ndarray, groups: int) -> np.ndarray:
    """With zeros where an output does not read an input."""
    diagonal = np.eye(groups, dtype=weight.dtype)[:, None, :, None, None, None]
    blocks = weight.reshape(groups, -1, 1, *weight.shape[1:]) * diagonal
    return blocks.reshape(len(weight), -1, *weight.shape[2:])


class Shuffled(NamedTuple):
    """A convolution, a pixel shuffle by `side`, and then `excess` rows and columns cut from the end."""

    weight: np.ndarray
    window: Window
    side: int
    excess: Size


def untransposed(call: Call, stored: np.ndarray) -> Shuffled:
    """A transposed convolution. Each place in a block of its output is an ordinary convolution."""
    given, weight = window_of(call, stored.shape[2:]), ungrouped(stored, call.attributes.get("group", 1))
    side, extra = given.stride[0], call.attributes.get("output_padding", [0, 0])
    if given.stride[1] != side or "output_shape" in call.attributes:
        raise call.refusal("it has two strides, or an output shape", "use one stride, and padding")
    phases, offsets, kernel, before, after, excess = [], [], [], [], [], []
    for axis in (0, 1):
        # The output has `growth` more pixels than one block for each of the input's.
        growth = given.span(axis) + extra[axis] - given.before[axis] - given.after[axis] - side
        more_blocks = -(-growth // side)
        # Each tap writes one phase of the block that lies `ahead` of its input pixel.
        ahead, phase = np.divmod(
            np.arange(given.kernel[axis]) * given.dilation[axis] - given.before[axis], side
        )
        before.append(max(int(ahead.max()), 0))
        after.append(max(more_blocks - int(ahead.min()), 0))
        kernel.append(before[axis] + after[axis] + 1 - more_blocks)
        excess.append(more_blocks * side - growth)
        phases.append(phase.tolist())
        offsets.append((before[axis] - ahead).tolist())
    spread = np.zeros((weight.shape[1], side, side, len(weight), *kernel), weight.dtype)
    for y, x in np.ndindex(given.kernel):
        spread[:, phases[0][y], phases[1][x], :, offsets[0][y], offsets[1][x]] = weight[:, :, y, x].T
    window = Window(pair(kernel), before=pair(before), after=pair(after))
    return Shuffled(spread.reshape(-1, *spread.shape[3:]), window, side, pair(excess))


class Padding(NamedTuple):
    border: dict[str, Any] | None  # the settings of a `Border`, if it needs one
    zeros: Window  # which it adds after that
    channels: Size  # of zeros, before the others and after


def padding(call: Call) -> Padding:
    rank, widths = len(call.inputs[0].shape), np.zeros((2, 4), int)
    widths[:, call.constant(3, np.arange(rank)) % rank] = call.constant(1).reshape(2, -1)
    mode = call.attributes.get("mode", "constant")
    zeros = widths.clip(0) * (mode == "constant")
    if zeros[:, 0].any() or (widths - zeros)[:, :2].any() or (zeros.any() and np.any(call.constant(2, 0))):
        problem = "it pads with a number other than zero, or is not on the sides"
        raise call.refusal(problem, "pad the sides, with zeros, their edges or a reflection")
    before, after = (widths - zeros)[:, 2:]
    border = {"before": pair(before), "after": pair(after), "mode": mode.replace("constant", "edge")}
    window = Window(before=pair(zeros[0, 2:]), after=pair(zeros[1, 2:]))
    return Padding(border if before.any() or after.any() else None, window, pair(zeros[:, 1]))


def resizing(call: Call) -> dict[str, Any]:
    """A Resize node as the settings of the integer graph's."""
    shape, attributes = np.array(call.inputs[0].shape), call.attributes
    axes, wanted = attributes.get("axes", slice(None)), shape.copy()
    sizes = call.constant(3, np.zeros(0))
    wanted[axes] = sizes if sizes.size else np.floor(shape[axes] * call.constant(2))
    aligned = _ALIGNMENTS.get(attributes.get("coordinate_transformation_mode", "half_pixel"))
    if len(shape) != 4 or (wanted != shape)[:2].any() or not aligned or attributes.get("antialias"):
        problem = "it does more than interpolate between pixels"
        raise call.refusal(problem, "resize only height and width, with no antialiasing")
    mode = attributes.get("mode", "nearest")
    return {"old": pair(shape[2:]), "new": pair(wanted[2:]), "mode": mode, "aligned": aligned}


def whole_factor(old: Size, new: Size) -> int | None:
    """By which both sides grow, if they do."""
    factor = new[0] // old[0]
    return factor if new == (factor * old[0], factor * old[1]) else None
