"""`unhaze demo`"""

import argparse
import sys
from pathlib import Path

from . import options
from .output import Progress

WIDTHS = (741, 528, 384, 288, 192, 96)
MOST_CYCLES = 20e6  # a few minutes of simulation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("build/demo"), metavar="DIR", help="(default: %(default)s)"
    )
    options.add_model(parser)
    options.add_board(parser)
    parser.set_defaults(backend="rtl", design="core", full_size=False)


def main(arguments: argparse.Namespace) -> None:
    import json

    from PIL import Image

    from unhaze import compiler, files, metrics, pictures
    from unhaze.runtime.backend import padded_size
    from unhaze_boards import load_board

    from .scene import NATIVE, hazy_scene
    from .sheet import contact_sheet

    progress, target = Progress(), load_board(arguments.board)
    with options.open_dehazer(arguments, progress) as dehazer:
        for width in WIDTHS:
            size = width * NATIVE[0] // NATIVE[1], width
            predicted = compiler.estimate(dehazer.graph, padded_size(dehazer.graph, size), target).cycles
            if predicted <= MOST_CYCLES:
                break
        what = f"{Path(arguments.model).name} at {width}×{size[0]} on {target.name}"
        print(f"Simulating {what}: about {predicted:,} cycles", file=sys.stderr)
        hazy, clear = hazy_scene(size)
        dehazed = dehazer(hazy)
    progress.clear()

    counts = dehazer.statistics
    before, after = (metrics.psnr(picture, clear) for picture in (hazy, dehazed))
    cells = [
        (f"Hazy: {before:.1f} dB", Image.fromarray(hazy)),
        (f"From the simulated RTL: {after:.1f} dB, {counts['cycles']:,} cycles", Image.fromarray(dehazed)),
    ]
    pictures.write(arguments.output / "hazy.png", pictures.Picture(hazy))
    pictures.write(arguments.output / "dehazed.png", pictures.Picture(dehazed))
    pictures.write(sheet := arguments.output / "before-after.png", contact_sheet([cells]))
    with files.replacing(arguments.output / "result.json") as draft:
        draft.write_text(json.dumps({"width": width, "height": size[0], "psnr": after, **counts}) + "\n")
    fps = target.clock_mhz * 1e6 / counts["cycles"]
    print(
        f"{what}: {counts['cycles']:,} cycles in RTL simulation\n"
        f"{counts['mismatches']} mismatches with the golden model\n"
        f"{fps:,.1f} frames a second at an assumed {target.clock_mhz:g} MHz\n"
        f"PSNR went from {before:.1f} to {after:.1f} dB: see {sheet}"
    )
