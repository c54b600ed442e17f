"""From an integer graph to a program for the core.

preparing -> lowering (with passes, blocks) -> planner (with fusion, tiling, scratchpad, costs)
-> schedule (with walks) -> assembler
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import UnhazeError
from ..graph import Graph
from ..program import Program
from ..program.executable import Executable, Stage, partition
from ..program.target import Target
from ..sizes import MAX_SIDE, Size, check_size
from . import stage_model
from .cycle_model import Layer, predict
from .schedule import Schedule

__all__ = ["Estimate", "Layer", "compile_executable", "compile_graph", "estimate", "link", "schedule"]


@contextmanager
def _within_limits(frame: Size) -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        problem = f"{frame[1]}×{frame[0]} is too large for this network on the core"
        raise UnhazeError(f"{problem}: {error}") from error


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A large network has millions of steps, all in use, which the collector would go through many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_graph(graph: Graph, frame: Size, target: Target) -> Program:
    """`frame` is the height and width after padding."""
    return compile_executable(partition(graph), frame, target)


def compile_executable(executable: Executable, frame: Size, target: Target) -> Program:
    return link(executable, frame, schedule(executable, frame, target))


def schedule(executable: Executable, frame: Size, target: Target, keep: bool = False) -> Schedule:
    """The core's stage. `keep` is as in `Schedule`."""
    check_size(frame, MAX_SIDE, whose="the hardware's")
    with _within_limits(frame), _without_collecting():
        return Schedule(executable.core, executable.core_size(frame), target, keep)


def link(executable: Executable, frame: Size, scheduled: Schedule) -> Program:
    with _within_limits(frame):
        code = scheduled.assembler.link()
    target, predicted = scheduled.target, _estimate(executable, frame, scheduled)
    costs = scheduled.dram.work_bytes, predicted.macs, predicted.cycles
    return Program(executable, frame, target.name, target.core.signature, *costs, code)


@dataclass(frozen=True)
class Estimate:
    layers: list[Layer]

    @property
    def cycles(self) -> int:
        return round(sum(layer.cycles for layer in self.layers))

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def dram_bytes(self) -> int:
        return round(sum(layer.dram_bytes for layer in self.layers))


def estimate(graph: Graph, frame: Size, target: Target) -> Estimate:
    """Predicted cycles from start to interrupt, layer by layer."""
    executable = partition(graph)
    return _estimate(executable, frame, schedule(executable, frame, target))


def _estimate(executable: Executable, frame: Size, scheduled: Schedule) -> Estimate:
    target, on_core = scheduled.target, predict(scheduled)
    layers = []
    for stage, graph in executable.stages.items():
        match stage:
            case Stage.POOL:
                layers.append(stage_model.pooling(graph, frame, target))
            case Stage.FRONT:
                layers.append(stage_model.front(graph, frame, target, beside=Estimate(on_core).cycles))
            case Stage.CORE:
                layers += on_core
            case Stage.CORRECT:
                layers.append(stage_model.correction(graph, frame, target))
    return Estimate(layers)
