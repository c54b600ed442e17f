"""What cameras and editors do to a picture, none of which should change how it is dehazed."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from ...sizes import Size
from . import Scene
from .painting import resized

JPEG_SHARE = 0.4  # its ringing darkens a block's minimum, which would otherwise be taken for thinner haze
BARRED_LOOKS = 0.4  # share of the second looks
BAR_SHARES = {"edges": 0.27, "letterbox": 0.22, "sides": 0.29, "margin": 0.19, "circle": 0.03}
_NOISE_SIDE = 256


@cache
def _noise(size: Size) -> np.ndarray:
    """Drawn once, since fresh noise would cost more than the rest of a scene. One level is 16 codes."""
    tile = np.random.default_rng(0).normal(0, 16, (_NOISE_SIDE, _NOISE_SIDE, 3)).round().astype(np.int8)
    return np.pad(tile, ((0, size[0]), (0, size[1]), (0, 0)), "wrap")


def _saved_as_jpeg(random: Generator, picture: np.ndarray) -> np.ndarray:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(78, 98))]
    _, coded = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), quality)
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR_RGB))


def _noisy(random: Generator, picture: np.ndarray, levels: float) -> np.ndarray:
    height, width = picture.shape[:2]
    top, left = random.integers(_NOISE_SIDE, size=2)
    noise = _noise((height, width))[top : top + height, left : left + width]
    return cv2.addWeighted(picture, 1, noise, levels / 16, 0, dtype=cv2.CV_8U)


def photographed(random: Generator, picture: np.ndarray, jpeg_share: float = JPEG_SHARE) -> np.ndarray:
    """Adds sensor noise to some pictures, and JPEG's errors to some."""
    if random.random() < 0.22:
        picture = _noisy(random, picture, random.triangular(0.3, 0.3, 5))
    return _saved_as_jpeg(random, picture) if random.random() < jpeg_share else picture


def with_faults(random: Generator, scene: Scene, jpeg_share: float = JPEG_SHARE) -> Scene:
    """The hazy picture is `photographed`. One with no haze is still to be left as it is."""
    hazy = photographed(random, scene.hazy, jpeg_share)
    return replace(scene, hazy=hazy, clear=hazy if scene.hazy is scene.clear else scene.clear)


def enlarged(scene: Scene, size: Size) -> Scene:
    hazy, clear = (
        cv2.resize(each, size[::-1], interpolation=cv2.INTER_CUBIC) for each in (scene.hazy, scene.clear)
    )
    return replace(scene, hazy=hazy, clear=clear)


def _inside(random: Generator, size: Size) -> np.ndarray:
    """1 within thin edges, a letterbox, side bars, a margin all round, or a fisheye's circle."""
    height, width = size
    inside = np.ones(size, np.uint8)
    kind = random.choice(list(BAR_SHARES), p=list(BAR_SHARES.values()))
    if kind == "circle":
        radius = int(max(size) * random.uniform(0.4, 0.58))
        return cv2.circle(0 * inside, (width // 2, height // 2), radius, (1,), cv2.FILLED)
    step = 1
    if kind == "edges":
        bars = random.choice([1, 1, 2, 3]) * (random.random(4) < random.choice([0.4, 1]))
        step = int(random.choice([1, 1, 3]))  # a dotted edge stands for one thinner than these pixels
    else:
        widest = random.uniform(0.01, {"letterbox": 0.25, "sides": 0.36, "margin": 0.18}[kind])
        shares = widest * (random.uniform(0, 1, 4) if random.random() < 0.25 else np.ones(4))
        bars = shares * np.repeat([height * (kind != "sides"), width * (kind != "letterbox")], 2)
    top, bottom, left, right = bars.astype(int)
    inside[:top, ::step] = inside[height - bottom :, ::step] = 0
    inside[::step, :left] = inside[::step, width - right :] = 0
    return inside


def barred(random: Generator, scene: Scene) -> Scene:
    return _behind_bars(random, scene, _inside(random, scene.hazy.shape[:2]))


def _behind_bars(random: Generator, scene: Scene, inside: np.ndarray) -> Scene:
    """Bars are to stay as they are. Most are black, and a few are video's black of 16."""
    level = 0 if random.random() < 0.85 else int(random.integers(1, 18))
    hazy, clear = (cv2.copyTo(each, inside, np.full_like(each, level)) for each in (scene.hazy, scene.clear))
    return replace(scene, hazy=hazy, clear=clear, inside=inside)


def barred_and_reduced(random: Generator, scene: Scene) -> Scene:
    """As a network sees bars at its working size: their innermost pixels are partly picture."""
    behind = barred(random, scene)
    if behind.inside is None or random.random() < 0.35:
        return behind
    mixed, share = cv2.dilate(behind.inside, np.ones((3, 3), np.uint8)), random.uniform(0.2, 0.95)
    hazy, clear = (
        cv2.copyTo(cv2.addWeighted(picture, share, bars, 1 - share, 0), mixed, bars.copy())
        for picture, bars in ((scene.hazy, behind.hazy), (scene.clear, behind.clear))
    )
    return replace(behind, hazy=hazy, clear=clear)


def _fitted(layer: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Resized to the room between the bars, where it gets fewer of the grid's points."""
    left, top, width, height = cv2.boundingRect(inside)
    bottom, right = inside.shape[0] - top - height, inside.shape[1] - left - width
    return cv2.copyMakeBorder(resized(layer, (height, width)), top, bottom, left, right, cv2.BORDER_REPLICATE)


def second_look(random: Generator, scene: Scene) -> Scene:
    """The scene a moment later in a pan, a little closer, softer, saved again or between bars."""
    size = scene.hazy.shape[:2]
    cut = random.uniform(0.01, 0.03 if random.random() < 0.6 else 0.12) * np.array(size)
    (top, left), (height, width) = (cut * random.random(2)).round().astype(int), (size - cut).astype(int)
    softer = random.random() < 0.25  # as a smaller copy's blocks are
    inside = _inside(random, size) if random.random() < BARRED_LOOKS else None

    def panned(layer: np.ndarray) -> np.ndarray:
        layer = layer[top : top + height, left : left + width]
        layer = resized(layer, size) if inside is None else _fitted(layer, inside)
        return cv2.blur(layer, (2, 2)) if softer else layer

    hazy, depth = panned(scene.hazy), None if scene.depth is None else panned(scene.depth)
    if random.random() < 0.15:
        hazy = _noisy(random, hazy, random.uniform(2, 5))
    clear = hazy if scene.hazy is scene.clear else panned(scene.clear)
    scene = with_faults(random, Scene(hazy, clear, depth, scene.airlight))
    return scene if inside is None else _behind_bars(random, scene, inside)
