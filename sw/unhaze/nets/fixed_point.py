"""Brevitas modules at given power-of-two scales."""

from __future__ import annotations

from typing import Any

import torch
from brevitas import nn as qnn
from brevitas.quant import (
    Int8ActPerTensorFloat,
    Int8BiasPerTensorFloatInternalScaling,
    Int8WeightPerTensorFloat,
)
from torch import Tensor, nn


class Step(nn.Module):
    """A Brevitas scaling that ignores the values."""

    step: Tensor

    def __init__(self, step: Tensor) -> None:
        super().__init__()
        self.register_buffer("step", step, persistent=False)

    def forward(self, *_: Any) -> Tensor:
        return self.step


def activation(bits: int, signed: bool, step: float) -> nn.Module:
    scaling = Step(torch.tensor(step))
    return qnn.QuantIdentity(Int8ActPerTensorFloat, bit_width=bits, signed=signed, scaling_impl=scaling)


def convolution(source: Any, weight_step: Tensor, bias_step: Tensor) -> nn.Module:
    """Takes over a float convolution's parameters: narrow 8-bit weights, and a 32-bit bias."""
    shape = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
    settings = {name: getattr(source, name) for name in shape}
    if source.bias is not None:
        bias = Int8BiasPerTensorFloatInternalScaling
        settings.update(bias_quant=bias, bias_bit_width=32, bias_scaling_impl=Step(bias_step))
    result = (qnn.QuantConvTranspose2d if source.transposed else qnn.QuantConv2d)(
        bias=source.bias is not None,
        weight_quant=Int8WeightPerTensorFloat,
        weight_scaling_impl=Step(weight_step),
        **settings,
    )
    result.weight.data = source.weight.data
    if source.bias is not None:
        result.bias.data = source.bias.data
    return result
