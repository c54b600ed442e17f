"""`unhaze run` with `realtime` on the largest photos that cameras make"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from PIL import Image

from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .measure import UNHAZE, VGA, command, label

CAMERA, PHONE, PANORAMA = (5504, 8256), (9000, 12000), (2000, 12000)
LOSSLESS_WEBP = (6936, 9248)  # the largest of cameras' sizes that is written so
CASES = [  # size, the input, and the output's suffix
    (CAMERA, "JPEG", ".jpg"),
    (CAMERA, "16-bit TIFF", ".tif"),
    (PANORAMA, "JPEG", ".jpg"),
    (PHONE, "JPEG", ".jpg"),
    (PHONE, "turned JPEG", ".png"),
    (PHONE, "16-bit TIFF", ".tif"),
    (PHONE, "JPEG", ".webp"),
    (LOSSLESS_WEBP, "JPEG", ".webp"),
    (PHONE, "AVIF", ".jpg"),
    (PHONE, "HEIC", ".jpg"),
]


def figures(full: bool) -> Iterator[Figure]:
    scene = Image.fromarray(hazy_scene(VGA)[0])
    for size, kind, suffix in CASES:
        with tempfile.TemporaryDirectory() as folder:
            _save(source := Path(folder, "hazy"), _with_noise(scene.resize(size[::-1])), kind)
            cost = command(UNHAZE, "run", source, "-o", Path(folder, f"out{suffix}"))
        what = f"{label(size)}, {kind} to {suffix}"
        yield Figure(what, cost.seconds, "s", "measured")
        yield Figure(f"{what}, peak memory", cost.gigabytes, "GB", "measured", at_most=2)


def _with_noise(image: Image.Image) -> Image.Image:
    """A sensor's, which lossless formats need memory for."""
    noise = np.random.default_rng(0).integers(0, 5, (image.height, image.width, 1), np.uint8)
    return Image.fromarray(np.asarray(image).clip(0, 251) + noise)


def _save(path: Path, image: Image.Image, kind: str) -> None:
    if kind.endswith("TIFF"):
        tifffile.imwrite(path, np.asarray(image) * np.uint16(257))
    elif kind == "AVIF":
        image.save(path, kind, speed=10)
    elif kind == "HEIC":  # in tiles, as phones write it
        pillow_heif.from_pillow(image).save(
            path, quality=40, tile_size=1024, enc_params={"preset": "ultrafast"}
        )
    else:
        (exif := Image.Exif())[0x0112] = 6 if kind.startswith("turned") else 1
        image.save(path, "JPEG", quality=95, exif=exif)
