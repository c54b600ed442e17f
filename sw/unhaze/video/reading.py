"""One camera's frames, and the packets of the other tracks between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np

from ..addresses import is_address
from ..errors import UnhazeError
from . import boxes, sources
from .damage import Damage
from .packets import put_together, taken_apart
from .shaping import Frame, Shaper, letterboxed
from .sources import Source
from .timeline import Timeline

_END_OF_A_JPEG = b"\xff\xd9"


def frames(source: Source) -> Iterator[np.ndarray]:
    """The upright RGB frames, all of one size, of a file, a camera such as /dev/video0, or an address.

    A damaged recording gives its good frames, and then an `UnhazeError`.
    """
    reader, size = Reader(source), None
    with reader.container:
        for frame in reader.frames(lambda packet: None):
            size = size or frame.rgb.shape[:2]
            yield letterboxed(frame.rgb, size)
    if problem := str(reader.damage):
        raise UnhazeError(f"cannot read all of {reader.name}: {problem}")


class Reader:
    """The caller closes its `container`."""

    def __init__(self, source: Source, camera: int = 0) -> None:
        self.name, self.damage = sources.name_of(source), Damage()
        with self.damage.listening():
            self.container = sources.opened(source)
        self.cameras = sources.cameras(self.container)
        if not self.cameras:
            self.container.close()
            raise UnhazeError(f"cannot read {self.name}: it has no video that can be decoded")
        if sources.is_salvaged(source, self.container):
            self.damage.ending = "it has no index, so its sound, its timing and perhaps some frames are lost"
        self.video = self.cameras[camera]
        self.video.codec_context.thread_count = 1  # on several threads, H.264's decoder reports no damage
        found = boxes.names(source)
        self._fragmented = boxes.FRAGMENT in found
        self.left_out = dict.fromkeys(boxes.left_out(found))  # an ordered set
        self.shaper = Shaper(self.video, self.name, self.left_out)
        self.fraction = 0.0  # of a file, that has been read

        self._network, self._is_file = is_address(source), sources.is_file(source)
        self._transport = self.container.format.name in ("mpegts", "mpeg")
        start = (self.container.start_time or 0) / av.time_base
        self.origin = start if self._transport or abs(start) > 1 else 0.0  # a camera's clock starts anywhere

    def frames(self, carry: Callable[[Any], None]) -> Iterator[Frame]:
        """Gives other streams' packets to `carry` as it meets them."""
        with sources.blaming("read", self.name):
            yield from self.shaper.shaped(self._timed(self._decoded(carry)))

    def _timed(self, decoded: Iterator[Any]) -> Iterator[Any]:
        """Each frame later than the last, even if it has no time or a wrong one."""
        period = max(1, round(1 / (rate_of(self.video) * self.video.time_base)))
        previous = None
        for frame in decoded:
            if self.container.format.name == "avi":  # which has times only in the order of decoding
                delay = period * self.video.codec_context.reorder_depth
                frame.pts = None if frame.dts is None else frame.dts - delay
            if previous is None:
                frame.pts = frame.pts or 0
            elif frame.pts is None or frame.pts <= previous:
                frame.pts = previous + (period if frame.pts is None else max(1, period // 4))
            frame.time_base, frame.duration = self.video.time_base, frame.duration or period
            previous = frame.pts
            yield frame

    def _decoded(self, carry: Callable[[Any], None]) -> Iterator[Any]:
        timeline = Timeline(
            [*self.cameras, *self.container.streams.audio], self.origin, self._transport or self._network
        )
        joining = self._transport or self._network  # these may begin anywhere, not only at a key frame
        for packet in self._own(timeline.retimed(self._packets()), carry):
            good, bad = self._decode(packet)
            joining = joining and not good
            if not joining:
                self.damage.frames += bad
            if packet is not None and not joining:
                self.damage.passed_video(packet)
            yield from good

    def _own(self, packets: Iterator[Any], carry: Callable[[Any], None]) -> Iterator[Any]:
        """The camera's packets, and then None, which drains the decoder."""
        held: list[Any] = []
        for packet in packets:
            if packet.stream.index == self.video.index:
                yield from held
                held = [packet]
            else:
                carry(packet)
        # HEVC's decoder makes up the rest of a frame that is cut off, without a word.
        if not (self.damage.ending and self._transport and self.video.name == "hevc"):
            yield from held
        yield None

    def _decode(self, packet: Any) -> tuple[list[Any], int]:
        """The good frames, and the number of bad ones."""
        if packet is not None and self._is_cut(packet):
            return [], 1
        try:
            decoded = self.video.codec_context.decode(packet)
        except av.MemoryError:
            raise
        except av.FFmpegError:
            return [], 1
        good = [frame for frame in decoded if not frame.is_corrupt]
        return good, len(decoded) - len(good)

    def _is_cut(self, packet: Any) -> bool:
        if self.container.format.name in (
            "mjpeg",
            "jpeg_pipe",
        ):  # no lengths, and the decoder makes up the rest
            return _END_OF_A_JPEG not in bytes(packet)
        return packet.is_corrupt and not self._transport  # which also marks the whole packet at a seam

    def _packets(self) -> Iterator[Any]:
        packets, size = self.container.demux(), self.container.size or 0
        positions: dict[int, int] = {}
        while True:
            try:
                with self.damage.listening():
                    packet = next(packets, None)
            except av.BlockingIOError:  # a transport stream's search for its next packet takes a rest
                packets = self.container.demux()
                continue
            except av.FFmpegError as error:
                if not self.name.startswith("udp://"):  # which has no end but silence
                    self.damage.ending = f"it breaks off ({error.strerror})"
                return
            if packet is None:
                self.damage.ended(self.video, self._is_file)
                return
            if self._transport and packet.pos is not None:
                if packet.pos < positions.get(packet.stream.index, 0):
                    # Where a join renumbers a track, FFmpeg gives the packet before it only at the very end.
                    self.left_out["the last frame before a join"] = None
                    continue
                positions[packet.stream.index] = packet.pos
            if packet.size:
                self.damage.passed(packet)
                self.fraction = min(1.0, self.damage.bytes_read / size) if size > 0 else 0.0
                if packet.is_discard and self._fragmented and (packet.pts or 0) >= 0:
                    # FFmpeg takes a fragment whose time stamps start again for a repeat.
                    packet = put_together(packet.stream, *taken_apart(packet))
                yield packet


def rate_of(stream: Any) -> Fraction:
    return stream.guessed_rate or stream.average_rate or Fraction(25)
