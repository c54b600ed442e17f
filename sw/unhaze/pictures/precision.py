"""What Pillow passes over in deep pictures: the lower byte of 16-bit colour, and whether it is HDR."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import UnhazeError
from .converting import upper_bytes_are_shallow
from .depth import eight_bits
from .metadata import DEPTH

# Code points of ITU-T H.273
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_WIDE_PRIMARIES = (9, 11, 12)

_HEADER_BYTES = 1 << 16
_USUAL_GAMMA = 1 / 2.2


def recovered(image: Any, file: BinaryIO, white: int | None) -> tuple[Image.Image, int | None, list[str]]:
    """The image to convert, the value of white in it if it is still deep, and what is lost of it."""
    lost = []
    primaries, transfer = _colour_codes(image, file)
    _refuse_hdr(transfer)
    if not image.info.get("icc_profile"):
        lost += ["the wide colour gamut"] if primaries in _WIDE_PRIMARIES else []
        gamma = _USUAL_GAMMA if "srgb" in image.info else image.info.get("gamma", _USUAL_GAMMA)
        lost += ["the gamma"] if abs(gamma - _USUAL_GAMMA) > 0.02 else []
    lost += [DEPTH] if _coded_bits(image, file) > 8 else []
    if image.format == "PNG" and image.tile[0][3].endswith(";16B"):
        significant = _png_chunk(file, b"sBIT")
        if white is None and significant and 8 <= significant[0] < 16:
            white = (1 << significant[0]) - 1
        return _deep_png(image, file, white), white, [*lost, DEPTH]
    if image.format == "PPM" and (maximum := _deep_ppm_maximum(image)):
        return _deep_ppm(image, file, maximum if maximum < 0xFFFF else white), None, [DEPTH]
    return image, white, lost


def refuse_hdr_profile(profile: bytes) -> None:
    """Editors mark an HDR export only in its ICC profile, by a tag of the same code points."""
    if len(codes := profile.partition(b"cicp\0\0\0\0")[2]) > 1:
        _refuse_hdr(codes[1])


def _refuse_hdr(transfer: int) -> None:
    if transfer in _HDR_TRANSFERS:
        raise UnhazeError(f"it is HDR ({_HDR_TRANSFERS[transfer]}); export it as SDR first")


def _coded_bits(image: Any, file: BinaryIO) -> int:
    """Of a HEIC or an AVIF, whose decoders give 8."""
    if image.format == "AVIF" and len(box := _after(file, b"pixi\0\0\0\0")) > 1:
        return box[1]  # after the number of channels
    return image.info.get("bit_depth", 8)


def _after(file: BinaryIO, box_start: bytes) -> bytes:
    file.seek(0)
    return file.read(_HEADER_BYTES).partition(box_start)[2]


def _colour_codes(image: Any, file: BinaryIO) -> tuple[int, ...]:
    """Primaries and transfer, or zeros."""
    if nclx := image.info.get("nclx_profile"):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    if image.format == "PNG" and (chunk := _png_chunk(file, b"cICP")):
        return chunk[0], chunk[1]
    if image.format == "AVIF" and (box := _after(file, b"colrnclx")):
        return struct.unpack_from(">HH", box)
    return 0, 0


def _png_chunk(file: BinaryIO, wanted: bytes) -> bytes | None:
    """One that comes before the pixels."""
    file.seek(8)
    chunks = PngImagePlugin.ChunkStream(file)
    while True:
        name, start, length = chunks.read()
        if name in (wanted, b"IDAT"):
            return file.read(length) if name == wanted else None
        file.seek(start + length + 4)


def _deep_png(image: Image.Image, file: BinaryIO, white: int | None) -> Image.Image:
    if image.mode.startswith("I") or not upper_bytes_are_shallow(image):
        return image
    import imagecodecs

    file.seek(0)
    samples = imagecodecs.png_decode(file.read())
    return _like(image, eight_bits(samples, white, has_alpha=samples.shape[2] != 3))


def _deep_ppm_maximum(image: Any) -> int | None:
    decoder, _, _, arguments = image.tile[0]
    if decoder == "ppm" and arguments[1] > 255:
        return arguments[1]
    return 0xFFFF if arguments == "I;16B" else None


def _deep_ppm(image: Any, file: BinaryIO, white: int | None) -> Image.Image:
    shape = (image.height, image.width, len(image.getbands()))
    file.seek(image.tile[0][2])
    samples = eight_bits(np.ndarray(shape, ">u2", file.read()), white)
    return Image.fromarray(samples if shape[2] == 3 else samples[..., 0])


def _like(image: Image.Image, pixels: np.ndarray) -> Image.Image:
    result = Image.fromarray(pixels)
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result
