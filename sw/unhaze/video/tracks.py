"""The tracks that go around the network: sound, subtitles, data and attachments."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import av

from .. import location
from .formats import Format
from .tags import Tags

_SAMPLE_RATE = 48000
_OPUS_FRAME = 960  # samples, as a rule; no header states it
_STYLE_BOXES = b"styl hlit hclr krok dlay href tbox blnk twrp encd".split()  # of 3GPP timed text


class Tracks:
    """Adds to `container` each of `streams` that it can hold, and names the others."""

    def __init__(self, container: Any, output: Format, streams: list[Any], tags: Tags) -> None:
        self.left_out: dict[str, None] = {}  # an ordered set
        self._container, self._output, self._keep_location = container, output, tags.keep_location
        self._copied: dict[int, Any] = {}
        self._recoded: dict[int, _Recoder] = {}
        self._latest: dict[int, int] = {}  # decoding time, by stream
        for stream in streams:
            if _goes_as_metadata(stream):
                continue
            if stream.type == "attachment" and not tags.keep_location and _is_a_track_log(stream):
                self.left_out[location.LEFT_OUT] = None
                continue
            if self._copies(stream):
                new = self._copied[stream.index] = container.add_stream_from_template(stream, opaque=True)
                if stream.type == "audio" and _is_from_an_mp4(stream) and not output.is_mp4:
                    # Whole packets that an edit hides are left out, so a player must not skip them again.
                    new.codec_context.initial_padding %= new.codec_context.frame_size or _OPUS_FRAME
            elif stream.type == "audio" and _is_decodable(stream):
                layout = self._layout(stream.codec_context)
                new = container.add_stream(output.sound_codec, _SAMPLE_RATE, layout=layout)
                self._recoded[stream.index] = _Recoder(new)
            else:
                self.left_out[self._described(stream)] = None
                continue
            tags.copy_track(stream, new)

    def carry(self, packet: Any) -> None:
        kind = "sound" if packet.stream.type == "audio" else f"{packet.stream.type} track"
        try:
            self._carry(packet)
        except av.InvalidDataError:  # the time stamps keep the rest in step
            self.left_out[f"damaged parts of the {kind}"] = None

    def finish(self) -> None:
        for recoder in self._recoded.values():
            self._container.mux(recoder.stream.encode(None))

    def _carry(self, packet: Any) -> None:
        index = packet.stream.index
        if index in self._recoded:
            self._container.mux(self._recoded[index].recode(packet))
        elif index not in self._copied or self._is_edited_out(packet):
            return
        elif packet.stream.type == "subtitle" and not self._keep_location and _may_hold_a_location(packet):
            self.left_out[location.LEFT_OUT] = None  # drones and dashcams log their track as subtitles
        else:
            self._copy(packet)

    def _is_edited_out(self, packet: Any) -> bool:
        """Only an MP4 can hide such sound again, and only before the start, where it primes a decoder."""
        leads = (packet.pts or 0) < 0 and self._latest.get(packet.stream.index, -1) < 0
        return packet.is_discard and not (leads and self._output.is_mp4)

    def _copy(self, packet: Any) -> None:
        index, time = packet.stream.index, packet.dts if packet.pts is None else packet.pts
        stream, scale = self._copied[index], packet.time_base / self._copied[index].time_base
        duration, latest = round((packet.duration or 0) * scale), self._latest.get(index)
        time = (latest or 0) + duration if time is None else round(time * scale)
        if latest is not None and time <= latest:  # which a muxer refuses
            time = latest + 1
        packet.stream, packet.time_base, packet.duration = stream, stream.time_base, duration
        packet.pts = packet.dts = self._latest[index] = time
        self._container.mux(packet)

    def _copies(self, stream: Any) -> bool:
        if stream.type == "data":
            return self._keep_location and self._holds_data(stream)
        if stream.type == "attachment":
            return self._output.muxer == "matroska"
        if stream.type not in ("audio", "subtitle") or not _is_decodable(stream):
            return False
        return self._output.holds(stream)

    def _layout(self, sound: av.AudioCodecContext) -> str:
        """The usual one for so many channels, or else the track's own, if the encoder takes either."""
        for layout in (f"{sound.channels}c", sound.layout.name):
            with suppress(av.FFmpegError, ValueError):
                trial: Any = av.CodecContext.create(self._output.sound_codec, "w")
                trial.layout, trial.sample_rate = layout, _SAMPLE_RATE
                trial.format = trial.codec.audio_formats[0]
                trial.open()
                return layout
        self.left_out[f"the sound's {sound.channels} channels (they are mixed to stereo)"] = None
        return "stereo"

    def _holds_data(self, stream: Any) -> bool:
        """FFmpeg can write a GoPro's track to MP4, and a transport stream's, such as KLV, to another."""
        if self._output.is_mp4:
            return _is_from_an_mp4(stream) and stream.name == "bin_data"
        source = stream.container.format.name
        return source == self._output.muxer == "mpegts" and stream.name in ("klv", "timed_id3", "bin_data")

    def _described(self, stream: Any) -> str:
        if stream.type == "data":
            title = stream.metadata.get("handler_name", "").strip() or stream.name or "unnamed"
            remedy = " (--keep-location keeps it)" if self._holds_data(stream) else ""
            return f"the data track '{title}', which may hold a GPS location{remedy}"
        if stream.type == "video" and stream.disposition & av.stream.Disposition.attached_pic:
            return "the cover picture"
        kind = {"video": "camera", "audio": "sound track", "subtitle": "subtitles"}.get(
            stream.type, stream.type
        )
        return f"the {kind} in stream {stream.index}"


class _Recoder:
    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self._form: tuple[object, ...] = ()
        self._resampler: Any = None

    def recode(self, packet: Any) -> list[Any]:
        try:
            sounds = packet.decode()
        except av.FFmpegError as error:  # decoders have many codes for it
            raise av.InvalidDataError(0, "undecodable sound") from error
        packets = []
        for sound in sounds:
            if (form := (sound.format.name, sound.layout.name, sound.sample_rate)) != self._form:
                self._form = form  # which a join can change
                encoder = self.stream.codec_context
                self._resampler = av.AudioResampler(encoder.format, encoder.layout, _SAMPLE_RATE)
            for resampled in self._resampler.resample(sound):
                packets += self.stream.encode(resampled)
        return packets


def _is_from_an_mp4(stream: Any) -> bool:
    return stream.container.format.name.startswith("mov")


def _goes_as_metadata(stream: Any) -> bool:
    """MP4 keeps its chapters and its timecode in tracks, which the muxer makes anew."""
    is_timecode = "timecode" in stream.metadata and stream.frames <= 1
    return stream.type == "data" and (is_timecode or stream.discard == av.stream.Discard.all)


def _is_a_track_log(attachment: Any) -> bool:
    """Such as a GPX file. A font's bytes could look like one by chance."""
    return "font" not in (attachment.mimetype or "") and location.is_in(attachment.data)


def _may_hold_a_location(subtitle: Any) -> bool:
    """MP4's are a length, the text, and boxes of styles. Dashcams put binary logs in place of either."""
    data = bytes(subtitle)
    if subtitle.stream.name == "mov_text":
        end = 2 + int.from_bytes(data[:2], "big")
        if b"\0" in data[2:end] or (data[end:] and data[end + 4 : end + 8] not in _STYLE_BOXES):
            return True
    return location.is_in(data)


def _is_decodable(stream: Any) -> bool:
    decoder = stream.codec_context
    return decoder is not None and (stream.type != "audio" or bool(decoder.sample_rate and decoder.channels))
