from dataclasses import replace

import numpy as np
import pytest
import torch

from unhaze import golden
from unhaze.errors import UnhazeError, UnsupportedError
from unhaze.graph import Graph, Lookup
from unhaze.nets import checkpoint
from unhaze_hls import flow
from unhaze_hls.library import operator

STEPS = ["restate", "convert", "streamline", "lower", "to_layers", "fold", "add_fifos"]


def wrong_values(graph, goal, frame, expected):
    return {
        name: int((flow.execute(model, frame) != expected).sum()) for name, model in flow.steps(graph, goal)
    }


def test_tem_equals_brevitas_after_every_step(tem, goal, photos):
    frame = photos((24, 40))[0]
    with torch.no_grad():
        transmission = checkpoint.load("temhrm-lite").network.transmission(
            torch.from_numpy(frame).permute(2, 0, 1)[None] / 256
        )
    expected = 256 * transmission[0].permute(1, 2, 0).numpy()
    assert len(np.unique(expected)) > 50
    assert wrong_values(tem, goal(frame.shape[:2]), frame, expected) == dict.fromkeys(STEPS, 0)


def test_ties_round_to_even_only_with_the_correction(small_network, goal, photos, monkeypatch):
    frame = photos((12, 20))[0]
    values = golden.evaluate(small_network, frame.transpose(2, 0, 1))
    for node in small_network.nodes:
        assert ((node.low < values[node]) & (values[node] < node.high)).mean() > 0.5, node
    case = small_network, goal(frame.shape[:2]), frame, values[small_network.output].transpose(1, 2, 0)
    assert wrong_values(*case) == dict.fromkeys(STEPS, 0)

    monkeypatch.setattr(flow, "round_ties_to_even", lambda model: None)
    assert wrong_values(*case)["add_fifos"] > 0


@pytest.mark.parametrize("cycles_a_pixel", [5, 30])
def test_folding_meets_its_goal_and_wastes_little(small_network, goal, cycles_a_pixel):
    wanted = replace(goal((24, 32)), cycles=cycles_a_pixel * 24 * 32)
    layers = flow.estimates(flow.dataflow(small_network, wanted), wanted.part)
    assert wanted.cycles / 2 < max(layer["cycles"] for layer in layers.values()) <= wanted.cycles


def test_a_skip_holds_the_rows_that_the_other_branch_waits_for(small_network, goal):
    model = flow.dataflow(small_network, goal((64, 32)))
    fifos = map(operator, model.get_nodes_by_op_type("StreamingFIFO_rtl"))
    pixels = max(fifo.get_nodeattr("depth") / fifo.get_folded_input_shape()[-2] for fifo in fifos)
    rows = 1 + 3 + 8 + 1  # for a 3×3, a pool and a strided 3×3, a dilated one at quarter size, and a 3×3
    assert rows * 32 < pixels < 1.75 * rows * 32


def test_goals_out_of_reach_are_refused(small_network, goal):
    with pytest.raises(UnhazeError, match=r"need \d+ DSPs, and the core leaves 3"):
        flow.dataflow(small_network, replace(goal((12, 20)), dsps=3))
    with pytest.raises(UnhazeError, match=r"StreamingConcat.* 5 cycles a pixel"):
        flow.dataflow(small_network, replace(goal((12, 20)), cycles=4 * 12 * 20))
    with pytest.raises(UnhazeError, match="fewer frames a second"):
        flow.dataflow(small_network, replace(goal((12, 20)), cycles=100))


def test_a_node_that_finn_cannot_build_is_named(small_network, goal):
    table = Lookup(
        name="curve", channels=2, low=0, high=255, source=small_network.output, table=np.arange(256)
    )
    with pytest.raises(UnsupportedError, match=r"curve.*no Lookup"):
        flow.dataflow(Graph(table), goal((12, 20)))
