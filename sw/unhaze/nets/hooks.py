"""Finds a network's modules of one kind, and watches or replaces their inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from .layers import Network


def modules_of(network: nn.Module, kind: Any) -> Iterator[tuple[str, Any]]:
    return ((name, module) for name, module in network.named_modules() if isinstance(module, kind))


def run_hooked(network: Network, frames: Iterable[Tensor], hooks: dict[Any, Callable[..., Any]]) -> None:
    """Runs the network, with `hook(name, input)` standing in for the input of each module of its kind."""
    with ExitStack() as stack:
        for kind, hook in hooks.items():
            for name, module in modules_of(network, kind):
                call = module.register_forward_pre_hook(lambda _, x, name=name, hook=hook: hook(name, x[0]))
                stack.callback(call.remove)
        for frame in frames:
            network(frame)
