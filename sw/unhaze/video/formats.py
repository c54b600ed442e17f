"""The formats that video is written in."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any, NamedTuple

import av

_PLAYABLE = {  # in containers that take nearly anything, as bytes that nothing can play
    "mpegts": ("aac", "mp2", "mp3", "ac3", "eac3", "opus", "dts", "dvb_subtitle"),
    "avi": ("aac", "mp2", "mp3", "ac3", "pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_alaw", "pcm_mulaw"),
}


class Format(NamedTuple):
    muxer: str
    codec: str
    codec_options: dict[str, str]
    sound_codec: str  # for sound that cannot be copied
    piped: bool = False  # so that the muxer cannot go back to its header

    @property
    def is_mp4(self) -> bool:
        return self.muxer in ("mp4", "mov")

    def holds(self, stream: Any) -> bool:
        """Whether a track of sound or subtitles can be copied, and players will take it."""
        context = stream.codec_context
        codec = context.codec.canonical_name
        needs_header = self.muxer == "avi" or (self.piped and self.muxer == "matroska")
        if needs_header and codec == "aac" and not context.extradata:
            return False  # a transport stream's AAC describes itself only in its packets
        if self.muxer in _PLAYABLE:
            return codec in _PLAYABLE[self.muxer]
        return not (self.muxer == "mp4" and codec.startswith("pcm")) and self._begins_with(stream, codec)

    def _begins_with(self, stream: Any, codec: str) -> bool:
        """A muxer lists codecs that it then refuses, such as Opus in a MOV, or MP3 of 8 kHz in an MP4."""
        begun = False  # closing may still fail, for want of packets
        with suppress(av.FFmpegError), av.open(io.BytesIO(), "w", self.muxer) as trial:
            if codec in trial.supported_codecs:
                trial.add_stream_from_template(stream, opaque=True)
                trial.start_encoding()
                begun = True
        return begun


# Chroma is sampled between pixels, which H.264 must be told. With the look-ahead put back, `superfast` takes
# little over half the time of `veryfast`, for a fifth more bytes.
_X264 = {"crf": "18", "preset": "superfast", "x264-params": "chromaloc=1:mbtree=1:rc-lookahead=10"}
_H264 = ("libx264", _X264, "aac")
_VP9 = (
    "libvpx-vp9",
    {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
    "libopus",
)

FORMATS = {
    ".mp4": Format("mp4", *_H264),
    ".m4v": Format("mp4", *_H264),
    ".mov": Format("mov", *_H264),
    ".mkv": Format("matroska", *_H264),
    ".avi": Format("avi", "libx264", _X264 | {"bf": "0"}, "aac"),  # it has no times for reordered frames
    ".ts": Format("mpegts", *_H264),
    ".webm": Format("webm", *_VP9),
}
