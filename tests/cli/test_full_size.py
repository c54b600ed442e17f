"""`--full-size` on a model that has a working size."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from unhaze.graph import Graph, Input, graph_file
from unhaze.graph.terms import layer, scaling
from unhaze.graph.working_size import Reduce, Restore, WorkingSize

MODEL = "--model", "halving.npz"


@pytest.fixture(autouse=True)
def halving(unhaze):
    frame, working = Input(name="frame", channels=3, low=0, high=255), WorkingSize(24 * 32, 1)
    small = Reduce(**frame.like("reduce"), working=working)
    result = replace(layer("half", [scaling(small, 1)], 0, 255, shift=1), macs=3)
    restored = Restore(**frame.like("restore"), small=small, result=result, working=working)
    graph_file.save(Graph(restored), "halving.npz")


def test_it_runs_the_network_on_every_pixel(unhaze, scene):
    assert unhaze("run", "hazy.png", "-o", "scaled.png", *MODEL).status == 0
    assert unhaze("run", "hazy.png", "-o", "full.png", *MODEL, "--full-size").status == 0
    exact = np.rint(scene[0] / 2)
    np.testing.assert_array_equal(Image.open("full.png"), exact)
    assert 0 < abs(np.asarray(Image.open("scaled.png")) - exact).mean() < 1


def test_a_report_counts_the_macs_that_run(unhaze):
    report = "report", "--size", "64x48", *MODEL
    assert unhaze(*report, "--json").json["macs"] == 3 * 32 * 24
    assert unhaze(*report, "--json", "--full-size").json["macs"] == 3 * 64 * 48
    assert "The network runs at 32×24" in unhaze(*report).out
    assert "The network runs at" not in unhaze(*report, "--full-size").out


def test_a_program_keeps_the_size_that_it_was_compiled_with(unhaze):
    run = "run", "hazy.png", "-o", "full.png", "--model", "halving.uhz", "--full-size"
    assert unhaze("compile", "--size", "66x49", "-o", "halving.uhz", *MODEL).status == 0
    assert unhaze(*run).refused("compile it with --full-size")
    assert unhaze("compile", "--size", "66x49", "-o", "halving.uhz", *MODEL, "--full-size").status == 0
    assert unhaze(*run).status == 0
