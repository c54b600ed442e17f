"""Ties, tables and long sums: where float32 and the integer graph could part."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from unhaze import golden
from unhaze.qonnx_io import chain
from unhaze.qonnx_io.export import export, mismatches, run_network, run_tensors
from unhaze.qonnx_io.importer import import_graph

from .sketches import SIZE, Sketch, calibrated, picture

pytestmark = pytest.mark.filterwarnings("ignore")


def test_ties_of_both_signs_go_to_even():
    network = Sketch(lambda n, x: n.at(F.leaky_relu(x - 0.5, 0.5), -7) / 2 + 0.5).eval()
    frame = np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
    run_network(network, frame)
    comparison = chain.compare(network, frame)
    assert comparison.mismatches == 0
    result = golden.run(comparison.graph, frame).ravel().astype(int) - 128
    assert result[128 + np.array([-10, -6, -2, 1, 3, 5])].tolist() == [-2, -2, 0, 0, 2, 2]


@pytest.mark.parametrize("function", [torch.sigmoid, torch.tanh, torch.exp])
def test_tables_agree_with_torch_at_every_usual_scale(function):
    def body(n, x):
        inputs = [n.at((x - 0.5) * 2.0 ** (exponent + 8), exponent) for exponent in range(-7, -2)]
        return torch.cat(
            [n.at(function(each), out) * 2.0 ** (-out - 8) + 0.5 for each in inputs for out in (-8, -7, -5)],
            1,
        )

    network, frame = Sketch(body).eval(), np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
    expected = run_network(network, frame)
    np.testing.assert_array_equal(golden.run(import_graph(export(network, (16, 16), 1)), frame), expected)


def test_sums_past_float32_are_checked_in_float64():
    def cancelling(n, x):
        wide = n.at(n.conv(x, 9) + 8, -11, 16)
        return n.at(n.conv(wide, 9, 1, bias=False) - n.conv(wide, 9, 1, bias=False), -19, 16)

    network = calibrated(Sketch(cancelling))
    first, second = (layer.weight.data for layer in network.layers[3:5])
    second.copy_(first.uniform_(0.7, 0.99))
    second[:, 0], second[:, 1] = first[:, 0] - 2**-7, first[:, 1] + 2**-7
    comparison = chain.compare(network, picture(SIZE))
    assert comparison.mismatches == 0
    ours = golden.run_ends(comparison.graph, picture(SIZE))
    assert mismatches(comparison.graph, ours, run_tensors(network, picture(SIZE))) > 0
