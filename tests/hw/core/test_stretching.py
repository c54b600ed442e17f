"""Enlarging by whole factors, with no transpose."""

from functools import cache

import numpy as np
import pytest

from unhaze import golden
from unhaze.compiler import lowering, scratchpad, walks
from unhaze.graph import Graph, Window
from unhaze.graph.resampling import Resize
from unhaze_sim.random_graphs import RandomGraph

PADDED = Window((3, 3), before=(1, 1), after=(1, 1))
CASES = [
    ((2, 2), "linear", "corners"),
    ((3, 5), "cubic", "centres"),
    ((1, 4), "linear", "first"),
    ((8, 1), "linear", "centres"),
    ((2, 3), "nearest", "corners"),
    ((4, 4), "cubic", "corners"),
]


@cache
def enlarged(seed):
    """Its source has a second reader, whose margins it must bear, and a table follows it."""
    (down, across), mode, aligned = CASES[seed]
    case = RandomGraph(seed, size=(7, 3 + 2 * seed), layers=0)
    source = case.linear([case.term(case.graph.output, (20, 3, 11)[seed % 3], PADDED)], wide=False)
    other = case.linear([case.term(source, source.channels, PADDED)], wide=False)
    settings = {"old": (1, 1), "new": (down, across), "mode": mode, "aligned": aligned}
    first, second = (case.add(Resize(**each.like(""), **settings)) for each in (source, other))
    first = case.lookup(first, (first.channels,) * (seed % 2))
    case.graph = Graph(case.linear([case.term(each, 5, PADDED) for each in (first, second)]))
    return case


@pytest.mark.parametrize("units", [(7, 13), (3, 2)])
def test_enlarging_is_exact_with_no_transpose(units, z2, open_driver, mismatches, cut_into):
    cut_into(units)
    driver = open_driver(z2, stall_percent=20)
    for case in map(enlarged, range(len(CASES))):
        lowered = lowering.Lowering(case.graph, case.frame.shape[1:], z2.core)
        assert all(tensor.channel_axis is None for tensor in lowered.tensors.values())
        assert mismatches(driver, case) == 0
        # The search for a wrong layer goes by the golden model of the lowered graph.
        np.testing.assert_array_equal(golden.run(lowered.graph, case.frame), case.values[case.graph.output])


FAULTS = {
    "the bias of unsigned bytes": (lowering, "stretch_passes", "128 * read.is_unsigned", "0"),
    "a row's planes": (walks.Walk, "_through_planes", "target_row=plane[one.output]", "target_row=0"),
    "a column's planes": (scratchpad.Scratchpad, "__init__", "Stretch) and one.axis", "Stretch) and False"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, z2, open_driver, mismatches, plant):
    plant(*FAULTS[fault])
    driver = open_driver(z2)
    assert any(mismatches(driver, enlarged(seed)) for seed in range(len(CASES)))
