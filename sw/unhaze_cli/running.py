"""One job of `unhaze run`, from its input to its output."""

from __future__ import annotations

import argparse
import io
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from unhaze import files, pictures
from unhaze.errors import UnhazeError
from unhaze.graph import graph_file

from .jobs import TENSORS, Job
from .output import explained, time_left
from .pipes import Pipe


class Outcome(NamedTuple):
    result: dict[str, Any] | None  # if there is an output
    problem: str = ""


def attempt(job: Job, network: Any, arguments: argparse.Namespace, show: Callable[[str], None]) -> Outcome:
    """`network` is a `Dehazer`, or a `Session` for tensors. `show` is told how a video is getting on."""
    started = time.perf_counter()
    try:
        facts = _video(job, network, arguments, show) if job.moving else _picture(job, network, arguments)
    except BrokenPipeError:
        raise
    except (UnhazeError, OSError, MemoryError, ModuleNotFoundError) as error:
        named = isinstance(error, UnhazeError | OSError)
        return Outcome(None, explained(error) if named else f"{job.input.label}: {explained(error)}")
    paths = {"input": job.input.label, "output": str(job.destination or "-")}
    result = {**paths, **network.statistics, **facts, "seconds": time.perf_counter() - started}
    if damage := facts.get("damage"):
        return Outcome(
            result, f"{job.input.label}: {damage}; its {facts['frames']:,} good frames are written"
        )
    return Outcome(result)


def _picture(job: Job, network: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    source, destination = job.input.source, job.destination or Path(f"-{job.suffix}")
    if isinstance(source, Pipe):
        with source.whole() as file:
            picture = pictures.decode(file, source.name, arguments.bits)
    else:
        picture = pictures.read(source, arguments.bits)
    left_out: tuple[str, ...]
    if job.suffix == TENSORS:
        graph_file.archive(archive := io.BytesIO(), network.run(picture, arguments.strength))
        data, left_out = archive.getbuffer(), ()
    else:
        pictures.encoding_for(destination, picture)  # before minutes of simulation, not after
        picture = network(picture, arguments.strength)
        encoding = pictures.encoding_for(destination, picture)
        data, left_out = pictures.encode(picture, encoding, arguments.keep_location)
    if job.destination:
        with files.replacing(job.destination) as draft:
            draft.write_bytes(data)
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    return {"width": picture.rgb.shape[1], "height": picture.rgb.shape[0], "left_out": left_out}


def _video(
    job: Job, dehazer: Any, arguments: argparse.Namespace, show: Callable[[str], None]
) -> dict[str, Any]:
    from unhaze import video

    started, frames = time.monotonic(), count(1)

    def progress(fraction: float) -> None:
        how_far = f", {fraction:.0%}, {time_left(started, fraction)}" if fraction else ""
        show(f"{job.input.name.name}: frame {next(frames):,}{how_far}")

    source = job.input.source
    return video.convert(
        source.as_video() if isinstance(source, Pipe) else source,
        job.destination or sys.stdout.buffer,
        lambda frames: dehazer.stream(frames, arguments.strength),
        arguments.frames,
        progress,
        keep_location=arguments.keep_location,
        suffix=job.suffix,
    )._asdict()
