"""TEM/HRM: one U-Net estimates the transmission, and a second removes the haze.

From "Efficient Haze Removal from a Single Image Using a DCP-Based Lightweight U-Net Neural Network Model".
docs/networks.md lists the choices that its text leaves open.
"""

from __future__ import annotations

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import Attention, Modulation
from .exact import Equalise, Reduce, Restore, Side
from .layers import Layer, Network, Stepped, convolutions, pixel_quantiser, transposed

FULL, HALF, POOLED = 18, 36, 54  # widths at full size, at half size, and into and out of the bottleneck
GAIN = 1.4  # keeps the amplitude through a LeakyReLU


class Encoder(nn.Module):
    """Three parallel convolutions, two densely connected ones, and a pool."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = Layer(convolutions(inputs, width, 1, gain=GAIN))
        self.near = Layer(convolutions(inputs, width, gain=GAIN))
        self.far = Layer(convolutions(inputs, width, dilation=2, gain=GAIN))
        self.second = Layer(convolutions([width, width], width, 1, gain=GAIN))
        self.third = Layer(convolutions([width, width], outputs, gain=GAIN))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        near, far = self.near(x), self.far(x)
        return F.max_pool2d(self.third(self.second(self.first(x), near), far), 2), near, far


class Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(
            Layer(convolutions(POOLED, width, gain=GAIN)),
            Layer(convolutions(width, width, dilation=2, gain=GAIN)),
            Layer(convolutions(width, width, dilation=3, gain=GAIN)),
        )
        self.up = Layer(transposed([width, POOLED], POOLED, 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.layers(x), x)


class Decoder(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.first = Layer(convolutions(inputs, width, gain=GAIN))
        self.second = Layer(convolutions([width, width], width, gain=GAIN))
        self.third = Layer(convolutions([width, width], width, 1, gain=GAIN))
        self.up = Layer(transposed([width], FULL, stride))

    def forward(self, x: Tensor, near: Tensor, far: Tensor) -> Tensor:
        return self.up(self.third(self.second(self.first(x), far), near))


class Head(nn.Module):
    """The paper's FC block: three linear convolutions, which start by passing the input through."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Layer(convolutions([FULL, inputs], FULL, 1, gain=0.1), leaky=False)
        self.second = Layer(convolutions(FULL, FULL, gain=0.05), leaky=False)
        self.third = Layer(
            convolutions(FULL, outputs, 1, gain=0.3), leaky=False, quantiser=pixel_quantiser(True)
        )
        with torch.no_grad():
            self.first.sums[1].weight[:, :, 0, 0] = torch.eye(FULL, inputs) * (torch.arange(inputs) < outputs)
            self.first.sums.bias[:outputs] = -0.5
            self.second.sums[0].weight[:, :, 1, 1] += torch.eye(FULL)
            self.third.sums[0].weight[:, :outputs, 0, 0] = torch.eye(outputs)
            self.third.sums.bias.fill_(0.5)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        return self.third(self.second(self.first(x, source)))


class UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.encode_full, self.encode_half = Encoder(inputs, FULL, FULL), Encoder(FULL, HALF, POOLED)
        self.bottleneck = Bottleneck(width)
        self.decode_half, self.decode_full = Decoder(POOLED, HALF, 2), Decoder(FULL, FULL, 1)
        self.head = Head(inputs, outputs)
        for layer in (self.encode_full.first, self.encode_full.near, self.encode_full.far):
            layer.sums[0].weight.data *= 2  # a picture's values vary little about their middle
            layer.sums.centre(0.55)

    def forward(self, source: Tensor) -> Tensor:
        x, *full_skips = self.encode_full(source)
        x, *half_skips = self.encode_half(x)
        x = self.decode_half(self.bottleneck(x), *half_skips)
        return self.head(self.decode_full(x, *full_skips), source)


class AttendingUNet(UNet):
    """HRM with self-attention over the bottleneck's input. Until trained, it gives what `UNet` gives.

    What it sees of the scene scales that input, then the decoder's correction, and last the picture itself.
    """

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__(inputs, outputs, width)
        self.attention = Attention(POOLED, 4)
        self.at_bottleneck, self.at_correction, self.at_picture = map(Modulation, (POOLED, FULL, FULL))

    def forward(self, source: Tensor) -> Tensor:
        x, *full_skips = self.encode_full(source)
        x, *half_skips = self.encode_half(x)
        scene = self.attention(x, source)
        x = self.decode_half(self.bottleneck(self.at_bottleneck(x, scene)), *half_skips)
        x = self.at_correction(self.decode_full(x, *full_skips), scene)
        return self.head.third(self.head.second(self.at_picture(self.head.first(x, source), scene)))


class TwoStages(Network):
    """What lies between a TEM and an HRM of any size."""

    losses = ("transmission", *Network.losses)
    equalises = True

    def __init__(self, tem: nn.Module, hrm: nn.Module) -> None:
        super().__init__()
        self.pixels = pixel_quantiser()
        self.equalise = Stepped(Equalise())
        self.tem, self.hrm = tem, hrm

    def transmission(self, frame: Tensor) -> Tensor:
        return self.tem(self.pixels(frame))

    def joined(self, frame: Tensor, equalised: Tensor | None) -> Tensor:
        """HRM's nine inputs, from a quantised frame."""
        transmission = self.tem(frame)
        equalised = self.equalise(frame) if equalised is None else equalised
        joined = torch.cat([frame, transmission, transmission, transmission, equalised], 1)
        return joined.contiguous(memory_format=torch.channels_last) if self.training else joined


class TemHrm(TwoStages):
    """`width` is the bottleneck's, where most parameters are. `attention` shows HRM the whole scene."""

    multiple = 4

    def __init__(
        self,
        width: Annotated[int, Meta(ge=1, le=1024)] = 198,
        attention: bool = False,
        working_size: tuple[Side, Side] | None = None,
    ) -> None:
        super().__init__(UNet(3, 1, width), (AttendingUNet if attention else UNet)(9, 3, width))
        self.reduce, self.restore = Reduce(working_size, self.multiple), Restore(working_size, self.multiple)

    def forward(self, frame: Tensor, equalised: Tensor | None = None) -> Tensor:
        small = self.reduce(frame)
        return self.restore(frame, small, self.hrm(self.joined(self.pixels(small), equalised)))
