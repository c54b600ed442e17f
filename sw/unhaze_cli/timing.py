"""`unhaze timing`"""

import argparse
import sys

from unhaze.errors import UnhazeError

from . import options
from .output import print_json

PARTS = ("logic", "route")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", choices=PARTS, help="Yosys's logic depth on the board, or nextpnr's clock rate on an ECP5"
    )
    options.add_board(parser)
    options.add_json(parser)


def main(arguments: argparse.Namespace) -> int:
    figures: dict[str, object] = {}
    lines: list[str] = []
    met = True
    if arguments.only != "route":
        from unhaze_boards import hdl, load_board
        from unhaze_hw import synthesis, timing
        from unhaze_hw.top import NAME

        board = load_board(arguments.board)
        if board.fpga.family != "zynq":
            raise UnhazeError(f"Yosys knows no delays for {board.name}'s family; use a Zynq-7000 board")
        print(f"Synthesising for {board.name}, which takes minutes the first time", file=sys.stderr)
        logic = timing.analyse(synthesis.synthesise(hdl.sources(board, "core"), NAME, board.fpga.family))
        limit = 1000 / board.clock_mhz / 2  # the other half is for routing
        met &= logic.delay_ns <= limit and logic.fast_levels <= 1
        figures |= {"logic_ns": logic.delay_ns, "limit_ns": limit, "fast_levels": logic.fast_levels}
        lines += [
            f"{board.name}, by Yosys, without routing:",
            f"  slowest path: {logic.delay_ns:.2f} ns (limit {limit:.2f}, half of the period)",
            f"  fast domain: at most {logic.fast_levels} LUT between registers (limit 1)",
            *logic.path,
        ]
    if arguments.only != "logic":
        from unhaze_hw import ecp5

        print("Placing and routing, which takes tens of minutes the first time", file=sys.stderr)
        routed = ecp5.place_and_route()
        met &= routed.mhz >= ecp5.GOAL_MHZ
        figures |= {"ecp5_mhz": routed.mhz, "ecp5_cells": routed.used}
        lines += [
            f"A single-clock core on an {ecp5.PART}, routed by nextpnr:",
            f"  {routed.mhz:.1f} MHz (goal {ecp5.GOAL_MHZ})",
            "  " + ", ".join(f"{count:,} {name}" for name, count in routed.used.items()),
            *(f"    {net}" for net in routed.path),
        ]
    if arguments.json:
        print_json({**figures, "met": met})
    else:
        print(*lines, "Every limit is met." if met else "A limit is missed.", sep="\n")
    return 0 if met else 1
