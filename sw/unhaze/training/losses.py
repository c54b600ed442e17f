"""The losses that a recipe's stages name. Each runs the network on a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..metrics import STABILISERS, WINDOW
from .batches import Batch

SPECTRAL_WEIGHT = 0.1
DEPTH_WEIGHT, AIRLIGHT_WEIGHT, TINT_WEIGHT, SMUDGE_WEIGHT, JUMP_WEIGHT = 3.0, 2.0, 25.0, 40.0, 28.0
FLAT_RANGE = 8 / 256  # a block whose pixels span much more than this would hide a smudge
JUMP_REGIONS = (2, 2)
VISIBLE_JUMP = 3 / 256  # beyond it a jump costs by its square, since the worst one is what is seen


def _means(x: Tensor) -> Tensor:
    """Of each picture."""
    return x.mean((1, 2, 3))


def log_errors(error: Tensor, batch: Batch) -> Tensor:
    """Each picture's falls as its PSNR rises: unlike MSE, it does not let the hardest drown the others."""
    return (_means(error.square()) + batch["floor"]).log()


def similarity(first: Tensor, second: Tensor) -> Tensor:
    """`metrics.ssim`, differentiable."""
    moments = torch.cat([first, second, first * second, first**2 + second**2], 1)
    x, y, product, squares = F.avg_pool2d(F.avg_pool2d(moments, (WINDOW, 1), 1), (1, WINDOW), 1).chunk(4, 1)
    luminance_floor, contrast_floor = STABILISERS[0] ** 2, STABILISERS[1] ** 2 * (1 - WINDOW**-2)
    luminance = (2 * x * y + luminance_floor) / (x**2 + y**2 + luminance_floor)
    return (
        luminance * (2 * (product - x * y) + contrast_floor) / (squares - x**2 - y**2 + contrast_floor)
    ).mean()


def _shifted(x: Tensor, offset: Tensor) -> Tensor:
    """Interpolates the grid at up to half a block from each point, as the pixel pipeline does."""
    for axis, distance in zip((2, 3), offset, strict=True):
        last = x.shape[axis] - 1
        before = torch.cat([x.narrow(axis, 0, 1), x.narrow(axis, 0, last)], axis)
        after = torch.cat([x.narrow(axis, 1, last), x.narrow(axis, last, 1)], axis)
        x = x * (1 - distance.abs()) + before * F.relu(-distance) + after * F.relu(distance)
    return x


def _smudge(coefficients: Tensor, batch: Batch) -> Tensor:
    """How unevenly flat areas are wrong. It costs little PSNR, but it shows in a sky."""
    mean, low, high = batch["grid"].chunk(3, 1)
    gain, offset = coefficients.chunk(2, 1)
    error = (gain * mean + offset - batch["clear_mean"]).mean(1, keepdim=True)
    flat = torch.exp((low - high).mean(1, keepdim=True) / FLAT_RANGE) * batch["inside"]
    across = error.diff(dim=3).abs() * flat[..., 1:].minimum(flat[..., :-1])
    down = error.diff(dim=2).abs() * flat[:, :, 1:].minimum(flat[:, :, :-1])
    return _means(across) + _means(down)


def _jumps(error: Tensor, batch: Batch) -> Tensor:
    """How far each region's brightness moves between a scene and its second look, beyond what it should."""
    inside, seen_twice = batch["inside"], batch["seen_twice"]
    total, area = (
        F.adaptive_avg_pool2d(x, JUMP_REGIONS) for x in (error.mean(1, keepdim=True) * inside, inside)
    )
    brightness = total / area.clamp(min=1e-3)
    size = (brightness[len(error) - len(seen_twice) :] - brightness[seen_twice]).abs()
    return _means(size * (1 + size / VISIBLE_JUMP))


def grid(network: Any, batch: Batch) -> Tensor:
    """For `realtime`: the picture's error, the depth's and airlight's where known, and flaws that show."""
    haze = network.estimate(batch["grid"])
    coefficients = network.coefficients(haze)
    gain, offset = _shifted(coefficients, batch["offset"][0].flatten()).chunk(2, 1)
    output, clear = gain * batch["hazy"] + offset, batch["clear"]
    error = (output - clear) * ((output > 0) | (clear > 0))  # the pipeline clips at black
    depth_known, airlight_known = (batch["known"] * batch["inside"]).chunk(2, 1)
    each = (
        log_errors(error, batch)
        + DEPTH_WEIGHT * _means((haze.depth - batch["depth"].clamp(max=2)).abs() * depth_known)
        + AIRLIGHT_WEIGHT * _means((haze.airlight - batch["airlight"]).abs() * airlight_known)
        + TINT_WEIGHT * _means((error - error.mean(1, keepdim=True)).abs() * depth_known)
        + SMUDGE_WEIGHT * _smudge(coefficients, batch)
    )
    scenes = len(error) - len(batch["seen_twice"])  # the same in each process, unlike the second looks
    return (each.sum() + JUMP_WEIGHT * _jumps(error, batch).sum()) / scenes


def transmission(network: Any, batch: Batch) -> Tensor:
    """For TEM: the error from the dark channel prior's map."""
    return F.mse_loss(network.transmission(batch["hazy"]).float(), batch["transmission"])


def _dehazed(network: Any, batch: Batch) -> Tensor:
    return network(*(batch[name] for name in ("hazy", "equalised") if name in batch)).float()


def mse(network: Any, batch: Batch) -> Tensor:
    return F.mse_loss(_dehazed(network, batch), batch["clear"])


def ssim(network: Any, batch: Batch) -> Tensor:
    return 1 - similarity(_dehazed(network, batch), batch["clear"])


def psnr(network: Any, batch: Batch) -> Tensor:
    return log_errors(_dehazed(network, batch) - batch["clear"], batch).mean()


def spectral(network: Any, batch: Batch) -> Tensor:
    """g2D-Net's equation 10: L1 in space and in frequency, at each of the output sizes."""
    losses = []
    for output in network.outputs(batch["hazy"]):
        error = output.float() - F.adaptive_avg_pool2d(batch["clear"], output.shape[2:])
        losses.append(
            error.abs().mean() + SPECTRAL_WEIGHT * torch.view_as_real(torch.fft.fft2(error)).abs().mean()
        )
    return torch.stack(losses).sum()


LOSSES: dict[str, Callable[[Any, Batch], Tensor]] = {
    loss.__name__: loss for loss in (grid, transmission, mse, ssim, psnr, spectral)
}
