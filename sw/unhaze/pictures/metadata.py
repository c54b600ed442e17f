"""What a file says about its picture: EXIF, XMP, IPTC, DPI, comments, makers' notes and GeoTIFF's tags."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field, replace
from typing import Any

from .. import location
from . import iptc, makers, xmp

DEPTH = "the depth past 8 bits"

# Tags of TIFF and EXIF
DESCRIPTION, ORIENTATION, XMP, IPTC, EXIF, GPS = 270, 274, 700, 33723, 34665, 34853
RESOLUTION, RESOLUTION_UNIT = (282, 283), 296
XMP_IN_PNG = "XML:com.adobe.xmp"

# What Pillow raises on a malformed tag
UNREADABLE = (
    SyntaxError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    struct.error,
)


@dataclass(frozen=True)
class Metadata:
    """It fits the upright picture, and has no thumbnail."""

    exif: dict[int, Any] = field(default_factory=dict)  # by tag; those of EXIF and GPS are dicts again
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    text: dict[str, str] = field(default_factory=dict)  # PNG's, and a JPEG's comment
    geotiff: dict[int, Any] = field(default_factory=dict)
    iptc: bytes = b""
    notes: makers.Notes | None = None
    endian: str = ">"  # of the EXIF, which a Unicode comment and the maker's notes follow
    left_out: tuple[str, ...] = ()  # what the file held besides

    def lacking(self, *things: str) -> Metadata:
        return replace(self, left_out=tuple(dict.fromkeys((*self.left_out, *things))))

    def without_location(self) -> Metadata:
        placeless = replace(
            self,
            exif=_without_location(self.exif),
            xmp=self.xmp and xmp.without_location(self.xmp),
            text=location.removed_from(self.text),
            geotiff={},
            iptc=iptc.without_location(self.iptc),
        )
        lost = [location.LEFT_OUT] * (placeless != self) + [makers.WITHHELD] * bool(self.notes)
        return replace(placeless, notes=None).lacking(*lost)


def _without_location(tags: dict[int, Any]) -> dict[int, Any]:
    return {
        tag: _without_location(value) if isinstance(value, dict) else value
        for tag, value in tags.items()
        if tag != GPS and not (isinstance(value, str | bytes) and location.is_in(value))
    }
