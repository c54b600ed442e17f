"""PSNR and SSIM of 8-bit pictures, as scikit-image computes them."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from .errors import UnhazeError

PEAK = 255
WINDOW = 7
STABILISERS = (0.01, 0.03)  # K1 and K2 of Wang et al. 2004
_STRIP_ROWS = 64  # scored at a time, so that a large picture needs little memory


def _check(first: np.ndarray, second: np.ndarray) -> None:
    if first.shape != second.shape or not first.dtype == second.dtype == np.uint8:
        raise UnhazeError(f"cannot compare {first.dtype} {first.shape} with {second.dtype} {second.shape}")


def psnr(first: np.ndarray, second: np.ndarray) -> float:
    """10 · log10(255² / MSE) over all channels, in dB. Equal pictures give infinity."""
    _check(first, second)
    squares = np.subtract(first, second, dtype=np.int32) ** 2
    error = int(squares.sum(dtype=np.int64))
    return 10 * math.log10(PEAK**2 * first.size / error) if error else math.inf


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """The mean over channels and over every 7×7 window, with sample covariances.

    In a picture of under seven pixels a side, the window shrinks to fit.
    """
    _check(first, second)
    height, width = (min(WINDOW, side) for side in first.shape[:2])
    count = height * width

    def window_sums(values: np.ndarray) -> np.ndarray:
        for length in (height, width):
            shifted = [values[start : len(values) - length + 1 + start] for start in range(length)]
            values = reduce(np.add, shifted).swapaxes(0, 1)
        return values

    luminance_floor = (STABILISERS[0] * PEAK * count) ** 2
    contrast_floor = (STABILISERS[1] * PEAK) ** 2 * count * max(count - 1, 1)
    total, windows = 0.0, 0
    for top in range(0, len(first) - height + 1, _STRIP_ROWS):
        x, y = (picture[top : top + _STRIP_ROWS + height - 1].astype(np.int32) for picture in (first, second))
        sum_x, sum_y = window_sums(x), window_sums(y)
        product, squares = sum_x * sum_y, sum_x**2 + sum_y**2
        covariance = count * window_sums(x * y) - product
        variances = count * window_sums(x * x + y * y) - squares
        similarity = (2 * product + luminance_floor) * (2 * covariance + contrast_floor)
        similarity /= (squares + luminance_floor) * (variances + contrast_floor)
        total, windows = total + float(similarity.sum()), windows + similarity.size
    return total / windows
