"""From arrays and Pillow images to a `Picture`."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from ..errors import UnhazeError
from ..sizes import check_size
from .depth import SHALLOW, UnknownScale, eight_bits, strips
from .describing import orientation
from .picture import Picture

_SUBFILE_TYPE, _BITS_PER_SAMPLE, _PHOTOMETRIC = 254, 258, 262  # TIFF's tags
_REDUCED, _WHITE_IS_ZERO = 1, 0  # and their values

_SPACES = {**dict.fromkeys(("1", "L", "LA", "I", "F"), b"GRAY"), "CMYK": b"CMYK"}  # ICC's, by Pillow's mode

_UPRIGHT = {  # by EXIF orientation; Pillow 9.0 has no Image.Transpose
    number: getattr(getattr(Image, "Transpose", Image), name)
    for number, name in enumerate(
        "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_270 TRANSVERSE ROTATE_90".split(), 2
    )
}


def from_array(array: np.ndarray) -> Picture:
    """Grey or RGB, with or without alpha, channels last; uint8, uint16, or floats in 0..1."""
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4:
        raise UnhazeError(f"an array of shape {array.shape} is no picture; give height × width × channels")
    check_size((pixels.shape[0], pixels.shape[1]))
    has_alpha = pixels.shape[2] in (2, 4)
    try:
        pixels = eight_bits(pixels, has_alpha=has_alpha)
    except UnknownScale as error:
        raise UnhazeError(f"cannot take the array: {error}; give uint8, or floats from 0 to 1") from error
    rgb = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)
    return Picture(rgb, pixels[..., -1] if has_alpha else None)


def from_image(image: Image.Image, white: int | None = None) -> Picture:
    """Turned upright by its EXIF orientation. `white` is the declared top of a deep grey image's range."""
    check_size((image.height, image.width))
    tiff_tags = dict(getattr(image, "tag_v2", {}))
    if tiff_tags:
        _refuse_misread_tiff(image, tiff_tags)
    image.load()
    profile, turn = image.info.get("icc_profile"), _UPRIGHT.get(orientation(image))
    space = _SPACES.get(image.mode.partition(";")[0], b"RGB ")
    if profile and profile[16:20] not in (space, b"RGB "):  # left from before a conversion; viewers ignore it
        profile = None
    if image.mode.startswith(("I", "F")):
        image = _deep_grey(image, white, tiff_tags)
    if turn is not None:
        image = image.transpose(turn)
    alpha = None
    if "transparency" in image.info or (image.palette or image).mode.endswith("A") or image.mode == "PA":
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    if profile and (mode := {b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20])):
        from PIL import ImageCms

        # Such a profile cannot describe RGB, so apply it; untagged RGB is read as sRGB.
        source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image.convert(mode), source, srgb, outputMode="RGB") or image
        profile = None
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    for rows in strips(image.height, image.width):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        rgb[rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return Picture(rgb, alpha, profile)


def upper_bytes_are_shallow(image: Image.Image) -> bool:
    """Of 16-bit colour, Pillow keeps the upper byte, which leaves a sensor's 10 to 14 bits nearly black."""
    counts = np.reshape(image.histogram(), (-1, 256))[:3]
    return not counts[:, SHALLOW >> 8 : 255].any()  # the last may be only a fill


def _refuse_misread_tiff(image: Image.Image, tags: dict) -> None:
    remedy = "read the file with unhaze.pictures.read"
    if image.tell() == 0 and tags.get(_SUBFILE_TYPE, 0) & _REDUCED:
        raise UnhazeError(f"Pillow has opened the TIFF's thumbnail; {remedy}")
    if image.mode.startswith("RGB") and 16 in tags[_BITS_PER_SAMPLE] and upper_bytes_are_shallow(image):
        raise UnhazeError(f"Pillow has cut what may be 10- to 14-bit data to its upper byte; {remedy}")


def _deep_grey(image: Image.Image, white: int | None, tiff_tags: dict) -> Image.Image:
    """Pillow's own conversion clips at 255."""
    values = np.asarray(image)
    bits = tiff_tags.get(_BITS_PER_SAMPLE, (16,))[0]
    if image.mode == "I" and bits <= 16 and 0 <= values.min() and values.max() <= 0xFFFF:
        values = values.astype(np.uint16)
    grey = eight_bits(values, (1 << bits) - 1 if bits < 16 else white)
    grey = 255 - grey if tiff_tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else grey
    if (key := image.info.get("transparency")) is not None:
        grey = np.dstack([grey, (values != key) * np.uint8(255)])
    return Image.fromarray(grey)
