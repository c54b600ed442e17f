"""Stream mode fed by a camera or a display link, which keeps its own time and cannot wait."""

from typing import NamedTuple

import numpy as np

from unhaze import compiler, pixel_setup
from unhaze.graph import Graph
from unhaze.program.isa import ceil_div
from unhaze.program.target import Target
from unhaze.registers import OFFSETS, ColourOrder
from unhaze.sizes import Size
from unhaze_boards.driver import Driver

from .board import SimulatedBoard
from .device import BEAT


class Timing(NamedTuple):
    """In fabric cycles. A line's beats come one a cycle, and the rest is blanking."""

    line: int
    lines: int  # blank ones included

    @property
    def frame(self) -> int:
        return self.line * self.lines


class Passage(NamedTuple):
    """What became of one frame's beats."""

    picture: np.ndarray | None  # unless no whole frame came out
    lateness: int  # the most cycles that the source was kept waiting with a beat
    latency: int  # the most cycles that a beat of the picture spent inside


class LiveVideo:
    """Starts stream mode, and passes frames through it on a fixed schedule."""

    def __init__(self, graph: Graph, size: Size, target: Target, timing: Timing) -> None:
        self.size, self.timing, self.lanes = size, timing, pixel_setup.port_pixels(target.core)
        self.device = SimulatedBoard(target)
        self.driver = Driver(self.device, target)
        program = compiler.compile_graph(graph, size, target)
        self._stream = self.driver.stream_mode(program, 1.0, ColourOrder.RGB)
        self._stream.__enter__()
        self._next_start = self.device.cycle + timing.frame - size[0] * timing.line

    def beats(self, frame: np.ndarray) -> np.ndarray:
        """Lines × beats, for the next place in the schedule. Damage them before `send` to test recovery."""
        height, width = frame.shape[:2]
        beats = np.zeros((height, ceil_div(width, self.lanes)), BEAT)
        whole = np.pad(frame, ((0, 0), (0, -width % self.lanes), (0, 0)))
        beats["data"][..., : 3 * self.lanes] = whole.reshape(*beats.shape, -1)
        beats["first"][0, 0] = beats["last"][:, -1] = True
        beats["cycle"] = np.add.outer(
            self._next_start + np.arange(height) * self.timing.line, range(beats.shape[1])
        )
        return beats

    def send(self, beats: np.ndarray, blocked: bool = False) -> Passage:
        """Fewer beats than a frame's worth of lines are followed at once by the next frame.

        A `blocked` sink takes nothing, and the source loses the beats that it cannot deliver.
        """
        due, sent = beats["cycle"].ravel().astype(np.int64), beats.ravel().copy()
        lines = ceil_div(int(due[-1]) + 1 - self._next_start, self.timing.line)
        self._next_start += self.timing.line * (self.timing.lines if lines == self.size[0] else lines)
        room = 0 if blocked else 2 * self.size[0] * ceil_div(self.size[1], self.lanes)
        # The source takes a cycle to put up the next frame's first beat.
        received = self.device.play(sent, room, self._next_start - 1 - self.device.cycle)
        lateness = int((sent["cycle"].astype(np.int64) - due).max())

        starts = np.flatnonzero(received["first"])
        last = received[starts[-1] :] if len(starts) else received[:0]
        across = ceil_div(self.size[1], self.lanes)
        ends = np.flatnonzero(last["last"]) + 1
        if not np.array_equal(ends, across * np.arange(1, self.size[0] + 1)) or ends[-1] != len(last):
            return Passage(None, lateness, 0)
        picture = last["data"][:, : 3 * self.lanes].reshape(self.size[0], -1, 3)[:, : self.size[1]]
        latency = (last["cycle"].astype(np.int64) - due).max() if len(last) == len(due) else 0
        return Passage(picture, lateness, int(latency))

    def counts(self) -> dict[str, int]:
        words = {name: self.device.read(OFFSETS[name]) for name in pixel_setup.VIDEO_COUNTERS}
        return pixel_setup.video_counts(words)
