"""what black edges and a threefold enlargement cost each model. `PAIRS` may name a folder to score on"""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

from unhaze import Dehazer, model_store
from unhaze.metrics import psnr
from unhaze.nets import exact
from unhaze.training import datasets, recipe
from unhaze.training.batches import as_tensor
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .robustness import BARS, within_bars

WORKING_SIZE, TYPICAL_SCORE = recipe.load("g2d").options["working_size"], 29

Pair = tuple[np.ndarray, np.ndarray]  # hazy and clear


def _enlarged(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    return np.asarray(Image.fromarray(picture).resize((3 * width, 3 * height), Image.Resampling.BICUBIC))


def _ceiling(pairs: Sequence[Pair]) -> Figure:
    """The score of a perfect network at the working size, with the detail that `Restore` gives it."""
    reduce, restore = exact.Reduce(WORKING_SIZE).eval(), exact.Restore(WORKING_SIZE).eval()
    errors = []
    for pair in pairs:
        hazy, clear = (as_tensor(np.array([picture])) for picture in pair)
        errors.append(float((restore(hazy, reduce(hazy), reduce(clear)) - clear).square().mean()))
    cost = 10 * math.log10(1 + fmean(errors) * 10 ** (TYPICAL_SCORE / 10))
    return Figure(f"cost of restoring the detail, to {TYPICAL_SCORE} dB", cost, "dB", "measured")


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
    yield _ceiling(pairs)
    for model in model_store.shipped():
        yield from _costs(model, pairs)
