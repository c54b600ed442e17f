"""Many photos at once, a process to a core. Threads would not do: Pillow encodes under Python's lock."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from unhaze.errors import UnhazeError
from unhaze.files import ENDING_SIGNALS
from unhaze.pictures import formats

from .jobs import Job
from .running import Outcome

_AHEAD = 4  # jobs for each worker, so that none stands idle behind a slow photo
_WEBP_WEIGHT = 2  # its encoder takes about as much memory again

_attempt: Callable[[Job], Outcome]  # in a worker


def in_parallel(
    jobs: list[Job], attempt: Callable[[Job], Outcome], workers: int, most_pixels: int
) -> Iterator[Outcome]:
    """In the order of `jobs`. Those under way together stay within `most_pixels`, or one runs alone."""
    under_way: deque[tuple[Future[Outcome], int]] = deque()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (attempt,)) as pool:
        try:
            for job in jobs:
                pixels = _pixels(Path(job.input.label)) * (_WEBP_WEIGHT if job.suffix == ".webp" else 1)
                while under_way and (
                    len(under_way) >= _AHEAD * workers
                    or sum(sorted([pixels, *(each for _, each in under_way)])[-workers:]) > most_pixels
                ):
                    yield under_way.popleft()[0].result()
                under_way.append((pool.submit(_work, job), pixels))
            while under_way:
                yield under_way.popleft()[0].result()
        except BrokenProcessPool as error:
            raise UnhazeError("a worker was killed, perhaps for want of memory") from error
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


def _pixels(path: Path) -> int:
    """A raw file has about a byte for each."""
    survey = formats.survey(path)
    return survey.pixels if survey else path.stat().st_size if path.exists() else 0


def _begin(attempt: Callable[[Job], Outcome]) -> None:
    global _attempt
    _attempt = attempt
    for number in ENDING_SIGNALS:  # end quietly, which also removes a draft
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _work(job: Job) -> Outcome:
    return _attempt(job)
