"""`unhaze verilog`"""

import argparse
from pathlib import Path

from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    options.add_board(parser)
    options.add_design(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze_boards import load_board
    from unhaze_boards.vivado.project import export

    print(*export(load_board(arguments.board), arguments.design, arguments.output), sep="\n")
