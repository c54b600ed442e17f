"""Passes as rows of the weight memory."""

from collections.abc import Callable

import numpy as np

from .. import isa
from ..isa import LANES, OUTPUTS
from .lowering import Convolution
from .steps import Pass, Step


def encode(
    operation: Convolution, passes: list[Pass], source: Callable[[Step], int], target: Callable[[Pass], int]
) -> bytes:
    """`source` and `target` give the offsets in the scratchpad."""
    address_mask = (1 << isa.ADDRESS_BITS) - 1
    weights, controls = [], []
    for one in passes:
        weights += [_header(one)[None], packed(np.stack([step.weights for step in one.steps]))]
        offset, period = target(one) & address_mask, operation.period(one)
        controls.append(isa.PASS.pack(offset=offset, steps=len(one.steps), period=period, both=one.both))
        controls += [
            isa.STEP.pack(
                offset=source(step) & address_mask,
                dx=step.dx,
                dy=step.dy,
                action=step.action,
                upper=step.upper,
                is_unsigned=step.is_unsigned,
                depthwise=step.depthwise,
                broadcast=step.broadcast,
            )
            for step in one.steps
        ]
    rows = np.zeros((len(controls), isa.weight_row_bytes(operation.core.bus_bytes)), np.uint8)
    rows[:, : isa.WEIGHT_BYTES] = np.concatenate(weights).reshape(len(rows), -1)
    control_bytes = np.array(controls, "<u8")[:, None].view(np.uint8)[:, : isa.CONTROL_BYTES]
    rows[:, isa.WEIGHT_BYTES : isa.WEIGHT_BYTES + isa.CONTROL_BYTES] = control_bytes
    return rows.tobytes()


def packed(weights: np.ndarray) -> np.ndarray:
    """A negative low weight borrows from its partner in the multiplier; doing so here saves an adder."""
    low, high = weights[..., :LANES], weights[..., LANES:]
    return np.concatenate([low, high - (low < 0)], axis=-1)


def _header(one: Pass) -> np.ndarray:
    header = np.zeros((LANES, OUTPUTS), np.int64)
    header[: isa.SHIFT_INPUT] = one.bias >> 8 * np.arange(isa.SHIFT_INPUT)[:, None]
    header[isa.SHIFT_INPUT], header[isa.NEGATIVE_SHIFT_INPUT] = one.shift, one.negative_shift
    return header
