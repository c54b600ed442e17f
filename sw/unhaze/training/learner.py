"""One stage's updates of a network's weights, with all the state that they need to go on."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..nets import quantise
from ..nets.checkpoint import Model, Tensors, section
from .batches import Batch, in_float
from .cluster import Cluster
from .losses import LOSSES
from .recipe import Stage
from .soap import Soap


def learning_rate(stage: Stage, step: int) -> float:
    warm_up = stage.warm_up * stage.steps
    if step + 1 < warm_up:
        return stage.rate * (step + 1) / warm_up
    done = max(0.0, step - warm_up) / max(1.0, stage.steps - warm_up)
    final = stage.final_rate or stage.rate / 100
    if stage.decay == "exponential":
        return stage.rate * (final / stage.rate) ** done
    return final + (stage.rate - final) * (
        1 - done if stage.decay == "linear" else math.cos(done * math.pi / 2) ** 2
    )


def _set_mode(network: nn.Module, stage: Stage) -> None:
    network.train().requires_grad_()
    for part in stage.frozen:
        network.get_submodule(part).requires_grad_(False)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train(stage.batch_statistics)


class Learner:
    def __init__(self, model: Model, stage: Stage, cluster: Cluster) -> None:
        self.model, self.stage, self.cluster, network = model, stage, cluster, model.network
        _set_mode(network, stage)
        self.parameters = {name: each for name, each in network.named_parameters() if each.requires_grad}
        self.average = {name: each.detach().clone() for name, each in self.parameters.items()}
        layers = (each for each in network.modules() if isinstance(each, nn.Conv2d | nn.ConvTranspose2d))
        self.kernels: list[Tensor] = [layer.weight for layer in layers if layer.weight.requires_grad]
        self.bfloat16 = stage.bfloat16 and cluster.has_bfloat16
        settings = self.parameters.values(), stage.rate
        self.optimiser: Any = (
            Soap(*settings, stage.weight_decay, self.bfloat16)
            if stage.optimiser == "soap"
            else torch.optim.AdamW(*settings, weight_decay=stage.weight_decay)
        )

    def find_gradients(self, batch: Batch, limit: float) -> tuple[float, float]:
        """Returns the loss, and the gradients' norm over all processes, before it was clipped to `limit`."""
        batch = {name: in_float(each) for name, each in batch.items()}
        with torch.autocast(self.cluster.device.type, torch.bfloat16, self.bfloat16):
            loss = LOSSES[self.stage.loss](self.model.network, batch)
        self.optimiser.zero_grad()
        loss.backward()
        trained: list[Any] = [each for each in self.parameters.values() if each.grad is not None]
        self.cluster.average([each.grad for each in trained])
        return loss.item(), nn.utils.clip_grad_norm_(trained, limit, foreach=True).item()

    @torch.no_grad()
    def update(self, step: int) -> None:
        rate = self.optimiser.param_groups[0]["lr"] = learning_rate(self.stage, step)
        self.optimiser.step()
        # Steps of one size add more to a wider layer's gain, until the gates after it saturate.
        if decay := self.stage.input_decay * rate:
            factors = [math.exp(-decay * math.prod(each.shape[1:])) for each in self.kernels]
            torch._foreach_mul_(self.kernels, factors)
        if self.stage.quantised:
            quantise.constrain(self.model.network, self.model.exponents)
        kept = min(self.stage.averaging, step / (step + 9))
        torch._foreach_lerp_(list(self.average.values()), list(self.parameters.values()), 1 - kept)

    def sections(self) -> dict[str, Tensors]:
        """For the state file."""
        states = ((name, self.optimiser.state.get(each)) for name, each in self.parameters.items())
        return {"average": self.average} | {f"moments of {name}": state for name, state in states if state}

    def restore(self, saved: Tensors) -> None:
        for name, tensor in section(saved, "average").items():
            self.average[name].copy_(tensor)
        moments = enumerate(section(saved, f"moments of {name}") for name in self.parameters)
        self.optimiser.load_state_dict(
            {**self.optimiser.state_dict(), "state": {i: each for i, each in moments if each}}
        )
