"""What the networks are built from. They compute in float until `quantise` puts Brevitas's modules in.

A `Quantiser` marks each tensor that the core stores, so everything between two of them is one pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEAK = 1 / 8
PIXEL_EXPONENT = -8  # a picture's values are its uint8 codes over 256


class Clip(nn.Module):
    """Clips to `0..high`. Only gradients that lead back into the range pass, so nothing sticks outside."""

    def __init__(self, high: float) -> None:
        super().__init__()
        self.high = high

    def forward(self, x: Tensor) -> Tensor:
        return _Clip.apply(x, self.high)


class _Clip(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, high: float) -> Tensor:
        clipped = x.clamp(0, high)
        context.save_for_backward(x - clipped)
        return clipped

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (excess,) = context.saved_tensors
        return gradient * (excess * gradient >= 0), None


class Quantiser(nn.Module):
    """Rounds to `bits` at a step of `2^exponent`. With no exponent given, calibration picks one.

    In float it does nothing, unless its range is part of the function: then it must `clip`, at zero too.
    """

    saturates = True  # calibration may give up a few large values for a finer step

    def __init__(self, bits: int = 8, signed: bool = True, exponent: int | None = None, clip: bool = False):
        super().__init__()
        self.bits, self.signed, self.exponent = bits, signed, exponent
        self.rounding: nn.Module = nn.Identity()
        if clip and exponent is not None:
            self.rounding = Clip((2 ** (bits - signed) - 1) * 2.0**exponent)

    def forward(self, x: Tensor) -> Tensor:
        return self.rounding(x)


class Unsaturated(Quantiser):
    """For a tensor whose largest values matter most, however few they are."""

    saturates = False


def pixel_quantiser(clip: bool = False) -> Quantiser:
    return Quantiser(signed=False, exponent=PIXEL_EXPONENT, clip=clip)


class Stepped(nn.Module):
    """Tells a layer of `exact` the step of its input, and of the quantiser after it, once they have one."""

    def __init__(self, layer: nn.Module, quantiser: Quantiser | None = None) -> None:
        super().__init__()
        self.layer, self.quantiser = layer, quantiser
        self.steps: tuple[float, ...] = ()

    def forward(self, *sources: Tensor) -> Tensor:
        with torch.autocast(sources[0].device.type, enabled=False):
            x = self.layer(*sources, *self.steps).to(sources[0].dtype)
        return x if self.quantiser is None else self.quantiser(x)


class Convolution(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        """On a CPU, PyTorch 2.16 gets some dilated bfloat16 gradients wrong, so those run phase by phase."""
        gap = self.dilation[0]
        if gap == 1 or not (self.weight.requires_grad and torch.is_autocast_enabled("cpu")):
            return super().forward(x)
        count, channels, height, width = x.shape
        x = F.pad(x.permute(0, 2, 3, 1), (0, 0, 0, -width % gap, 0, -height % gap))
        rows, columns = x.shape[1] // gap, x.shape[2] // gap
        phases = x.reshape(count, rows, gap, columns, gap, channels).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
        x = F.conv2d(phases.permute(0, 3, 1, 2), self.weight, self.bias, padding="same", groups=self.groups)
        x = x.permute(0, 2, 3, 1).unflatten(0, (count, gap, gap)).permute(0, 3, 1, 4, 2, 5)
        return x.reshape(count, rows * gap, columns * gap, -1)[:, :height, :width].permute(0, 3, 1, 2)


class Convolutions(nn.ModuleList):
    """One convolution for each source, summed in one accumulator: a convolution of their concatenation.

    Each source keeps its own scale. A `gated` sum is multiplied before it is rounded, so it must be narrower.
    """

    gated = False
    largest_input = 255  # in magnitude, of its sources' codes

    if TYPE_CHECKING:  # PyTorch's own types lose sight of the convolutions

        def __getitem__(self, index: Any) -> Any: ...

        def __iter__(self) -> Iterator[Any]: ...

    def forward(self, *sources: Tensor) -> Tensor:
        first, *others = (convolution(source) for convolution, source in zip(self, sources, strict=True))
        return sum(others, first)

    @property
    def bias(self) -> Tensor:
        return self[0].bias

    @torch.no_grad()
    def centre(self, level: float) -> None:
        """Sets the bias so that a first source that is flat at `level` gives zero."""
        self.bias.copy_(-level * self[0].weight.sum((1, 2, 3)))


def convolutions(
    sources: int | list[int],
    outputs: int,
    kernel: int = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    context: int = 0,
    gain: float = 1.0,
) -> Convolutions:
    """Keeps the size, or divides it by `stride`. `context` adds a last source of one pixel, broadcast.

    The initial weights scale a signal's amplitude by `gain`.
    """
    widths = [sources] if isinstance(sources, int) else sources
    padding = dilation * (kernel - 1) // 2
    parts = Convolutions(
        Convolution(width, outputs, kernel, stride, padding, dilation, groups, bias=index == 0)
        for index, width in enumerate(widths)
    )
    for part in parts:
        nn.init.normal_(part.weight, std=gain * (sum(widths) // groups * kernel**2) ** -0.5)
    nn.init.zeros_(parts.bias)
    if context:
        parts.append(nn.Conv2d(context, outputs, 1, bias=False))
        nn.init.normal_(parts[-1].weight, std=0.3 * gain * context**-0.5)
    return parts


def transposed(sources: list[int], outputs: int, stride: int) -> Convolutions:
    """Doubles the size with a 2×2 kernel, or keeps it with a 3×3 one."""
    kernel, padding = (2, 0) if stride == 2 else (3, 1)
    parts = Convolutions(
        nn.ConvTranspose2d(width, outputs, kernel, stride, padding, bias=index == 0)
        for index, width in enumerate(sources)
    )
    for part in parts:
        nn.init.normal_(part.weight, std=1.4 * stride / kernel * sum(sources) ** -0.5)
        if stride == 2:  # taps that start equal make no chequerboard
            part.weight.data[:] = part.weight.data[:, :, :1, :1].clone()
    nn.init.zeros_(parts.bias)
    return parts


class Layer(nn.Module):
    """One pass of the core: convolutions, a residual if one is given, LeakyReLU, and a quantiser."""

    def __init__(self, sums: Convolutions, *, leaky: bool = True, quantiser: Quantiser | None = None) -> None:
        super().__init__()
        self.sums, self.leaky = sums, leaky
        self.quantiser = quantiser or Quantiser()

    def forward(self, *sources: Tensor, residual: Tensor | None = None) -> Tensor:
        x = self.sums(*sources)
        if residual is not None:
            x = x + residual
        return self.quantiser(F.leaky_relu(x, LEAK) if self.leaky else x)


class Normalised(nn.Module):
    """Batch norm and the 1×1 layers that read it, into which `fold` moves it."""

    def __init__(self, channels: int, layers: list[Layer]) -> None:
        super().__init__()
        self.norm: nn.Module = nn.BatchNorm2d(channels)
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.norm(x)
        return [layer(x) for layer in self.layers]

    @torch.no_grad()
    def fold(self) -> None:
        norm: Any = self.norm
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        layer: Any
        for layer in self.layers:
            (convolution,) = layer.sums
            convolution.bias += convolution.weight.flatten(1) @ (norm.bias - scale * norm.running_mean)
            convolution.weight *= scale[:, None, None]
        self.norm = nn.Identity()


class Channels(NamedTuple):
    """Tensors whose channels may be rescaled together, with all that make them and all that read them."""

    quantisers: Sequence[Quantiser]
    makers: Sequence[Convolutions]
    readers: Sequence[nn.Conv2d]


class Network(nn.Module):
    """Takes and returns pictures as N×3×H×W in 0..255/256. Sides are multiples of `multiple`."""

    multiple = 1
    losses: tuple[str, ...] = ("psnr", "mse", "ssim")  # that it can be trained with
    equalises = False  # `forward` also takes the equalised picture, so that it can be given crops

    def channels_to_balance(self) -> Iterator[Channels]:
        """Those that calibration first evens out."""
        return iter(())
