"""what black edges and a threefold enlargement cost each model. `PAIRS` may name a folder to score on"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

from unhaze import Dehazer, model_store
from unhaze.metrics import psnr
from unhaze.training import datasets
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .robustness import BARS, within_bars

Pair = tuple[np.ndarray, np.ndarray]  # hazy and clear


def _enlarged(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    return np.asarray(Image.fromarray(picture).resize((3 * width, 3 * height), Image.Resampling.BICUBIC))


def _costs(model: str, pairs: Sequence[Pair]) -> Iterator[Figure]:
    dehaze = Dehazer(model)
    plain = fmean(psnr(dehaze(hazy), clear) for hazy, clear in pairs)
    yield Figure(f"{model}, mean PSNR of {len(pairs)}", plain, "dB", "measured")
    enlarged = fmean(psnr(dehaze(_enlarged(hazy)), _enlarged(clear)) for hazy, clear in pairs)
    yield Figure("  cost of enlarging three times", plain - enlarged, "dB", "measured", -0.7, 0.7)
    for name, widths in BARS.items():
        barred = fmean(psnr(within_bars(dehaze, hazy, widths), clear) for hazy, clear in pairs)
        yield Figure(f"  cost to the interior of {name}", plain - barred, "dB", "measured", at_most=1)


def figures(full: bool) -> Iterator[Figure]:
    folder = os.environ.get("PAIRS")
    pairs = [pair.read() for pair in datasets.pairs(Path(folder))] if folder else [hazy_scene()]
    for model in model_store.shipped():
        yield from _costs(model, pairs)
