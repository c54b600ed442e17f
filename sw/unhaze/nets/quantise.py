"""Float network → calibration → Brevitas network, within the limits that the core runs at full speed.

All scales are powers of two, and stay fixed once calibrated.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..program import pairing
from ..program.isa import LANE_LIMIT, LANES, WEIGHT_LIMIT
from .balance import balance
from .grid_network import GridNetwork
from .hooks import modules_of, run_hooked
from .layers import Convolutions, Network, Normalised, Quantiser, Stepped

# By module name: the log2 of a quantiser's step, of the input step of a convolution or `Stepped` layer,
# and of the step of each accumulator of a `Convolutions`.
Exponents = dict[str, Tensor]
WINOGRAD = "winograd"  # is among them if they leave room for its tighter limits, which older ones do not

SUM_LIMIT = 2**23  # half of what float32 holds exactly; the other half is for a residual
GATED_SUM_LIMIT = 2**16  # leaves eight bits for the gate
FINEST_WEIGHT_EXPONENT = -13
_CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)
_SAMPLES = 1 << 15  # of each tensor in each calibration batch


def fold_batch_norms(network: nn.Module) -> None:
    for _, module in list(modules_of(network, Normalised)):
        if isinstance(module.norm, nn.BatchNorm2d):
            module.fold()


def _by_output(convolution: Any, tensor: Tensor) -> Tensor:
    return tensor.transpose(0, 1) if convolution.transposed else tensor


def _in_nines(sizes: Tensor) -> Tensor:
    """For each, the sum over the nine inputs that the array takes together."""
    nines = F.pad(sizes, (0, 0, 0, 0, 0, -sizes.shape[1] % LANES)).unflatten(1, (-1, LANES))
    return nines.sum(2).repeat_interleave(LANES, 1)[:, : sizes.shape[1]]


def _loads(sums: Convolutions, input_steps: list[float], winograd: bool) -> tuple[list[Tensor], Tensor]:
    """The least accumulator steps that keep each weight's group, and each whole sum, within its limits.

    The limits leave room for every weight to round away from zero.
    """
    groups, total, count = [], sums.bias.abs(), 1
    input_limit = 128 if sums.gated else sums.largest_input
    for convolution, step in zip(sums, input_steps, strict=True):
        weight = _by_output(convolution, convolution.weight) * step
        groups.append(_in_nines(weight.abs()) / (LANE_LIMIT - LANES / 2))
        # Thinner layers take little time, and have few weights to spread the rounding over.
        if winograd and weight.shape[2] == 3 and convolution.stride[0] == 1 and weight.shape[1] >= LANES:
            for bound in pairing.bounds(weight[:, :, :1], weight[:, :, 1:2], weight[:, :, 2:], _in_nines):
                groups[-1] = groups[-1].maximum(bound.load)
        total, count = total + weight.abs().sum((1, 2, 3)) * input_limit, count + weight[0].numel()
    return groups, total / ((GATED_SUM_LIMIT if sums.gated else SUM_LIMIT) - count * input_limit / 2)


def _accumulator_exponents(sums: Convolutions, input_steps: list[float], winograd: bool) -> Tensor:
    groups, least = _loads(sums, input_steps, winograd)
    for convolution, group, step in zip(sums, groups, input_steps, strict=True):
        largest = _by_output(convolution, convolution.weight).abs().amax((1, 2, 3)) * step / WEIGHT_LIMIT
        least = least.maximum(largest).maximum(group.amax((1, 2, 3)))
    return least.clamp(min=max(input_steps) * 2.0**FINEST_WEIGHT_EXPONENT).log2().ceil()


def _best_exponent(quantiser: Quantiser, frames: list[Tensor]) -> int:
    """The step with the least error, from rounding and clipping together, given each frame's values."""
    high = 2 ** (quantiser.bits - quantiser.signed) - 1
    low = -high - 1 if quantiser.signed else 0
    widest = math.ceil(math.log2(max(*(float(values.abs().max()) for values in frames), 2**-8) / high))

    def error(exponent: int) -> float:
        """The root keeps one odd frame from making the step coarse for all."""
        errors = ((x * 2.0**-exponent).round().clamp(low, high) * 2.0**exponent - x for x in frames)
        return sum(float(each.norm().sqrt()) for each in errors)

    return min(range(widest, widest - 4, -1), key=error) if quantiser.saturates else widest


@torch.no_grad()
def calibrate(network: Network, frames: Iterable[Tensor]) -> Exponents:
    """Folds a float network's batch norms, picks every scale from `frames`, and rounds the weights."""
    fold_batch_norms(network.eval())
    frames = list(frames)
    balance(network, frames)
    quantisers = dict(modules_of(network, Quantiser))
    samples: dict[str, list[Tensor]] = defaultdict(list)
    means: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, x: Tensor) -> None:
        stride = x.numel() // _SAMPLES * 6 + 1 if x.numel() > 6 * _SAMPLES else 1
        samples[name].append(torch.cat([x.flatten()[::stride], x.abs().max()[None]]))

    def record_mean(name: str, x: Tensor) -> None:
        means[name].append(x.mean((0, 2, 3)))

    run_hooked(network, frames, {Quantiser: record, _CONVOLUTIONS: record_mean})
    found: dict[str, Any] = {}
    for name, values in samples.items():
        fixed = quantisers[name].exponent
        found[name] = _best_exponent(quantisers[name], values) if fixed is None else fixed

    # If each quantiser puts out one step everywhere, pooled or joined tensors still show whose they are.
    def one_step(name: str, x: Tensor) -> Tensor:
        return torch.full_like(x, 2.0 ** found[name])

    def note_step(name: str, x: Tensor) -> None:
        found[name] = round(math.log2(x.min()))

    probe = torch.zeros(1, 3, 32, 32, device=next(network.parameters()).device)
    run_hooked(network, [probe], {Quantiser: one_step, (*_CONVOLUTIONS, Stepped): note_step})
    if not isinstance(network, GridNetwork):  # whose core is idle most of the time
        found[WINOGRAD] = 1
    for name, sums in modules_of(network, Convolutions):
        if f"{name}.0" in found:  # a head that serves only a loss stays in float
            found[name] = _accumulator_exponents(sums, _input_steps(name, sums, found), WINOGRAD in found)
    exponents = {name: torch.as_tensor(exponent).to("cpu", torch.int8) for name, exponent in found.items()}
    for key, step in weight_steps(network, exponents).items():
        name = key.removesuffix(".weight")
        parts: Any = network.get_submodule(name.rpartition(".")[0])
        parts.bias.sub_(_round_weight(network.get_submodule(name), step, torch.stack(means[name]).mean(0)))
    constrain(network, exponents)
    return exponents


def _round_weight(convolution: Any, step: Tensor, mean_input: Tensor) -> Tensor:
    """Rounds in place, and returns how far that moves each output's mean.

    Neighbouring pixels are much alike, so carrying each tap's error to the next all but cancels it.
    """
    weight = convolution.weight
    codes = weight / step.to(weight)
    phases = math.prod(convolution.stride) if convolution.transposed else 1  # whose taps never meet
    if phases == 1:
        codes = F.pad(codes.flatten(2).cumsum(2).round(), (1, 0)).diff().view(weight.shape)
    change = codes.round().clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT) * step.to(weight) - weight
    weight += change
    by_input = _by_output(convolution, change).sum((2, 3)).unflatten(0, (convolution.groups, -1))
    return (by_input * mean_input.view(convolution.groups, 1, -1)).sum(2).flatten() / phases


def _input_steps(name: str, sums: Convolutions, exponents: Exponents) -> list[float]:
    return [2.0 ** int(exponents[f"{name}.{index}"]) for index in range(len(sums))]


def weight_steps(network: nn.Module, exponents: Exponents) -> dict[str, Tensor]:
    """The step of each quantised weight, by its name in the state dictionary, shaped to broadcast."""
    steps = {}
    for name, sums in modules_of(network, Convolutions):
        if name in exponents:
            accumulator = (2.0 ** exponents[name].float()).view(-1, 1, 1, 1)
            for index, step in enumerate(_input_steps(name, sums, exponents)):
                steps[f"{name}.{index}.weight"] = _by_output(sums[index], accumulator / step).contiguous()
    return steps


def quantise(network: Network, exponents: Exponents) -> None:
    """Puts Brevitas's convolutions and quantisers into a float network."""
    from . import fixed_point  # Brevitas takes seconds to import, and float networks do without it

    fold_batch_norms(network)
    device = next(network.parameters()).device
    steps = weight_steps(network, exponents)
    for name, sums in list(modules_of(network, Convolutions)):
        if name in exponents:
            bias_step = 2.0 ** exponents[name].float()
            for index, part in enumerate(list(sums)):
                sums[index] = fixed_point.convolution(part, steps[f"{name}.{index}.weight"], bias_step)
    for name, quantiser in list(modules_of(network, Quantiser)):
        quantiser.rounding = fixed_point.activation(
            quantiser.bits, quantiser.signed, 2.0 ** int(exponents[name])
        )
    for name, stepped in modules_of(network, Stepped):
        names = [name] if stepped.quantiser is None else [name, f"{name}.quantiser"]
        stepped.steps = tuple(2.0 ** int(exponents[each]) for each in names)
    network.to(device).train(network.training)


@torch.no_grad()
def constrain(network: Network, exponents: Exponents) -> None:
    """Shrinks the weights that training has pushed past a limit."""
    for name, sums in modules_of(network, Convolutions):
        if name in exponents:
            step = 2.0 ** exponents[name].to(sums.bias)
            groups, total = _loads(sums, _input_steps(name, sums, exponents), WINOGRAD in exponents)
            whole = (step / total).clamp(max=1)
            sums.bias.mul_(whole)
            for convolution, group in zip(sums, groups, strict=True):
                weight = _by_output(convolution, convolution.weight)
                shrink = (step.view(-1, 1, 1, 1) / group).minimum(whole.view(-1, 1, 1, 1))
                weight.mul_(shrink)
