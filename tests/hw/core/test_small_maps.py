"""The compiler's ways with a classifier's layers: walks, strides by copies, small means and long groups."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from unhaze import golden
from unhaze.compiler import lowering, planner, small_means, strides, walks, weight_rows
from unhaze.compiler.schedule import Schedule
from unhaze.graph import Graph, Input, Term, Window
from unhaze.graph.means import Mean
from unhaze.graph.terms import layer
from unhaze_boards import load_board
from unhaze_sim.random_graphs import ClassifierGraph

PADDED = Window((3, 3), before=(1, 1), after=(1, 1))
SIZES = (7, 3), (5, 6), (9, 5), (8, 3), (3, 2), (6, 7)
SEEDS = range(14)


@cache
def classifier(seed):
    """The first few are a plain classifier, which has every kind of layer."""
    if seed >= len(SIZES):
        return ClassifierGraph(seed, SIZES[seed % len(SIZES)], layers=3)
    case = ClassifierGraph(seed, SIZES[seed], layers=0)
    node = case.graph.output
    halving = case.halved if seed % 3 == 2 else case.strided
    for kind in (case.pointwise, case.padded, halving, case.pointwise, case.fine_mean):
        node = kind(node)
    case.graph = Graph(node)
    return case


@pytest.fixture
def every_stride_by_copies(monkeypatch):
    """On the Z2's narrow array, few would be."""
    monkeypatch.setattr(strides.Phases, "_pays", lambda *_: True)


def paths(case, target):
    layers = Schedule(case.graph, case.frame.shape[1:], target).lowered.operations
    layers = [one for one in layers if hasattr(one, "passes")]
    taken = {
        "staggered blocks": any(one.staggered_rows > 2 for one in layers),
        "a run": any(one.pointwise and one.size[1] < one.block < np.prod(one.size) for one in layers),
        "a pass over groups": any(one.repeats > 1 and one.output.layout.groups % 2 for one in layers),
        "gathered neighbours": any(one.stride[1] == 2 and one.passes[0].reads_neighbours for one in layers),
        "phases": any(one.output.name.endswith(".phase") for one in layers),
    }
    return {name for name, is_taken in taken.items() if is_taken}, set(taken)


@pytest.mark.usefixtures("every_stride_by_copies")
def test_classifier_graphs_under_stalls(z2, open_driver, mismatches):
    driver, covered = open_driver(z2, stall_percent=20), set()
    for seed in SEEDS:
        assert mismatches(driver, classifier(seed)) == 0, seed
        taken, every = paths(classifier(seed), z2)
        covered |= taken
    assert covered == every


@pytest.mark.usefixtures("every_stride_by_copies")
def test_the_golden_model_runs_the_lowered_graph(z2):
    """As it must, when the RTL back end searches for a wrong layer."""
    for case in map(classifier, SEEDS):
        graph = lowering.Lowering(case.graph, case.frame.shape[1:], z2.core).graph
        np.testing.assert_array_equal(golden.run(graph, case.frame), case.values[case.graph.output])


@pytest.mark.parametrize("size", [(1, 1), (7, 7), (8, 8), (13, 13), (12, 24), (40, 33)])
@pytest.mark.parametrize(("low", "high", "shift"), [(0, 255, -4), (-128, 127, -4), (-7, 7, 1), (0, 63, 0)])
def test_a_small_mean_is_exact_from_the_least_sum_to_the_greatest(size, low, high, shift):
    """Each channel has another sum, and neighbouring sums meet the ties."""
    area, random = size[0] * size[1], np.random.default_rng(0)
    sums = np.concatenate([[0, (high - low) * area], random.integers((high - low) * area, size=60)])
    sums = np.concatenate([sums, (sums[2] + np.arange(40)) % sums[1]])
    values = low + (sums[:, None] + np.arange(area)) // area
    source = Input(name="frame", channels=len(sums), low=low, high=high)
    mean = Mean(**source.like("mean", low=-4096, high=4095), shift=shift)
    frame = values.reshape(-1, *size).astype(source.dtype)
    found = golden.run(Graph(small_means.without_transposes(mean, size)), frame)
    np.testing.assert_array_equal(found.ravel(), np.rint(values.sum(1) / (area * 2.0**shift)))


def test_maps_that_fit_stay_on_the_chip(z2, open_driver, mismatches):
    case = ClassifierGraph(0, (4, 5), layers=0)
    node = case.graph.output
    for _ in range(2 * planner.LONGEST_GROUP):
        node = case.pointwise(node)
    case.graph = Graph(node)
    assert len(Schedule(case.graph, (4, 5), z2).tilings) == 1
    assert mismatches(open_driver(z2, stall_percent=20), case) == 0


@pytest.mark.parametrize(
    ("kind", "side", "least"), [("pointwise", 14, 0.9), ("padded", 14, 0.75), ("strided", 56, 0.9)]
)
def test_small_maps_and_strides_fill_a_wide_array(kind, side, least):
    """Row by row, 14 of its 26 pixels would work."""
    kv260 = load_board("kv260")
    source = Input(name="frame", channels=288, low=0, high=255)
    window = {"pointwise": Window(), "padded": PADDED, "strided": replace(PADDED, stride=(2, 2))}[kind]
    weight = np.ones((288, 288, *window.kernel), np.int64)
    node = replace(layer("layer", [Term(source, weight, window)], -128, 127), macs=weight.size)
    last = lowering.Lowering(Graph(node), (side, side), kv260.core).operations[-1]
    cycles = last.cycles(last.passes, last.side, last.block)
    assert last.macs / cycles > least * 162 * kv260.core.pixels


FAULTS = {
    "a staggered block's rows": (walks.Walk, "_staggered", "y_step=period", "y_step=1"),
    "a run is padded": (weight_rows.Encoder, "_step_control", " or self.operation.unpadded", ""),
    "a pass over wide groups": (walks.Walk, "_over_groups", "2 * t.layout.halves", "2"),
    "a phase's first pixel": (strides.Phases, "_parts", "window.stride, phase)", "window.stride, (0, 0))"),
    "a gathered block's last pixels": (lowering.Lowering, "_try_gathering", "= passes, block", "= passes, 4"),
    "a mean's centre": (small_means, "_by_one_factor", "offset, shift)", "0, shift)"),
}


@pytest.mark.usefixtures("every_stride_by_copies")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, z2, open_driver, mismatches, plant):
    plant(*FAULTS[fault])
    driver = open_driver(z2)
    assert any(mismatches(driver, classifier(seed)) for seed in SEEDS)
