"""Putting `Metadata` into a file, as far as its format holds it."""

from __future__ import annotations

import struct
from typing import Any

import PIL
from PIL import Image, PngImagePlugin

from . import iptc, makers
from .metadata import EXIF, IPTC, RESOLUTION, RESOLUTION_UNIT, UNREADABLE, XMP, XMP_IN_PNG, Metadata

_HOLDERS = {  # for each field, its name for people and the formats that hold it
    "exif": ("EXIF", "JPEG PNG TIFF WEBP"),
    "xmp": ("XMP", "JPEG PNG TIFF WEBP"),
    "dpi": ("DPI", "JPEG PNG TIFF WEBP BMP"),
    "text": ("comments", "JPEG PNG"),
    "geotiff": ("GeoTIFF's tags", "TIFF"),
    "iptc": ("IPTC", "JPEG TIFF"),
    "notes": (makers.NAME, "JPEG PNG WEBP"),
}
_JPEG_SEGMENT = 65504  # bytes that one holds, after its name
_OLD_PILLOW = int(PIL.__version__.split(".")[0]) < 11  # which writes only EXIF into a JPEG
_PIXEL_DIMENSIONS = (40963, 40962)  # height and width
_INCH = 2
_EXIF_NAME, _TIFF_HEADER = 6, 8  # bytes, before the first directory
_BYTE, _UNDEFINED = 1, 7  # types of a tag
_APP0, _APP13 = 0xFFE0, 13


class _Verbatim(str):
    """Pillow reads a tag as Latin-1 and writes it as ASCII, which would turn © into question marks."""

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1", "replace")


def embedded(metadata: Metadata, kind: str, size: tuple[int, ...]) -> tuple[dict[str, Any], Metadata]:
    """Settings for Pillow's `save`, and the metadata with all that they leave out named."""
    held, lost = {}, []
    for field, (name, holders) in _HOLDERS.items():
        if (value := getattr(metadata, field)) and kind in holders:
            held[field] = value
        elif value:
            lost.append(name)

    tags = _for_pillow(held.get("exif", {}), lost)
    if EXIF in tags:
        tags[EXIF] |= {
            tag: side for tag, side in zip(_PIXEL_DIMENSIONS, size, strict=True) if tag in tags[EXIF]
        }
    if "dpi" in held and (tags or kind == "WEBP"):
        tags |= {**dict(zip(RESOLUTION, held["dpi"], strict=True)), RESOLUTION_UNIT: _INCH}

    settings: dict[str, Any] = {
        "dpi": held.get("dpi"),
        "xmp": held.get("xmp"),
        "exif": tags and _serialised(tags, metadata.endian),
    }
    notes = held.get("notes") or makers.Notes(b"", 0, ())
    if notes.in_exif:
        noted = _serialised_around(notes, tags, metadata.endian)
        if kind == "JPEG" and len(noted) > _JPEG_SEGMENT:
            lost.append(makers.NAME)
        else:
            settings["exif"] = noted
    if notes.segments and kind != "JPEG":
        lost.append(makers.NAME)
    if kind == "TIFF":
        tags |= {tag: held[field] for tag, field in ((XMP, "xmp"), (IPTC, "iptc")) if field in held}
        settings = {"dpi": held.get("dpi"), "tiffinfo": tags | held.get("geotiff", {})}
    elif kind == "PNG":
        settings["pnginfo"] = _png_chunks(held.get("text", {}), held.get("xmp"))
    elif kind == "JPEG":
        settings["comment"] = metadata.text.get("Comment", "").encode()
        lost += ["comments"] if metadata.text.keys() - {"Comment"} else []
        for key, name in (("exif", "EXIF"), ("xmp", "XMP"), ("comment", "comments")):
            if settings[key] and (len(settings[key]) > _JPEG_SEGMENT or (_OLD_PILLOW and key != "exif")):
                del settings[key]
                lost.append(name)
        settings["extra"] = _jpeg_segments(notes, held.get("iptc", b""), lost)
    return {key: value for key, value in settings.items() if value}, metadata.lacking(*lost)


def _jpeg_segments(notes: makers.Notes, captions: bytes, lost: list[str]) -> bytes:
    if _OLD_PILLOW and notes.segments:
        lost.append(makers.NAME)
    segments = list(notes.segments)
    if captions and (_OLD_PILLOW or len(captions) > _JPEG_SEGMENT):
        lost.append("IPTC")
    elif captions:
        segments.append((_APP13, iptc.as_resource(captions)))
    framed = (struct.pack(">HH", _APP0 + number, 2 + len(data)) + data for number, data in segments)
    return b"" if _OLD_PILLOW else b"".join(framed)


def _png_chunks(text: dict[str, str], xmp: bytes | None) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for key, value in text.items():
        chunks.add_text(key, value)
    if xmp:
        chunks.add_itxt(XMP_IN_PNG, xmp)
    return chunks


def _for_pillow(tags: dict[int, Any], lost: list[str], within: tuple[int, ...] = ()) -> dict[int, Any]:
    """The tags that it can write. One malformed tag would otherwise cost the picture."""
    result: dict[int, Any] = {}
    for tag, value in tags.items():
        if isinstance(value, dict):
            result[tag] = _for_pillow(value, lost, (*within, tag))
            continue
        value = _Verbatim(value) if isinstance(value, str) else value
        alone = {tag: value}
        for directory in reversed(within):
            alone = {directory: alone}
        try:
            _serialised(alone)
            result[tag] = value
        except UNREADABLE:
            lost.append("malformed EXIF tags")
    return result


def _serialised(tags: dict[int, Any], endian: str = ">", start: int = _TIFF_HEADER) -> bytes:
    """Its offsets hold if the directories, which follow the header, are moved to `start`."""
    exif = Image.Exif()
    exif.endian = endian
    exif.update(tags)
    return exif.tobytes(start)


def _serialised_around(notes: makers.Notes, tags: dict[int, Any], endian: str) -> bytes:
    """With the notes where they were, and the directories after them."""
    position, stand_in = max(notes.position, _TIFF_HEADER), b"note"
    body = bytes(position - _TIFF_HEADER) + notes.in_exif + bytes((position + len(notes.in_exif)) % 2)
    start = _TIFF_HEADER + len(body)
    plain = _serialised(tags | {EXIF: tags.get(EXIF, {}) | {makers.TAG: stand_in}}, endian, start)
    header, directories = plain[: _EXIF_NAME + 4], plain[_EXIF_NAME + _TIFF_HEADER :]
    # Pillow cannot be told where to put a value, so its entry for the stand-in is replaced.
    entry = struct.pack(f"{endian}HHII", makers.TAG, _UNDEFINED, len(notes.in_exif), position)
    for kind in (_BYTE, _UNDEFINED):
        written = struct.pack(f"{endian}HHI4s", makers.TAG, kind, len(stand_in), stand_in)
        directories = directories.replace(written, entry)
    return header + struct.pack(f"{endian}I", start) + body + directories
