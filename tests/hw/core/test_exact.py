import inspect
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from unhaze.compiler import compile_graph
from unhaze.compiler.lowering import Lowering
from unhaze.compiler.planner import plan
from unhaze.compiler.schedule import Schedule
from unhaze.graph import Graph, Linear, Term, Window
from unhaze_hw import verilog
from unhaze_hw.core import array, window
from unhaze_hw.core.requantiser import Requantiser
from unhaze_hw.top import NAME, Accelerator
from unhaze_sim.random_graphs import RandomGraph


@pytest.mark.parametrize("stall_percent", [0, 30])
def test_random_graphs_on_the_z2(z2, open_driver, mismatches, stall_percent):
    driver = open_driver(z2, stall_percent=stall_percent)
    for seed in range(stall_percent, stall_percent + 30):
        assert mismatches(driver, RandomGraph(seed)) == 0, seed


def test_random_graphs_on_a_small_core(small, open_driver, mismatches):
    driver = open_driver(small, stall_percent=10)
    for seed in range(100, 120):
        assert (
            mismatches(
                driver,
                RandomGraph(seed, size=(19 + seed % 13, 29 + seed % 17), layers=5, derived=seed % 4 == 0),
            )
            == 0
        ), seed


@pytest.mark.parametrize("derived", [False, True])
def test_random_graphs_in_tiny_tiles(z2, open_driver, mismatches, monkeypatch, derived):
    """The planner avoids cutting small frames both ways, and that is where margins go wrong."""
    cut = []

    def plan_tiny(*arguments, **settings):
        for tiling in plan(*arguments, **settings):
            transposes = any(tensor.channel_axis is not None for tensor in tiling.group.loaded)
            units = tuple(map(min, tiling.units, (9, 9) if transposes else (3, 7), strict=True))
            cut.append(len(tiling.group.work) > 1 and np.less(units, tiling.group.units).all())
            yield replace(tiling, units=units)

    monkeypatch.setattr(inspect.getmodule(Schedule), "plan", lambda *a, **k: list(plan_tiny(*a, **k)))
    driver = open_driver(z2)
    for seed in range(200, 225):
        assert mismatches(driver, RandomGraph(seed, layers=5, derived=derived)) == 0, seed
    assert sum(cut) >= 10


def test_a_depthwise_layer_with_a_shuffle(z2, open_driver, mismatches):
    case = RandomGraph(1, size=(6, 11), layers=0)
    source = case.linear([case.term(case.graph.output, 12, Window())], wide=False)
    padded = Window((3, 3), before=(1, 1), after=(1, 1))
    case.graph = Graph(case.linear([case.term(source, 12, padded, depthwise=True)], shuffle=2))
    assert mismatches(open_driver(z2), case) == 0


@pytest.mark.parametrize("limits", [(-128, 127), (0, 255)])
@pytest.mark.parametrize(("channels", "size"), [(7, (9, 13)), (29, (5, 6)), (230, (7, 10))])
def test_gates_and_residuals_read_from_the_side(z2, open_driver, mismatches, limits, channels, size):
    """The widest needs several instructions for each layer."""
    case = RandomGraph(channels, size=size, layers=0)
    x, share = (case.linear([case.term(case.graph.output, channels, Window())], limits=limits) for _ in "ab")
    padded = Window((3, 3), before=(1, 1), after=(1, 1))
    gated = case.linear([case.term(x, channels, padded, depthwise=True)], share, wide=False)
    residual = Term(x, case.random.integers(-3000, 3000, (channels, 1, 1, 1)), depthwise=True)
    case.graph = Graph(case.linear([case.term(gated, channels, Window()), residual], wide=False))
    assert [one.side for one in Lowering(case.graph, size, z2.core).operations] == [False, False, True, True]
    assert mismatches(open_driver(z2, stall_percent=20), case) == 0


def test_a_sum_longer_than_the_weight_memory(z2, open_driver, mismatches):
    case = RandomGraph(0, size=(5, 7), layers=0)
    source = case.linear([case.term(case.graph.output, 200, Window())], limits=(0, 255))
    weight = case.random.integers(-128, 128, (11, 200, 5, 5))
    case.graph = Graph(case.linear([Term(source, weight, Window((5, 5), before=(2, 2), after=(2, 2)))]))
    assert mismatches(open_driver(z2), case) == 0


@pytest.mark.parametrize(
    ("channels", "limits", "peak", "window"),
    [
        (270, (-32768, 32767), 30, Window((3, 3), before=(1, 1), after=(1, 1))),
        (520, (0, 255), 56, Window((3, 3), (2, 2), before=(1, 1), after=(1, 1))),
        (300, (-128, 127), 56, Window((5, 7))),
    ],
)
def test_long_sums_that_are_wide_strided_or_unpadded(
    z2, open_driver, mismatches, channels, limits, peak, window
):
    case = RandomGraph(0, size=(5, 7), layers=0)
    source = case.linear([case.term(case.graph.output, channels, Window())], limits=limits)
    weight = case.random.integers(-peak, peak + 1, (9, channels, *window.kernel))
    case.graph = Graph(case.linear([Term(source, weight, window)]))
    assert mismatches(open_driver(z2), case) == 0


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
        program = compile_graph(case.graph, (45, 70), z2)
        cycles = driver.run(program, case.frame.transpose(1, 2, 0)).statistics["cycles"]
        assert program.cycles == pytest.approx(cycles, rel=0.05)


FAULTS = {
    "ties round up": (Requantiser, "elaborate", "kept[0] & (rest | kept[1])", "kept[0]"),
    "unsigned padding is not offset": (
        window.Window,
        "elaborate",
        "step.is_unsigned | takes_operand",
        "takes_operand",
    ),
    "the low lane loses its sign": (
        array._Cascades,
        "_cascade",
        "low[-1].replicate",
        "(low[-1] & 0).replicate",
    ),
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
