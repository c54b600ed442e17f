"""What several of the networks share."""

from torch import nn


def scaled(channels: int, width: float) -> int:
    return max(round(channels * width), 4)


def normalised_conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def rectified_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [*normalised_conv(inputs, outputs, kernel, stride), nn.ReLU()]
