"""TIFF and DNG, by tifffile: finding the picture among the pages, and its colours among the bands."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..errors import UnhazeError
from ..sizes import check_size
from . import describing, metadata
from .converting import from_image
from .depth import eight_bits, strips
from .picture import Picture

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs each error, besides raising it

_MODES = {  # Pillow's, with a letter for each band
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
}
_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)  # whose decoder turns YCbCr into RGB
_WHITE_TAGS = ("WhiteLevel", "MaxSampleValue", "SMaxSampleValue")


def read(file: BinaryIO, white: int | None) -> Picture:
    file.seek(0)
    with tifffile.TiffFile(file, name="picture.tif") as tiff:
        pages = [page for top in tiff.pages for page in (top.aspage(), *(top.aspage().pages or ()))]
        if any(page.photometric in _RAW for page in pages):
            from . import raw

            return raw.develop(file)
        page, others = _main_page(pages)
        check_size((page.imagelength, page.imagewidth))
        image, lost = _decoded(page, white)
        if mask := next((each for each in pages if each.is_mask and _size(each) == _size(page)), None):
            image = _with_alpha(page, image, mask.asarray().astype(bool) * np.uint8(255))
        image.info["icc_profile"] = page.iccprofile
        turn = page.tags.valueof("Orientation") or pages[0].tags.valueof("Orientation", 1)
        image.getexif()[metadata.ORIENTATION] = int(turn)
        lost += [f"a further page of {other.imagewidth}×{other.imagelength}" for other in others]
        found = described(tiff, [pages[0], page], int(turn))
        return replace(from_image(image), metadata=found.lacking(*lost))


def described(tiff: tifffile.TiffFile, pages: list[Any], orientation: int) -> metadata.Metadata:
    """The pages' metadata together, since a camera puts it beside the thumbnail."""
    exif: dict[int, Any] = {}
    for page in pages:
        directory = Image.Exif()
        directory.endian, directory.bigtiff = tiff.byteorder, tiff.is_bigtiff
        try:
            directory.load_from_fp(tiff.filehandle, page.offset)  # type: ignore[arg-type]
            exif |= describing.tags_of(directory)
        except metadata.UNREADABLE:
            return metadata.Metadata().lacking("unreadable EXIF")
        if metadata.IPTC in page.tags:  # Photoshop types its bytes as words, of which Pillow keeps one
            exif[metadata.IPTC] = _bytes_of(page.tags[metadata.IPTC])
        if page.is_shaped or page.is_imagej or page.is_ome:  # it describes the samples, which change
            exif.pop(metadata.DESCRIPTION, None)
    return describing.of_tags(exif, orientation)


def _bytes_of(tag: Any) -> bytes:
    tag.parent.filehandle.seek(tag.valueoffset)
    return tag.parent.filehandle.read(tag.valuebytecount)


def _size(page: Any) -> int:
    return page.imagelength * page.imagewidth


def _main_page(pages: list[Any]) -> tuple[Any, list[Any]]:
    """And the far smaller ones, which may be thumbnails though they do not say so."""
    full = sorted((page for page in pages if not page.is_reduced and not page.is_mask), key=_size)
    if not full:
        raise UnhazeError("it holds only a thumbnail" if pages else "it is truncated or damaged (no pages)")
    *others, main = full
    stacked = main.imagedepth > 1 or (main.parent.imagej_metadata or {}).get("images", 1) > 1  # in one page
    if stacked or any(4 * _size(other) > _size(main) for other in others):
        raise UnhazeError("it holds several pictures, as pages; save them as single files or as a video")
    return main, others


def _white(page: Any, given: int | None) -> int | None:
    if page.bitspersample not in (16, 32, 64):
        return (1 << page.bitspersample) - 1
    if given:
        return given
    for name in _WHITE_TAGS:
        # It may be merely the brightest sample, and a writer's default of 65535 says nothing.
        if 255 <= (value := np.max(page.tags.valueof(name, 0))) < 0xFFFF:
            return (1 << int(value).bit_length()) - 1
    return None


def _decoded(page: Any, white: int | None) -> tuple[Image.Image, list[str]]:
    """An 8-bit image, and what it lacks of the page."""
    mode = _MODES.get(page.photometric)
    if mode is None or page.dtype is None or isinstance(page.bitspersample, tuple):
        kind = getattr(page.photometric, "name", page.photometric)
        raise UnhazeError(f"a TIFF of {page.bitspersample}-bit {kind} samples is not supported")
    colours = list(range(len(mode)))
    alpha = [len(mode) + index for index, kind in enumerate(page.extrasamples) if kind in _ALPHAS][:1]
    spare = page.samplesperpixel - len(colours) - len(alpha)
    if spare and mode == "L":
        raise UnhazeError(
            f"it has {page.samplesperpixel} bands, and does not say which are colours; save it as RGB"
        )
    lost = [f"{spare} further band{'s' * (spare > 1)}"] if spare else []
    lost += [metadata.DEPTH] if page.bitspersample > 8 else []
    samples = _samples(page)
    if spare:
        samples = samples[..., colours + alpha] if alpha else samples[..., : len(mode)]
    if mode == "P":
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        samples, mode = np.dstack([palette[samples[..., 0]], samples[..., 1:].astype(np.uint8)]), "RGB"
    else:
        samples = eight_bits(samples, _white(page, white), bool(alpha))
    return _image(page, samples, mode), lost


def _samples(page: Any) -> np.ndarray:
    """Height × width × bands."""
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise UnhazeError("it is truncated")
    if page.compression not in (tifffile.COMPRESSION.NONE, tifffile.COMPRESSION.ADOBE_DEFLATE):
        import imagecodecs  # noqa: F401  # so that its absence is named as that

    if page.compression != tifffile.COMPRESSION.NONE and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        kind = getattr(page.compression, "name", page.compression)
        raise UnhazeError(f"its compression, {kind}, is not supported")
    try:
        planes, _, height, width, bands = (samples := page.asarray(squeeze=False)).shape
    except NotImplementedError as error:
        raise UnhazeError(f"this kind of TIFF is not supported ({error})") from error
    samples = np.moveaxis(samples[:, 0], 0, 2).reshape(height, width, planes * bands)
    return samples.astype(np.uint8) if samples.dtype.kind == "b" else samples


def _image(page: Any, samples: np.ndarray, mode: str) -> Image.Image:
    colours, alpha = samples[..., : len(mode)], samples[..., len(mode) :]
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        for rows in strips(*samples.shape[:2]):
            colours[rows] = np.rint(colours[rows] * (np.float32(255) / alpha[rows].clip(1))).clip(0, 255)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colours = 255 - colours
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
        mode = "YCbCr"
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), np.ascontiguousarray(colours).data)
    return _with_alpha(page, image, alpha[..., 0]) if alpha.size else image


def _with_alpha(page: Any, image: Image.Image, alpha: np.ndarray) -> Image.Image:
    if image.mode not in ("L", "LA", "RGB", "RGBA"):  # the only ones that take it
        image.info["icc_profile"] = page.iccprofile
        image = Image.fromarray(from_image(image).rgb)
    image.putalpha(Image.fromarray(alpha))
    return image
