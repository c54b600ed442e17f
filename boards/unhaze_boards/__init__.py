"""Board descriptions, the Vivado flow and the driver."""

from .board import Board, load_board

__all__ = ["Board", "load_board"]
