"""The output file, and the order in which its tracks' packets go in."""

from __future__ import annotations

import math
import pickle
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import av

from .encoding import Encoder
from .formats import Format
from .packets import put_together, taken_apart
from .reading import Reader, rate_of
from .shaping import Frame, Look
from .tags import Tags
from .tracks import Tracks

_MP4_IN_A_PIPE = "+frag_keyframe+delay_moov+default_base_moof"  # since it cannot go back to write an index


class Writer:
    """Takes the further cameras whole, one after another, and then the main one with all other tracks."""

    def __init__(
        self, target: str, output: Format, source: Reader, cameras: int, keep_location: bool, stack: ExitStack
    ) -> None:
        """`target` is FFmpeg's name for a file or a pipe. `stack` closes what this opens."""
        self._piped, self._origin = output.piped, source.origin
        self._tags = Tags(source.container, output, rate_of(source.video), keep_location)
        flags = self._tags.movflags + (_MP4_IN_A_PIPE if self._piped and output.is_mp4 else "")
        options = {"movflags": flags} if flags else {}
        self._container = stack.enter_context(av.open(target, "w", output.muxer, container_options=options))
        self._container.metadata.update(self._tags.of_file)
        if self._piped:
            self._container.set_chapters(self._tags.chapters(self._origin, math.inf))

        dehazed = source.cameras[:cameras]
        self.encoders = [Encoder(self._container, camera, output) for camera in dehazed]
        for camera, encoder in zip(dehazed, self.encoders, strict=True):
            self._tags.copy_track(camera, encoder.stream)
        others = [stream for stream in source.container.streams if stream not in dehazed]
        self._tracks = Tracks(self._container, output, others, self._tags)
        self._spools = [_Spool(encoder.stream, stack) for encoder in self.encoders[1:]]
        self._early: deque[Any] = deque()  # the header waits for the first frame's size

    @property
    def left_out(self) -> dict[str, None]:
        empty = {
            f"camera {number}, which has no frames": None
            for number, each in enumerate(self.encoders, 1)
            if not each.frames
        }
        return self._tags.left_out | self._tracks.left_out | empty

    def write(self, camera: int, frame: Frame, look: Look) -> None:
        self._take(camera, self.encoders[camera].encode(frame, look))
        if camera == 0:
            self._container.start_encoding()  # which settles the tracks' time bases
        while self._early and camera == 0:
            self._tracks.carry(self._early.popleft())

    def carry(self, packet: Any) -> None:
        if self.encoders[0].frames:
            self._tracks.carry(packet)
        else:
            self._early.append(packet)

    def finish(self, camera: int) -> None:
        self._take(camera, self.encoders[camera].finish())
        if camera == 0:
            self._catch_up(math.inf)
            self._tracks.finish()
            if not self._piped:
                self._container.set_chapters(self._tags.chapters(self._origin, self.encoders[0].seconds))

    def _take(self, camera: int, packets: list[Any]) -> None:
        if camera:
            self._spools[camera - 1].add(packets)
            return
        for packet in packets:
            self._catch_up(packet.dts * packet.time_base)
            self._container.mux(packet)

    def _catch_up(self, seconds: float) -> None:
        for spool in self._spools:
            self._container.mux(list(spool.until(seconds)))


class _Spool:
    """A further camera's packets, waiting in a nameless file for their turn."""

    def __init__(self, stream: Any, stack: ExitStack) -> None:
        self._stream = stream
        self._file = stack.enter_context(tempfile.TemporaryFile())
        self._next = 0  # the position of the first that has not had its turn

    def add(self, packets: list[Any]) -> None:
        for packet in packets:
            pickle.dump(taken_apart(packet), self._file)

    def until(self, seconds: float) -> Iterator[Any]:
        self._file.seek(self._next)
        while self._file.peek(1):
            data, fields = pickle.load(self._file)
            if fields["dts"] * fields["time_base"] > seconds:
                return
            self._next = self._file.tell()
            yield put_together(self._stream, data, fields)
