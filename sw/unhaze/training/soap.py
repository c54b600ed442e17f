"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each gradient's covariance.

It gets much further than AdamW in a few thousand steps, which is all that a CPU affords.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, VARIANCE_DECAY, COVARIANCE_DECAY = 0.92, 0.99, 0.95
COVARIANCE_PERIOD = 4  # steps between samples of the covariances
BASIS_PERIOD = 40  # steps between updates of the eigenbases
LARGE = 10_000  # elements, below which converting costs more than it saves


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
    return torch.atleast_1d(gradient.squeeze())


class Soap(torch.optim.Optimizer):
    """With `bfloat16`, large gradients are rotated in it: nearly four times as fast, where a CPU has it."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, bfloat16: bool = False):
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.bfloat16 = bfloat16

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                update = self._direction(self.state[parameter], _factored(parameter.grad))
                if parameter.dim() == 4:
                    update = update.view(parameter.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update.view_as(parameter), alpha=group["lr"])

    def _direction(self, state: dict[str, Any], gradient: Tensor) -> Tensor:
        axes = range(gradient.dim() if gradient.dim() > 1 else 0)
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient))
            state["variance"] = torch.zeros_like(gradient)
            for axis in axes:
                state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
                state[f"covariance{axis}"] = torch.zeros_like(state[f"basis{axis}"])
        step = int(state["step"].add_(1))
        bases = [state[f"basis{axis}"] for axis in axes]
        precision = torch.bfloat16 if self.bfloat16 and gradient.numel() >= LARGE else torch.float32
        quick_bases = [basis.to(precision) for basis in bases]
        rotated = _rotated(gradient, quick_bases)
        state["mean"].lerp_(rotated, 1 - MOMENTUM)
        state["variance"].lerp_(rotated.square(), 1 - VARIANCE_DECAY)
        correction = (1 - VARIANCE_DECAY**step) ** 0.5 / (1 - MOMENTUM**step)
        update = _rotated(state["mean"] / state["variance"].sqrt().add_(1e-10), quick_bases, back=True)
        if step % COVARIANCE_PERIOD == 0:
            for axis in axes:
                rows = gradient.movedim(axis, 0).flatten(1)
                state[f"covariance{axis}"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
        if bases and (step % BASIS_PERIOD == 0 or step == COVARIANCE_PERIOD):
            self._turn(state, bases)
        return update.mul_(correction)

    @staticmethod
    def _turn(state: dict[str, Any], bases: list[Tensor]) -> None:
        """One power iteration on each basis. The moments follow it round."""
        turns = []
        for axis, basis in enumerate(bases):
            covariance = state[f"covariance{axis}"]
            product = (covariance / (covariance.trace() + 1e-30)) @ basis + 1e-7 * basis
            order = (basis * product).sum(0).argsort(descending=True, stable=True)
            state[f"basis{axis}"] = torch.linalg.qr(product[:, order]).Q.contiguous()
            turns.append(basis.T @ state[f"basis{axis}"])
        state["mean"] = _rotated(state["mean"], turns)
        state["variance"] = _rotated(state["variance"], [turn.square() for turn in turns])
