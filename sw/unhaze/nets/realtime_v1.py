"""The `realtime` network of checkpoints of version 1: a plain U-Net on the pixel pipeline's grid."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional as F

from .exact import GlobalPool
from .grid_network import GridNetwork, Haze, Residual
from .layers import LEAK, Layer, Quantiser, Stepped, convolutions

WIDTHS = (18, 36, 72, 108)
CONTEXT = 108


class Context(nn.Module):
    """Sums up whole feature maps in one pixel, from their means and maxima."""

    def __init__(self, widths: list[int], outputs: int) -> None:
        super().__init__()
        self.means = nn.ModuleList(Stepped(GlobalPool("mean")) for _ in widths)
        self.maxima = nn.ModuleList(Stepped(GlobalPool("max")) for _ in widths)
        self.gather = Layer(convolutions(2 * widths, outputs, 1))
        self.mix = Layer(convolutions(outputs, outputs, 1, gain=1.4))

    def forward(self, *maps: Tensor) -> Tensor:
        pooled = [pool(x) for pool, x in zip([*self.means, *self.maxima], 2 * maps, strict=True)]
        return self.mix(self.gather(*pooled))


class Up(nn.Module):
    """Doubles the size, adds the encoder's features, and smooths the result."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = Layer(convolutions(inputs, outputs, 1, context=CONTEXT), leaky=False)
        self.merged = Quantiser()
        self.smooth = Residual(outputs)

    def forward(self, x: Tensor, skip: Tensor, context: Tensor) -> Tensor:
        doubled = F.interpolate(self.narrow(x, context), scale_factor=2.0)
        return self.smooth(self.merged(F.leaky_relu(doubled + skip, LEAK)))


class RealtimeV1(GridNetwork):
    def __init__(self) -> None:
        super().__init__()
        full, half, quarter, eighth = WIDTHS
        self.stem = Layer(convolutions(9, full, gain=4))
        self.stem.sums.centre(0.55)
        self.early_context = Context([full], quarter)
        self.down = nn.ModuleList(
            Layer(convolutions(WIDTHS[level], WIDTHS[level + 1], stride=2, gain=1.3)) for level in range(3)
        )
        self.encode = nn.ModuleList(Residual(width, context=quarter) for width in WIDTHS[1:])
        self.context = Context([half, quarter, eighth], CONTEXT)
        self.middle = nn.ModuleList(Residual(eighth, dilation, CONTEXT) for dilation in (1, 2, 1))
        self.up = nn.ModuleList(Up(WIDTHS[level + 1], WIDTHS[level]) for level in (2, 1, 0))
        self.depth = convolutions(full, 3, 1, context=CONTEXT, gain=0.03)
        self.airlight = convolutions(full, 3, 1, context=CONTEXT, gain=0.01)
        nn.init.constant_(self.depth.bias, 0.6)
        nn.init.constant_(self.airlight.bias, 0.9)

    def estimate(self, grid: Tensor) -> Haze:
        x = self.stem(grid)
        early_context = self.early_context(x)
        skips = [x]
        for down, encode in zip(self.down, self.encode, strict=True):
            skips.append(encode(down(skips[-1]), early_context))
        context = self.context(*skips[1:])
        x = skips.pop()
        for layer in self.middle:
            x = layer(x, context)
        for up in self.up:
            x = up(x, skips.pop(), context)
        airlight = self.airlight(x, context).float()
        return Haze(self.depth(x, context).float(), airlight, airlight)
