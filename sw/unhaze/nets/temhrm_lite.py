"""TEM/HRM cut down for real time, and trained end to end.

TEM uses only what streams: convolutions, pools and nearest upsampling, so FINN can build it.
HRM runs on the core, which can pool a whole frame and multiply two tensors.
"""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional as F

from .exact import GlobalPool
from .layers import Layer, Quantiser, Stepped, convolutions, pixel_quantiser
from .temhrm import GAIN, TwoStages

WHITE = 255 / 256


def _layer(sources: int | list[int], outputs: int, kernel: int = 3, **settings: int) -> Layer:
    return Layer(convolutions(sources, outputs, kernel, gain=GAIN, **settings))


def _first_layer(inputs: int, outputs: int, stride: int = 1) -> Layer:
    layer = _layer(inputs, outputs, stride=stride)
    layer.sums[0].weight.data *= 3  # a picture's values vary little about their middle
    layer.sums.centre(0.6)
    return layer


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="nearest")


class Tem(nn.Module):
    """A U-Net of three pools. Its skips are narrow, since a dataflow design holds them on the chip."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.ModuleList([_first_layer(3, 8), _layer(8, 16), _layer(16, 16)])
        self.bottleneck = nn.Sequential(_layer(16, 16), _layer(16, 16))
        head = Layer(convolutions([8, 8], 1, 1, gain=0.2), leaky=False, quantiser=pixel_quantiser(True))
        head.sums.bias.data.fill_(0.5)
        self.decode = nn.ModuleList([_layer([16, 16], 16), _layer([16, 16], 8), head])

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for layer in self.encode:
            skips.append(layer(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottleneck(x)
        for layer in self.decode:
            x = layer(_doubled(x), skips.pop())
        return x


class Hrm(nn.Module):
    """A U-Net that sees the whole frame, and ends in `frame − gain · (white − frame) + offset`.

    That is the inverse of the scattering model, with an offset that is zero for white airlight.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.ModuleList(
            [
                _first_layer(9, 16, stride=2),
                _layer(16, 32, stride=2),
                nn.Sequential(_layer(32, 48, stride=2), _layer(48, 48)),
            ]
        )
        self.bottleneck = nn.Sequential(_layer(48, 48, stride=2), _layer(48, 48, dilation=2))
        self.pools = nn.ModuleList(Stepped(GlobalPool(kind)) for kind in ("mean", "max"))
        self.context = Layer(convolutions([48, 48], 32, 1, gain=0.7))
        self.mix = _layer(48, 48, dilation=4, context=32)
        self.decode = nn.ModuleList(
            [_layer([48, 48], 32, context=32), _layer([32, 32], 16), _layer([16, 16], 16)]
        )
        self.refine = _layer([16, 9], 16, 1)
        self.darkness = pixel_quantiser()
        self.gain, self.offset = convolutions(16, 3, 1, gain=0.1), convolutions(16, 3, 1, gain=0.02)
        self.gain.gated = True
        self.veil, self.result = Quantiser(bits=12, exponent=-10), pixel_quantiser(True)

    def forward(self, frame: Tensor, joined: Tensor) -> Tensor:
        x, skips = joined, []
        for layer in self.encode:
            skips.append(x := layer(x))
        x = self.bottleneck(x)
        context = self.context(*(pool(x) for pool in self.pools))
        first, *others = self.decode
        x = first(_doubled(self.mix(x, context)), skips.pop(), context)
        for layer in others:
            x = layer(_doubled(x), skips.pop())
        x = self.refine(_doubled(x), joined)
        veil = self.veil(self.gain(x) * self.darkness(WHITE - frame))
        return self.result(frame - veil + self.offset(x))


class TemHrmLite(TwoStages):
    multiple = 16

    def __init__(self) -> None:
        super().__init__(Tem(), Hrm())

    def forward(self, frame: Tensor, equalised: Tensor | None = None) -> Tensor:
        frame = self.pixels(frame)
        return self.hrm(frame, self.joined(frame, equalised))
