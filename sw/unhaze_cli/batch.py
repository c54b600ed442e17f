"""All the jobs of `unhaze run`, on one open network."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from unhaze.graph.working_size import has_working_size
from unhaze.program.executable import Stage

from . import options
from .jobs import TENSORS, Job, Plan
from .output import Progress, time_left
from .running import Outcome, attempt

# Of photos under way at once: what 2 GB holds with a grid model such as `realtime`, at a working size,
# and at full size.
_MOST_PIXELS, _MOST_PIXELS_AT_WORKING_SIZE, _MOST_PIXELS_AT_FULL_SIZE = 130_000_000, 60_000_000, 16_000_000


def outcomes(plan: Plan, arguments: argparse.Namespace, progress: Progress) -> Generator[tuple[Job, Outcome]]:
    """The photos first, and then one video at a time, since each keeps the cores busy by itself."""
    photos: list[Job] = []
    others: list[Job] = []
    for job in plan.jobs:
        (photos if isinstance(job.input.source, Path) and not job.moving else others).append(job)
    dump = {"waveform": arguments.waveform, "waveform_cycles": arguments.waveform_cycles}
    opened = options.open_session if plan.jobs[0].suffix == TENSORS else options.open_dehazer
    with opened(arguments, progress, **dump) as network:
        network.backend.executable.check_strength(arguments.strength)  # refused once, not for each file
        started = time.monotonic()
        for done, outcome in enumerate(_of_photos(photos, network, arguments), 1):
            yield photos[done - 1], outcome
            if len(photos) > 1:
                status = f"{done:,} of {len(photos):,} photos, {time_left(started, done / len(photos))}"
                progress.show(status)
        for number, job in enumerate(others, 1):
            count = f"{number:,} of {len(others):,} videos, " if len(others) > 1 else ""
            yield job, attempt(job, network, arguments, partial(_show, progress, count))


def _show(progress: Progress, count: str, status: str) -> None:
    progress.show(count + status)


def _of_photos(photos: list[Job], network: Any, arguments: argparse.Namespace) -> Iterator[Outcome]:
    def run(job: Job) -> Outcome:
        return attempt(job, network, arguments, lambda text: None)

    # Elsewhere than on Linux, forking is not safe.
    workers = min(len(photos), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)
    if workers < 2 or arguments.backend != "cpu":
        return map(run, photos)
    from .workers import in_parallel

    return in_parallel(photos, run, workers, _most_pixels(network))


def _most_pixels(network: Any) -> int:
    if Stage.CORRECT in network.backend.executable.stages:
        return _MOST_PIXELS
    return _MOST_PIXELS_AT_WORKING_SIZE if has_working_size(network.graph) else _MOST_PIXELS_AT_FULL_SIZE
