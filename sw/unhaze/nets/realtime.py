"""A gated U-Net on the pixel pipeline's grid, which predicts the haze's optical depth and airlight."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..pixels import COEFFICIENT_BITS
from .exact import WideMean
from .grid_network import GridNetwork, Haze, Residual
from .layers import (
    LEAK,
    Channels,
    Convolutions,
    Layer,
    Quantiser,
    Stepped,
    Unsaturated,
    convolutions,
    pixel_quantiser,
)

WIDTHS = (16, 32, 64, 96)  # whole vectors for a CPU that trains them, and nearly whole groups for the core
CONTEXT = 96
CUES = 16
TRAITS = 2  # for each channel of a map
AMOUNT_BITS = 10
DARKEST_SCENE = 8  # the level below which a pixel counts more and more as pure black


class Mend(nn.Module):
    """Gives a block with pure black in it the largest statistics of its neighbours.

    Nothing behind haze is that dark. It is an edge, a bar or a caption, and would pass for a clear view.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trust = Quantiser(signed=False, exponent=-7)
        self.gap, self.step, self.mended = (pixel_quantiser() for _ in range(3))

    def forward(self, grid: Tensor) -> Tensor:
        trust = self.trust((grid[:, 4:5] * (256 / DARKEST_SCENE)).clamp(max=1))  # by the least green
        around = F.max_pool2d(grid, 3, 1, 1)
        return self.mended(around - self.step(self.gap(around - grid) * trust))


class Cues(nn.Module):
    """The grid, and logarithms of it that are nearly linear in the optical depth. All lie in 0..1."""

    def __init__(self) -> None:
        super().__init__()
        self.span, self.veil, self.contrast, self.shadow = (pixel_quantiser() for _ in range(4))

    def forward(self, grid: Tensor) -> Tensor:
        _, low, high = grid.chunk(3, 1)
        veil = self.veil(torch.log(1 - low * 0.97) * -0.28)  # the most depth that white haze could have
        contrast = self.contrast(torch.log(self.span(high - low) * 64 + 1) * 0.236)
        shadow = self.shadow(torch.log(low[:, 1:2] * 64 + 1) * 0.236)  # tells black bars from dark things
        return torch.cat([grid, veil, contrast, shadow], 1)


class Census(nn.Module):
    """How much of a map has each of some learned traits.

    It stands in for the map's maxima, which jump from frame to frame in a pan. A trait can be rare,
    so its mean is taken in 16 bits and kept in more than 8.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.traits = convolutions(width, TRAITS * width, 1, gain=1.4)
        self.found, self.mean = Unsaturated(16), Stepped(WideMean())
        self.amounts = Quantiser(AMOUNT_BITS)

    def forward(self, x: Tensor) -> Tensor:
        return self.amounts(self.mean(self.found(F.leaky_relu(self.traits(x), LEAK))))


class Survey(nn.Module):
    """Sums up whole feature maps in one pixel."""

    def __init__(self, widths: list[int], outputs: int) -> None:
        super().__init__()
        self.censuses = nn.ModuleList(Census(width) for width in widths)
        self.gather = Layer(convolutions([TRAITS * width for width in widths], outputs, 1))
        self.gather.sums.largest_input = 2 ** (AMOUNT_BITS - 1)
        self.mix = Layer(convolutions(outputs, outputs, 1, gain=1.4))

    def forward(self, *maps: Tensor, residual: Tensor | None = None) -> Tensor:
        amounts = (census(x) for census, x in zip(self.censuses, maps, strict=True))
        return self.mix(self.gather(*amounts), residual=residual)

    def inner_channels(self) -> Iterator[Channels]:
        census: Any
        for census, reader in zip(self.censuses, self.gather.sums, strict=True):
            yield Channels([census.amounts], [census.traits], [reader])
        yield Channels([self.gather.quantiser], [self.gather.sums], list(self.mix.sums))


class Gate(nn.Module):
    """Multiplies each value by 0 to 2, as its pixel and the whole scene decide."""

    def __init__(self, width: int, context: int, quantiser: Quantiser) -> None:
        super().__init__()
        self.logit = Layer(convolutions(width, width, 1, context=context, gain=0.5), leaky=False)
        self.factor, self.gated = Quantiser(signed=False, exponent=-7), quantiser

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.gated(x * self.factor(2 * torch.sigmoid(self.logit(x, context))))


class Down(nn.Module):
    """Halves the size by maxima, as the dark channel does, which a pan moves less than it would a stride."""

    def __init__(self, inputs: int, outputs: int, context: int, quantiser: type[Quantiser]) -> None:
        super().__init__()
        self.widen = Layer(convolutions(inputs, outputs, gain=1.3), quantiser=quantiser())
        self.refine = Residual(outputs, quantiser=quantiser())
        self.gate = Gate(outputs, context, quantiser())

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.gate(self.refine(self.widen(F.max_pool2d(x, 2))), context)


class Up(nn.Module):
    """Gates, doubles the size, adds the encoder's features, and smooths the result."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gate = Gate(inputs, CONTEXT, Quantiser())
        self.narrow = Layer(convolutions(inputs, outputs, 1, context=CONTEXT), leaky=False)
        self.merged, self.smooth = Quantiser(), Residual(outputs)

    def forward(self, x: Tensor, skip: Tensor, context: Tensor) -> Tensor:
        doubled = F.interpolate(self.narrow(self.gate(x, context), context), scale_factor=2.0)
        return self.smooth(self.merged(F.leaky_relu(doubled + skip, LEAK)))


class Pivot(nn.Module):
    """Between the airlight and the block's own colour. In empty fog the latter adds no tint or blotch."""

    def __init__(self) -> None:
        super().__init__()
        self.share = Quantiser(signed=False, exponent=-8, clip=True)
        self.airlight = Quantiser(11, exponent=-COEFFICIENT_BITS, clip=True)
        self.gap, self.step = (Quantiser(12, exponent=-COEFFICIENT_BITS) for _ in range(2))

    def forward(self, airlight: Tensor, colour: Tensor, share: Tensor) -> Tensor:
        airlight = self.airlight(airlight)
        return airlight + self.step(self.gap(colour - airlight) * self.share(share))


class Realtime(GridNetwork):
    def __init__(self) -> None:
        super().__init__()
        full, half, quarter, eighth = WIDTHS
        self.mend, self.cues = Mend(), Cues()
        # A few strong features show that a picture is clear, so the first two levels must not clip them.
        self.stem = Layer(convolutions(CUES, full, gain=3), quantiser=Unsaturated())
        self.stem.sums.centre(0.5)
        self.early_context = Survey([full], quarter)
        self.down = nn.ModuleList(
            Down(WIDTHS[level], WIDTHS[level + 1], quarter, Quantiser if level else Unsaturated)
            for level in range(3)
        )
        self.context = Survey([half, quarter, eighth], CONTEXT)
        self.middle = nn.ModuleList(Residual(eighth, dilation, CONTEXT) for dilation in (1, 2, 1))
        self.late_context = Survey([eighth], CONTEXT)
        self.up = nn.ModuleList(Up(WIDTHS[level + 1], WIDTHS[level]) for level in (2, 1, 0))
        self.head = convolutions(full, 7, 1, context=CONTEXT, gain=0.02)
        self.head.bias.data[:] = torch.tensor([0.6] * 3 + [0.9] * 3 + [0.1])
        self.pivot = Pivot()

    def channels_to_balance(self) -> Iterator[Channels]:
        for survey in (self.early_context, self.context, self.late_context):
            yield from survey.inner_channels()
        mixes = self.context.mix, self.late_context.mix  # one is the other's residual
        later = (sums for part in (self.middle, self.up, self.head) for sums in part.modules())
        readers = [sums[1] for sums in later if isinstance(sums, Convolutions) and len(sums) > 1]
        yield Channels([mix.quantiser for mix in mixes], [mix.sums for mix in mixes], readers)

    def estimate(self, grid: Tensor) -> Haze:
        grid = self.mend(grid)
        skips = [self.stem(self.cues(grid))]
        early_context = self.early_context(skips[0])
        for down in self.down:
            skips.append(down(skips[-1], early_context))
        context = self.context(*skips[1:])
        x = skips.pop()
        for layer in self.middle:
            x = layer(x, context)
        context = self.late_context(x, residual=context)
        for up in self.up:
            x = up(x, skips.pop(), context)
        depth, airlight, own_share = self.head(x, context).float().split(3, 1)
        return Haze(depth, airlight, self.pivot(airlight, grid[:, :3], own_share))
