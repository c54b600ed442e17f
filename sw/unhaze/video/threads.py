"""Decoding ahead of the network and encoding behind it. FFmpeg works without Python's lock."""

from __future__ import annotations

import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_DEPTH = 8  # items that may wait; most are sound packets, not frames
_PATIENCE_SECONDS = 0.2
_NICENESS = 5  # a third of a usual thread's share


def give_way() -> None:
    """Lets the network's thread go before this one, and before those that it will start.

    Frames wait for that one thread, so whenever an encoder's many take its core, another core idles later.
    """
    if sys.platform == "linux":  # elsewhere it would be the whole process
        with suppress(OSError):
            os.nice(_NICENESS)


class _Stopped(Exception):
    pass


class Ahead:
    """Iterates over what `produce`, in a thread of its own, gives to the function that it is called with."""

    def __init__(self, produce: Callable[[Callable[[Any], None]], None]) -> None:
        self._queue: queue.Queue[Any] = queue.Queue(_DEPTH)
        self._stopping = False
        self._thread = threading.Thread(target=self._run, args=[produce], daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Any]:
        while (item := self._queue.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item

    def stop(self) -> bool:
        """Whether the thread has ended. One that waits for a silent pipe is left behind."""
        self._stopping = True
        with suppress(queue.Empty):
            while True:
                self._queue.get_nowait()
        self._thread.join(_PATIENCE_SECONDS)
        return not self._thread.is_alive()

    def _run(self, produce: Callable[[Callable[[Any], None]], None]) -> None:
        try:
            produce(self._put)
            self._put(None)
        except _Stopped:
            pass
        except BaseException as error:
            self._queue.put(error)

    def _put(self, item: Any) -> None:
        if self._stopping:
            raise _Stopped
        self._queue.put(item)


class Behind:
    """Makes calls in order, in a thread of its own. Ctrl-C goes to the main thread, so cuts none short."""

    def __init__(self, begin: Callable[[], None]) -> None:
        self._pool = ThreadPoolExecutor(1, initializer=begin)
        self._calls: deque[Future[None]] = deque()

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        self._calls.append(self._pool.submit(function, *arguments))
        if len(self._calls) > _DEPTH:
            self._calls.popleft().result()

    def __enter__(self) -> Behind:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=kind is not None)
        while self._calls and kind is None:
            self._calls.popleft().result()
