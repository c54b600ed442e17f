"""Separable self-attention, whose cost is linear in the pixels, in layers that the core runs.

Each head scores every position, and takes the mean of its values under the softmax of those scores.
Together these means describe the scene. That description then multiplies the features at every pixel.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .exact import GlobalPool, WideMean
from .layers import Layer, Quantiser, Stepped, Unsaturated, convolutions, pixel_quantiser

# What each head looks for before training: its score's slope in brightness, in transmission,
# and in the equalised brightness, which is a pixel's rank in the picture.
FIRST_QUERIES = (
    (0, 0, 0),  # everything
    (0, -16, 0),  # the thickest haze, whose colour is the airlight's
    (8, -8, 0),  # bright haze
    (0, 12, 0),  # the clearest parts
    (0, 0, 12),  # the brightest twelfth
    (0, 0, 4),
    (0, 0, -4),
    (0, 0, -12),  # the darkest twelfth
    (-12, 0, 0),  # the darkest things; this head alone starts by counting black ones
)
HEADS, VALUES = len(FIRST_QUERIES), 7  # values for each head
SCENE = 72  # numbers that describe a scene
BLACK, BLACK_SCORE = 1 / 32, -12  # the brightness below which a place may be a bar, and what that costs it
CONTRAST = 4  # brings a picture's values to about the features' amplitude


class SoftmaxMean(nn.Module):
    """`Σ softmax(scores) · values` over all positions. Channel `c` of the values belongs to head `c % heads`.

    The exponential is a table, and the sums have 16 bits. The core cannot divide, so the numerator and the
    denominator are both multiplied by a rough reciprocal of the denominator, whose error cancels.
    That leaves the denominator near 1, where an 8-bit table's reciprocal is good to 1%.
    A head that attends to under a thousandth of the picture fades to zero, in float too.
    """

    def __init__(self) -> None:
        super().__init__()
        self.peak = Stepped(GlobalPool("max"))
        self.shortfall = Quantiser(signed=False, exponent=-5)
        self.weights = Quantiser(signed=False, exponent=-8)
        self.wide_weights, self.products = Quantiser(15, signed=False, exponent=-15), Unsaturated(16)
        self.denominator, self.numerator = Stepped(WideMean()), Stepped(WideMean())
        self.rough_denominator = Quantiser(signed=False, exponent=-8)
        self.rough_reciprocal = Quantiser(signed=False, exponent=0)
        self.near_one, self.near_result = Quantiser(signed=False, exponent=-7), Unsaturated(16)
        self.reciprocal = Quantiser(signed=False, exponent=-6)
        self.result = Unsaturated()

    def forward(self, scores: Tensor, values: Tensor) -> Tensor:
        def for_each_value(x: Tensor) -> Tensor:
            return x.repeat(1, values.shape[1] // scores.shape[1], 1, 1)

        # The result depends on neither the peak nor the rough reciprocal, so they need no gradient.
        weights = self.weights(torch.exp(-self.shortfall(self.peak(scores.detach()) - scores)))
        numerator = self.numerator(self.products(values * for_each_value(weights)))
        denominator = self.denominator(self.wide_weights(weights))
        rough = self.rough_denominator(denominator.detach()).clamp(min=1 / 255)
        rough = self.rough_reciprocal(rough.reciprocal().round())
        fine = self.reciprocal(self.near_one(denominator * rough).clamp(min=1 / 4).reciprocal())
        return self.result(self.near_result(numerator * for_each_value(rough)) * for_each_value(fine))


class Attention(nn.Module):
    """Describes the scene, as N×`SCENE`×1×1, from features and from HRM's nine inputs."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride  # of the features
        self.small_source = pixel_quantiser()
        self.keys = convolutions([width, 9], width, 1)
        self.rectified = Quantiser(signed=False)
        scores, values = (convolutions([width, 9], outputs, 1) for outputs in (HEADS, HEADS * VALUES))
        self.scores = Layer(scores, leaky=False, quantiser=Unsaturated())
        self.values = Layer(values, leaky=False)
        self.mean = SoftmaxMean()
        self.scene = Layer(convolutions(HEADS * VALUES, SCENE, 1))
        self._start_from_the_haze_model()

    @torch.no_grad()
    def _start_from_the_haze_model(self) -> None:
        """Sharp scores take long to learn, so the heads start with those of `FIRST_QUERIES`.

        The first key finds black. Each head's first four values are the colour and the transmission.
        """
        keys, scores, values = self.keys, self.scores.sums, self.values.sums
        (key_features, key_source), (score_keys, score_source), (value_keys, value_source) = (
            [part.weight[:, :, 0, 0] for part in sums] for sums in (keys, scores, values)
        )
        key_source *= CONTRAST
        score_keys /= CONTRAST
        score_source[:] = torch.tensor(FIRST_QUERIES).repeat_interleave(3, 1) / 3
        value_keys[: 4 * HEADS] /= 2 * CONTRAST
        value_source[: 4 * HEADS] = CONTRAST * torch.eye(4, 9).repeat_interleave(HEADS, 0)
        for sums in (keys, scores, values):
            sums.bias[:] = -sums[1].weight.sum((1, 2, 3)) / 2  # so that mid grey gives zero
        key_features[0], key_source[0], key_source[0, :3], keys.bias[0] = 0, 0, -1 / (3 * BLACK), 1
        score_keys[:-1, 0] = BLACK_SCORE

    def forward(self, features: Tensor, source: Tensor) -> Tensor:
        source = self.small_source(F.avg_pool2d(source, self.stride))
        keys = self.rectified(F.relu(self.keys(features, source)))
        return self.scene(self.mean(self.scores(keys, source), self.values(keys, source)))


class Modulation(nn.Module):
    """`(features + offset) · gain`, both set for each channel by the scene. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        up_to_four = Quantiser(signed=False, exponent=-6, clip=True)
        self.gain = Layer(convolutions(SCENE, width, 1, gain=0), leaky=False, quantiser=up_to_four)
        self.offset = Layer(convolutions(SCENE, width, 1, gain=0), leaky=False, quantiser=Unsaturated())
        self.result = Quantiser()
        nn.init.ones_(self.gain.sums.bias)

    def forward(self, features: Tensor, scene: Tensor) -> Tensor:
        return self.result((features + self.offset(scene)) * self.gain(scene))
