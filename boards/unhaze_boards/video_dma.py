"""AMD's AXI VDMA (PG020), run one frame at a time.

PYNQ's own driver repeats a frame until the next one comes, and stream mode would see the repeats.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from unhaze.errors import UnhazeError

from .device import Raster

MOST_LINES = 8191

# Bits of a control register, and of a status register.
RUN, RESET, COUNT_FRAMES, ONE_FRAME = 1 << 0, 1 << 2, 1 << 4, 1 << 16
HALTED, COUNTED = 1 << 0, 1 << 12
ERRORS = 0b1000_1001_1111_0000  # on the bus, or a frame or a line of the wrong length

_POLLS = 10_000  # for what takes a few cycles


class Channel(NamedTuple):
    """Register offsets."""

    control: int
    status: int
    lines: int
    line_bytes: int
    stride: int
    address: int


READER = Channel(0x00, 0x04, 0x50, 0x54, 0x58, 0x5C)  # MM2S
WRITER = Channel(0x30, 0x34, 0xA0, 0xA4, 0xA8, 0xAC)  # S2MM


class VideoDma:
    def __init__(self, registers: Any) -> None:
        self._registers = registers

    def start(self, source: int, sink: int, raster: Raster) -> None:
        if raster.lines > MOST_LINES:
            raise UnhazeError(f"the video DMA takes at most {MOST_LINES} lines, not {raster.lines}")
        write = self._registers.write
        for channel, address in ((WRITER, sink), (READER, source)):  # the writer drops what comes too early
            write(channel.status, COUNTED | ERRORS)
            write(channel.control, RUN | COUNT_FRAMES | ONE_FRAME)
            if not self._clears(channel.status, HALTED):
                raise UnhazeError("the video DMA did not start")
            write(channel.address, address)
            write(channel.stride, raster.stride)
            write(channel.line_bytes, raster.line_bytes)
            write(channel.lines, raster.lines)  # this one starts it

    def finished(self) -> bool:
        """A frame is counted as it starts, so only the halt says that it is in memory."""
        statuses = [self._registers.read(channel.status) for channel in (READER, WRITER)]
        if any(status & ERRORS for status in statuses):
            raise UnhazeError(f"the video DMA failed, with statuses {statuses[0]:#x} and {statuses[1]:#x}")
        return all(status & HALTED and status & COUNTED for status in statuses)

    def reset(self) -> bool:
        """Whether it came to rest. Bursts under way are completed first."""
        for channel in (READER, WRITER):
            self._registers.write(channel.control, RESET)
        return all(self._clears(channel.control, RESET) for channel in (READER, WRITER))

    def _clears(self, offset: int, bit: int) -> bool:
        return any(not self._registers.read(offset) & bit for _ in range(_POLLS))
