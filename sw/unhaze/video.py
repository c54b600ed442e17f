"""Video files and cameras, a frame at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from .errors import UnhazeError
from .files import protect, replacing

# Chroma is sampled between pixels, which H.264 must be told.
_H264 = ("libx264", {"crf": "18", "preset": "veryfast", "x264-params": "chromaloc=1"})
_VP9 = ("libvpx-vp9", {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"})
ENCODERS = {**dict.fromkeys((".mp4", ".m4v", ".mov", ".mkv", ".avi", ".ts"), _H264), ".webm": _VP9}

# Without these, the fast conversions darken every frame by a level or so.
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT709 = 1
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi")


class Summary(NamedTuple):
    width: int
    height: int
    frames: int


class _Timing(NamedTuple):
    pts: int
    duration: int


def frames(source: Path) -> Iterator[np.ndarray]:
    """The upright RGB frames of a video file, or of a camera such as /dev/video0."""
    with _opened(source) as reader:
        for rgb, _ in reader.frames(lambda packet: None):
            yield rgb


def convert(
    source: Path,
    destination: Path,
    process: Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]],
    limit: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Summary:
    """Writes `process` of the frames, which gives one for each, with the source's timing, colour and sound.

    It stops after `limit` frames. For a camera, Ctrl-C is the ordinary end, and the recording is kept.
    """
    if destination.suffix.lower() not in ENCODERS:
        raise UnhazeError(f"cannot write a video to {destination}; end its name with {', '.join(ENCODERS)}")
    protect([source], [destination])
    with _opened(source) as reader, replacing(destination) as draft, _blaming("write", destination):
        with av.open(str(draft), "w") as container:
            writer = _Writer(container, reader, *ENCODERS[destination.suffix.lower()])
            timings: deque[_Timing] = deque()

            def pictures() -> Iterator[np.ndarray]:
                for rgb, timing in islice(reader.frames(writer.carry), limit):
                    timings.append(timing)
                    yield rgb

            with suppress(*([KeyboardInterrupt] if reader.live else [])):
                for rgb in process(pictures()):
                    writer.write(rgb, timings.popleft())
                    if progress:
                        progress(reader.fraction(writer.frames, limit))
            if not writer.frames:
                raise UnhazeError(f"cannot read {source}: it has no frames")
            writer.finish()
            return Summary(writer.video.width, writer.video.height, writer.frames)


@contextmanager
def _blaming(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UnhazeError(f"cannot {action} {path}: {error.strerror}") from error


@contextmanager
def _opened(source: Path) -> Iterator[_Reader]:
    live = source.is_char_device()
    # An absolute path is never taken for a URL, and a playlist in disguise gets no further than files.
    options = {} if live else {"protocol_whitelist": "file"}
    with _blaming("read", source):
        container = av.open(
            str(source.absolute()),
            format="v4l2" if live else None,
            options=options,
            metadata_errors="replace",
        )
    with container:
        yield _Reader(container, source, live)


class _Reader:
    def __init__(self, container: Any, path: Path, live: bool) -> None:
        self.container, self.path, self.live = container, path, live
        self.video = container.streams.best("video")
        if self.video is None or self.video.codec_context is None:
            raise UnhazeError(f"cannot read {path}: it has no video that can be decoded")
        self.rate = self.video.guessed_rate or self.video.average_rate or Fraction(25)
        self.seconds = 0.0 if live else (container.duration or 0) / av.time_base
        self.first: Any = None  # the frame whose size, colour and orientation stand for all
        self._reached = 0.0

    def fraction(self, frames: int, limit: int | None) -> float:
        """How much is done, or 0 where nobody can tell."""
        by_time = self._reached / self.seconds if self.seconds else 0.0
        return min(1.0, max(by_time, frames / limit if limit else 0.0))

    def frames(self, carry: Callable[[Any], None]) -> Iterator[tuple[np.ndarray, _Timing]]:
        """Gives other streams' packets to `carry` as it meets them."""
        reformatter = VideoReformatter()
        period = max(1, round(1 / (self.rate * self.video.time_base)))
        origin, previous = 0, None
        for frame in self._decoded(carry):
            if self.first is None:
                self.first, origin = frame, frame.pts if self.live else 0  # a camera's clock starts anywhere
            pts = frame.pts - origin if frame.pts is not None else None
            if previous is None:
                pts = pts or 0
            elif pts is None or pts <= previous:
                pts = previous + (period if pts is None else 1)
            previous = pts
            with _blaming("read", self.path):
                size = (self.first.width, self.first.height)
                rgb = reformatter.reformat(frame, *size, "rgb24", interpolation=_EXACT).to_ndarray()
            yield self._upright(rgb), _Timing(pts, frame.duration or period)

    def _decoded(self, carry: Callable[[Any], None]) -> Iterator[Any]:
        packets = self.container.demux()
        while True:
            with _blaming("read", self.path):
                packet: Any = next(packets, None)
                is_video = packet is not None and packet.stream.index == self.video.index
                decoded = packet.decode() if is_video else []
            if packet is None:
                break
            if packet.is_corrupt and not self.live:
                raise UnhazeError(f"cannot read {self.path}: it is damaged or cut short")
            if packet.size and (time := packet.dts if packet.pts is None else packet.pts) is not None:
                self._reached = max(self._reached, float((time + (packet.duration or 0)) * packet.time_base))
            if packet.size and not is_video:
                carry(packet)
            yield from decoded
        missing = self.seconds - self._reached
        if self.container.format.name.startswith(_STATE_THEIR_LENGTH) and missing > 0.25 + self.seconds / 100:
            raise UnhazeError(f"cannot read {self.path}: it is cut short by {missing:.1f} s")

    @property
    def turn(self) -> tuple[bool, int, int]:
        """Whether a player would transpose the frames, and then its steps through the rows and columns."""
        matrix = self.first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)
        down, across = (b, c) if transposed else (d, a)
        return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1

    def _upright(self, rgb: np.ndarray) -> np.ndarray:
        """The network knows that sky is at the top."""
        transposed, down, across = self.turn
        return np.ascontiguousarray((rgb.swapaxes(0, 1) if transposed else rgb)[::down, ::across])


class _Writer:
    """Begins the file at the first frame, since only that tells its size."""

    def __init__(self, container: Any, reader: _Reader, codec: str, options: dict[str, str]) -> None:
        self.container, self.reader, self.frames = container, reader, 0
        self.video = container.add_stream(codec, reader.rate, options, time_base=reader.video.time_base)
        container.metadata.update(reader.container.metadata)
        self._reformatter = VideoReformatter()
        self._early: list[Any] = []
        self._durations: dict[int, int] = {}
        self._copied: dict[int, Any] = {}
        self._recoded: dict[int, Any] = {}
        for stream in (*reader.container.streams.audio, *reader.container.streams.subtitles):
            if stream.codec_context is None:
                continue
            name = stream.codec_context.codec.canonical_name
            unplayable = name.startswith("pcm") and container.format.name == "mp4"
            if name in container.supported_codecs and not unplayable:
                new = self._copied[stream.index] = container.add_stream_from_template(stream, opaque=True)
            elif stream.type == "audio":
                sound = "libopus" if codec == _VP9[0] else "aac"
                layout = f"{stream.channels}c"  # the usual one for so many channels
                new = self._recoded[stream.index] = container.add_stream(sound, 48000, layout=layout)
            else:
                continue
            new.metadata.update(stream.metadata)

    def carry(self, packet: Any) -> None:
        index = packet.stream.index
        if not self.frames:
            self._early.append(packet)
        elif index in self._copied:
            packet.stream = self._copied[index]
            self.container.mux(packet)
        elif index in self._recoded:
            with _blaming("read", self.reader.path):
                sounds = packet.decode()
            for sound in sounds:
                self.container.mux(self._recoded[index].encode(sound))

    def write(self, rgb: np.ndarray, timing: _Timing) -> None:
        if not self.frames:
            self._describe(*rgb.shape[:2])
        frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
        frame.colorspace = self.video.colorspace
        frame = self._reformatter.reformat(
            frame, format=self.video.pix_fmt, interpolation=_EXACT, dst_color_range=self.video.color_range
        )
        frame.pts, frame.time_base = timing.pts, self.reader.video.time_base
        self._durations[timing.pts] = timing.duration
        self._encode(frame)
        self.frames += 1
        while self._early:
            self.carry(self._early.pop(0))

    def finish(self) -> None:
        self._encode(None)
        for stream in self._recoded.values():
            self.container.mux(stream.encode(None))

    def _encode(self, frame: Any) -> None:
        for packet in self.video.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self.container.mux(packet)

    def _describe(self, height: int, width: int) -> None:
        video, first = self.video, self.reader.first
        video.width, video.height = width, height
        video.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # which has even sides only
        video.color_primaries, video.color_trc = first.color_primaries, first.color_trc
        if first.format.is_rgb or first.format.has_palette or not first.colorspace:
            video.colorspace, video.color_range = _BT709, ColorRange.MPEG
        else:
            video.colorspace, video.color_range = first.colorspace, first.color_range
        if aspect := self.reader.video.sample_aspect_ratio:
            video.codec_context.sample_aspect_ratio = 1 / aspect if self.reader.turn[0] else aspect
