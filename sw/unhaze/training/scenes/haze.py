"""Made-up haze, light enough for the clear picture to be recovered from it."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from ...sizes import Size
from . import Scene
from .painting import SKY_SIZE, blend, clouds, downward, flat, in_levels, recoloured, resized, tint, toned

# The share of outdoor scenes that are dim and evenly veiled. They look much like real fog, which the teacher
# treats more mildly, so second looks at them keep a network from jumping between the two answers.
DULL = 0.1


def veiled(clear: np.ndarray, depth: np.ndarray, airlight: np.ndarray) -> Scene:
    """The atmospheric scattering model: hazy = clear · t + airlight · (1 − t), with t = exp(−depth)."""
    return Scene(blend(clear, flat(airlight, depth.shape), np.exp(-depth)), clear, depth, airlight)


def haze_free(random: Generator, clear: np.ndarray) -> Scene:
    """A picture to be left alone. Some are taken at night, and a few are blank."""
    kind = random.random()
    if kind < 0.27:
        clear = toned(clear, np.exp(random.uniform(-2.3, -0.3)) * tint(random, 0.1), random.uniform(0.8, 2))
    elif kind < 0.32:
        clear = flat(random.uniform(-0.3, 1.3) * tint(random, 0.02), clear.shape[:2])
    return Scene(clear, clear, np.zeros(clear.shape[:2], np.float32))


def indoor(random: Generator, clear: np.ndarray, distance: np.ndarray) -> Scene:
    """Haze over true distances, scaled to at most 1, in and around the ranges of RESIDE's indoor sets."""
    clear = toned(clear, random.uniform(0.95, 1.08) * tint(random, 0.025), np.exp(random.normal(0, 0.06)))
    if random.random() < 0.06:
        return haze_free(random, clear)
    airlight = np.ones(3) if random.random() < 0.7 else random.uniform(0.7, 1) * tint(random, 0.015)
    return veiled(clear, distance * np.float32(random.uniform(0.5, 1.6)), airlight.clip(0, 1))


def _skyline(random: Generator, size: Size) -> np.ndarray:
    """How far each pixel is above an outline of hills or buildings, in picture heights."""
    height, width = size
    outline = random.standard_normal((1, random.integers(3, 24)), np.float32)
    style = cv2.INTER_NEAREST if random.random() < 0.6 else cv2.INTER_CUBIC
    skyline = cv2.resize(outline, (width, 1), interpolation=style) * random.uniform(0.02, 0.14)
    skyline += random.uniform(0.1, 0.55) + clouds(random, (1, width), 12) * random.uniform(0, 0.02)
    return skyline - downward(height)


def _fair_sky(random: Generator) -> np.ndarray:
    blue = max(0, random.uniform(-0.5, 1)) * np.array([0.55, 0.3, 0.0])
    horizon = random.uniform(0.65, 1.05) * tint(random, 0.02) * (1 - random.uniform(0, 0.5) * blue)
    zenith = horizon * random.uniform(0.85, 1.05) * (1 - blue)
    sky = np.linspace(zenith, 2 * horizon - zenith, SKY_SIZE[0])[:, None]
    cover = (clouds(random, SKY_SIZE, 5)[..., None] * random.uniform(-0.5, 0.6)).clip(0, 1)
    return sky + cover * (random.uniform(0.7, 1) - sky) * (random.random() < 0.5)


def _overcast_sky(random: Generator, airlight: np.ndarray) -> np.ndarray:
    """Of about the fog's own colour, with the faint blotches that cameras leave."""
    blotches = np.dstack([clouds(random, SKY_SIZE, 4) for _ in range(3)]) * random.uniform(0, 0.006)
    shading = clouds(random, SKY_SIZE, 2)[..., None] * random.uniform(0, 0.04)
    return airlight * tint(random, 0.012) * (random.uniform(0.95, 1.08) + shading) + blotches


def _with_sky(
    random: Generator, clear: np.ndarray, distance: np.ndarray, mask: np.ndarray, airlight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The picture and its distances, with a sky painted in where `mask` is 1."""
    size = clear.shape[:2]
    overcast = random.random() < 0.6
    if overcast and random.random() < 0.12:  # blown out
        return blend(flat(np.ones(3), size), clear, mask), distance * (1 - mask)
    if overcast:  # nothing is hidden there, and a gain would only bring out tints, banding and noise
        inside = cv2.blur(cv2.erode(resized(mask, SKY_SIZE), np.ones((3, 3))), (3, 3))
        distance = distance * (1 - 0.7 * resized(inside, size))
    sky = _overcast_sky(random, airlight) if overcast else _fair_sky(random)
    return blend(resized(in_levels(sky), size), clear, mask), distance


def _daylight(random: Generator) -> np.ndarray:
    """The airlight outdoors: neutral, tinted, or as blue as the haze of a fair day."""
    kind = random.random()
    if kind < 0.68:
        return random.uniform(0.78, 1) * np.ones(3)
    if kind < 0.94:
        return (random.uniform(0.6, 1) * tint(random, random.choice([0.02, 0.05]))).clip(0, 1)
    blueness = random.uniform(0.08, 0.35) * np.array([1, random.uniform(0.5, 0.95), 0])
    return random.uniform(0.7, 1) * np.exp(-blueness)


def _with_foreground(
    random: Generator, clear: np.ndarray, distance: np.ndarray, foreground: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The picture and its distances, with part of another picture standing in front of it."""
    size = clear.shape[:2]
    nearness = clouds(random, size, 3) + 2.5 * downward(size[0]) - 1.5
    mask = (nearness * (size[0] / 8)).clip(0, 1)
    distance = distance * (1 - mask * max(0, random.uniform(-0.3, 0.8)))
    return blend(recoloured(random, foreground), clear, mask), distance


def outdoor(
    random: Generator, clear: np.ndarray, nearness: np.ndarray, foreground: np.ndarray | None = None
) -> Scene:
    """Haze over made-up distances: they fall with `geometry`'s nearness, and are greatest in the sky."""
    size = clear.shape[:2]
    clear, airlight = recoloured(random, clear), _daylight(random)
    sky = cv2.blur((nearness == 0).astype(np.float32), (3, 3))
    has_sky = sky.mean() > 0.02
    repainted = random.random() < 0.45
    if repainted and not has_sky:
        edge = random.uniform(0.02, 0.2) if random.random() < 0.2 else 1 / size[0]
        sky = (_skyline(random, size) / edge).clip(0, 1)
    ramp = (1 - nearness * np.float32(1 / 255)).clip(0, 1) ** np.float32(random.uniform(0.7, 2))
    near = random.uniform(0, 0.2) if random.random() < 0.1 else random.uniform(0.25, 0.9)
    distance = (near + (1 - near) * ramp) * np.exp(clouds(random, size, 3) * random.uniform(0.03, 0.18))
    distance += sky * (random.uniform(1, 1.4) - distance) * random.uniform(0.3, 1)
    if repainted:
        clear, distance = _with_sky(random, clear, distance, sky, airlight)
    if foreground is not None:
        clear, distance = _with_foreground(random, clear, distance, foreground)
    if random.random() < 0.17:
        return haze_free(random, clear)
    if random.random() < DULL:
        dimmed = toned(clear, random.uniform(0.45, 0.9))
        return veiled(dimmed, distance ** np.float32(0.3) * random.uniform(0.5, 1.3), airlight)
    depth = distance * random.uniform(0.15, 1.0) * (1.9 if random.random() < 0.22 else 1.1)
    if random.random() < 0.05:  # drifting banks of fog
        depth *= np.exp(clouds(random, size, 4) * 0.4)
    return veiled(clear, depth, airlight)
