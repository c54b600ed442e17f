"""video that follows the light and is steady, by the golden model. `FOG` may name a folder of photos"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from unhaze import Dehazer, pictures, smoothing
from unhaze.runtime.backend import Options
from unhaze.runtime.cpu import CpuBackend
from unhaze_cli.scene import hazy_scene

from .figure import Figure

SIZE = (216, 384)  # the 1080p grid with the smallest blocks, in which noise averages out least
WIDE_SIZE = (256, 504)
NOISE = 4  # levels, standard deviation, in the still scene
RATE = 30  # frames a second
BLACK, LIT = 10, 20  # a pixel has turned black if it goes below the one from at least the other


def figures(full: bool) -> Iterator[Figure]:
    dehazer, random = Dehazer("realtime"), np.random.default_rng(0)
    hazy, clear = hazy_scene(SIZE)

    def filmed(scenes: Iterable[np.ndarray], noise: float = 1) -> list[np.ndarray]:
        return [np.rint(random.normal(scene, noise)).clip(0, 255).astype(np.uint8) for scene in scenes]

    def ramp(seconds: float) -> np.ndarray:
        return np.linspace(0, 1, round(seconds * RATE))

    fade = filmed(hazy * (1 - gone) for gone in [0, 0, 0, *ramp(2)])
    changes = {
        "a fade of two seconds": fade,
        "a fade in, of half a second": filmed(hazy * light for light in ramp(0.5)),
        "a slow fade, by a tenth in four seconds": filmed(hazy * (1 - gone / 10) for gone in ramp(4)),
        "an exposure change and back": filmed(hazy * light for light in np.repeat([1, 0.6, 1], 6)),
        "a cut from fog to clear": filmed([hazy] * 6 + [clear[:, ::-1]] * 6),
        "a cut that keeps the brightness": filmed([hazy] * 6 + [hazy[::-1, ::-1]] * 6),
        "fog that lifts in two seconds": filmed(hazy * (1 - gone) + clear * gone for gone in ramp(2)),
    }
    for what, frames in changes.items():
        pairs = zip(dehazer.stream(frames), map(dehazer, frames), strict=True)
        worst = max(np.abs(smoothed.astype(np.int16) - alone).mean() for smoothed, alone in pairs)
        yield Figure(f"{what}: from frames alone", worst, "levels", "measured", at_most=5)

    scenes = _wide_scenes()
    stills = (filmed([_view(scene, 0, 0)] * RATE, NOISE) for scene in scenes)
    yield _jump("noisy still scenes", dehazer, stills, at_most=0.5)
    for down, across in ((0, 1), (0, 4), (1, 2)):
        pans = ([_view(scene, down * step, across * step) for step in range(RATE)] for scene in scenes)
        even_pans = (pan for pan in pans if _largest_jump(pan) < 1)
        yield _jump(f"pans by {across}, {down} pixels a frame", dehazer, even_pans, at_most=3)

    core = CpuBackend(dehazer.backend.executable.core, Options())
    live = smoothing.LiveStream(lambda grid: core.execute(grid, 1.0).picture)
    alone = f"frames alone: {_turned_black(fade, map(dehazer, fade)):.1f}"
    black = _turned_black(fade, map(live, fade))
    yield Figure("live fade: worst frame's pixels turned black", black, "%", "measured", None, 5, alone)


def _wide_scenes() -> list[np.ndarray]:
    """The demo's picture and the photos, with room to pan."""
    photos = pictures.listed(Path(os.environ["FOG"])) if "FOG" in os.environ else []
    wide = (Image.fromarray(pictures.read(path).rgb).resize(WIDE_SIZE[::-1]) for path in photos)
    return [hazy_scene(WIDE_SIZE)[0], *map(np.asarray, wide)]


def _view(scene: np.ndarray, top: int, left: int) -> np.ndarray:
    return scene[top : top + SIZE[0], left : left + SIZE[1]]


def _jump(what: str, dehazer: Dehazer, videos: Iterable[list[np.ndarray]], at_most: float) -> Figure:
    jumps = [(_largest_jump(dehazer.stream(video)), _largest_jump(map(dehazer, video))) for video in videos]
    jump, alone = np.max(jumps, 0)
    what = f"{what}: the largest jump of brightness in {len(jumps)}"
    return Figure(what, jump, "levels", "measured", None, at_most, f"frames alone: {alone:.2f}")


def _largest_jump(frames: Iterable[np.ndarray]) -> float:
    return np.abs(np.diff([frame.mean() for frame in frames])).max()


def _turned_black(frames: list[np.ndarray], results: Iterable[np.ndarray]) -> float:
    pairs = zip(frames, results, strict=True)
    return 100 * max(((after.mean(2) < BLACK) & (before.mean(2) >= LIT)).mean() for before, after in pairs)
