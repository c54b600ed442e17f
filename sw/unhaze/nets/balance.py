"""Evens out the channels of some tensors, so that one large channel does not make the step coarse for all.

Rounding averages out over a map. But in a tensor of one pixel, a code that flips moves the whole picture,
which flickers in a video. A ReLU commutes with scaling, so the layers on either side can undo any scale.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .hooks import run_hooked
from .layers import Channels, Network, Quantiser

EVENNESS = 0.75  # under 1, since a channel that was small in every frame may be larger in the next
SCALE_LIMITS = (1 / 8, 8)  # a channel that no frame stirred has no peak to go by


@torch.no_grad()
def balance(network: Network, frames: Sequence[Tensor]) -> None:
    """Rescales a float network's `channels_to_balance`, by their peaks in `frames`. Its result stays."""
    if not (groups := list(network.channels_to_balance())):
        return
    peaks: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def record(name: str, x: Tensor) -> None:
        peaks[network.get_submodule(name)].append(x.abs().amax((0, 2, 3)))

    run_hooked(network, frames, {Quantiser: record})
    for group in groups:
        largest = torch.stack([peak for each in group.quantisers for peak in peaks[each]]).amax(0) + 1e-6
        _rescale(group, (largest.median() / largest).pow(EVENNESS).clamp(*SCALE_LIMITS))


def _rescale(channels: Channels, scales: Tensor) -> None:
    for sums in channels.makers:
        sums.bias.mul_(scales)
        for convolution in sums:
            convolution.weight.mul_(scales[:, None, None, None])
    for convolution in channels.readers:
        convolution.weight.div_(scales[:, None, None])
