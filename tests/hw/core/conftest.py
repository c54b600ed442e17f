import inspect
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from unhaze.compiler import compile_graph
from unhaze.compiler.planner import plan
from unhaze.compiler.schedule import Schedule
from unhaze.program.target import CoreConfig, MemoryModel, Target
from unhaze_boards import load_board
from unhaze_boards.driver import Driver
from unhaze_sim.board import SimulatedBoard


@pytest.fixture
def z2():
    return load_board("pynq-z2")


@pytest.fixture
def small():
    """Unlike the Z2 wherever it can be, with a scratchpad so small that small frames take many tiles."""
    core = CoreConfig(
        pixels=3,
        epilogue_pixels=1,
        banks=16,
        scratchpad_words=4096,
        weight_rows=512,
        bus_bytes=16,
        burst_beats=4,
        pipeline_pixels=1,
        double_clock=False,
        side_reads=True,
    )
    return Target("small", 100, core, MemoryModel(bytes_per_cycle=12, latency=20))


@pytest.fixture
def open_driver():
    drivers = []

    def opened(target, **settings):
        drivers.append(Driver(SimulatedBoard(target, **settings), target))
        return drivers[-1]

    yield opened
    for driver in drivers:
        driver.close()


@pytest.fixture
def cut_into(monkeypatch):
    """Overrules the planner: every group's tiles have so many `units`, if it has as many."""

    def overrule(units, fusing=True):
        def planned(lowered, target, fused):
            tilings = plan(lowered, target, fused and fusing)
            return [
                replace(each, units=tuple(map(min, each.group.units, units, strict=True))) for each in tilings
            ]

        monkeypatch.setattr(inspect.getmodule(Schedule), "plan", planned)

    return overrule


@pytest.fixture
def plant(monkeypatch):
    """Plants a fault: in the function that `owner` has by this `name`, a `right` piece becomes `wrong`."""

    def planted(owner, name, right, wrong):
        function = getattr(owner, name)
        source, scope = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
        assert right in source
        exec(source.replace(right, wrong), scope)
        monkeypatch.setattr(owner, name, scope[name])

    return planted


@pytest.fixture
def mismatches():
    """Runs a RandomGraph, and counts the values that differ from the golden model's."""

    def count(driver, case):
        driver.unload()
        program = compile_graph(case.graph, case.frame.shape[1:], driver.target)
        found = driver.run(program, case.frame.transpose(1, 2, 0)).picture.transpose(2, 0, 1)
        return np.count_nonzero(found != case.values[case.graph.output])

    return count
