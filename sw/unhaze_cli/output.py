"""Results go to stdout; progress and errors go to stderr."""

import sys
from collections.abc import Sequence

from .extras import remedy


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligns the first `left` columns to the left and the others to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def complain(error: BaseException) -> None:
    if isinstance(error, ModuleNotFoundError):
        message = remedy(error)
    elif isinstance(error, MemoryError):
        message = "out of memory; use a smaller frame or model"
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        message = str(error)
    print("unhaze:", " ".join(message.splitlines()), file=sys.stderr)
