"""A maker's notes: bytes that only its own software reads, in EXIF and in a JPEG's segments.

Nobody else can tell whether they hold a location, as Nikon's and Panasonic's can, so they go with it.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

TAG = 37500
NAME = "the maker's notes"
WITHHELD = f"{NAME}, which may hold a location (--keep-location keeps them)"

_SEGMENTS = (1, *range(3, 13), 15)  # of APP0 to APP15; a thermal camera's readings lie there
_STANDARD = (b"Exif\0", b"http://ns.adobe.com/", b"Ducky")  # the last is Photoshop's JPEG quality
_CREDENTIALS = 11  # C2PA's signature, which no longer fits the picture
_PREVIEW = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0\xe1]")  # how a JPEG begins


class Notes(NamedTuple):
    in_exif: bytes
    position: int  # in the EXIF block, where they must stay: many count their own offsets from its start
    segments: tuple[tuple[int, bytes], ...]  # each APP segment's number and contents


def notes_of(image: Any, in_exif: object) -> tuple[Notes | None, list[str]]:
    """Of an image that Pillow has opened, given the value of `TAG`. And the names of what cannot be kept."""
    lost, segments = [], []
    for name, data in getattr(image, "applist", []):
        number = int(name[3:]) if name.startswith("APP") else -1
        if number == _CREDENTIALS:
            lost.append("the content credentials")
        elif number in _SEGMENTS and not data.startswith(_STANDARD):
            segments.append((number, data))
    note = in_exif if isinstance(in_exif, bytes) else b""
    position = (image.info.get("exif") or b"").removeprefix(b"Exif\0\0").find(note)
    if position < 0 or (in_exif and not note):
        return None, [*lost, NAME]
    if any(_PREVIEW.search(data) for data in (note, *(data for _, data in segments))):
        return None, [*lost, f"{NAME}, which hold a preview"]
    return Notes(note, position, tuple(segments)) if note or segments else None, lost
