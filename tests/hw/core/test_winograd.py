"""Pairs of rows by Winograd's method, against the golden model, which knows only direct convolutions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from unhaze.compiler import compile_graph, walks, winograd
from unhaze.compiler.schedule import Schedule
from unhaze.graph import Graph, Term, Window
from unhaze_hw import verilog
from unhaze_hw.core.sequencer import Sequencer
from unhaze_hw.top import NAME, Accelerator
from unhaze_sim.paired_graphs import PairedGraph
from unhaze_sim.random_graphs import RandomGraph

SEEDS = range(20)


@pytest.fixture
def always_paired(monkeypatch):
    """On maps this small, the weights' way from DRAM would mostly decide against it."""
    monkeypatch.setattr(winograd, "_pays", lambda paired, direct: paired < np.inf)


def two_layers(size, channels, weight=None, dilation=1, stride=1):
    case = RandomGraph(1, size=size, layers=0)
    source = case.linear([case.term(case.graph.output, channels, Window())], limits=(0, 255))
    weight = case.random.integers(-20, 21, (18, channels, 3, 3)) if weight is None else weight
    padding = dilation, dilation
    term = Term(source, weight, Window((3, 3), (stride, stride), padding, padding, padding))
    case.graph = Graph(case.linear([term], wide=False))
    return case


@cache
def paired(seed):
    if seed == 0:  # blocks run on through bands of three rows, the last of which is short
        return two_layers((10, 5), 18, dilation=3)
    if seed == 1:  # a sum that is carried
        return two_layers((3, 4), 850)
    if seed == 2:  # only the outer taps are past their limit
        return two_layers((5, 8), 9, np.full((18, 9, 3, 3), [[50], [1], [-50]]) * np.eye(3, dtype=int)[1] + 1)
    if seed == 3:
        return two_layers((9, 9), 18, stride=2)
    return PairedGraph(seed, size=(4 + seed % 11, 5 + seed % 13), layers=3)


def paths(case, target):
    schedule, taken = Schedule(case.graph, case.frame.shape[1:], target), set()
    for one in (one for tiling in schedule.tilings for one in tiling.group.work):
        for batch in (batch for batch in one.batches if batch.apart):
            facts = {
                "dilated": batch.apart > 1,
                "wrapped": batch.can_wrap,
                "carried": batch.carries,
                "side": one.side,
                "gated": one.gated,
                "strided": one.stride[0] > 1,
                "shuffled": one.shuffle[0] > 1,
                "wide": one.output.layout.wide,
                "narrow": batch.passes[0].reads_neighbours,
            }
            taken |= {name for name, fact in facts.items() if fact}
    return taken


def test_random_graphs_under_stalls(z2, open_driver, mismatches, always_paired):
    driver, covered = open_driver(z2, stall_percent=20), set()
    for seed in SEEDS:
        assert mismatches(driver, paired(seed)) == 0, seed
        covered |= paths(paired(seed), z2)
    assert len(covered) == 9, sorted(covered)


@pytest.mark.parametrize("dilation", [1, 3])
def test_it_takes_two_thirds_of_the_time_that_is_predicted(z2, open_driver, dilation):
    case, direct = (
        two_layers((48, 48), 90, dilation=dilation),
        replace(z2, core=replace(z2.core, winograd=False)),
    )
    program = compile_graph(case.graph, (48, 48), z2)
    result = open_driver(z2).run(program, case.frame.transpose(1, 2, 0))
    assert (result.picture.transpose(2, 0, 1) == case.values[case.graph.output]).all()
    assert result.statistics["cycles"] == pytest.approx(program.cycles, rel=0.03)
    assert program.cycles < 0.75 * compile_graph(case.graph, (48, 48), direct).cycles


def test_a_layer_that_waits_for_its_weights_stays_direct(z2):
    for size, pairs in ((4, 4), False), ((24, 24), True):
        last = Schedule(two_layers(size, 200).graph, size, z2).lowered.operations[-1]
        assert any(one.apart for one in last.passes) == pairs


FAULTS = {
    "the middle steps change places": (winograd._Pairing, "_runs", "in (1, -1)", "in (-1, 1)"),
    "the epilogue gets no time": (
        winograd._Pairing,
        "_paired",
        "self.direct.period(replace",
        "0 * self.direct.period(replace",
    ),
    "lanes overflow": (winograd, "within_limits", "<= bound.limit", "<= 2 * bound.limit"),
    "a lone row gets a twin": (walks.Walk, "_pairs", "odd=1", "odd=0"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, z2, open_driver, mismatches, plant, always_paired):
    plant(*FAULTS[fault])
    driver = open_driver(z2)
    assert any(mismatches(driver, paired(seed)) for seed in SEEDS)


def test_a_store_that_breaks_into_a_run_is_caught(
    small, open_driver, mismatches, plant, tmp_path, always_paired
):
    plant(Sequencer, "elaborate", "self.step & self.tied", "self.step & 0")
    core = replace(small.core, pixels=1, banks=4, bus_bytes=8, side_reads=False, winograd=True)
    (design := tmp_path / f"{NAME}.v").write_text(verilog.convert(Accelerator(core), NAME))
    driver = open_driver(
        replace(small, core=core), design=design, stall_percent=50
    )  # or else stores can keep in step
    assert mismatches(driver, two_layers((2, 3), 18)) == 0  # which is stored only once it is complete
    assert mismatches(driver, two_layers((30, 30), 18)) > 0
