"""`unhaze compile`"""

import argparse
import gc
import math
import sys
from pathlib import Path

from unhaze.errors import UnhazeError

from . import options
from .output import print_json

MEGABYTE = 1 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.uhz", help="the program")
    options.add_size(parser)
    options.add_model(parser)
    options.add_full_size(parser)
    options.add_board(parser)
    options.add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze.compiler import compile_graph
    from unhaze.program import SUFFIX
    from unhaze_boards.workspace import fixed_sizes

    if arguments.output.suffix.lower() != SUFFIX:
        raise UnhazeError(f"cannot write {arguments.output}: a program's name ends with {SUFFIX}")
    gc.set_threshold(100_000)  # or scanning the many long-lived instructions takes a tenth of the time
    graph, frame, board = options.compiler_inputs(arguments, arguments.output)
    program = compile_graph(graph, frame, board)
    program.save(arguments.output)
    height, width = frame
    # A photo takes one input and one output buffer. A video takes two of each, to overlap its frames.
    shared = sum(fixed_sizes(program).values())
    each_frame = sum(layout.bytes for layout in (*program.inputs, *program.outputs))
    photo, video = shared + each_frame, shared + 2 * each_frame
    if arguments.json:
        sizes = {"code_bytes": program.code.nbytes, "work_bytes": program.work_bytes}
        sizes |= {"contiguous_bytes": photo, "video_contiguous_bytes": video}
        print_json({"board": program.board, "width": width, "height": height, "macs": program.macs, **sizes})
    else:
        print(
            f"{arguments.output}: {width}×{height} on {program.board}, {program.code.nbytes:,} bytes of "
            f"instructions and weights, {program.work_bytes:,} of working memory"
        )
    if 0 < (available := board.contiguous_megabytes) * MEGABYTE < video:
        print(
            f"unhaze: it needs {math.ceil(photo / MEGABYTE):,} MB of contiguous memory, or "
            f"{math.ceil(video / MEGABYTE):,} MB for a video, and {board.name} has {available} MB. "
            "It runs on cpu and rtl; for the board, use a smaller frame or boot with a larger cma=",
            file=sys.stderr,
        )
