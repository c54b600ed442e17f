"""Samples of any depth, scaled to eight bits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..errors import UnhazeError

# A 16-bit picture with nothing this bright may as well be a sensor's 10 to 14 bits.
SHALLOW = 1 << 14

_FILL = 0xFFFF  # which marks dead pixels, or a map's empty parts, among data of any depth
_FLOAT_MARGIN = 0.1  # resampling and sharpening overshoot 0..1 a little
_STRIP_PIXELS = 1 << 18


class UnknownScale(UnhazeError):
    """Nothing says which value is white. The caller adds the remedy."""


def strips(height: int, width: int) -> Iterator[slice]:
    """Rows to convert at a time, so that a large photo needs no second copy."""
    rows = max(1, _STRIP_PIXELS // width)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def eight_bits(samples: np.ndarray, white: int | None = None, has_alpha: bool = False) -> np.ndarray:
    """`samples` have their channels last. `white` is what the file or the user declares, if anything."""
    if samples.dtype == np.uint8 and (white is None or white >= 255):
        return samples
    colours = samples[..., :-1] if has_alpha else samples
    white = _checked_white(colours, white)
    result = np.empty(samples.shape, np.uint8)
    for rows in strips(*samples.shape[:2]):
        result[rows] = _scaled(samples[rows], white)
    if has_alpha:  # which may have the type's whole range, beside colours that do not
        alpha = samples[..., -1]
        result[..., -1] = eight_bits(alpha, white if alpha.max() <= white else 0xFFFF)
    return result


def _checked_white(colours: np.ndarray, declared: int | None) -> int:
    low, high = colours.min(), colours.max()
    if np.isnan(high):
        raise UnhazeError("some of its samples are NaN; fill them in, or make them transparent")
    is_16_bit = colours.dtype.kind == "u" and colours.dtype.itemsize == 2
    if is_16_bit and high == _FILL:
        high = _highest_but_the_fill(colours)
    if colours.dtype.kind == "f" and -_FLOAT_MARGIN <= low and high <= 1 + _FLOAT_MARGIN:
        return 1
    if declared and 0 <= low and high <= declared:
        return declared
    if not is_16_bit:
        raise UnknownScale(f"the scale of {colours.dtype} samples from {low} to {high} is unknown")
    if 0 < high < SHALLOW:
        raise UnknownScale(
            f"its 16-bit samples reach only {high}, as {int(high).bit_length()}-bit data would, "
            "and no such depth is declared"
        )
    return 0xFFFF


def _highest_but_the_fill(colours: np.ndarray) -> int:
    """Adding one wraps the fill round to zero."""
    return max(int((colours[rows] + np.uint16(1)).max()) for rows in strips(*colours.shape[:2])) - 1


def _scaled(samples: np.ndarray, white: int) -> np.ndarray:
    if white > 255:  # the upper eight bits, as Pillow takes them
        return (samples * np.float32(256 / (white + 1))).clip(0, 255)
    return np.rint(samples * np.float32(255 / white)).clip(0, 255)
