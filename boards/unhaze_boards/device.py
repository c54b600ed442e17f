"""All that the driver asks of a board, or of a simulation of one."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np


class Buffer(Protocol):
    """Physically contiguous, and aligned to 64 bytes or more."""

    @property
    def address(self) -> int: ...

    @property
    def bytes(self) -> np.ndarray: ...


class Raster(NamedTuple):
    """A frame in a buffer, as the video DMA sees it."""

    lines: int
    line_bytes: int  # whole beats
    stride: int


class Device(Protocol):
    def allocate(self, size: int, writable: bool) -> Buffer:
        """`writable` is for the hardware. Raises UnhazeError if there is no room."""

    def free(self, buffer: Any) -> None: ...

    def flush(self, buffer: Any) -> None:
        """Lets the hardware see what the processor wrote."""

    def invalidate(self, buffer: Any) -> None:
        """Lets the processor see what the hardware wrote."""

    def read(self, offset: int) -> int: ...

    def write(self, offset: int, value: int) -> None: ...

    def wait(self, cycles: int) -> bool:
        """Whether the interrupt came within `cycles`."""

    def start_video(self, source: Any, sink: Any, raster: Raster) -> None:
        """Sends one frame to the video input, and keeps one from the video output."""

    def wait_video(self, cycles: int) -> bool:
        """Whether that frame came out within `cycles`, and before any interrupt."""

    def stop_video(self) -> None:
        """Drops the frame under way, and any beat left on the video output."""

    def reset(self) -> None:
        """Resets all the hardware, however stuck it is. Buffers stay."""

    def close(self) -> None: ...
