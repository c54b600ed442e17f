"""From RGB frames to one video track's packets."""

from __future__ import annotations

from typing import Any

import av
from av.video.reformatter import VideoReformatter

from .formats import Format
from .reading import rate_of
from .shaping import Frame, Look, letterboxed


class Encoder:
    """Adds a track like `camera` to a container. Only the first frame tells its size."""

    def __init__(self, container: Any, camera: Any, output: Format) -> None:
        rate, self._muxer = rate_of(camera), output.muxer
        self._time_base = 1 / rate if output.muxer == "avi" else camera.time_base  # AVI stores every tick
        self._ticks = camera.time_base / self._time_base  # ours, in one of the camera's
        self.stream = container.add_stream(
            output.codec, rate, output.codec_options, time_base=self._time_base
        )
        self.stream.codec_context.thread_type = "FRAME"  # faster than slices, and smaller
        self.frames = 0
        self.seconds = 0.0  # where the latest frame ends
        self._latest: int | None = None
        self._reformatter = VideoReformatter()
        self._rgb: Any = None  # filling one frame takes a tenth of the time of making each
        self._durations: dict[int, int] = {}

    def encode(self, frame: Frame, look: Look) -> list[Any]:
        context = self.stream.codec_context
        if not self.frames:
            self._describe(frame.rgb.shape[0], frame.rgb.shape[1], look)
        self._rgb.to_ndarray()[...] = letterboxed(frame.rgb, (self._rgb.height, self._rgb.width))
        pixels = self._reformatter.reformat(
            self._rgb, context.width, context.height, context.pix_fmt, dst_color_range=look.range, threads=1
        )
        pts, duration = round(frame.pts * self._ticks), max(1, round(frame.duration * self._ticks))
        self._latest = pts = pts if self._latest is None else max(pts, self._latest + 1)
        pixels.pts, pixels.time_base = pts, self._time_base
        self._durations[pts] = duration
        self.frames += 1
        self.seconds = float((pts + duration) * self._time_base)
        return self._timed(self.stream.encode(pixels))

    def finish(self) -> list[Any]:
        return self._timed(self.stream.encode(None)) if self.frames else []

    def _timed(self, packets: list[Any]) -> list[Any]:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
        return packets

    def _describe(self, height: int, width: int, look: Look) -> None:
        context = self.stream.codec_context
        self._rgb = av.VideoFrame(width, height, "rgb24")
        self._rgb.colorspace = look.matrix
        if look.pixel_aspect and self._muxer != "webm":
            context.sample_aspect_ratio = look.pixel_aspect
        elif look.pixel_aspect not in (None, 1):
            # Neither VP9 nor PyAV can state it, so make the pixels square.
            width = max(2, 2 * round(width * look.pixel_aspect / 2))
        context.width, context.height = width, height
        context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # which has even sides only
        context.colorspace, context.color_range = look.matrix, look.range
        context.color_primaries, context.color_trc = look.primaries, look.transfer
