"""The HDL files of a board's design."""

from pathlib import Path

from unhaze_hw import verilog

from .board import Board, check_design


def sources(board: Board, design: str) -> list[Path]:
    check_design(design)
    return [verilog.accelerator(board.core)]
