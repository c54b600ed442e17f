"""Starts a network from the weights of a related one, so that it gives about the same pictures at once.

| From its kin, it | What is done |
|---|---|
| has other options, but the same weights | They are copied |
| gains attention, or more of g2D-Net's blocks | The new parts start as the identity |
| loses attention | Its mean gains and offsets go into the layers that follow them |
| has a narrower bottleneck | The channels that the others predict best are dropped, and the others stand in |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UnhazeError
from . import catalogue
from .checkpoint import Model
from .g2d import Block
from .layers import Convolutions, Network
from .temhrm import AttendingUNet, Bottleneck, UNet

RIDGE = 1e-4  # share of the mean power that is added to each channel's, so that dead ones can be inverted


@torch.no_grad()
def inherit(kin: Model, name: str, options: Mapping[str, Any], frames: Sequence[Tensor]) -> Model:
    """A float model. `frames` are typical hazy pictures, which show what the kin's parts do."""
    old, new = kin.in_float().network, catalogue.build(name, options).eval()
    refusal = UnhazeError(
        f"{name} {dict(options)} cannot start from the weights of {kin.name} {kin.options}; "
        "docs/networks.md lists the networks that can"
    )
    if type(old) is not type(new):
        raise refusal
    old_parts, new_parts = dict(old.named_modules()), dict(new.named_modules())
    for path, part in old_parts.items():
        twin = new_parts.get(path)
        if isinstance(part, AttendingUNet) and not isinstance(twin, AttendingUNet):
            old.set_submodule(path, _without_attention(part, old, frames))
        if isinstance(part, Bottleneck) and isinstance(twin, Bottleneck) and twin.width < part.width:
            _narrow(part, twin.width, old, frames)

    weights, wanted = old.state_dict(), new.state_dict()
    added = {path: part for path, part in new_parts.items() if path not in old_parts}
    blocks = {path: part for path, part in added.items() if isinstance(part, Block)}
    attending = [path for path, part in new_parts.items() if isinstance(part, AttendingUNet)]
    may_be_new = tuple(f"{path}." for path in (*blocks, *attending))
    fits = all(key in wanted and wanted[key].shape == weight.shape for key, weight in weights.items())
    if not fits or not all(key in weights or key.startswith(may_be_new) for key in wanted):
        raise refusal
    new.load_state_dict(weights, strict=False)
    if blocks:
        _pass_through(list(blocks.values()), new, frames)
    return Model(name, dict(options), new)


def _outputs(parts: Sequence[nn.Module], network: Network, frames: Sequence[Tensor]) -> list[Tensor]:
    """What each part makes of the frames, as pixels × channels."""
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def record(part: nn.Module, _: Any, output: Tensor) -> None:
        seen[part].append(output.movedim(1, -1).flatten(0, 2))

    hooks = [part.register_forward_hook(record) for part in parts]
    for frame in frames:
        network(frame)
    for hook in hooks:
        hook.remove()
    return [torch.cat(seen[part]) for part in parts]


def _by_input(convolution: Any) -> Tensor:
    """A view of its weights as inputs × outputs × kernel."""
    return convolution.weight if convolution.transposed else convolution.weight.transpose(0, 1)


def _pass_through(blocks: Sequence[Block], network: Network, frames: Sequence[Tensor]) -> None:
    """Leaves only each block's residual, and gives its batch norm the statistics of what reaches it."""
    for block in blocks:
        for parameter in block.project.parameters():
            parameter.zero_()
    norm: Any
    for block, features in zip(blocks, _outputs(blocks, network, frames), strict=True):
        norm = block.branches.norm
        norm.running_var, norm.running_mean = torch.var_mean(features, 0)


def _without_attention(unet: AttendingUNet, network: Network, frames: Sequence[Tensor]) -> UNet:
    first: Any = unet.bottleneck.layers[0]
    readers: dict[Any, list[tuple[Convolutions, int]]] = {
        unet.at_bottleneck: [(first.sums, 0), (unet.bottleneck.up.sums, 1)],
        unet.at_correction: [(unet.head.first.sums, 0)],
        unet.at_picture: [(unet.head.second.sums, 0)],
    }
    layers = [layer for modulation in readers for layer in (modulation.gain, modulation.offset)]
    seen = dict(zip(layers, _outputs(layers, network, frames), strict=True))
    for modulation, places in readers.items():
        gains, offsets = seen[modulation.gain], seen[modulation.offset]
        for sums, index in places:
            weight = _by_input(sums[index])
            taps = weight.mean((2, 3)) if sums[index].transposed else weight.sum((2, 3))  # at one pixel
            sums.bias.add_((gains * offsets).mean(0) @ taps)
            weight *= gains.mean(0)[:, None, None, None]
    plain = UNet(9, 3, unet.bottleneck.width).eval()
    for name, _ in list(plain.named_children()):
        plain.set_submodule(name, unet.get_submodule(name))
    return plain


def _narrow(bottleneck: Bottleneck, width: int, network: Network, frames: Sequence[Tensor]) -> None:
    """Drops channels one at a time, by the Optimal Brain Surgeon's rule (Hassibi and Stork, 1993).

    Least squares predicts a channel from the others, with an error of 1 / `inverse[c, c]`. The next layer
    reads that prediction in its place, and the channel goes whose error that layer would feel least.
    """
    layers: list[Any] = list(bottleneck.layers)
    outputs, chain = _outputs(layers, network, frames), [layer.sums for layer in (*layers, bottleneck.up)]
    for features, maker, reader in zip(outputs, chain, chain[1:], strict=False):
        moments = (features.T @ features).double()
        inverse = (moments + (RIDGE * moments.diag().mean() + 1e-9) * torch.eye(len(moments))).inverse()
        weight = _by_input(reader[0])
        rows, kept = weight.flatten(1).double(), torch.ones(len(moments), dtype=torch.bool)
        for _ in range(len(moments) - width):
            channel = (rows.square().sum(1) / inverse.diag()).where(kept, torch.inf).argmin()
            shares = inverse[:, channel] / inverse[channel, channel]
            rows, inverse = rows - shares.outer(rows[channel]), inverse - shares.outer(inverse[channel])
            kept[channel] = False
        weight.copy_(rows.view(weight.shape))
        reader[0].weight = nn.Parameter(weight[kept] if reader[0].transposed else reader[0].weight[:, kept])
        maker[0].weight, maker[0].bias = nn.Parameter(maker[0].weight[kept]), nn.Parameter(maker.bias[kept])
