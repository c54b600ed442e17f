import inspect
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from unhaze.compiler import compile_graph, schedule
from unhaze.graph import Linear
from unhaze_hw import verilog
from unhaze_hw.core.array import MultiplierArray
from unhaze_hw.core.requantiser import Requantiser
from unhaze_hw.core.window import Window
from unhaze_hw.top import NAME, Accelerator
from unhaze_sim.random_graphs import RandomGraph


@pytest.mark.parametrize("stall_percent", [0, 30])
def test_random_graphs_on_the_z2(z2, open_driver, mismatches, stall_percent):
    driver = open_driver(z2, stall_percent=stall_percent)
    for seed in range(stall_percent, stall_percent + 30):
        assert mismatches(driver, RandomGraph(seed)) == 0, seed


def test_random_graphs_in_many_tiles(small, open_driver, mismatches):
    driver, tiled = open_driver(small, stall_percent=10), 0
    for seed in range(100, 125):
        case = RandomGraph(seed, size=(23 + seed % 13, 53 + seed % 17), layers=5)
        assert mismatches(driver, case) == 0, seed
        plan = schedule(case.graph, case.frame.shape[1:], small).tilings
        tiled += any(
            len(one.group.operations) > 1 and np.less(one.units, one.group.units).all() for one in plan
        )
    assert tiled >= 10  # cut both ways, with margins between fused layers


def test_random_graphs_are_lively():
    """Flat or saturated layers would hide a wrong core."""
    layers = [
        (node, values)
        for seed in range(30)
        for node, values in RandomGraph(seed).values.items()
        if isinstance(node, Linear) and values.size > 100
    ]
    clipped = [np.isin(values, (node.low, node.high)).mean() for node, values in layers]
    assert np.mean([len(np.unique(values)) > 5 for _, values in layers]) > 0.95
    assert 0.02 < np.median(clipped) < 0.4


def test_predicted_cycles(z2, open_driver):
    driver = open_driver(z2)
    for seed in range(4):
        case = RandomGraph(seed, size=(45, 70), layers=5)
        driver.load(program := compile_graph(case.graph, (45, 70), z2))
        cycles = driver.run(case.frame.transpose(1, 2, 0)).statistics["cycles"]
        assert program.cycles == pytest.approx(cycles, rel=0.05)


FAULTS = {
    "ties round up": (Requantiser, "elaborate", "kept[0] & (rest | kept[1])", "kept[0]"),
    "unsigned padding is not offset": (
        Window,
        "elaborate",
        "step.is_unsigned | takes_operand",
        "takes_operand",
    ),
    "the low lane loses its sign": (MultiplierArray, "_packed", "low[-1].replicate", "Const(0, 1).replicate"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, small, open_driver, mismatches, monkeypatch, tmp_path):
    owner, method, right, wrong = FAULTS[fault]
    source = textwrap.dedent(inspect.getsource(getattr(owner, method)))
    assert right in source
    scope = dict(vars(inspect.getmodule(owner)))
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(owner, method, scope[method])
    target = replace(small, core=replace(small.core, pixels=1, banks=4, bus_bytes=8))
    (design := tmp_path / f"{NAME}.v").write_text(verilog.convert(Accelerator(target.core), NAME))
    driver = open_driver(target, design=design)
    counts = [mismatches(driver, RandomGraph(seed, layers=1)) for seed in range(30)]
    assert any(counts)
    assert not all(counts)  # so it is the fault that fails them, and not this core
