"""`quantise` gives up a part of a bit for Winograd's method only where the layer can spare it."""

import numpy as np
import pytest
import torch
from torch import nn

from bench import zoo
from unhaze.compiler.blocks import grouped
from unhaze.compiler.winograd import within_limits
from unhaze.graph import Input, Term, Window
from unhaze.qonnx_io.importer import import_graph
from unhaze.quantising import quantise
from unhaze.quantising.pairing import within_bounds

PHOTOS = list(np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), np.uint8))


def pairs(weight):
    return within_limits(*grouped(weight, 1).transpose(3, 1, 4, 2, 0))


def last_weights(network, **settings):
    model = quantise(zoo.exported(network, (3, 16, 16)), PHOTOS, result="tensor", **settings).model
    (term,) = (
        t for node in import_graph(model).nodes for t in getattr(node, "terms", ()) if t.window.span(0) == 3
    )
    return term.weight


@pytest.fixture
def network():
    layers = nn.Conv2d(3, 36, 1), nn.ReLU(), nn.Conv2d(36, 18, 3, padding=1)
    return zoo.livened(nn.Sequential(*layers), np.stack(PHOTOS))


def test_an_ordinary_layer_keeps_to_the_limits(network):
    weight = last_weights(network)
    assert pairs(weight).all() and abs(weight).max() > 50


def test_a_layer_whose_large_weights_cancel_keeps_its_bits(network):
    with torch.no_grad():
        network[0].weight[1], network[0].bias[1] = network[0].weight[0], network[0].bias[0]
        network[2].weight[:, 0] += 3
        network[2].weight[:, 1] -= 3
    assert not pairs(last_weights(network)).all()


def test_rounding_past_a_limit_is_undone_in_that_column_alone():
    weight = np.random.default_rng(0).integers(-15, 16, (4, 18, 3, 3))
    weight[1, 3, :, 2], weight[2, 9:, 0, 0] = (43, 43, 42), 29
    frame = Input(name="frame", channels=18, low=0, high=255)
    mended = within_bounds(Term(frame, weight, Window((3, 3)))).weight
    assert pairs(mended).all() and not pairs(weight).all()
    assert abs(mended - weight).max() == 1 and np.count_nonzero(mended != weight) == 3 + 9
