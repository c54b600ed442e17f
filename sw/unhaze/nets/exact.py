"""Layers that Brevitas lacks, or that float32 would get wrong on a large frame.

Each takes plain tensors and the `step` (power-of-two scale) of the quantiser that made them,
but for `Reduce` and `Restore`, which know a pixel's. Without a step it is the float layer. With one,
it is differentiable in training mode, and in eval mode it runs the integer graph's own node, so the two
cannot disagree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from .. import golden, pixels
from ..graph import PIXEL_STEP, Constant, Graph, Input, Node, spectral
from ..graph.operators import Operator
from ..graph.working_size import WorkingSize

COEFFICIENT_STEP = 2.0**-pixels.COEFFICIENT_BITS

Step = float | Tensor
Side = Annotated[int, Meta(ge=1, le=65_535)]


class _Exact(torch.autograd.Function):
    """An operator of `graph.operators`: exported as a placeholder that `export` fills in."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, *tensors: Tensor) -> Tensor:
        def run(index: int) -> np.ndarray:
            pairs = zip(tensors, operator.steps, strict=True)
            frame, *others = (np.rint(tensor[index].numpy(force=True) / step) for tensor, step in pairs)
            sources: list[Node] = [Input(**_described(frame))]
            sources += [Constant(**_described(codes), values=codes) for codes in others]
            return golden.run(Graph(operator.node(operator.kind, *sources)), frame)

        codes = np.stack([run(index) for index in range(len(tensors[0]))])
        return torch.from_numpy(codes).to(tensors[0]) * operator.step

    @staticmethod
    def symbolic(graph: Any, operator: Operator, *tensors: Any) -> Any:
        result = graph.op("unhaze::Exact", *tensors, operator_s=operator.to_json())
        return result.setType(tensors[0].type().with_sizes([None] * 4))


def _described(codes: np.ndarray) -> dict[str, Any]:
    return {"name": "input", "channels": len(codes), "low": int(codes.min()), "high": int(codes.max())}


def _exact(kind: str, tensors: list[Tensor], steps: list[Step], step: Step, /, **settings: Any) -> Tensor:
    operator = Operator(kind, tuple(float(each) for each in steps), float(step), settings)
    return _Exact.apply(operator, *tensors)


def _round(x: Tensor, step: Step) -> Tensor:
    """Rounds to the grid, and passes the gradient straight through."""
    return x + (torch.round(x / step) * step - x).detach()


class Equalise(nn.Module):
    """Histogram equalisation of each channel of an image, `pixel / 256` in and out. No gradient."""

    def forward(self, image: Tensor, step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            return _exact("Equalise", [image], [step], step)
        codes = (image.detach() / PIXEL_STEP).round().clamp(0, 255).long().flatten(2)
        counts = codes.new_zeros(*codes.shape[:2], 256).scatter_add_(2, codes, torch.ones_like(codes))
        table = (counts.cumsum(2).double() * 255 / codes.shape[2]).round().to(image) * PIXEL_STEP
        return table.gather(2, codes).view(image.shape)


class GlobalPool(nn.Module):
    """Each channel's mean or maximum, N×C×1×1, on the grid of its 8-bit input."""

    def __init__(self, kind: Literal["mean", "max"] = "mean") -> None:
        super().__init__()
        self.kind = kind

    def forward(self, x: Tensor, step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            return _exact("GlobalPool", [x], [step], step, kind=self.kind)
        # The gradients of `amax` and `mean` are not channels-last, which slows every layer before them.
        if self.kind == "max":
            return nn.functional.adaptive_max_pool2d(x, 1)
        mean = x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])
        return mean if step is None else _round(mean, step)


class WideMean(nn.Module):
    """Each channel's mean, N×C×1×1, on the grid of its input of up to 16 signed bits.

    It is rounded three times, and pixels count equally to within 2% on maps of up to 300 a side.
    """

    def forward(self, x: Tensor, step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            return _exact("WideMean", [x], [step], step)
        return x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])


class Resize(nn.Module):
    """`interpolate` to any size, on the grid of its 8-bit input. Say whether that is `signed`.

    Its weights are rounded to 1/256, and its result is rounded twice: across, and then down.
    """

    def __init__(
        self, signed: bool, mode: Literal["bilinear", "bicubic"] = "bilinear", align_corners: bool = False
    ) -> None:
        super().__init__()
        self.signed, self.mode, self.align_corners = signed, mode, align_corners

    def forward(self, x: Tensor, size: Sequence[int], step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            sizes = {"old": list(map(int, x.shape[2:])), "new": list(map(int, size))}
            kernel = {
                "mode": self.mode.removeprefix("bi"),
                "aligned": "corners" if self.align_corners else "centres",
            }
            return _exact("Resize", [x], [step], step, signed=self.signed, **sizes, **kernel)
        result = nn.functional.interpolate(x, tuple(size), mode=self.mode, align_corners=self.align_corners)
        return result if step is None else _round(result, step)


class SpectralFilter(nn.Module):
    """`irfft2(filter · rfft2(x))`, with a complex filter for each channel, at first the identity.

    The filter is stored at `spectral.KNOTS` and interpolated to the frame's spectrum.
    The input is signed, of at most 8 bits. Follow the layer with a signed quantiser of `bits`
    bits, and pass that quantiser's scale as `out_step`.
    """

    def __init__(self, channels: int, bits: int = 8) -> None:
        super().__init__()
        self.bits = bits
        self.weight = nn.Parameter(torch.zeros(2, channels, *spectral.GRID))  # less the identity

    def forward(self, x: Tensor, step: Step | None = None, out_step: Step | None = None) -> Tensor:
        if step is not None and out_step is not None and not self.training:
            knots, exponent = spectral.quantise_knots(np.array(self.weight.tolist()))
            settings = {"knots": knots.tolist(), "exponent": exponent, "bits": self.bits, "version": 2}
            return _exact("SpectralFilter", [x], [step], out_step, **settings)
        size = (x.shape[2], x.shape[3])
        rows, columns = (
            torch.from_numpy(weights / spectral.INTERPOLATION_ONE).to(self.weight)
            for weights in spectral.interpolation(size)
        )
        response = torch.complex(*(rows @ self.weight @ columns.T)) + 1
        return torch.fft.irfft2(torch.fft.rfft2(x.float()) * response, size)


class BlockStats(nn.Module):
    """The pixel pipeline's first half: an image's mean, minimum and maximum on its grid. No gradient."""

    def forward(self, image: Tensor, step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            return _exact("BlockStats", [image], [step], step)
        frames = (image / PIXEL_STEP).round().clamp(0, 255).byte().permute(0, 2, 3, 1).numpy(force=True)
        stats = np.stack([pixels.block_stats(frame) for frame in frames])
        return torch.from_numpy(stats).permute(0, 3, 1, 2).to(image) * PIXEL_STEP


class Correct(nn.Module):
    """Its second half: `gain · image + offset`, from six coefficients at each point of the grid.

    Quantise them to 16 bits at `COEFFICIENT_STEP`. Only the integer result is clipped to the pixels' range.
    """

    def forward(self, image: Tensor, coefficients: Tensor, step: Step | None = None) -> Tensor:
        if step is not None and not self.training:
            return _exact("Correct", [image, coefficients], [PIXEL_STEP, COEFFICIENT_STEP], PIXEL_STEP)
        full = nn.functional.interpolate(coefficients, image.shape[2:], mode="bilinear", align_corners=False)
        return torch.addcmul(full[:, 3:], full[:, :3], image)


class _Scaling(nn.Module):
    """`working_size` is a width and a height, of which only the area counts. Sides keep to a `multiple`.

    It does nothing without one, nor in training mode, where scenes come at the size to be learned.
    Otherwise even a float network's pictures are rounded to pixels here, and pass no gradient.
    """

    def __init__(self, working_size: tuple[int, int] | None, multiple: int = 1) -> None:
        super().__init__()
        self.working = WorkingSize(math.prod(working_size), multiple) if working_size else None

    def _applied(self, kind: str, frame: Tensor, *others: Tensor) -> Tensor:
        """If there is nothing to do, it gives its last picture."""
        pictures = [frame, *others]
        if self.working is None or self.training:
            return pictures[-1]
        # An exported file serves every size, so it holds the operator even where that does nothing.
        if torch.onnx.is_in_onnx_export() or self.working.factor((frame.shape[2], frame.shape[3])) > 1:
            return _exact(kind, pictures, [PIXEL_STEP] * len(pictures), PIXEL_STEP, **vars(self.working))
        return pictures[-1]


class Reduce(_Scaling):
    """Pools a large frame to about the working size, as `graph.working_size` describes."""

    def forward(self, frame: Tensor) -> Tensor:
        return self._applied("Reduce", frame)


class Restore(_Scaling):
    """Corrects the frame as the network turned `small`, from `Reduce`, into `result`."""

    def forward(self, frame: Tensor, small: Tensor, result: Tensor) -> Tensor:
        return self._applied("Restore", frame, small, result)
