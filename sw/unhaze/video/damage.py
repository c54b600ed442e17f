"""Telling whether a recording is whole. FFmpeg reads what it can, and mostly reports a clean end."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av

_STATE_THEIR_LENGTH = ("mov", "matroska", "flv")
# These have no index at their end. So many bytes may follow the last packet, for FLV's closing tags.
_LONGEST_TAILS = {"flv": 1024, "yuv4mpegpipe": 0}
_UNKNOWN_LENGTH = 1 << 30  # frames, in an AVI that was written to a pipe
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_SYNC_BYTE = 0x47  # which begins each of them
_MARK_LEAD = 2  # packets by which FFmpeg's mark of a jump can come early
_COMPLAINTS = ("File ended prematurely", "partial file", "EBML number", "exceeds containing")  # in its log


class Damage:
    """Is told what reading meets."""

    def __init__(self) -> None:
        self.frames = 0  # that could not be decoded
        self.ending: str | None = None
        self.bytes_read = 0
        self._reached = 0.0
        self._last_is_marked = False
        self._complained = False
        self._since_a_mark: int | None = None  # video packets, until a key frame
        self._next_dts = math.inf
        self._lost_packets = False

    def __str__(self) -> str:
        """Empty if there is none."""
        frames = f"{self.frames:,} damaged frame{'s are' if self.frames > 1 else ' is'} left out"
        inside = frames if self.frames else "parts of it are missing" if self._lost_packets else None
        return ", and ".join(filter(None, (self.ending, inside)))

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Around a call that reads from the container."""
        level, errors = av.logging.get_level(), av.logging.get_last_error()[0]
        av.logging.set_level(av.logging.PANIC if level is None else level)  # records errors; prints none
        try:
            yield
        finally:
            av.logging.set_level(level)
            count, latest = av.logging.get_last_error()
            if latest and count > errors and any(words in latest[2] for words in _COMPLAINTS):
                self._complained = True

    def passed(self, packet: Any) -> None:
        self._last_is_marked = packet.is_corrupt
        self.bytes_read = max(self.bytes_read, (packet.pos or 0) + packet.size)
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            self._reached = max(self._reached, float((time + (packet.duration or 0)) * packet.time_base))

    def passed_video(self, packet: Any) -> None:
        """FFmpeg marks a jump in a transport stream's counters. Only at a join does a key frame follow."""
        leaps = packet.dts is not None and packet.dts - self._next_dts > (packet.duration or math.inf) / 2
        self._next_dts = math.inf if packet.dts is None else packet.dts + (packet.duration or 0)
        if self._since_a_mark is None:
            self._since_a_mark = 0 if packet.is_corrupt else None
        elif packet.is_keyframe:
            self._since_a_mark = None
        else:
            self._since_a_mark += 1
            self._lost_packets |= leaps or self._since_a_mark > _MARK_LEAD

    def ended(self, video: Any, is_file: bool) -> None:
        if self.ending:
            return
        container, seconds = video.container, _stated_seconds(video)
        unread = container.size - self.bytes_read if is_file else 0
        if (missing := seconds - self._reached) > 0.25 + seconds / 100:
            self.ending = f"it is cut short by {missing:.1f} s"
        elif self._last_is_marked or (
            is_file and container.format.name == "mpegts" and _ends_badly(container)
        ):
            self.ending = "it is cut short"
        elif self._complained:
            self.ending = "it is cut short or damaged"
        elif unread > _LONGEST_TAILS.get(container.format.name, math.inf):
            self.ending = f"its last {unread:,} bytes cannot be read"


def _stated_seconds(video: Any) -> float:
    name = video.container.format.name
    if name == "avi":  # whose duration FFmpeg trims to fit the file
        return float(video.frames * video.time_base) if video.frames < _UNKNOWN_LENGTH else 0
    return (video.container.duration or 0) / av.time_base if name.startswith(_STATE_THEIR_LENGTH) else 0


def _ends_badly(container: Any) -> bool:
    """Within a transport packet, or in space that the camera had set aside and never filled."""
    with open(container.name, "rb") as file:
        file.seek(max(0, container.size - max(_TRANSPORT_PACKET_BYTES)))
        return _SYNC_BYTE not in file.read() or all(container.size % each for each in _TRANSPORT_PACKET_BYTES)
