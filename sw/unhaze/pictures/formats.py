"""Which files are pictures, and of what format."""

from __future__ import annotations

import warnings
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import Image, ImageFile, JpegImagePlugin

from ..errors import UnhazeError

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .avif .heic .heif .hif .bmp .gif".split()
    + ".ppm .pgm .pbm .pnm".split()
)
# By name, since many of these begin as a TIFF whose first page is a preview. A DNG says what it holds.
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2".split()
    + ".rwl .sr2 .srf .srw".split()
)
SIGNATURE_BYTES = 32

# Pillow has more, but some of them (EPS) run a program to decode.
_PLUGINS = ("Jpeg", "Png", "Tiff", "WebP", "Bmp", "Gif", "Ppm")
_PIXELS_IN_A_BYTE = 10  # of a phone's HEIC, roughly
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")


class Jpeg(JpegImagePlugin.JpegImageFile):
    """The main picture, even if further ones follow it."""

    def _read_dpi_from_exif(self) -> None:
        """Pillow would give up the whole picture over one broken tag here. `describing` reads the DPI."""


def identify(signature: bytes) -> str | None:
    """Pillow's name for the format of a file that begins so, if it is one that we read."""
    if signature[4:8] == b"ftyp":  # videos begin so too; Pillow may lack these two plugins
        if b"avif" in signature or b"avis" in signature:
            return "AVIF"
        return "HEIF" if signature[8:12] in _HEIF_BRANDS else None
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
        accepts = Image.OPEN[plugin.upper()][1]
        if accepts and accepts(signature):
            return plugin.upper()
    return None


def opened(file: BinaryIO, kind: str) -> ImageFile.ImageFile:
    """The header alone. Unlike `Image.open`, it leaves the size limit to us, and says why it failed."""
    file.seek(0)
    if kind == "JPEG":
        return Jpeg(file)
    if kind == "HEIF":
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    if kind == "AVIF":
        try:
            import_module("PIL.AvifImagePlugin")
        except ModuleNotFoundError as error:
            raise UnhazeError("AVIF needs Pillow 11.3 or later; upgrade it") from error
    return Image.OPEN[kind][0](file, "")


class Survey(NamedTuple):
    pixels: int  # or a guess at them
    animated: bool


def survey(path: Path) -> Survey | None:
    """From the header alone. None if that is not a picture's, whatever the file's name."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if (kind := identify(file.read(SIGNATURE_BYTES))) is None:
                return None
            if kind in (
                "TIFF",
                "HEIF",
                "AVIF",
            ):  # their signatures are proof; their headers are slow or wrong
                return Survey(path.stat().st_size * (1 if kind == "TIFF" else _PIXELS_IN_A_BYTE), False)
            image = opened(file, kind)
            return Survey(image.width * image.height, kind == "GIF" and image.is_animated)  # type: ignore[attr-defined]
    except Exception:  # reading it will name the cause
        return None


def listed(folder: Path) -> list[Path]:
    """The pictures directly in a folder, by name. Hidden files, such as macOS's `._`, are left out."""
    named = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in named if not path.name.startswith(".") and not path.is_dir())
