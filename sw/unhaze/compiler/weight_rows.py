"""Passes as rows of the weight memory."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..program import isa
from ..program.isa import LANES, OUTPUTS
from .blocks import Read
from .operations import Convolution
from .passes import Pass

ADDRESS_MASK = (1 << isa.ADDRESS_BITS) - 1


class Encoder:
    """For one convolution in one group. `source` and `target` give the offsets in the scratchpad."""

    def __init__(
        self, operation: Convolution, source: Callable[[Read], int], target: Callable[[Pass], int]
    ) -> None:
        self.operation, self.source, self.target = operation, source, target
        self._step = cache(self._step_control)  # passes make much the same reads

    def rows(self, passes: list[Pass]) -> bytes:
        weights, controls = [], []
        for one in passes:
            reads, low, high, *settings = zip(*one.steps, strict=True)
            weights += [_header(one)[None].astype(np.int8), packed(np.array(low), np.array(high))]
            controls += [self._pass_control(one), *map(self._step, reads, *settings)]
        rows = np.zeros((len(controls), isa.weight_row_bytes(self.operation.core.bus_bytes)), np.uint8)
        rows[:, : isa.WEIGHT_BYTES] = np.concatenate(weights).reshape(len(rows), -1)
        control_bytes = np.array(controls, "<u8")[:, None].view(np.uint8)[:, : isa.CONTROL_BYTES]
        rows[:, isa.WEIGHT_BYTES : isa.WEIGHT_BYTES + isa.CONTROL_BYTES] = control_bytes
        return rows.tobytes()

    def _pass_control(self, one: Pass) -> int:
        period = self.operation.period(one, self.operation.side, self.operation.block)
        offset = self.target(one) & ADDRESS_MASK
        return isa.PASS.pack(offset=offset, steps=len(one.steps), period=period, both=one.both)

    def _step_control(
        self, read: Read, action: isa.Action, upper: bool, role: isa.Role, below: bool, hands_over: bool
    ) -> int:
        return isa.STEP.pack(
            offset=self.source(read) & ADDRESS_MASK,
            dx=read.dx,
            dy=read.dy,
            action=action,
            upper=upper,
            is_unsigned=read.is_unsigned,
            inputs=read.inputs,
            broadcast=read.broadcast,
            unpadded=read.carried or self.operation.unpadded,
            role=role,
            below=below,
            hands_over=hands_over,
        )


def packed(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A negative low weight borrows from its partner in the multiplier; doing so here saves an adder."""
    return np.concatenate([low, high - (low < 0)], axis=-1)


def _header(one: Pass) -> np.ndarray:
    bias, shift, negative_shift, factor = one.scaling
    header = np.zeros((LANES, OUTPUTS), np.int64)
    header[: isa.SHIFT_INPUT] = bias >> 8 * np.arange(isa.SHIFT_INPUT)[:, None]
    header[isa.SHIFT_INPUT], header[isa.NEGATIVE_SHIFT_INPUT] = shift, negative_shift
    header[isa.FACTOR_INPUT], header[isa.FACTOR_INPUT + 1] = factor, factor >> 8
    return header
