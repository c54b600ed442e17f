"""Networks as users write them: Brevitas, qonnx's executor, the golden model and the RTL must agree."""

from contextlib import closing

import numpy as np
import pytest
import torch
from brevitas import quant
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from unhaze import golden
from unhaze import quantisers as uq
from unhaze.graph import Linear
from unhaze.nets import exact, fixed_point
from unhaze.qonnx_io import chain
from unhaze.qonnx_io.export import run_network
from unhaze.runtime.backend import Options
from unhaze_sim.backend import RtlBackend

from .sketches import OTHER_SIZE, SIZE, Sketch, calibrated, chunks, down, excite, picture

pytestmark = pytest.mark.filterwarnings("ignore")


def shown(body, *arguments):
    """Ends a body with a quantiser whose codes are the output, so that no difference can hide."""

    def whole(n, x):
        y = body(n, x)
        last = n.layer(uq.activation)
        y = last(y)
        if n.training:
            n.gain = 1 / 256 / float(last.act_quant.scale())
        return y * n.gain + 0.5

    return calibrated(Sketch(whole, *arguments))


def check(network):
    comparison = chain.compare(network, picture(SIZE))
    assert comparison.mismatches == 0
    result = golden.run(comparison.graph, picture(OTHER_SIZE))
    np.testing.assert_array_equal(result, run_network(network, picture(OTHER_SIZE)))
    assert len(np.unique(result)) > 12
    with closing(RtlBackend(comparison.graph, Options())) as rtl:
        np.testing.assert_array_equal(
            rtl.run(picture(OTHER_SIZE).transpose(1, 2, 0)).picture, result.transpose(1, 2, 0)
        )
    return comparison.graph


def passes(graph):
    return sum(isinstance(node, Linear) for node in graph.nodes)


def spectral(n, x):
    def make():
        layer = exact.SpectralFilter(6)
        nn.init.normal_(layer.weight, std=0.3)
        return layer

    before = n.layer(uq.activation)
    x = before(n.conv(x))
    return n.at(n.layer(make)(x, before.act_quant.scale(), 2.0**-6), -6)


def pipeline(n, x):
    grid = n.layer(exact.BlockStats)(x, 2**-8)
    coefficients = n.at(n.conv(grid) + torch.tensor([1.0, 1, 1, 0, 0, 0]).view(6, 1, 1), -10, 16)
    return n.layer(exact.Correct)(x, coefficients, 2**-8)


def silu(n, x):
    x = n.q(n.conv(x))
    return x * torch.sigmoid(x)


def normalised(n, x):
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    return n.conv(n.q((x - mean) / deviation))


def thin_concat(n, x):
    t = n.q(n.conv(x, 1) + 0.5, signed=False)
    x = torch.cat([x, t, t, t, n.layer(exact.Equalise)(x, 2**-8)], 1)
    return n.conv(x, kernel=1) + n.conv(x) + n.conv(x, kernel=5)


def shuffled_channels(n, x):
    x = torch.cat([n.q(n.conv(x)), n.q(n.conv(x))], 1)
    return n.conv(x.view(1, 2, 6, *x.shape[2:]).transpose(1, 2).reshape(x.shape))


def slopes(channels):
    layer = nn.PReLU(channels)
    nn.init.uniform_(layer.weight, -0.5, 1.5)
    return layer


def resized(n, x):
    size = [side * 3 // 2 for side in x.shape[2:]]
    return n.conv(n.layer(lambda: exact.Resize(True, align_corners=True))(n.at(n.conv(x), -7), size, 2**-7))


def across_channels(n, x):
    x = n.features(x)
    return n.conv(n.q(torch.cat([x.mean(1, keepdim=True), x.max(1)[0].unsqueeze(1)], 1)))


# Each with the passes of the core that it should take.
IDIOMS = {
    "residual": (2, lambda n, x: n.conv(n.q(n.conv(x), signed=False), 3) + x),
    "subtraction": (2, lambda n, x: x - 0.25 * n.conv(n.q(n.conv(x)), 3) + 0.125),
    "dilated": (1, lambda n, x: n.conv(x, kernel=(3, 5), dilation=(3, 2), padding=(3, 4))),
    "same padding": (1, lambda n, x: n.conv(x, kernel=4, padding="same")),
    "zero pad": (1, lambda n, x: n.conv(F.pad(x, (1, 0, 0, 1)), kernel=2, padding=0)),
    "groups": (2, lambda n, x: n.conv(n.q(n.conv(x, 12)), 8, groups=4)),
    "depth multiplier": (1, lambda n, x: n.conv(x, groups=3)),
    "transposed 2": (2, lambda n, x: n.up(down(n, x), 2, stride=2, padding=0)),
    "transposed 4": (
        2,
        lambda n, x: F.relu(
            n.up(
                down(n, x), 4, stride=2, padding=1, groups=2, weight_quant=quant.Int8WeightPerTensorFixedPoint
            )
        ),
    ),
    "transposed 3": (2, lambda n, x: n.up(down(n, x), 3, stride=2, dilation=2, padding=2, output_padding=1)),
    "transposed 1": (2, lambda n, x: n.up(down(n, x), 1, stride=2, output_padding=1)),
    "transposed, skip": (4, lambda n, x: n.up(down(n, x), 2, stride=2, padding=0) + n.q(n.conv(x))),
    "shuffle, quantiser": (1, lambda n, x: F.pixel_shuffle(n.conv(x, 8, stride=2), 2)),
    "quantiser, shuffle": (2, lambda n, x: n.conv(F.pixel_shuffle(n.q(n.conv(x, 8, stride=2)), 2))),
    "table, shuffle": (2, lambda n, x: n.conv(F.pixel_shuffle(n.q(n.q(n.conv(x, 8)).tanh()), 2))),
    "unshuffle": (2, lambda n, x: n.conv(F.pixel_unshuffle(x, 4))),
    "upsample": (3, lambda n, x: n.conv(torch.cat([F.interpolate(down(n, x), scale_factor=2), x], 1))),
    "upsample to size": (3, lambda n, x: n.conv(x) + F.interpolate(down(n, x), x.shape[2:])),
    "max pool": (2, lambda n, x: n.conv(F.max_pool2d(n.q(n.conv(x)), 3, 2, 1))),
    "max pool, ceiling": (1, lambda n, x: F.max_pool2d(n.q(n.conv(x)), 3, 2, ceil_mode=True)),
    "max pool, quantiser": (1, lambda n, x: F.max_pool2d(F.leaky_relu(n.conv(x), 0.25), 2)),
    "max pool, negated": (3, lambda n, x: n.conv(F.max_pool2d(-n.q(n.conv(x), 7), 2))),
    "average pool": (2, lambda n, x: F.avg_pool2d(n.q(n.conv(x)), 2)),
    "global maximum": (2, lambda n, x: n.conv(x) - F.adaptive_max_pool2d(n.q(n.conv(x)), 1)),
    "global mean": (
        2,
        lambda n, x: n.conv(x) + n.conv(n.layer(exact.GlobalPool)(n.at(n.conv(x), -7), 2**-7), kernel=1),
    ),
    "squeeze and excite": (4, excite),
    "spatial gate": (3, lambda n, x: n.q(n.conv(x)) * n.q(n.q(n.conv(x, 1)).sigmoid(), signed=False)),
    "gate, sum": (3, lambda n, x: n.q(n.conv(x, 3)) * x - x + 1),
    "chunks": (3, chunks),
    "slice of a sum": (1, lambda n, x: n.conv(x, 9)[:, 2:7]),
    "slice and whole": (2, lambda n, x: n.conv((y := n.q(n.conv(x)))[:, 1:4]) + y),
    "channel shuffle": (4, shuffled_channels),
    "concat of sums": (3, lambda n, x: n.conv(n.q(torch.cat([n.conv(x).relu(), n.conv(x, 14)], 1)))),
    "concat, add": (1, lambda n, x: torch.cat([n.conv(x, 2), x[:, :1]], 1) + x),
    "thin concat": (3, thin_concat),
    "clip": (1, lambda n, x: F.hardtanh(n.conv(x), -0.3, 0.2)),
    "prelu": (1, lambda n, x: n.layer(nn.PReLU)(n.conv(x))),
    "leaky table": (1, lambda n, x: F.leaky_relu(n.q(n.conv(x)), 0.2)),
    "silu": (1, silu),
    "gelu": (1, lambda n, x: F.gelu(n.q(n.conv(x)))),
    "normalised": (1, normalised),
    "few bits": (3, lambda n, x: n.conv(n.q(n.conv(n.q(n.conv(x), 2), weight_bit_width=2), 5, False))),
    "any 8-bit weight": (
        1,
        lambda n, x: n.conv(
            x, weight_narrow_range=False, weight_scaling_impl=fixed_point.Step(torch.tensor(2.0**-10))
        ),
    ),
    "wide": (2, lambda n, x: n.conv(n.q(n.conv(x), 12), kernel=1)),
    "saturating": (2, lambda n, x: n.conv(n.at(n.conv(x), -9))),
    "spectral": (1, spectral),
    "prelu for each channel": (1, lambda n, x: n.layer(lambda: slopes(20))(n.q(n.conv(x, 20)))),
    "bilinear": (3, lambda n, x: F.interpolate(down(n, x), scale_factor=2, mode="bilinear")),
    "bilinear, corners": (2, resized),
    "reflected, cropped": (
        2,
        lambda n, x: n.conv(n.q(n.conv(x, 6, 5, padding_mode="reflect"))[..., 1:, :-2]),
    ),
    "reflected residual": (10, lambda n, x: n.conv(x, 3, padding_mode="replicate") + x),
    "shortcut": (11, lambda n, x: n.conv(down(n, x)) + n.conv(x, stride=2)),
    "aod-net's ending": (3, lambda n, x: (k := n.q(n.conv(x, 3) + 0.5, signed=False)) * x - k + 1),
    "larger of two": (3, lambda n, x: torch.maximum(n.q(n.conv(x, 3)), x)),
    "across channels": (14, across_channels),
    "average of nine": (5, lambda n, x: F.avg_pool2d(n.q(n.conv(x)), 3, 1, 1)),
    "mean at its own scale": (
        3,
        lambda n, x: n.conv(x) + n.q(n.features(x).flatten(2).mean(2)).view(1, 6, 1, 1),
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(name):
    expected, body = IDIOMS[name]
    assert passes(check(shown(body))) == expected


def test_pixel_pipeline():
    check(calibrated(Sketch(pipeline)))


BLOCKS = [
    lambda n, x: n.conv(x, 11),
    lambda n, x: F.leaky_relu(n.conv(x, x.shape[1], 1) + x, 1 / 8),
    lambda n, x: n.conv(x, x.shape[1], groups=x.shape[1], dilation=2, padding=2),
    lambda n, x: torch.cat([x, n.conv(x, 4).relu()], 1),
    lambda n, x: x * n.q(n.q(n.conv(x, x.shape[1], 1)).sigmoid(), signed=False),
    lambda n, x: n.up(F.max_pool2d(x, 2), 4, stride=2, padding=1),
    lambda n, x: F.pixel_shuffle(n.q(n.conv(n.q(F.avg_pool2d(x, 2)), 20)), 2),
    lambda n, x: x[:, 1:].tanh() if x.shape[1] > 2 else x,
]


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.integers(0, 1 << 30))
def test_random_networks(seed):
    rng = np.random.default_rng(seed)
    plan = [(rng.choice(BLOCKS), int(rng.integers(4, 9)), rng.random() < 0.7) for _ in range(4)]

    def body(n, x):
        for block, bits, signed in plan:
            x = n.q(block(n, x), bits, signed)
        return n.conv(x, 9)

    check(shown(body))
