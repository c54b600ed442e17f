"""The FFT convolution in fixed point."""

from __future__ import annotations

import numpy as np

from .graph import Size

# The filter is stored at these frequencies, in cycles a picture, so that it means the same at any size.
# It is linear between them and level beyond. Rows take the negative ones too.
KNOTS = np.array([0, 1, 3, 8])
GRID = (2 * len(KNOTS) - 1, len(KNOTS))
INTERPOLATION_ONE = 10  # every gap between knots divides it


def interpolation(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights, frequencies × knots, that take the stored filter to a frame's half spectrum."""

    def weights(frequencies: np.ndarray, knots: np.ndarray) -> np.ndarray:
        hats = [np.interp(frequencies, knots, peak) for peak in np.eye(len(knots)) * INTERPOLATION_ONE]
        return np.rint(hats).T.astype(np.int64)

    height, width = size
    rows = (np.arange(height) + height // 2) % height - height // 2
    return weights(rows, np.union1d(-KNOTS, KNOTS)), weights(np.arange(width // 2 + 1), KNOTS)


def quantise_knots(knots: np.ndarray) -> tuple[np.ndarray, int]:
    """A float filter as 16-bit integers and the exponent of their step."""
    exponent = int(np.frexp(np.abs(knots).max())[1]) - 14
    return np.rint(np.ldexp(knots, -exponent)).astype(np.int16), exponent
