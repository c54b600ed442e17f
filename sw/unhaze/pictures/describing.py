"""Gathering a file's `Metadata`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from PIL import Image

from . import iptc, makers, xmp
from .metadata import (
    DESCRIPTION,
    EXIF,
    GPS,
    IPTC,
    ORIENTATION,
    RESOLUTION,
    RESOLUTION_UNIT,
    UNREADABLE,
    XMP,
    XMP_IN_PNG,
    Metadata,
)

_UNITS_PER_INCH = {2: 1, 3: 2.54}
_INTEROPERABILITY = 40965
_LATITUDE, _LAST_GPS_TAG = 2, 31
# Of the first directory's tags, those that are about the photo and not about how its samples are stored.
_DESCRIPTIVE = {
    *(269, DESCRIPTION, 285, 315, 33432, 18246, 18249),  # titles, artist, copyright and rating
    *range(40091, 40096),  # the same as Windows writes them
    *(271, 272, 305, 306, 316),  # make, model, software, date and computer
    *(33434, 33437, 34855, 36867, 37386, 50708, 50735, 50736),  # exposure, camera and lens in raw files
}
_GEOTIFF = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_UNCARRIED_TAGS = {
    37724: "Photoshop's layers",
    42112: "GDAL's metadata",
    42113: "the no-data value",
}

_XMP_IN_JPEG = b"http://ns.adobe.com/xap/1.0/\0"
_MPO_TYPES = 0xB002


def orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ORIENTATION, 1))
    except UNREADABLE:
        return 1


def tags_of(exif: Image.Exif) -> dict[int, Any]:
    """With each further directory in place of its offset."""
    tags = {**exif, EXIF: dict(exif.get_ifd(EXIF) or {}), GPS: dict(exif.get_ifd(GPS) or {})}
    if _INTEROPERABILITY in tags[EXIF]:  # which is how cameras mark Adobe RGB
        tags[EXIF][_INTEROPERABILITY] = dict(exif.get_ifd(_INTEROPERABILITY) or {})
    return {tag: value for tag, value in tags.items() if value != {}}


def of_image(image: Any) -> Metadata:
    """Of an image that Pillow has opened and loaded."""
    segments = getattr(image, "applist", [])
    try:
        tags, endian, lost = tags_of(exif := image.getexif()), exif.endian or ">", []
    except UNREADABLE:
        tags, endian, lost = {}, ">", ["unreadable EXIF"]
    in_jpeg = [data[len(_XMP_IN_JPEG) :] for _, data in segments if data.startswith(_XMP_IN_JPEG)]
    tags[XMP] = next(iter(in_jpeg), image.info.get("xmp") or image.info.get(XMP_IN_PNG))
    text = {
        key: str(value)
        for key, value in getattr(image, "text", {}).items()
        if key not in (XMP_IN_PNG, "exif")
    }
    if isinstance(comment := image.info.get("comment"), bytes) and comment.strip(b"\0 "):
        text["Comment"] = comment.rstrip(b"\0").decode(errors="replace")
    for key in [key for key in text if key.startswith("Raw profile type")]:  # ImageMagick's hex dumps
        del text[key]
        lost += [] if key.endswith("exif") else [key.split()[-1].upper()]
    tags[IPTC] = image.info.get("photoshop", {}).get(iptc.RESOURCE)
    notes, lost_of_notes = makers.notes_of(image, tags.get(EXIF, {}).pop(makers.TAG, None))
    lost += ["further pictures, such as a depth or gain map"] if _has_further_pictures(image) else []
    turn = image.info.get("original_orientation") or orientation(image)  # HEIC's decoder has applied it
    found = of_tags(tags, turn, image.info.get("dpi"))
    return replace(found, text=text, notes=notes, endian=endian).lacking(*lost, *lost_of_notes)


def of_tags(tags: dict[int, Any], orientation: int, dpi: Any = None) -> Metadata:
    """From the tags of a TIFF or of EXIF, for the picture as `orientation` turns it."""
    lost = [name for tag, name in _UNCARRIED_TAGS.items() if tag in tags]
    exif = {tag: value for tag, value in tags.items() if tag in _DESCRIPTIVE}
    if camera := dict(tags.get(EXIF, {})):
        if camera.pop(makers.TAG, None):  # in a TIFF, its offsets count from the start of the whole file
            lost.append(makers.NAME)
        exif[EXIF] = camera
    if any(_LATITUDE <= tag <= _LAST_GPS_TAG for tag in tags.get(GPS, {})):  # without a fix, only a version
        exif[GPS] = tags[GPS]
    geotiff = {tag: tags[tag] for tag in _GEOTIFF if tag in tags}
    if geotiff and orientation != 1:
        geotiff, lost = {}, [*lost, "GeoTIFF's tags"]
    if packet := tags.get(XMP) or None:
        packet, lost_of_xmp = xmp.refreshed(packet.encode() if isinstance(packet, str) else bytes(packet))
        lost += lost_of_xmp
    captions, lost_of_iptc = iptc.refreshed(tags.get(IPTC) or b"")
    found = Metadata(exif, packet, _dpi(tags, dpi, orientation), geotiff=geotiff, iptc=captions)
    return found.lacking(*lost, *lost_of_iptc)


def _dpi(tags: dict[int, Any], stated: Any, orientation: int) -> tuple[float, float] | None:
    try:
        unit = 1 if stated else _UNITS_PER_INCH[tags.get(RESOLUTION_UNIT, 2)]
        across, down = (float(each) * unit for each in stated or [tags[tag] for tag in RESOLUTION])
    except UNREADABLE:
        return None
    if not all(math.isfinite(each) and 1 < each < 1 << 16 for each in (across, down)):
        return None
    return (down, across) if orientation > 4 else (across, down)


def _has_further_pictures(image: Any) -> bool:
    if image.format == "HEIF":
        return image.n_frames > 1 or bool(image.info.get("depth_images") or image.info.get("aux"))
    if "mp" not in image.info:
        return False
    try:
        entries = image._getmp()[_MPO_TYPES][1:]
    except UNREADABLE:
        return False
    return any("Thumbnail" not in entry["Attribute"]["MPType"] for entry in entries)
