"""`unhaze verilog`"""

import argparse
from pathlib import Path

from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    options.add_board(parser)
    options.add_design(parser)
    options.add_fixed(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze_boards import load_board
    from unhaze_boards.vivado.project import export

    board = load_board(arguments.board, arguments.design)
    print(*export(board, arguments.design, arguments.output, options.fixed(arguments)), sep="\n")
