"""What a photo of real fog, which has no ground truth, should become.

It is the dark channel prior with that prior's faults taken out. The airlight is local, so a sky's own
shading is not taken for depth. An empty sky is left alone, since it has only noise to give, and a noisy
photo gets less gain. The fog keeps its colour, and the picture most of its brightness. All of it is worked
out on a small grid, as one gain and three offsets a point, so the pixel pipeline can do the same.
"""

from __future__ import annotations

import cv2
import numpy as np

from . import Scene
from .painting import blurred, resized

GRID, BLOCK = 64, 4  # points on the long side, and pixels that are sampled across each
WIDEST_OBJECT = 19  # in points; a dark area that is wider is taken for shading
DIMMEST_AIRLIGHT = 0.7  # as a share of the whole picture's
NIGHT = 0.25  # under a dimmer airlight the gain falls off, since noise would take over
MOST_GAIN, MOST_COLOUR_GAIN = 6.5, 2.5
EMPTY_SKY_SHARE = 0.12  # of the gain
SKY_GRAIN, DETAIL_GRAIN = 0.007, 0.06  # what noise may grow to in an empty sky, and where things hide it
MOST_GRAIN = 0.012  # where even the smoothest area has more, it is texture
FULL_DETAIL = 0.014  # the contrast, above the noise, at which the whole gain applies
MOST_NOISE = 0.012  # where even the flattest area has more contrast, it is texture
DISTINCT = 0.015  # the contrast that a thing of one point needs, not to be noise
DEEPEST_SHADOW = 0.28  # share of its brightness that any point keeps
SHADOW_LIFTS = np.linspace(0.6, 3, 13, dtype=np.float32)  # past 3, shadows would swap their order
KEPT_BRIGHTNESS = 0.79  # of the whole picture


def _luma(colours: np.ndarray) -> np.ndarray:
    return colours @ np.full(3, 1 / 3, np.float32) + 1e-3


def _airlight(colours: np.ndarray) -> np.ndarray:
    """The picture with its dark objects closed over, and brightened where only ground is in sight."""
    reach = WIDEST_OBJECT // 2
    padded = cv2.copyMakeBorder(colours, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((WIDEST_OBJECT, WIDEST_OBJECT), np.uint8))
    local = blurred(closed[reach:-reach, reach:-reach], 1.2)
    veil = cv2.erode(_luma(colours), np.ones((5, 5), np.uint8))
    whole = colours[veil >= np.percentile(veil, 70)].mean(0) + 1e-3
    shortfall = np.maximum(DIMMEST_AIRLIGHT - _luma(local) / whole.mean(), 0)
    return local + shortfall[..., None] * whole + 1e-3


def _detail(luma: np.ndarray, level: np.ndarray) -> np.ndarray:
    """From 0 in an empty sky to 1 where there is something to see: faint but wide, or small but distinct."""
    scale, smooth = np.maximum(level, 0.4), cv2.medianBlur(luma, 3)
    contrast = (np.abs(level - smooth) / 2 + 3 * np.abs(smooth - blurred(smooth, 1.5))) / scale
    contrast = blurred(contrast, 2.5)
    noise = min(float(np.percentile(contrast, 10)), MOST_NOISE)
    wide = (contrast - noise) / FULL_DETAIL
    darkest_nearby = blurred(cv2.dilate((level - luma) / scale, np.ones((3, 3), np.uint8)), 1)
    small = darkest_nearby / (DISTINCT + 2 * noise) - 1
    return np.maximum(wide, small).clip(0, 1) ** 0.7


def _grain(means: np.ndarray, minima: np.ndarray) -> float:
    """How far noise takes a point's darkest pixel below its mean, where the picture is smoothest."""
    luma = _luma(means)
    unclipped = blurred(_luma(means - minima), 1)[(luma > 0.1) & (luma < 0.97)]
    return min(float(np.percentile(unclipped, 20)), MOST_GRAIN) if unclipped.size else MOST_GRAIN


def _gain(means: np.ndarray, minima: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    """One over the transmission, which is at least how far the darkest thing nearby is below the airlight."""
    level = _luma(airlight)
    darkness = 1 - _luma(minima) / level  # by luma, or a vivid colour would pass for a clear view
    transmission = blurred(cv2.dilate(darkness, np.ones((3, 3), np.uint8)), 1).clip(1 / MOST_GAIN, 1)
    detail = _detail(_luma(means), level)
    share = EMPTY_SKY_SHARE + (1 - EMPTY_SKY_SHARE) * detail
    gain = 1 + (1 / transmission - 1) * share * np.minimum(level / NIGHT, 1)
    bearable = (SKY_GRAIN + (DETAIL_GRAIN - SKY_GRAIN) * detail**2) / _grain(means, minima)
    return np.minimum(gain, bearable.clip(min=1 + detail))


def _cleared(luma: np.ndarray, level: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The scattering model's inverse, with its shadows raised until the picture is bright enough."""
    level = np.maximum(level, luma)  # lamps stay as bright as they are
    relative = np.maximum(level + gain * (luma - level), DEEPEST_SHADOW * luma) / level
    shadows = relative * (1 - relative) ** 2  # flat near the airlight, or things in the sky would get halos
    for lift in SHADOW_LIFTS:
        cleared = np.minimum(level * (relative + lift * shadows), luma)
        if cleared.mean() >= KEPT_BRIGHTNESS * luma.mean():
            break
    return cleared


def taught(hazy: np.ndarray, true_depth: np.ndarray | None = None) -> Scene:
    """Where the fog's optical depth is known, no more than that is taken out."""
    size = hazy.shape[:2]
    rows, columns = (max(1, round(GRID * side / max(size))) for side in size)
    sampled = resized(hazy, (rows * BLOCK, columns * BLOCK))
    means = cv2.resize(sampled * np.float32(1 / 255), (columns, rows), interpolation=cv2.INTER_AREA)
    minima = cv2.erode(sampled, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK]
    airlight = _airlight(cv2.medianBlur(means, 3))
    gain = _gain(means, minima * np.float32(1 / 255), airlight)
    if true_depth is not None:
        gain = np.minimum(gain, np.exp(blurred(resized(true_depth, (rows, columns)), 1)))

    luma, level = _luma(means), _luma(airlight)
    cleared = _cleared(luma, level, gain)
    fog_colour = airlight - level[..., None]
    own_colour = means - luma[..., None] - fog_colour * (luma / level)[..., None]
    stands_out = ((1 - luma / level) / 0.15).clip(0, 1)
    colour_gain = 1 + (np.minimum(gain, MOST_COLOUR_GAIN) - 1) * stands_out
    kept_fog = np.minimum(cleared / level, (luma / level).clip(min=1))
    wanted = cleared[..., None] + fog_colour * kept_fog[..., None] + own_colour * colour_gain[..., None]

    offset = resized(255 * np.minimum(wanted - gain[..., None] * means, 0), size)
    scaled = cv2.multiply(hazy, resized(cv2.merge([gain] * 3), size), dtype=cv2.CV_32F)
    return Scene(hazy, cv2.add(scaled, offset, dtype=cv2.CV_8U), resized(np.log(gain), size))
