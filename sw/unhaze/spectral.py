"""The FFT convolution in fixed point, as matrix products that the core runs like any 1×1 layer.

With the filter written as `1 + change`, the result is `x + irfft2(change · rfft2(x))`. The input
passes unharmed, and only the change picks up the rounding of twiddles and spectra.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .errors import UnsupportedError
from .graph import ACCUMULATOR_BITS, Composite, Constant, Linear, Node, Size, Term, Transpose

# The filter is stored at these frequencies, in cycles a picture, so that it means the same at any size.
# It is linear between them and level beyond. Rows take the negative ones too.
KNOTS = np.array([0, 1, 3, 8])
GRID = (2 * len(KNOTS) - 1, len(KNOTS))
INTERPOLATION_ONE = 10  # every gap between knots divides it

TWIDDLE_PEAK = 900  # the most that the array takes in two passes
GATE_PEAK = 127
INPUT_PEAK = 128
WIDE_PEAK = 1 << 15
MAX_SIDE = 2048


def _frequencies(size: Size) -> tuple[np.ndarray, np.ndarray]:
    height, width = size
    return (np.arange(height) + height // 2) % height - height // 2, np.arange(width // 2 + 1)


def _hats(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def weights(frequencies: np.ndarray, knots: np.ndarray) -> np.ndarray:
        hats = [np.interp(frequencies, knots, peak) for peak in np.eye(len(knots)) * INTERPOLATION_ONE]
        return np.rint(hats).T.astype(np.int64)

    return weights(rows, np.union1d(-KNOTS, KNOTS)), weights(columns, KNOTS)


def interpolation(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights, frequencies × knots, that take the stored filter to a frame's half spectrum."""
    return _hats(*_frequencies(size))


def quantise_knots(knots: np.ndarray) -> tuple[np.ndarray, int]:
    """A float filter as 16-bit integers and the exponent of their step."""
    exponent = int(np.frexp(np.abs(knots).max())[1]) - 14
    return np.rint(np.ldexp(knots, -exponent)).astype(np.int16), exponent


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SpectralFilter(Composite):
    """`(x + irfft2(knots · 2^exponent · rfft2(x))) / 2^shift`, to within its rounding. `x` is int8."""

    source: Node
    knots: np.ndarray  # real and imaginary × channels × GRID
    exponent: int
    shift: int

    def expand(self, sizes: dict[Node, Size]) -> Node:
        raise NotImplementedError
