"""What the networks on the pixel pipeline's grid share: from an estimate of the haze to the picture."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..pixels import COEFFICIENT_BITS
from .exact import BlockStats, Correct
from .layers import Layer, Network, Quantiser, Stepped, convolutions, pixel_quantiser


class Haze(NamedTuple):
    """Each is RGB on the grid."""

    depth: Tensor  # optical: the transmission is exp(−depth)
    airlight: Tensor
    pivot: Tensor  # the colour that the correction leaves as it is; in the scattering model, the airlight


class Residual(nn.Module):
    def __init__(
        self, width: int, dilation: int = 1, context: int = 0, quantiser: Quantiser | None = None
    ) -> None:
        super().__init__()
        sums = convolutions(width, width, dilation=dilation, context=context, gain=0.5)
        self.layer = Layer(sums, quantiser=quantiser)

    def forward(self, x: Tensor, *context: Tensor) -> Tensor:
        return self.layer(x, *context, residual=x)


class GridNetwork(Network):
    losses = ("grid", *Network.losses)

    def __init__(self) -> None:
        super().__init__()
        self.pixels = pixel_quantiser()
        self.block_stats, self.correct = Stepped(BlockStats()), Stepped(Correct())
        self.depth_codes = Quantiser(signed=False, exponent=-7, clip=True)
        self.boost_codes = Quantiser(signed=False, exponent=-5)
        self.airlight_codes = Quantiser(11, exponent=-COEFFICIENT_BITS, clip=True)  # no brighter than white
        self.veil_codes = Quantiser(16, exponent=-COEFFICIENT_BITS)
        self.coefficient_codes = Quantiser(16, exponent=-COEFFICIENT_BITS)

    def estimate(self, grid: Tensor) -> Haze:
        """From each block's mean, minimum and maximum."""
        raise NotImplementedError

    def coefficients(self, haze: Haze) -> Tensor:
        """Inverts the scattering model: clear = hazy + boost · (hazy − pivot), with boost = 1/t − 1.

        Gain and offset share one rounded boost, so its rounding cancels in the sky, where it would show.
        """
        boost = self.boost_codes(torch.exp(self.depth_codes(haze.depth)) - 1)
        offset = self.veil_codes(-self.airlight_codes(haze.pivot) * boost)
        return self.coefficient_codes(torch.cat([boost + 1, offset], 1))

    def forward(self, frame: Tensor) -> Tensor:
        frame = self.pixels(frame)
        return self.correct(frame, self.coefficients(self.estimate(self.block_stats(frame))))
