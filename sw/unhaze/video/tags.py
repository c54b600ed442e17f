"""A video's tags and chapters."""

from __future__ import annotations

import io
import re
from fractions import Fraction
from typing import Any

import av

from .. import location
from .formats import Format

# About the file as it was encoded, so no longer true.
_OUTDATED = re.compile(
    r"major_brand|minor_version|compatible_brands|encoder|vendor_id|variant_bitrate|software$"
    r"|alpha_mode|duration|bps|number_of_|_statistics_",
    re.IGNORECASE,
)
_EVERY_TAG = "+use_metadata_tags"  # an MP4 then holds any tag, though fewer players show its title


class Tags:
    """Of `source`, for a file of format `output`, which is to be opened with `movflags`."""

    def __init__(self, source: Any, output: Format, rate: Fraction, keep_location: bool) -> None:
        self.keep_location = keep_location
        self.left_out: dict[str, None] = {}  # an ordered set
        self.movflags = ""
        self._output, self._rate = output, rate
        timecode = next(filter(None, (each.metadata.get("timecode") for each in source.streams)), "")
        self.of_file = self._current({"timecode": timecode} | source.metadata)
        self._chapters = [each | {"metadata": self._current(each["metadata"])} for each in source.chapters()]

        lost = self._lost()
        if lost and output.is_mp4:
            self.movflags = _EVERY_TAG
            lost = self._lost()
        self.left_out |= dict.fromkeys(lost)

    def copy_track(self, old: Any, new: Any) -> None:
        new.metadata.update(self._current(old.metadata))
        new.disposition = old.disposition

    def chapters(self, origin: float, seconds: float) -> list[Any]:
        """Those within so many seconds of the origin. A longer one would lengthen an MP4."""

        def moved(chapter: Any, key: str) -> int:
            time = min(max(chapter[key] * chapter["time_base"] - origin, 0), seconds)
            return round(time / chapter["time_base"])

        chapters = [each | {key: moved(each, key) for key in ("start", "end")} for each in self._chapters]
        return [each for each in chapters if each["start"] * each["time_base"] < seconds - 0.001]

    def _current(self, tags: dict[str, str]) -> dict[str, str]:
        tags = {name: text for name, text in tags.items() if text and not _OUTDATED.match(name)}
        if not self.keep_location and (placeless := location.removed_from(tags)) != tags:
            self.left_out[location.LEFT_OUT] = None
            return placeless
        return tags

    def _lost(self) -> list[str]:
        """Muxers drop what they cannot hold without a word, so write one small frame and read it back."""
        if not self.of_file and not self._chapters:
            return []
        output, options = self._output, {"movflags": self.movflags} if self.movflags else {}
        with av.open(trial := io.BytesIO(), "w", output.muxer, container_options=options) as container:
            container.metadata.update(self.of_file)
            container.set_chapters(self._chapters)
            stream: Any = container.add_stream(output.codec, self._rate, width=16, height=16)
            container.mux(stream.encode(av.VideoFrame(16, 16)) + stream.encode(None))
        with av.open(io.BytesIO(trial.getvalue()), "r") as container:
            found = [container.metadata, *(each.metadata for each in container.streams)]
            has_chapters = bool(container.chapters())
        kept = {part.casefold() for tags in found for tag in tags.items() for part in tag}
        names = [name for name, text in self.of_file.items() if not {name.casefold(), text.casefold()} & kept]
        lost = [f"the tag{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
        return lost + (["the chapters"] if self._chapters and not has_chapters else [])
