"""Board descriptions, the Vivado flow and the driver."""

from .board import load_board

__all__ = ["load_board"]
