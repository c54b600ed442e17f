"""`unhaze compile`"""

import argparse
import gc
from pathlib import Path

from unhaze.errors import UnhazeError

from . import options
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.uhz", help="the program")
    options.add_size(parser)
    options.add_model(parser)
    options.add_board(parser)
    options.add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze.compiler import compile_graph
    from unhaze.program import SUFFIX

    if arguments.output.suffix.lower() != SUFFIX:
        raise UnhazeError(f"cannot write {arguments.output}: a program's name ends with {SUFFIX}")
    gc.set_threshold(100_000)  # or scanning the many long-lived instructions takes a tenth of the time
    program = compile_graph(*options.compiler_inputs(arguments, arguments.output))
    program.save(arguments.output)
    height, width = program.frame
    if arguments.json:
        sizes = {"code_bytes": program.code.nbytes, "work_bytes": program.work_bytes}
        print_json({"board": program.board, "width": width, "height": height, "macs": program.macs, **sizes})
    else:
        print(
            f"{arguments.output}: {width}×{height} on {program.board}, {program.code.nbytes:,} bytes of "
            f"instructions and weights, {program.work_bytes:,} of working memory"
        )
