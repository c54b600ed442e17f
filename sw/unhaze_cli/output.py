"""Results go to stdout; progress and errors go to stderr."""

import json
import sys
import time
from collections.abc import Mapping, Sequence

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


def print_json(values: Mapping[str, object]) -> None:
    print(json.dumps(values, allow_nan=False))


class Progress:
    """One line on stderr: redrawn on a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._interval = 0.1 if self._terminal else 20
        self._due = time.monotonic() + self._interval

    def show(self, text: str) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._interval
            print(f"{text}\x1b[K\r" if self._terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

    def simulating(self, fraction: float) -> None:
        self.show(f"simulating: {fraction:.0%}")

    def clear(self) -> None:
        if self._terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
