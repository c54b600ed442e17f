"""The pixel pipeline's arithmetic over time: what makes a video steadier than its frames dehazed alone.

Sensor noise makes the network's answer jitter, so the coefficients in use trail the network's, and
close in on them slowly. But they must not trail a real change, so the trail is bounded: loosely while
the picture is still, and to four levels wherever a block has moved or the light is changing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .pixels import FULL_STRENGTH, GAIN_SHIFT, GRID_LIMIT, STRENGTH_BITS, block_stats, correct, weakened

Network = Callable[[np.ndarray], np.ndarray]  # from block statistics to coefficients

DECAY_BITS = 4  # each frame closes a sixteenth of a gap
MOTION_LEVELS = 6  # a block has moved if a mean changes by more
DRIFT_BITS = 8  # the light is changing while its slow average is more than 1/256 away
LIGHT_BITS = (3 * 256 * GRID_LIMIT**2).bit_length()
LIVE_LAG = 2  # frames: one to pool, one to run the network


class Bounds(NamedTuple):
    """How far smoothed coefficients may trail, as the bits of a signed number."""

    gain_bits: int  # a gain of 1 is 1024
    level_bits: int  # for what a pixel at the block's mean comes out as; a level is 4


STILL = Bounds(gain_bits=10, level_bits=7)  # 1/2, and 16 levels
CHANGING = Bounds(gain_bits=7, level_bits=5)  # 1/16, and 4 levels


def light(statistics: np.ndarray) -> int:
    """The sum of all blocks' means, in which noise averages out."""
    return int(statistics[..., :3].sum())


def moved(older: np.ndarray, newer: np.ndarray) -> np.ndarray:
    """Which blocks have changed between two frames' statistics."""
    change = newer[..., :3].astype(np.int16) - older[..., :3]
    return (np.abs(change) > MOTION_LEVELS).any(axis=2)


def decayed(gap: np.ndarray) -> np.ndarray:
    """What a frame leaves of a gap. It rounds toward zero, so that the gap closes in the end."""
    return np.sign(gap) * (np.abs(gap) * ((1 << DECAY_BITS) - 1) >> DECAY_BITS)


def smoothed(previous: np.ndarray, new: np.ndarray, means: np.ndarray, changing: np.ndarray) -> np.ndarray:
    """A step from `previous` to `new`, and then as much more as each block's `Bounds` ask for.

    A gain and its offset pull against each other, so their joint effect is bounded, and the offset makes up
    for whatever the gain's own bound takes away.
    """
    gain_bits, level_bits = np.where(changing, *np.reshape([CHANGING, STILL], (2, 2, 1, 1)))[..., None]
    gain_trail, offset_trail = np.split(decayed(previous.astype(np.int32) - new), 2, axis=2)
    level_trail = _saturated(offset_trail + (gain_trail * means >> GAIN_SHIFT), level_bits)
    gain_trail = _saturated(gain_trail, gain_bits)
    offset_trail = level_trail - (gain_trail * means >> GAIN_SHIFT)
    return _saturated(new + np.concatenate([gain_trail, offset_trail], axis=2), 16)


def _saturated(values: np.ndarray, bits: np.ndarray | int) -> np.ndarray:
    limit = 1 << bits - 1
    return np.clip(values, -limit, limit - 1)


class Smoother:
    """Call it on the statistics of each frame in turn, for that frame's coefficients."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # statistics and coefficients
        self._average_light = 0

    def __call__(self, statistics: np.ndarray) -> np.ndarray:
        coefficients = self.network(statistics)
        if self._last:
            older, previous = self._last
            changing = moved(older, statistics) | self._drifting(light(statistics))
            coefficients = smoothed(previous, coefficients, statistics[..., :3], changing)
        else:
            self._average_light = light(statistics)
        self._last = statistics, coefficients
        return coefficients

    def _drifting(self, now: int) -> bool:
        """Small steps add up, so this sees a fade that is too slow to move any block."""
        trail, bound = int(decayed(np.array(self._average_light - now))), now >> DRIFT_BITS
        self._average_light = now + max(-bound, min(trail, bound))
        return abs(trail) > bound


class Stream:
    """Video in memory mode: call it on each frame in turn. Frames share one size."""

    def __init__(self, network: Network, strength: int = FULL_STRENGTH) -> None:
        self.smoother, self.strength = Smoother(network), strength

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return correct(frame, self.smoother(block_stats(frame)), self.strength)


def dimming(earlier: int, before: int, now: int) -> int:
    """From three frames' light: the 256ths of `before` that will be gone a frame after `now`.

    A fall is expected to go on only if it has come twice, so a single step is not overshot.
    """
    fall, earlier_fall = max(before - now, 0), max(earlier - before, 0)
    lost = fall + min(fall, earlier_fall)
    return FULL_STRENGTH - 1 if lost >= before else (lost << STRENGTH_BITS) // before


class LiveStream:
    """Stream mode, in which a frame leaves as it arrives: call it on each frame in turn.

    A frame gets the coefficients of the one `LIVE_LAG` before it, so the first two pass unchanged.
    Offsets take away haze, which is as bright as the light. Those of a brighter frame would turn a
    darker one black, so they shrink by the light's `dimming`.
    """

    def __init__(self, network: Network, strength: int = FULL_STRENGTH) -> None:
        self.smoother, self.strength = Smoother(network), strength
        self._waiting: deque[np.ndarray] = deque()
        self._lights = deque([0], maxlen=3)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        result = frame.copy() if len(self._waiting) < LIVE_LAG else correct(frame, self._coefficients())
        self._waiting.append(statistics := block_stats(frame))
        self._lights.append(light(statistics))
        return result

    def _coefficients(self) -> np.ndarray:
        offset_strength = self.strength - (self.strength * dimming(*self._lights) >> STRENGTH_BITS)
        strengths = np.repeat([self.strength, offset_strength], 3)
        return weakened(self.smoother(self._waiting.popleft()), strengths)
