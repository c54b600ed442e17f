"""One clock for a recording whose time stamps restart or leap, as joined files' do.

At a break, every track moves by the same offset, which keeps the sound in step: the least one at which no
track overlaps what it has already played. The tracks cross a break at different points of the file, so
packets wait until each has shown where it starts again.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

# All in seconds
_JITTER = 0.1  # a smaller step is no break
_SKEW = 1.0  # between the tracks' packets at one point of a file
_PAUSE = 10.0  # a longer gap is a break, as FFmpeg has it
_PAUSE_AT_A_SEAM = 0.5  # or this, before a key frame where a transport stream's packet counters jump


@dataclass
class _Track:
    offset: float  # from the file's clock to ours
    stamp: float | None = None  # the latest packet's decoding time, on the file's clock
    position: int = 0  # and its place in the file, in bytes
    step: float = 0.0  # from the one before, which stands in for a missing duration
    end: float = -math.inf  # of what it has played, on our clock


class Timeline:
    def __init__(self, streams: Iterable[Any], origin: float, may_leap: bool) -> None:
        """`streams` are those with packets all the time. A gap is a break only if stamps `may_leap`."""
        self._steady = {stream.index for stream in streams}
        self._may_leap = may_leap
        self._offset, self._position = -origin, 0  # of the latest break
        self._tracks: dict[int, _Track] = defaultdict(lambda: _Track(-origin))
        self._now = 0.0
        self._seam = -math.inf
        self._waiting: list[Any] = []
        self._restarts: dict[int, list[float]] = {}  # the stamps of those waiting, by steady track
        self._broken = False  # or else they only catch up with the latest break

    def retimed(self, packets: Iterable[Any]) -> Iterator[Any]:
        for packet in packets:
            index, stamp = packet.stream.index, _stamp(packet)
            self._tracks[index].position = packet.pos or self._tracks[index].position
            if packet.is_corrupt:
                self._seam = self._now
            if stamp is not None and (stamps := self._restarts.get(index)):
                if not stamps[-1] - _JITTER <= stamp <= stamps[0] + 2 * _SKEW:  # the rest are not coming
                    yield from self._crossed()
            if self._waits(packet):
                self._waiting.append(packet)
                if index in self._steady and stamp is not None:
                    self._restarts.setdefault(index, []).append(stamp)
            else:
                yield self._placed(packet)
            if self._restarts.keys() >= self._steady:
                yield from self._crossed()
        yield from self._crossed()

    def _waits(self, packet: Any) -> bool:
        if packet.stream.index not in self._steady:
            return bool(self._waiting)
        if packet.stream.index in self._restarts or self._is_left_behind(packet):
            return True
        breaks = self._breaks(packet)
        self._broken |= breaks
        return breaks

    def _breaks(self, packet: Any) -> bool:
        track, stamp = self._tracks[packet.stream.index], _stamp(packet)
        if stamp is None or track.stamp is None:
            return False
        duration = _seconds(packet, packet.duration) or 0
        if stamp < track.stamp:
            if self._may_leap:
                return track.stamp - stamp > _JITTER
            # Elsewhere FFmpeg guesses the decoding times, and may be some frames out. But no key frame
            # is shown before an earlier frame is decoded.
            shown = _start(packet) or 0
            return track.stamp - stamp > _SKEW + 4 * duration or (
                packet.is_keyframe and track.stamp - shown > _JITTER
            )
        if self._broken:
            return stamp - track.stamp > _JITTER + 2 * duration
        pause = _PAUSE_AT_A_SEAM if packet.is_keyframe and self._now - self._seam < _SKEW else _PAUSE
        return self._may_leap and stamp + track.offset - self._now > pause + 2 * duration

    def _is_left_behind(self, packet: Any) -> bool:
        """Whether its track had no packets at the latest break, and this one is from beyond it."""
        track = self._tracks[packet.stream.index]
        if track.offset == self._offset or track.position < self._position:
            return False
        # One that has played on through another's break keeps its clock, unless the two clocks are alike.
        return track.end < self._now - 2 * _SKEW or abs(track.offset - self._offset) < _SKEW

    def _crossed(self) -> Iterator[Any]:
        if self._broken:
            starts = ((packet.stream.index, _start(packet)) for packet in self._waiting)
            self._offset = max(
                self._tracks[index].end - start
                for index, start in starts
                if index in self._restarts and start is not None
            )
            self._position, self._seam = self._waiting[0].pos or 0, -math.inf
        for index in self._restarts:
            self._tracks[index].offset = self._offset
        waiting, self._waiting, self._restarts, self._broken = self._waiting, [], {}, False
        yield from map(self._placed, waiting)

    def _placed(self, packet: Any) -> Any:
        track, start = self._tracks[packet.stream.index], _start(packet)
        if self._is_left_behind(packet):
            track.offset = self._offset
        if (stamp := _stamp(packet)) is not None:
            if track.stamp is not None and 0 < stamp - track.stamp < _SKEW:
                track.step = stamp - track.stamp
            track.stamp = stamp
        if start is not None:
            track.end = max(
                track.end, start + track.offset + (_seconds(packet, packet.duration) or track.step)
            )
            if packet.stream.index in self._steady:
                self._now = max(self._now, start + track.offset)
        ticks = round(track.offset / packet.time_base)
        packet.pts, packet.dts = (None if each is None else each + ticks for each in (packet.pts, packet.dts))
        return packet


def _seconds(packet: Any, ticks: int | None) -> float | None:
    return None if ticks is None else float(ticks * packet.time_base)


def _stamp(packet: Any) -> float | None:
    """What an edit list has cut out is only decoded, and takes no time."""
    return None if packet.is_discard else _seconds(packet, packet.dts)


def _start(packet: Any) -> float | None:
    return None if packet.is_discard else _seconds(packet, packet.dts if packet.pts is None else packet.pts)
