"""A video in, each camera's frames through a function, and a video out."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..errors import UnhazeError
from ..files import protect, replacing
from . import sources
from .formats import FORMATS
from .reading import Reader
from .shaping import Frame
from .sources import Source
from .threads import Ahead, Behind, give_way
from .writing import Writer

Process = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]


class Summary(NamedTuple):
    """The size and the count are the main camera's."""

    width: int
    height: int
    frames: int
    left_out: tuple[str, ...] = ()
    damage: str = ""  # what is wrong with the source, whose good frames have been written


def convert(
    source: Source,
    destination: str | os.PathLike[str] | BinaryIO,
    process: Process,
    limit: int | None = None,
    progress: Callable[[float], None] | None = None,
    *,
    keep_location: bool = False,
    suffix: str = ".mkv",
) -> Summary:
    """Writes `process` of the frames, with the source's timing, colour, sound, tags and chapters.

    Args:
        process: Gives one frame for each. It is called anew for each camera and each size of frame.
        limit: The most frames to write. Ctrl-C also ends a live source, and the recording is kept.
        progress: Called after each frame with the fraction that is done, or 0 where nobody can tell.
        suffix: Names the format, if `destination` is a pipe.
    """
    path = Path(destination) if isinstance(destination, str | os.PathLike) else None
    name = sources.name_of(destination)
    if (output := FORMATS.get((path.suffix if path else suffix).lower())) is None:
        raise UnhazeError(f"cannot write a video to {name}; end its name with {', '.join(FORMATS)}")
    if path and sources.is_file(source):
        protect([Path(source)], [path])  # type: ignore[arg-type]

    with sources.blaming("write", name), ExitStack() as stack:
        main = stack.enter_context(_Pass(source, 0))
        target = str(stack.enter_context(replacing(path))) if path else f"pipe:{destination.fileno()}"  # type: ignore[union-attr]
        # A back end has one stream mode, so cameras take turns, and only a file can be read again.
        cameras = len(main.reader.cameras) if sources.is_file(source) else 1
        writer = Writer(target, output._replace(piped=not path), main.reader, cameras, keep_location, stack)
        passes = [*(stack.enter_context(_Pass(source, camera)) for camera in range(1, cameras)), main]

        def report(done: int, part: float) -> None:
            if progress:
                progress((done + part) / cameras)

        for done, each in enumerate(passes):
            each.run(writer, process, limit, partial(report, done))
            if each is main and not writer.encoders[0].frames:
                raise UnhazeError(f"cannot read {main.reader.name}: it has no frames that can be decoded")
            writer.finish(each.camera)

        left_out = writer.left_out | {thing: None for each in passes for thing in each.reader.left_out}
        damage = next(filter(None, (str(each.reader.damage) for each in reversed(passes))), "")
        encoder = writer.encoders[0]
        written = encoder.stream.codec_context
        return Summary(written.width, written.height, encoder.frames, tuple(left_out), damage)


class _Pass:
    """One reading of the source, for one camera."""

    def __init__(self, source: Source, camera: int) -> None:
        self.camera, self.reader = camera, Reader(source, camera)
        self._live = not sources.is_file(source)
        self._may_close = True

    def __enter__(self) -> _Pass:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._may_close:
            self.reader.container.close()

    def run(
        self, writer: Writer, process: Process, limit: int | None, progress: Callable[[float], object]
    ) -> None:
        reader = self.reader

        def begin() -> None:
            if not self._live:  # which must keep up on a busy machine too
                give_way()

        def read(give: Callable[[Any], None]) -> None:
            begin()
            for frame in islice(reader.frames(give if self.camera == 0 else lambda packet: None), limit):
                give(frame)

        def frames() -> Iterator[Frame]:
            for item in ahead:
                if isinstance(item, Frame):
                    yield item
                else:
                    behind.call(writer.carry, item)

        ahead = Ahead(read)
        try:
            with Behind(begin) as behind, suppress(*([KeyboardInterrupt] if self._live else [])):
                for count, frame in enumerate(_processed(frames(), process), 1):
                    behind.call(writer.write, self.camera, frame, reader.shaper.look)
                    progress(max(reader.fraction, count / limit if limit else 0.0))
        finally:
            self._may_close = ahead.stop()


def _processed(frames: Iterator[Frame], process: Process) -> Iterator[Frame]:
    waiting: deque[Frame] = deque()  # `process` may read ahead

    def pictures(run: Iterable[Frame]) -> Iterator[np.ndarray]:
        for frame in run:
            waiting.append(frame)
            yield frame.rgb

    for _, run in groupby(frames, lambda frame: frame.rgb.shape):
        for rgb in process(pictures(run)):
            yield waiting.popleft()._replace(rgb=rgb)
