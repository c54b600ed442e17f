"""Frames as beats on the simulated video ports, with a camera's or a display's timing."""

from typing import NamedTuple

import numpy as np

from unhaze.graph import Size
from unhaze.isa import ceil_div

from .device import BEAT


class Timing(NamedTuple):
    """In fabric cycles. A line's beats are spread over `active`, and the rest is blanking."""

    active: float
    line: float
    frame: float


def to_beats(frame: np.ndarray, lanes: int, timing: Timing | None = None, start: int = 0) -> np.ndarray:
    """Lines × beats. With no `timing` they come as fast as they are taken, as from a DMA engine."""
    height, width = frame.shape[:2]
    beats = np.zeros((height, ceil_div(width, lanes)), BEAT)
    whole = np.pad(frame, ((0, 0), (0, -width % lanes), (0, 0)))
    beats["data"][..., : 3 * lanes] = whole.reshape(*beats.shape, -1)
    beats["first"][0, 0] = beats["last"][:, -1] = True
    if timing:
        along = np.arange(beats.shape[1]) * timing.active / beats.shape[1]
        beats["cycle"] = start + np.add.outer(np.arange(height) * timing.line, along)
    return beats


def to_frame(beats: np.ndarray, size: Size, lanes: int) -> np.ndarray:
    """Raises ValueError unless `beats` are exactly one well-marked frame."""
    beats = beats.reshape(size[0], ceil_div(size[1], lanes))
    starts, ends = beats["first"], beats["last"]
    if not (starts[0, 0] and starts.sum() == 1 and ends[:, -1].all() and ends.sum() == size[0]):
        raise ValueError("TUSER or TLAST is out of place")
    return beats["data"][..., : 3 * lanes].reshape(size[0], -1, 3)[:, : size[1]]
