"""Opening a video: a file, a pipe, a camera or a network address."""

from __future__ import annotations

import errno
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import av

from ..addresses import is_address, without_secrets
from ..errors import UnhazeError

Source = str | os.PathLike[str] | BinaryIO

SILENCE_SECONDS = 10  # after which a network stream counts as ended

# Of cameras' formats. Left to itself, FFmpeg also takes a text file for a video of its letters.
_RECOGNISED = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,dv,dhav,ogg,nut,ivf,h264,hevc,mpegvideo,yuv4mpegpipe"
# Their frames describe themselves, so need no index. H.264's and HEVC's do not, in an MP4.
_SELF_DESCRIBING = ("mjpeg", "mpegvideo")
_TRIAL_BYTES, _TRIAL_PACKETS, _TRIAL_FRAMES = 32 << 20, 12, 3  # fewer may be thumbnails
_NO_PICTURES = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return without_secrets(os.fspath(source))
    return str(getattr(source, "name", "the pipe"))


def is_file(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and not is_address(source) and Path(source).is_file()


@contextmanager
def rewound(source: Source) -> Iterator[BinaryIO]:
    """Its bytes from the start, without disturbing FFmpeg. What cannot be read twice has none."""
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") if is_file(source) else io.BytesIO() as file:
            yield file
    elif source.seekable():
        position = source.tell()
        source.seek(0)
        yield source
        source.seek(position)
    else:
        yield io.BytesIO()


def begins_an_mp4(source: Source) -> bool:
    """Or a MOV, the older of which have no `ftyp`."""
    return _start_of(source, 8)[4:] in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


@contextmanager
def blaming(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except av.BrokenPipeError:  # as into `head`, which is nobody's fault
        raise
    except av.FFmpegError as error:
        raise UnhazeError(f"cannot {action} {name}: {error.strerror}") from error


def opened(source: Source) -> Any:
    """PyAV's container."""
    with blaming("read", name_of(source)):
        try:
            return _open(source)
        except av.FFmpegError as error:
            if name_of(source).startswith("udp://") and error.errno in (errno.EIO, errno.ETIMEDOUT):
                raise UnhazeError(
                    f"cannot read {name_of(source)}: nothing came for {SILENCE_SECONDS} s"
                ) from error
            if not isinstance(error, av.InvalidDataError | av.EOFError):
                raise
            if begins_an_mp4(source) and (demuxer := _salvaging_demuxer(source)):
                return _open(source, demuxer)
            raise UnhazeError(f"cannot read {name_of(source)}: {_why_unreadable(source)}") from error


def is_salvaged(source: Source, container: Any) -> bool:
    """Whether `opened` has found its frames in an MP4 that has no index."""
    return container.format.name in _SELF_DESCRIBING and begins_an_mp4(source)


def cameras(container: Any) -> list[Any]:
    """The video streams that can be decoded, the largest first. A cover picture is none."""
    moving = [
        each for each in container.streams.video if each.codec_context and not each.disposition & _NO_PICTURES
    ]
    described = [each for each in moving if _area(each)] or moving[:1]  # a stream may be listed but absent
    return sorted(described, key=_area, reverse=True)


def _area(camera: Any) -> int:
    return camera.codec_context.width * camera.codec_context.height


def recognises(path: Path) -> bool:
    """Whether a file is a camera's video, whatever its name."""
    try:
        with _open(path, format_whitelist=_RECOGNISED) as container:
            return any(map(_area, cameras(container)))
    except av.FFmpegError:
        return False


def _open(source: Source, demuxer: str | None = None, **options: str) -> Any:
    target: Any = source
    if is_address(source):
        options |= {
            "protocol_whitelist": "udp,rtp,tcp,tls",
            "timeout": str(SILENCE_SECONDS * 1_000_000),
            "rtsp_flags": "prefer_tcp",  # which loses no packets while a frame is being dehazed
            "fifo_size": str((64 << 20) // 188),
            "overrun_nonfatal": "1",
        }
    elif isinstance(source, str | os.PathLike):
        target = str(Path(source).absolute())  # so that it is never taken for a URL
        demuxer = "v4l2" if Path(source).is_char_device() else demuxer
        options["protocol_whitelist"] = "file"  # a playlist in disguise gets no further than files
    else:
        options["protocol_whitelist"] = "none"
        if demuxer:  # a second try
            source.seek(0)
    options["merge_pmt_versions"] = "1"  # joined transport streams may number their tracks differently
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", av.error.UnusedOptionWarning)  # each is for some kinds of source only
        return av.open(target, "r", format=demuxer, container_options=options)


def _start_of(source: Source, size: int) -> bytes:
    with rewound(source) as file:
        return file.read(size)


def _salvaging_demuxer(source: Source) -> str | None:
    start = _start_of(source, _TRIAL_BYTES)
    for demuxer in _SELF_DESCRIBING:
        frames = 0
        with suppress(av.FFmpegError), av.open(io.BytesIO(start), "r", format=demuxer) as container:
            for packet in islice(container.demux(video=0), _TRIAL_PACKETS):
                with suppress(av.FFmpegError):
                    frames += sum(not frame.is_corrupt for frame in packet.decode())
        if frames >= _TRIAL_FRAMES:
            return demuxer
    return None


def _why_unreadable(source: Source) -> str:
    if is_file(source) and not _start_of(source, 1):
        return "the file is empty"
    if begins_an_mp4(source):
        return (
            "it is an MP4 or MOV without its index, as a power loss leaves it; "
            "let the camera repair it, or a tool such as untrunc"
        )
    return "it is in no video format that is supported, or its header is cut short"
