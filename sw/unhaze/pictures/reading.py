"""From a file to a `Picture`, or to one line that says why not."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from ..errors import UnhazeError
from ..sizes import check_size
from . import describing, formats, precision
from .converting import from_image
from .depth import UnknownScale
from .picture import Picture


def read(path: str | os.PathLike[str], bits: int | None = None) -> Picture:
    """`bits` is the depth of the data in 16-bit samples, for a file that does not declare it."""
    with open(path, "rb") as file:
        return decode(file, os.fspath(path), bits)


def decode(file: BinaryIO, name: str, bits: int | None = None) -> Picture:
    """As `read`, from an open file that can seek."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on odd metadata
            picture = _decoded(file, Path(name).suffix.lower(), (1 << bits) - 1 if bits else None)
        precision.refuse_hdr_profile(picture.profile or b"")
        return picture
    except UnknownScale as error:
        remedy = "give its depth with --bits, which is 16 for a picture that is merely dark"
        raise UnhazeError(f"cannot read {name}: {error}; {remedy}") from error
    except UnhazeError as error:
        raise UnhazeError(f"cannot read {name}: {error}") from error
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:  # decoders raise nearly anything on damaged data
        raise UnhazeError(f"cannot read {name}: it is truncated or damaged ({error})") from error


def _decoded(file: BinaryIO, suffix: str, white: int | None) -> Picture:
    if not (signature := file.read(formats.SIGNATURE_BYTES)):
        raise UnhazeError("the file is empty")
    if suffix in formats.RAW_SUFFIXES:
        from . import raw

        return raw.develop(file)
    if (kind := formats.identify(signature)) is None:
        raise UnhazeError(
            f"{_other_format(file)} is not supported; "
            "unhaze reads JPEG, PNG, TIFF, WebP, AVIF, HEIC, BMP, PPM, GIF and cameras' raw files"
        )
    if kind == "TIFF":
        from . import tiff

        return tiff.read(file, white)
    try:
        header = formats.opened(file, kind)
    except (SyntaxError, OSError, ValueError, RuntimeError) as error:  # damage, or such as a 12-bit JPEG
        raise UnhazeError(f"its {kind} header is not one that can be read ({error})") from error
    check_size((header.height, header.width))
    appended = _appended(file) if kind == "JPEG" and "mp" not in header.info else []  # or its index tells
    header.verify()  # decoding skips PNG's checksums
    image = formats.opened(file, kind)
    if getattr(image, "is_animated", False) and image.format != "HEIF":  # which names a main one
        raise UnhazeError("it holds several pictures; save them as single files or as a video")
    pixels, white, lost = precision.recovered(image, file, white)
    picture = from_image(pixels, white)
    return replace(picture, metadata=describing.of_image(image).lacking(*lost, *appended))


def _appended(file: BinaryIO) -> list[str]:
    """Names what follows a JPEG's end. The file is at its coded pixels, in which that mark cannot occur."""
    after = file.read().partition(b"\xff\xd9")[2]
    return ["data after the picture, such as a motion clip"] if after.strip(b"\0\xff\r\n") else []


def _other_format(file: BinaryIO) -> str:
    try:
        return f"its format, {Image.open(file).format},"
    except Exception:  # Pillow does not know it either
        return "its format"
