"""The dark channel prior (He, Sun and Tang 2009) with their guided filter: TEM's teacher and our baseline."""

from __future__ import annotations

from functools import reduce

import numpy as np
from PIL import Image

PATCH = 15
KEPT_HAZE = 0.05  # 1 − ω
BRIGHTEST = 0.001  # the share of the dark channel that the airlight is taken from
GUIDE_RADIUS = 40
GUIDE_EPSILON = 1e-3
LEAST_TRANSMISSION = 0.1
_BILINEAR = Image.BILINEAR  # type: ignore[attr-defined]  # a board's Pillow 9.0 has no Image.Resampling
_SUBSAMPLING = 4  # the fast guided filter (He and Sun 2015) fits its linear model on a smaller picture


def _eroded(plane: np.ndarray) -> np.ndarray:
    """The minimum over each patch, by windows that double in length."""
    plane = np.pad(plane, PATCH // 2, "edge")
    for _ in range(2):
        length = 1
        while length < PATCH:
            reach = min(length, PATCH - length)
            earlier, later = plane[:-reach], plane[reach:]
            plane, length = np.minimum(earlier, later), length + reach
        plane = plane.T
    return plane


def dark_channel(picture: np.ndarray) -> np.ndarray:
    return _eroded(reduce(np.minimum, picture.transpose(2, 0, 1)))  # far faster than `min(2)`


def airlight(picture: np.ndarray) -> np.ndarray:
    """The mean colour, in levels, where the dark channel is brightest."""
    dark = dark_channel(picture)
    brighter = np.bincount(dark.ravel(), minlength=256)[::-1].cumsum()
    threshold = 255 - int(np.searchsorted(brighter, BRIGHTEST * dark.size))
    return np.maximum(picture[dark >= threshold].mean(0), 1).astype(np.float32)


def _box_mean(plane: np.ndarray, radius: int) -> np.ndarray:
    for _ in range(2):
        sums = np.pad(plane.cumsum(0, np.float64), ((1, 0), (0, 0)))
        first, last = (
            np.clip(np.arange(len(plane)) + shift, 0, len(plane)) for shift in (-radius, radius + 1)
        )
        plane = ((sums[last] - sums[first]) / (last - first)[:, None]).T
    return plane


def guided_filter(guide: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Smooths `plane`, but keeps the edges that `guide` has."""
    radius = GUIDE_RADIUS // _SUBSAMPLING
    small_guide, small = (each[::_SUBSAMPLING, ::_SUBSAMPLING] for each in (guide, plane))
    guide_mean, mean = _box_mean(small_guide, radius), _box_mean(small, radius)
    covariance = _box_mean(small_guide * small, radius) - guide_mean * mean
    slope = covariance / (_box_mean(small_guide**2, radius) - guide_mean**2 + GUIDE_EPSILON)
    slope, intercept = (
        np.asarray(
            Image.fromarray(_box_mean(each, radius).astype(np.float32)).resize(guide.shape[::-1], _BILINEAR)
        )
        for each in (slope, mean - slope * guide_mean)
    )
    return slope * guide + intercept


def _transmission(picture: np.ndarray, light: np.ndarray) -> np.ndarray:
    red, green, blue = planes = picture.transpose(2, 0, 1).astype(np.float32, order="C")
    rough = 1 - (1 - KEPT_HAZE) * dark_channel((planes / light[:, None, None]).transpose(1, 2, 0))
    return guided_filter((0.299 * red + 0.587 * green + 0.114 * blue) / 255, rough).clip(0, 1)


def transmission(picture: np.ndarray) -> np.ndarray:
    """H×W float32 in 0..1, from H×W×3 uint8."""
    return _transmission(picture, airlight(picture))


def dehaze(picture: np.ndarray) -> np.ndarray:
    """H×W×3 uint8 in and out."""
    light = airlight(picture)
    kept = np.maximum(_transmission(picture, light), LEAST_TRANSMISSION)[..., None]
    return np.rint((picture - light) / kept + light).clip(0, 255).astype(np.uint8)
