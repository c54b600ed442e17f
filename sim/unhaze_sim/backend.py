"""The `rtl` back end: the driver on the simulated board, checked against the golden model."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import tee
from pathlib import Path

import numpy as np

from unhaze import compiler, golden, pixels
from unhaze.backend import Options, Result
from unhaze.cpu import CpuBackend
from unhaze.errors import UnhazeError
from unhaze.graph import Graph
from unhaze.isa import Region
from unhaze_boards import load_board
from unhaze_boards.backend import DriverBackend
from unhaze_boards.driver import Driver

from .board import SimulatedBoard


class RtlBackend(DriverBackend):
    """Every picture comes from the RTL. One that differs from the golden model's is an error."""

    def __init__(self, graph: Graph, options: Options) -> None:
        super().__init__(graph, options, load_board(options.board, options.design))
        self._golden = CpuBackend(graph, options)
        self.connect()

    def connect(self) -> None:
        self.device = self.open_device()
        self.driver = Driver(self.device, self.target)
        self.device.on_progress = self._report

    def open_device(self, design: Path | None = None) -> SimulatedBoard:
        if waveform := self.options.waveform:
            if waveform.suffix.lower() != ".vcd":
                raise UnhazeError(f"cannot write {waveform}: a waveform's name ends with .vcd")
            waveform.parent.mkdir(parents=True, exist_ok=True)
            waveform.touch()  # Verilator would fail in silence
        return SimulatedBoard(self.target, waveform=waveform, design=design)

    def execute(self, frame: np.ndarray, strength: float) -> Result:
        return self._checked(frame, super().execute(frame, strength), self._golden.execute(frame, strength))

    def execute_stream(self, frames: Iterator[np.ndarray], strength: float) -> Iterator[Result]:
        simulated, modelled, originals = tee(frames, 3)
        expected = self._golden.execute_stream(modelled, strength)
        for result in super().execute_stream(simulated, strength):
            yield self._checked(next(originals), result, next(expected))

    def _report(self, cycles: int) -> None:
        if self.options.progress and self.driver.loaded:
            self.options.progress(min(cycles / self.driver.loaded.program.cycles, 0.99))

    def _checked(self, frame: np.ndarray, result: Result, expected: Result) -> Result:
        statistics = {"dram_bytes": self.device.frame_bytes, **result.statistics}
        mismatches = int(np.count_nonzero(result.picture != expected.picture))
        if mismatches:
            pictures = (one.picture.transpose(2, 0, 1) for one in (result, expected))
            where = _first_difference(self.graph.output.name, *pictures)
            with suppress(UnhazeError):  # the mismatch is the news, even if the search for it fails too
                where = self._first_wrong_layer(frame) or f"{where}; each layer is right when run alone"
            raise UnhazeError(
                f"the RTL differs from the golden model in {mismatches:,} values, first in {where}"
            )
        if self.options.progress:
            self.options.progress(1.0)
        return Result(result.picture, statistics | {"mismatches": mismatches})

    def _first_wrong_layer(self, frame: np.ndarray) -> str | None:
        """Runs the core's share again, unfused, with every layer left in DRAM."""
        graph = self.graph
        if (network := pixels.inner(graph)) is not None:
            graph, frame = network, pixels.block_stats(frame)
        size = frame.shape[:2]
        schedule = compiler.schedule(graph, size, self.target, keep=True)
        self.driver.load(compiler.link(graph, size, schedule))
        output = self.driver.run(frame).picture.transpose(2, 0, 1)
        assert self.driver.loaded
        work = self.driver.loaded.buffers["work"].bytes

        values = golden.evaluate(schedule.lowered.graph, frame.transpose(2, 0, 1))
        for node, tensor in schedule.lowered.tensors.items():
            region, address = schedule.dram.places.get(tensor, (None, 0))
            if region in (Region.WORK, Region.OUTPUT):
                found = tensor.layout.read(work[address:]) if region is Region.WORK else output
                if (found != values[node]).any():
                    return _first_difference(node.name, found, values[node])
        return None


def _first_difference(layer: str, found: np.ndarray, expected: np.ndarray) -> str:
    wrong = (found != expected).transpose(1, 2, 0)
    y, x, channel = np.unravel_index(wrong.argmax(), wrong.shape)
    values = f"{found[channel, y, x]} for {expected[channel, y, x]}"
    return f"layer '{layer}' at x={x}, y={y}, channel {channel}: {values}"
