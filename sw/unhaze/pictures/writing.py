"""From a `Picture` to a file, with as much of its metadata as the format holds."""

from __future__ import annotations

import io
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ..errors import UnhazeError
from ..files import replacing
from ..sizes import MAX_SIDE
from .embedding import embedded
from .picture import Picture


class Encoding(NamedTuple):
    format: str
    holds_alpha: bool
    settings: dict[str, Any]
    max_side: int = 1 << 31


JPEG = Encoding("JPEG", False, {"quality": 95, "subsampling": 0}, max_side=65500)
TIFF = Encoding("TIFF", True, {})
_WEBP = {"lossless": True, "exact": True, "method": 0, "quality": 0}
# libwebp takes 22 bytes a pixel to code a photo without loss, so a larger one would not fit in 2 GB.
_MOST_LOSSLESS_PIXELS, _LOSSY_WEBP = MAX_SIDE**2, {"quality": 95, "method": 2}
ENCODINGS = {
    # On photos, run-length coding is as small as the default and four times as fast.
    ".png": Encoding("PNG", True, {"compress_type": zlib.Z_RLE}),
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".tif": TIFF,
    ".tiff": TIFF,
    ".webp": Encoding("WEBP", True, _WEBP, max_side=16383),
    ".bmp": Encoding("BMP", False, {}),
    ".ppm": Encoding("PPM", False, {}),
}


def encoding_for(path: Path, picture: Picture | None = None) -> Encoding:
    """Refuses a path whose format would lose part of the picture."""
    if (encoding := ENCODINGS.get(path.suffix.lower())) is None:
        raise UnhazeError(f"cannot write {path}: end its name with one of {', '.join(ENCODINGS)}")
    if picture is None:
        return encoding
    if not encoding.holds_alpha and picture.alpha is not None and picture.alpha.min() < 255:
        raise UnhazeError(f"cannot write {path}: {encoding.format} would lose the transparency; use .png")
    if max(picture.rgb.shape) > encoding.max_side:
        raise UnhazeError(
            f"cannot write {path}: {encoding.format} ends at {encoding.max_side} a side; use .png"
        )
    return encoding


def write(path: str | os.PathLike[str], picture: Picture, keep_location: bool = False) -> tuple[str, ...]:
    """Returns what it has left out of the file that the picture came from."""
    # Given a real file, Pillow's encoders can miss a short write to a full disk.
    data, left_out = encode(picture, encoding_for(Path(path), picture), keep_location)
    with replacing(Path(path)) as draft:
        draft.write_bytes(data)
    return left_out


def encode(
    picture: Picture, encoding: Encoding, keep_location: bool = False
) -> tuple[memoryview, tuple[str, ...]]:
    """The file's bytes, and what they leave out."""
    described = picture.metadata if keep_location else picture.metadata.without_location()
    settings, described = embedded(described, encoding.format, picture.rgb.shape[:2])
    if picture.profile and encoding.format not in ("BMP", "PPM"):
        settings["icc_profile"] = picture.profile
    elif picture.profile:
        described = described.lacking("the colour profile")
    pixels = picture.to_array() if encoding.holds_alpha else picture.rgb
    if encoding.format == "WEBP" and pixels[..., 0].size > _MOST_LOSSLESS_PIXELS:
        settings |= _LOSSY_WEBP
        described = described.lacking("fine detail (so large a WebP is lossy; .png keeps it)")
    else:
        settings |= encoding.settings
    try:
        Image.fromarray(pixels).save(data := io.BytesIO(), encoding.format, **settings)
    except (OSError, ValueError) as error:  # such as a limit inside the format
        raise UnhazeError(f"cannot write the picture as {encoding.format} ({error}); use .png") from error
    return data.getbuffer(), described.left_out
