"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each gradient's covariance.

It gets much further than AdamW in the same number of steps.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .replay import Replayed

MOMENTUM, VARIANCE_DECAY, COVARIANCE_DECAY = 0.92, 0.99, 0.95
COVARIANCE_PERIOD = 4  # steps between samples of the covariances
BASIS_PERIOD, SETTLED_BASIS_PERIOD = 40, 120  # steps between updates of the eigenbases
SETTLING_STEPS = 1200
LARGE = 10_000  # elements, below which converting costs more than it saves

State = dict[str, Any]  # of one parameter


def _rotated(x: Tensor, bases: list[Tensor], back: bool = False) -> Tensor:
    """Changes the basis of each axis. Each product moves the first axis last, so the order comes round."""
    shape = x.shape
    for basis in bases:
        x = x.to(basis.dtype).reshape(len(basis), -1).T @ (basis.T if back else basis)
    return x.view(shape).float()


def _factored(gradient: Tensor) -> Tensor:
    """Outputs × taps × inputs for a kernel, without the axes of one element."""
    if gradient.dim() == 4:
        gradient = gradient.permute(0, 2, 3, 1).flatten(1, 2)
    return torch.atleast_1d(gradient.squeeze()).contiguous()


def _unfactored(x: Tensor, parameter: Tensor) -> Tensor:
    if parameter.dim() == 4:
        return x.view(parameter.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
    return x.view_as(parameter)


def _axes(gradient: Tensor) -> range:
    """Those that have a basis. A vector has none."""
    return range(gradient.dim() if gradient.dim() > 1 else 0)


def _first_state(gradient: Tensor) -> State:
    state = {"step": torch.zeros(()), "mean": torch.zeros_like(gradient)}
    state["variance"] = torch.zeros_like(gradient)
    for axis in _axes(gradient):
        state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
        state[f"covariance{axis}"] = torch.zeros_like(state[f"basis{axis}"])
    return state


def _turn(state: State) -> None:
    """One power iteration on each basis. The moments follow it round."""
    turns = []
    for axis in _axes(state["mean"]):
        basis, covariance = state[f"basis{axis}"], state[f"covariance{axis}"]
        product = (covariance / (covariance.diagonal().sum() + 1e-30)) @ basis + 1e-7 * basis
        order = (basis * product).sum(0).argsort(descending=True, stable=True)
        turned = torch.linalg.qr(product[:, order]).Q
        turns.append(basis.T @ turned)
        basis.copy_(turned)
    state["mean"].copy_(_rotated(state["mean"], turns))
    state["variance"].copy_(_rotated(state["variance"], [turn.square() for turn in turns]))


class Soap(torch.optim.Optimizer):
    """The same parameters must have gradients at every step.

    With `bfloat16`, a CPU rotates large gradients in it, which is nearly four times as fast.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, bfloat16: bool = False):
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.bfloat16 = bfloat16
        self.states: list[State] = []
        self.directions, self.sample = Replayed(self._directions), Replayed(self._sample)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters = [each for each in group["params"] if each.grad is not None]
        gradients = [_factored(each.grad) for each in parameters]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            self.state[parameter] = self.state[parameter] or _first_state(gradient)
        self.states = [self.state[each] for each in parameters]
        torch._foreach_add_([state["step"] for state in self.states], 1)
        step = int(self.states[0]["step"])

        if kernels := [each for each in parameters if each.dim() == 4]:
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        correction = (1 - VARIANCE_DECAY**step) ** 0.5 / (1 - MOMENTUM**step)
        updates = list(map(_unfactored, self.directions(gradients), parameters))
        torch._foreach_sub_(parameters, updates, alpha=group["lr"] * correction)
        if step % COVARIANCE_PERIOD == 0:
            self.sample(gradients)
        period = BASIS_PERIOD if step < SETTLING_STEPS else SETTLED_BASIS_PERIOD
        if step % period == 0 or step == COVARIANCE_PERIOD:
            for state in self.states:
                _turn(state)

    def _bases(self, state: State, gradient: Tensor) -> list[Tensor]:
        halved = self.bfloat16 and gradient.is_cpu and gradient.numel() >= LARGE
        precision = torch.bfloat16 if halved else torch.float32
        return [state[f"basis{axis}"].to(precision) for axis in _axes(gradient)]

    def _directions(self, gradients: list[Tensor]) -> list[Tensor]:
        bases = list(map(self._bases, self.states, gradients))
        rotated = list(map(_rotated, gradients, bases))
        means, variances = ([state[moment] for state in self.states] for moment in ("mean", "variance"))
        torch._foreach_lerp_(means, rotated, 1 - MOMENTUM)
        torch._foreach_lerp_(variances, torch._foreach_mul(rotated, rotated), 1 - VARIANCE_DECAY)
        deviations = torch._foreach_sqrt(variances)
        torch._foreach_add_(deviations, 1e-10)
        directions = torch._foreach_div(means, deviations)
        return [_rotated(each, basis, back=True) for each, basis in zip(directions, bases, strict=True)]

    def _sample(self, gradients: list[Tensor]) -> None:
        for state, gradient in zip(self.states, gradients, strict=True):
            for axis in _axes(gradient):
                rows = gradient.movedim(axis, 0).flatten(1)
                state[f"covariance{axis}"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
