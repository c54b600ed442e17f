"""Transfers that hide behind the array: results stored in slices, and loads that come early."""

from functools import cache

import numpy as np
import pytest

from unhaze.compiler import convolves, loads, scratchpad, tile, transfers
from unhaze.compiler.schedule import Schedule
from unhaze.graph import Graph, Term, Window
from unhaze.program.isa import Engine, Opcode
from unhaze_sim.random_graphs import RandomGraph

PADDED = Window((3, 3), before=(1, 1), after=(1, 1))
SIZE = (6, 5)


@cache
def wide(seed):
    """More weights than their memory holds. The last layer is wide, has a residual, or has tables."""
    case = RandomGraph(seed, SIZE, layers=0)
    source = case.linear([case.term(case.graph.output, 130, Window())], wide=False)
    terms = [Term(source, case.random.integers(-20, 21, (130, 130, 3, 3)), PADDED)]
    terms += [Term(source, np.full((130, 1, 1, 1), 300), depthwise=True)] * (seed == 1)
    node = case.linear(terms, limits=(-2000, 2000) if seed == 0 else (-128, 127))
    case.graph = Graph(case.tables(node) if seed == 2 else node)
    return case


@pytest.fixture(autouse=True)
def each_layer_in_three_tiles(cut_into):
    cut_into((2, SIZE[1]), fusing=False)


@pytest.mark.parametrize("seed", range(3))
def test_slices_and_early_loads_under_stalls(seed, z2, open_driver, mismatches):
    schedule = Schedule(wide(seed).graph, SIZE, z2)
    (layer,) = schedule.tilings[-1].group.sliced
    assert len(layer.slices) > 2 and layer.side == (seed == 1)
    opcodes = [one.word & 255 for one in schedule.assembler.chains[Engine.LOAD]]
    assert opcodes.count(Opcode.LOAD) > 2 * 3  # more than one for each layer and tile
    assert mismatches(open_driver(z2, stall_percent=20), wide(seed)) == 0


FAULTS = {
    "a slice's planes in DRAM": (transfers.Transfers, "store", "part.first *", "0 *"),
    "a slot is not waited for": (tile.Tile, "mask", "words // 2, words // 2", "words // 2, 0"),
    "a slice's residual": (convolves, "_side_fields", "offset -= ", "_ = "),
    "a band is not loaded": (loads, "_cut", "{top, bottom,", "{bottom,"),
    "a source is overwritten": (scratchpad._Lives, "meet", "<= self.dies[", "< self.dies["),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, z2, open_driver, mismatches, plant):
    plant(*FAULTS[fault])
    driver = open_driver(z2)
    assert any(mismatches(driver, wide(seed)) for seed in range(3))
