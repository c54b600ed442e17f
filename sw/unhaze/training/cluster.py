"""The processes of one run: a single one, or those that `torchrun` started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from ..errors import UnhazeError


@dataclass(frozen=True)
class Cluster:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leader(self) -> bool:
        """It alone writes files and reports."""
        return self.rank == 0

    @property
    def has_bfloat16(self) -> bool:
        """In hardware. Emulated, it is many times slower than float32."""
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def share(self, tensors: list[Tensor]) -> None:
        """Gives every process the leader's values."""
        if self.size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def agreed(self, decision: bool) -> bool:
        """The leader's decision."""
        flag = torch.tensor(int(decision), device=self.device)
        self.share([flag])
        return bool(flag)

    def average(self, tensors: list[Tensor]) -> None:
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))


@contextmanager
def joined(kind: str | None = None) -> Iterator[Cluster]:
    """`kind` is "cpu" or "cuda"; by default, a GPU if there is one."""
    if kind == "cuda" and not torch.cuda.is_available():
        raise UnhazeError("PyTorch finds no GPU; use --device cpu")
    device = torch.device("cpu")
    if kind != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # quantised sums need all of float32
    if "WORLD_SIZE" not in os.environ:
        yield Cluster(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Cluster(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
