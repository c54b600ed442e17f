"""g2D-Net, from "g2D-Net: Efficient Dehazing with Second-Order Gated Units".

docs/networks.md lists the choices that its text leaves open.
"""

from __future__ import annotations

from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from .exact import GlobalPool, Reduce, Restore, Side, SpectralFilter
from .layers import Layer, Network, Normalised, Quantiser, Stepped, convolutions, pixel_quantiser

BlockKind = Literal["g2d", "gc", "gc-conv"]

SPECTRAL_SHARE = 27 / 32  # of the channels go through the FFT, which gives the paper's parameter count
LOGIT_EXPONENT = -4  # every sigmoid has the same scales, so that one table serves them all


def _linear(sources: int | list[int], outputs: int, kernel: int = 1, gain: float = 1.0) -> Layer:
    return Layer(convolutions(sources, outputs, kernel, gain=gain), leaky=False)


class Sigmoid(Layer):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        logits = convolutions(inputs, outputs, 1, gain=gain)
        super().__init__(logits, leaky=False, quantiser=Quantiser(exponent=LOGIT_EXPONENT))
        self.share = Quantiser(signed=False, exponent=-8)

    def forward(self, *sources: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.share(torch.sigmoid(super().forward(*sources, residual=residual)))


class Gate(nn.Module):
    """A depthwise 3×3 convolution, times a sigmoid."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sums = convolutions(width, width, groups=width, gain=0.6)
        self.sums.gated = True
        self.sums[0].weight.data[:, :, 1, 1] += 1
        self.quantiser = Quantiser()

    def forward(self, x: Tensor, share: Tensor) -> Tensor:
        return self.quantiser(self.sums(x) * share)


class Block(nn.Module):
    """Equations 3 to 5, or an ablation with one gate. `spectral` adds the FFT convolution beside them."""

    def __init__(self, width: int, kind: BlockKind, spectral: bool) -> None:
        super().__init__()
        first = width // 2 if kind == "g2d" else width
        branches = [Sigmoid(width, first, 2), _linear(width, first)]
        self.first_gate = Gate(first)
        self.second_share = self.second_gate = self.extra = self.filter = None
        if kind == "g2d":
            branches.append(_linear(width, width))
            self.second_share, self.second_gate = Sigmoid(first, width, 2), Gate(width)
        elif kind == "gc-conv":
            depthwise = Layer(convolutions(width, width, groups=width), leaky=False)
            self.extra = nn.Sequential(depthwise, _linear(width, width))
        sources = [width]
        if spectral:
            sources.append(round(width * SPECTRAL_SHARE))
            branches.append(Layer(convolutions(width, sources[1], 1)))
            self.filter = Stepped(SpectralFilter(sources[1]), Quantiser())
        self.branches = Normalised(width, branches)
        self.project = _linear(sources, width, gain=0.4)

    def forward(self, x: Tensor) -> Tensor:
        share, signal, *others = self.branches(x)
        local = self.first_gate(signal, share)
        if self.second_share is not None and self.second_gate is not None:
            local = self.second_gate(others[0], self.second_share(local))
        if self.extra is not None:
            local = self.extra(local)
        filtered = [] if self.filter is None else [self.filter(others[-1])]
        return self.project(local, *filtered, residual=x)


class SelectiveFusion(nn.Module):
    """Equations 8 and 9. A softmax of two is the sigmoid of their difference, which is learned directly."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.skip_mean, self.main_mean = Stepped(GlobalPool("mean")), Stepped(GlobalPool("mean"))
        self.total, self.hidden = Quantiser(), Quantiser(signed=False)
        self.reduce = convolutions(width, max(1, width // 8), 1)
        nn.init.constant_(self.reduce.bias, 0.5)  # so few units cannot afford to start dead
        self.share = Sigmoid(max(1, width // 8), width, 0.5)
        self.change, self.fused = Quantiser(), Quantiser()

    def forward(self, skip: Tensor, main: Tensor) -> Tensor:
        total = self.total(self.skip_mean(skip) + self.main_mean(main))
        share = self.share(self.hidden(F.relu(self.reduce(total))))
        return self.fused(main + self.change((skip - main) * share))


class Shallow(nn.Module):
    """Merges a smaller copy of the picture into a stage's input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        first = Layer(convolutions(3, width // 4, gain=3))
        first.sums.centre(0.55)
        self.layers = nn.Sequential(
            first,
            Layer(convolutions(width // 4, width // 2, 1, gain=1.4)),
            Layer(convolutions(width // 2, width // 2, gain=1.4)),
            _linear(width // 2, width),
        )
        self.merge = _linear([width, width], width, 3, gain=0.5)
        self.merge.sums[0].weight.data[:, :, 1, 1] += 0.8 * torch.eye(width)

    def forward(self, x: Tensor, picture: Tensor) -> Tensor:
        return self.merge(x, self.layers(picture))


class G2d(Network):
    """`depth` is the paper's M. `block` to `fusion` are the ablations of its Table 4."""

    multiple = 8
    losses = ("spectral", *Network.losses)

    def __init__(
        self,
        depth: Annotated[int, Meta(ge=1, le=16)] = 2,
        width: Annotated[int, Meta(ge=2, le=128)] = 24,
        block: BlockKind = "g2d",
        fft: bool = True,
        multi_scale: bool = True,
        fusion: Literal["sk", "cat"] = "sk",
        working_size: tuple[Side, Side] | None = None,
    ) -> None:
        super().__init__()
        self.reduce, self.restore = Reduce(working_size, self.multiple), Restore(working_size, self.multiple)
        widths = [width, 2 * width, 4 * width]
        smaller = widths[1:] if multi_scale else []

        def stage(channels: int, blocks: int = depth, spectral: bool = False) -> nn.Module:
            return nn.Sequential(*(Block(channels, block, spectral) for _ in range(blocks)))

        self.pixels = nn.ModuleList(pixel_quantiser() for _ in range(1 + len(smaller)))
        self.stem = _linear(3, width, 3, gain=1.5)
        self.stem.sums[0].weight.data[:, :, 1, 1] *= 6  # colour matters more than texture
        self.stem.sums.centre(0.55)
        self.encode = nn.ModuleList(stage(each) for each in widths)
        self.down = nn.ModuleList(
            Layer(convolutions(each, 2 * each, 2, stride=2), leaky=False) for each in widths
        )
        self.shallow = nn.ModuleList(Shallow(each) for each in smaller)
        self.middle = stage(8 * width, 2 * depth, fft)
        ups = [_linear(2 * each, 4 * each) for each in widths]
        for up in ups:  # phases that start equal make no chequerboard
            up.sums[0].weight.data[:] = up.sums[0].weight.data[::4].repeat_interleave(4, 0)
        self.up = nn.ModuleList(ups)
        self.fuse = nn.ModuleList(
            SelectiveFusion(each) if fusion == "sk" else _linear([each, each], each) for each in widths
        )
        self.decode = nn.ModuleList(stage(each) for each in widths)
        self.head = Layer(convolutions(width, 3, gain=0.05), leaky=False, quantiser=pixel_quantiser(True))
        self.small_heads = nn.ModuleList(convolutions(each, 3, gain=0.05) for each in smaller)

    def _decoded(self, frame: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The picture and the decoder's features at each size, largest first."""
        pictures = [self.pixels[0](frame)]
        for pixels in self.pixels[1:]:
            pictures.append(pixels(F.avg_pool2d(pictures[-1], 2)))
        x, features = self.stem(pictures[0]), []
        for level in range(3):
            features.append(self.encode[level](x))
            x = self.down[level](features[level])
            if level < len(self.shallow):
                x = self.shallow[level](x, pictures[level + 1])
        x = self.middle(x)
        for level in (2, 1, 0):
            x = self.fuse[level](features[level], F.pixel_shuffle(self.up[level](x), 2))
            x = features[level] = self.decode[level](x)
        return pictures, features

    def outputs(self, frame: Tensor) -> list[Tensor]:
        """The result at each size. The smaller ones serve only the loss."""
        pictures, features = self._decoded(frame)
        smaller = [head(features[level]) + pictures[level] for level, head in enumerate(self.small_heads, 1)]
        return [self.head(features[0], residual=pictures[0]), *smaller]

    def forward(self, frame: Tensor) -> Tensor:
        small = self.reduce(frame)
        pictures, features = self._decoded(small)
        return self.restore(frame, small, self.head(features[0], residual=pictures[0]))
