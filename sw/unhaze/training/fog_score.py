"""Scores for dehazed photos of real fog, which have no ground truth.

FADE (Choi, You and Bovik 2015) measures visible fog. Darkening, false colour and blotches lower it too, so
each of those is measured beside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np
import pyfade
from scipy import ndimage

from ..errors import UnhazeError

FADE_PATCH = 8  # pixels a side
LEFT_FOGGY = 0.7  # a photo that keeps more than this share of its FADE
BLACK, VISIBLE = 10, 20  # levels
NEIGHBOURHOOD = 15  # pixels a side, over which fog is thick or a sky is even
LEAST_SKY = 0.02  # share of the picture


def fade(picture: np.ndarray) -> float:
    """About 0.4 for a clear photo, and 3 for thick fog. It is undefined for a blank one, which gets 0."""
    if min(picture.shape[:2]) < 2 * FADE_PATCH:
        raise UnhazeError(f"fog cannot be measured in a picture of under {2 * FADE_PATCH} pixels a side")
    return float(np.nan_to_num(pyfade.fade(picture)))


def _tint(foggy: np.ndarray, change: np.ndarray) -> float:
    """By how many levels the thickest fog's colour has moved."""
    veil = ndimage.uniform_filter(foggy.min(2).astype(float), NEIGHBOURHOOD)
    in_thickest = change[veil >= np.percentile(veil, 90)]
    return float(np.abs(in_thickest - in_thickest.mean(1, keepdims=True)).mean())


def _blotch(grey: np.ndarray, grey_change: np.ndarray) -> float:
    """How many levels of unevenness an even sky has gained."""
    soft = ndimage.gaussian_filter(grey, 2)
    even = ndimage.maximum_filter(soft, NEIGHBOURHOOD) - ndimage.minimum_filter(soft, NEIGHBOURHOOD) < 4
    sky = even & (soft > 0.85 * np.percentile(soft, 95))
    return float(ndimage.gaussian_filter(grey_change, 2)[sky].std()) if sky.mean() > LEAST_SKY else 0.0


def scores(foggy: np.ndarray, results: Iterable[np.ndarray]) -> Iterator[dict[str, float]]:
    """Of each result that was made of one photo. All are H×W×3 uint8."""
    fade_in, grey = fade(foggy), foggy.mean(2)
    for result in results:
        if result.shape != foggy.shape:
            raise UnhazeError("the model changes a picture's size, so its result cannot be compared with it")
        result_grey = result.mean(2)
        yield {
            "fade_in": fade_in,
            "fade": fade_in if result is foggy else fade(result),
            "brightness": float(result_grey.mean() / grey.mean()) if grey.any() else 1.0,
            "crushed": float(np.mean((grey >= VISIBLE) & (result_grey < BLACK))),
            "tint": _tint(foggy, np.subtract(result, foggy, dtype=np.int16)),
            "blotch": _blotch(grey, result_grey - grey),
        }


def summary(photos: Sequence[dict[str, float]]) -> dict[str, float]:
    """Means of the photos' scores, the share that are `left` foggy, and the `darkest` one's brightness."""
    means = {key: fmean(each[key] for each in photos) for key in photos[0] if key != "brightness"}
    return {
        **means,
        "left": fmean(each["fade"] > LEFT_FOGGY * each["fade_in"] for each in photos),
        "darkest": min(each["brightness"] for each in photos),
    }
