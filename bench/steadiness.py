"""flicker on a noisy still scene, and settling after a cut, in stream mode"""

from collections.abc import Iterator

import numpy as np

from unhaze import Dehazer
from unhaze_cli.scene import hazy_scene

from .figure import Figure

SIZE = (216, 384)  # the 1080p grid with the smallest blocks, in which noise averages out least
NOISE = 4  # levels, standard deviation
FRAMES = 12  # of each scene
SETTLED = 0.5  # mean absolute difference, in levels, from the frame dehazed on its own


def figures(full: bool) -> Iterator[Figure]:
    hazy, clear = hazy_scene(SIZE)
    random = np.random.default_rng(0)
    noisy = [np.rint(random.normal(hazy, NOISE)).clip(0, 255).astype(np.uint8) for _ in range(FRAMES)]
    other = clear[:, ::-1]
    with Dehazer("realtime", "rtl" if full else "cpu") as dehazer:
        results = np.array(list(dehazer.stream([*noisy, *[other] * FRAMES])), float)
        method, alone = "simulated" if full else "measured", dehazer(other)
    flicker = np.abs(np.diff(results[:FRAMES].mean((1, 2, 3)))).max()
    yield Figure("largest change of mean brightness between frames", flicker, "levels", method, at_most=0.5)
    unsettled = np.flatnonzero(np.abs(results[FRAMES:] - alone).mean((1, 2, 3)) > SETTLED)
    yield Figure(
        "frames unsettled after a cut from fog to clear", unsettled.max() + 1, "frames", method, at_most=10
    )
