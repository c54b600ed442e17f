"""The compiler's ways with long sums, many weights, narrow maps, and large strides and shuffles."""

from dataclasses import replace
from functools import cache

import pytest

from unhaze.compiler import carrying, convolves, lowering, preparing, scratchpad, weight_rows, winograd
from unhaze.compiler.schedule import Schedule
from unhaze.graph import Constant, Graph, Window
from unhaze.program.isa import Engine, Opcode
from unhaze_sim.random_graphs import OutsizedGraph, RandomGraph

PADDED = Window((3, 3), before=(1, 1), after=(1, 1))


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    """Pairs of rows have tests of their own, and would take the place of some of these ways."""
    monkeypatch.setattr(winograd, "_pays", lambda *_: False)


@cache
def outsized(seed):
    if seed == 0:  # an odd number of rows, two in a block
        case = RandomGraph(seed, size=(5, 2), layers=0)
        source = case.linear([case.term(case.graph.output, 27, Window())])
        case.graph = Graph(case.linear([case.term(source, 36, PADDED)]))
        return case
    if seed == 1:  # the frame is normalised before a strided layer
        case = RandomGraph(1, size=(5, 12), layers=0)
        source = case.linear([case.term(case.graph.output, len(case.frame), Window())])
        case.graph = Graph(
            case.linear([case.term(source, 10, Window((7, 7), (2, 2), (1, 1), (3, 3), (3, 3)))])
        )
        return case
    if seed == 2:  # a long sum that keeps its stride
        case = RandomGraph(2, size=(3, 8), layers=0)
        source = case.linear([case.term(case.graph.output, 230, Window())], wide=False)
        case.graph = Graph(
            case.linear([case.term(source, 19, Window((5, 5), (2, 2), (1, 1), (2, 2), (2, 2)))])
        )
        return case
    return OutsizedGraph(seed, size=(3 + seed % 7, (2, 6, 12, 16, 24)[seed % 5]), layers=3)


def paths(case, target):
    schedule = Schedule(case.graph, case.frame.shape[1:], target)
    layers = [one for tiling in schedule.tilings for one in tiling.group.work]
    known = list(schedule.lowered.tensors.values())
    loads = [one.word & 255 for one in schedule.assembler.chains[Engine.LOAD]]
    taken = {
        "carried sums": any(one.carry for one in layers),
        "strided carried sums": any(one.carry and one.stride[1] > 1 for one in layers),
        "two ports": Opcode.LOAD_WEIGHTS in loads,
        "two rows in a block": any(one.staggered_rows == 2 for one in layers),
        "repacked source": any(one.anchor.repacked and one.anchor not in known for one in layers),
        "repacked normalisation": any(one.anchor not in known and not one.anchor.home for one in layers),
        "repacked result": any(tensor.repacked for tensor in known),
        "shuffle by copies": len(schedule.lowered.graph.nodes) > len(case.graph.nodes),
    }
    return {name for name, is_taken in taken.items() if is_taken}, set(taken)


def test_outsized_graphs_under_stalls(z2, open_driver, mismatches):
    driver, covered = open_driver(z2, stall_percent=20), set()
    for seed in range(25):
        assert mismatches(driver, outsized(seed)) == 0, seed
        taken, every = paths(outsized(seed), z2)
        covered |= taken
    assert covered == every


def test_any_layer_can_be_summed_in_parts(z2, open_driver, mismatches, monkeypatch):
    """With parts of twelve steps, so that gates, tables and digits are cut too."""
    monkeypatch.setattr(lowering, "in_parts", lambda passes, rows: carrying.in_parts(passes, 24))
    driver, cases = open_driver(z2, stall_percent=20), [RandomGraph(seed, (9, 14), 5) for seed in range(12)]
    assert [mismatches(driver, case) for case in cases] == [0] * len(cases)
    assert sum("carried sums" in paths(case, z2)[0] for case in cases) >= 5


def test_tiles_that_fill_the_scratchpad(z2, open_driver, mismatches, cut_into):
    """No next tile fits beside them, so it must wait."""
    case = RandomGraph(0, size=(12, 16), layers=0)
    values = case.random.integers(-128, 128, (1800, 12, 16))
    many = case.add(Constant(name="", channels=len(values), low=-128, high=127, values=values))
    terms = [case.term(source, 18, PADDED) for source in (case.graph.output, many)]
    case.graph = Graph(case.linear(terms, wide=False))
    (tiling,) = Schedule(case.graph, (12, 16), z2).tilings
    assert scratchpad.Scratchpad(tiling.group, 6, 16, z2.core.scratchpad_words).advance == 0
    cut_into((6, 16))
    assert mismatches(open_driver(z2, stall_percent=20), case) == 0


def test_an_odd_row_needs_room_for_its_twin(z2, open_driver, mismatches, plant, cut_into):
    cut_into((5, 2))
    driver = open_driver(z2)
    assert mismatches(driver, outsized(0)) == 0
    plant(scratchpad.Scratchpad, "__init__", "and one.staggered_rows > 1", "and False")
    assert mismatches(driver, outsized(0)) > 0


def test_a_core_without_the_second_port_is_not_asked_to_use_it(z2):
    one_port = replace(z2, core=replace(z2.core, second_weight_port=False))
    assert not any("two ports" in paths(outsized(seed), one_port)[0] for seed in range(10))
    assert Opcode.LOAD_WEIGHTS not in one_port.core.opcodes


# Where the name is looked up, the function, a piece of it, and that piece gone wrong.
FAULTS = {
    "a carried sum's unsigned bytes": (carrying, "_parts", "= UNSIGNED_BIAS", "= UNSIGNED_BIAS - 0x8000"),
    "a carried sum is padded": (weight_rows.Encoder, "_step_control", "unpadded=read.carried", "unpadded=0"),
    "the second port's rows": (convolves.Convolves, "_load_weights", "(first + start) % capacity", "first"),
    "a repacked source's pixels": (lowering, "on_repacked_source", "[:, places,", "[:, pixels - 1 - places,"),
    "a repacked normalisation": (lowering, "per_word", "np.tile(node.bias,", "np.repeat(node.bias,"),
    "a repacked result's pixels": (
        lowering,
        "linear_passes",
        "transpose(1, 2, 3, 0)",
        "transpose(1, 2, 0, 3)",
    ),
    "the phases of a copy": (preparing, "with_smaller_shuffles", "(2, 4, 0, 1, 3)", "(4, 2, 0, 1, 3)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, z2, open_driver, mismatches, plant):
    plant(*FAULTS[fault])
    driver = open_driver(z2)
    assert any(mismatches(driver, outsized(seed)) for seed in range(25))
