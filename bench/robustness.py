"""how far bars, a crop, a smaller copy or JPEG move `realtime`'s result"""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from unhaze import Dehazer
from unhaze.metrics import psnr
from unhaze_cli.scene import hazy_scene

from .figure import Figure

BARS = {"a black edge of one pixel": (1, 1), "a letterbox": (80, 0), "side bars": (0, 200)}


def within_bars(dehaze: Dehazer, hazy: np.ndarray, widths: tuple[int, int]) -> np.ndarray:
    """The picture's own part of the result, when it is dehazed between black bars."""
    top, left = widths
    result = dehaze(np.pad(hazy, ((top, top), (left, left), (0, 0))))
    return result[top : top + hazy.shape[0], left : left + hazy.shape[1]]


def _halved(picture: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(picture).reduce(2))


def _cropped(picture: np.ndarray) -> np.ndarray:
    top, left = (side // 20 for side in picture.shape[:2])
    return picture[top:-top, left:-left]


def _saved_again(picture: np.ndarray) -> np.ndarray:
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(file))


def figures(full: bool) -> Iterator[Figure]:
    hazy, clear = hazy_scene()
    dehaze = Dehazer("realtime")
    plain = dehaze(hazy)
    for name, widths in BARS.items():
        cost = psnr(plain, clear) - psnr(within_bars(dehaze, hazy, widths), clear)
        yield Figure(f"cost to the interior of {name}", cost, "dB", "measured", at_most=0.7)
    for name, changed, expected in (
        ("a crop of a tenth", _cropped(hazy), _cropped(plain)),
        ("a half-size copy", _halved(hazy), _halved(plain)),
        ("JPEG at quality 90", _saved_again(hazy), plain),
    ):
        moved = float(np.abs(dehaze(changed).astype(int) - expected).mean())
        yield Figure(f"mean change of the result by {name}", moved, "levels", "measured", at_most=4)
