"""From decoded frames to what a network takes: progressive, SDR, upright RGB."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import Any, NamedTuple

import av.filter
import numpy as np
from av.video.reformatter import ColorRange, ColorTrc, Interpolation, VideoReformatter

from ..errors import UnhazeError
from ..sizes import Size

# Without these, the fast conversions darken every frame by a level or so.
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

_BT709 = 1
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_DEINTERLACE = [("bwdif", "mode=send_frame:deint=interlaced")]
_TONE_MAP = [("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"), ("format", "gbrp")]
_UNCARRIED = {  # side data, by FFmpeg's names
    "SPHERICAL": "the mark of 360° video",
    "STEREO3D": "the mark of stereoscopic video",
    "A53_CC": "closed captions",
    "ICC_PROFILE": "the colour profile",
}
_CAMCORDERS_NOTES = b"MDPM"  # AVCHD's date, exposure and GPS, among the frames


class Frame(NamedTuple):
    rgb: np.ndarray
    pts: int  # in the stream's time base
    duration: int


class Look(NamedTuple):
    """How the encoder must describe the frames."""

    matrix: int
    range: int
    primaries: int
    transfer: int
    pixel_aspect: Fraction | None


class Shaper:
    """The first frame's size, colour and orientation stand for all."""

    def __init__(self, stream: Any, name: str, left_out: dict[str, None]) -> None:
        """Adds what it leaves out to `left_out`."""
        self.look: Look | None = None
        self._stream, self._name, self._left_out = stream, name, left_out
        self._turn = (False, 1, 1)
        self._first: tuple[int, int, Fraction] | None = None  # width, height and pixel aspect
        self._aspect = Fraction(1)

    def shaped(self, decoded: Iterable[Any]) -> Iterator[Frame]:
        planar, packed = VideoReformatter(), VideoReformatter()  # in two steps, it takes half as long
        for (width, height, aspect, _, transfer), run in groupby(decoded, self._layout):
            size = self._fitted(width, height, aspect)
            frames = self._deinterlaced(self._noted(run))
            if transfer in _HDR:
                self._left_out["HDR (it is tone-mapped to SDR)"] = None
                frames = _filtered(frames, _TONE_MAP)
            for frame in frames:
                self.look = self.look or self._look(frame)
                rgb = planar.reformat(frame, *size, "gbrp", interpolation=_EXACT, threads=1)
                rgb = packed.reformat(rgb, format="rgb24", threads=1)
                scale = frame.time_base / self._stream.time_base  # a filter may count in finer ticks
                yield Frame(
                    self._upright(rgb.to_ndarray()), round(frame.pts * scale), round(frame.duration * scale)
                )

    def _layout(self, frame: Any) -> tuple[int, int, Fraction, str, int]:
        if frame.key_frame:  # in between, the decoder may already be in the next part of the video
            self._aspect = self._stream.codec_context.sample_aspect_ratio or Fraction(1)
        return frame.width, frame.height, self._aspect, frame.format.name, frame.color_trc

    def _noted(self, frames: Iterator[Any]) -> Iterator[Any]:
        """Looks only at the first, since asking for side data keeps a frame alive until a collection."""
        frame = next(frames)
        side_data = frame.side_data
        if "DOVI_METADATA" in side_data and frame.color_trc == ColorTrc.UNSPECIFIED:
            raise UnhazeError(
                f"cannot read {self._name}: it is HDR of Dolby Vision's own kind; export it as SDR"
            )
        self._left_out |= {name: None for kind, name in _UNCARRIED.items() if kind in side_data}
        if _CAMCORDERS_NOTES in bytes(side_data.get("SEI_UNREGISTERED", b"")):
            self._left_out["the camcorder's notes, which may hold a location"] = None
        if _is_transparent(frame) or self._stream.metadata.get("alpha_mode") == "1":  # as WebM marks it
            self._left_out["the transparency"] = None
        if frame.format.components[0].bits > 8 and frame.color_trc not in _HDR:
            self._left_out["the depth past 8 bits"] = None
        if self.look is None and (matrix := side_data.get("DISPLAYMATRIX")):
            self._turn = _turn(matrix)
        return chain([frame], frames)

    def _fitted(self, width: int, height: int, aspect: Fraction) -> tuple[int, int]:
        """The largest size that keeps the picture's shape, within the first frame's."""
        self._first = self._first or (width, height, aspect)
        first_width, first_height, first_aspect = self._first
        if (width, height, aspect) != self._first:
            self._left_out[f"the change of size (all is fitted into {first_width}×{first_height})"] = None
        across = width * aspect / first_aspect
        scale = min(first_width / across, Fraction(first_height, height))
        return max(1, round(across * scale)), max(1, round(height * scale))

    def _deinterlaced(self, frames: Iterator[Any]) -> Iterator[Any]:
        for frame in frames:
            if frame.interlaced_frame:
                self._left_out["every second field (it is deinterlaced)"] = None
                yield from _filtered(chain([frame], frames), _DEINTERLACE)
            else:
                yield frame

    def _look(self, frame: Any) -> Look:
        is_rgb = frame.format.is_rgb or frame.format.has_palette or not frame.colorspace
        matrix, levels = (_BT709, ColorRange.MPEG) if is_rgb else (frame.colorspace, frame.color_range)
        aspect = self._stream.sample_aspect_ratio or None
        upright_aspect = 1 / aspect if aspect and self._turn[0] else aspect
        return Look(matrix, levels, frame.color_primaries, frame.color_trc, upright_aspect)

    def _upright(self, rgb: np.ndarray) -> np.ndarray:
        """The network knows that sky is at the top."""
        transposed, down, across = self._turn
        if self._turn == (False, 1, 1):
            return np.ascontiguousarray(rgb)
        pixels = rgb.view("V3")  # whole pixels move several times faster than their bytes
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]).view(
            np.uint8
        )


def letterboxed(rgb: np.ndarray, size: Size) -> np.ndarray:
    """Centred between black bars."""
    if rgb.shape[:2] == size:
        return rgb
    spare = [side - own for side, own in zip(size, rgb.shape, strict=False)]
    return np.pad(rgb, [*((each // 2, each - each // 2) for each in spare), (0, 0)])


def _is_transparent(frame: Any) -> bool:
    """A GIF's frames have alpha whether or not they use it."""
    has_alpha = frame.format.has_palette or any(each.is_alpha for each in frame.format.components)
    return has_alpha and frame.to_ndarray(format="rgba")[..., 3].min() < 255


def _turn(display_matrix: Any) -> tuple[bool, int, int]:
    """Whether a player would transpose the frames, and then its steps through the rows and columns."""
    a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1


def _filtered(frames: Iterator[Any], filters: list[tuple[str, str]]) -> Iterator[Any]:
    """Through FFmpeg's filters. The frames, of which there is at least one, share a layout."""
    first, graph = next(frames), av.filter.Graph()
    layout = (
        f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base={first.time_base}"
        f":colorspace={first.colorspace}:range={first.color_range}"
    )
    nodes = [graph.add(*each) for each in [("buffer", layout), *filters, ("buffersink", None)]]
    graph.link_nodes(*nodes).configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        while True:
            try:
                yield graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                break
