import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from unhaze import Dehazer, golden
from unhaze.graph import WIDE_HIGH, WIDE_LOW, Graph, Input
from unhaze.graph.means import WideMean
from unhaze.nets import quantise
from unhaze.nets.attention import HEADS, Attention, Modulation, SoftmaxMean
from unhaze.nets.layers import Layer, Network, Quantiser, Unsaturated, convolutions, pixel_quantiser
from unhaze.qonnx_io import chain
from unhaze.training.batches import as_tensor
from unhaze_cli.scene import hazy_scene


def softmax_mean(scores, values):
    weights = scores.flatten(2).softmax(2).repeat(1, values.shape[1] // scores.shape[1], 1)
    return (weights * values.flatten(2)).sum(2)[..., None, None]


def test_in_float_it_is_the_softmax_with_its_gradient():
    torch.manual_seed(0)
    inputs = (2 * torch.randn(2, 3, 9, 11)).requires_grad_(), torch.randn(2, 6, 9, 11, requires_grad=True)
    ours, theirs = SoftmaxMean()(*inputs), softmax_mean(*inputs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (ours, theirs)))


class Attending(Network):
    """One head, which scores by red, and averages green and blue."""

    def __init__(self, sharpness):
        super().__init__()
        self.sharpness = torch.nn.Parameter(torch.tensor(float(sharpness)))
        self.scores, self.values, self.mean = Unsaturated(), Quantiser(), SoftmaxMean()

    def forward(self, frame):
        return self.mean(self.scores(self.sharpness * (frame[:, :1] - 0.5)), self.values(frame[:, 1:] - 0.5))


@pytest.mark.parametrize("sharpness", [0, -4, 12, -30])
@torch.no_grad()
def test_at_eight_bits_it_is_within_two_levels_of_the_softmax(sharpness):
    frame = as_tensor(hazy_scene((60, 80))[1][None].copy())
    network = Attending(sharpness)
    quantise.quantise(network, quantise.calibrate(network, [frame]))
    expected = softmax_mean(sharpness * frame[:, :1], frame[:, 1:] - 0.5)
    assert (network(frame) - expected).abs().max() < 2 / 256


def head_means(source):
    """Of an untrained layer, with the features left out: each head's red, green, blue and transmission."""
    torch.manual_seed(0)
    attention, found = Attention(9, 4), []
    attention.mean.register_forward_hook(lambda *call: found.append(call[2].view(-1, HEADS)[:4] / 4 + 0.5))
    attention(torch.zeros_like(source[..., ::4, ::4]), source)
    return found[0].T


def nine_inputs(frame):
    return torch.cat([frame, 1 - frame.amin(1, keepdim=True).expand(frame.shape), frame], 1)


@torch.no_grad()
def test_more_pixels_and_black_bars_leave_what_it_sees():
    frame = as_tensor(hazy_scene((96, 128))[0][None].copy())
    seen = head_means(nine_inputs(frame))
    assert seen[1, :3].mean() > seen[0, :3].mean() + 0.05 > seen[-1, :3].mean() + 0.1  # haze, all, shadows
    assert (head_means(nine_inputs(F.interpolate(frame, scale_factor=3))) - seen).abs().max() < 0.03
    with_bars = head_means(nine_inputs(F.pad(frame, (0, 0, 16, 16))))
    assert (with_bars - seen)[:3].abs().max() < 0.002


class Modulated(Network):
    """All that attention adds to HRM, with little else."""

    multiple = 4

    def __init__(self):
        super().__init__()
        self.pixels, self.features = pixel_quantiser(), Layer(convolutions(3, 9, gain=3))
        self.attention, self.modulation = Attention(9, 4), Modulation(9)
        self.head = Layer(convolutions(9, 3, 1, gain=0.1), leaky=False, quantiser=pixel_quantiser(True))
        for layer in (self.modulation.gain, self.modulation.offset):
            torch.nn.init.normal_(layer.sums[0].weight, std=0.1)

    def forward(self, frame):
        x = self.features(frame := self.pixels(frame))
        scene = self.attention(F.max_pool2d(x, 4), torch.cat([frame] * 3, 1))
        return self.head(self.modulation(x, scene), residual=frame)


def test_it_is_exact_from_brevitas_to_the_rtl_at_any_size():
    torch.manual_seed(0)
    network, rgb = Modulated(), hazy_scene((28, 44))[0].copy()
    quantise.quantise(network, quantise.calibrate(network, [as_tensor(rgb[None])]))
    comparison = chain.compare(network, rgb.transpose(2, 0, 1))
    assert comparison.mismatches == 0
    with Dehazer(comparison.graph, "rtl") as dehazer:
        for size in ((28, 44), (3, 2), (9, 530)):
            dehazer(hazy_scene(size)[0])
            assert dehazer.statistics["mismatches"] == 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.sampled_from([1, 2, 63, 64, 65, 2048]), st.integers(WIDE_LOW, WIDE_HIGH))
def test_a_wide_mean_is_close_on_a_flat_map_and_on_a_ramp(height, width, level):
    ramp = np.add.outer(np.linspace(0, 5000, height), np.linspace(-9000, 20000, width)).round()
    source = Input(name="x", channels=2, low=WIDE_LOW, high=WIDE_HIGH)
    maps = np.stack([np.full_like(ramp, level), ramp]).astype(np.int16)
    flat, sloped = golden.run(Graph(WideMean(**source.like("mean"))), maps).ravel()
    assert abs(int(flat) - level) < 8 and abs(sloped - ramp.mean()) < 0.001 * np.ptp(ramp) + 4
