"""Well-known networks in plain PyTorch, written from their papers, with nothing of unhaze in them.

`width` scales the channels: 1 is the published network. The tests use narrow ones.
"""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from .classifiers import CBAM, VGG16, GoogLeNet, MobileNetV1, MobileNetV2, ResNet18, ResNet50, SqueezeNet
from .dense import TinyYOLOv3, UNet
from .restorers import ESPCN, FSRCNN, AODNet, DnCNN

__all__ = [
    "CBAM",
    "ESPCN",
    "FSRCNN",
    "VGG16",
    "AODNet",
    "DnCNN",
    "GoogLeNet",
    "MobileNetV1",
    "MobileNetV2",
    "ResNet18",
    "ResNet50",
    "SqueezeNet",
    "TinyYOLOv3",
    "UNet",
]


def livened(network: nn.Module, pictures: np.ndarray) -> nn.Module:
    """Gives an untrained network weights and batch statistics that keep every layer busy.

    `pictures` are uint8: count × height × width × channels.
    """
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, nn.PReLU):
            nn.init.uniform_(module.weight, -0.2, 0.6)
        elif isinstance(module, nn.BatchNorm2d):
            module.momentum = None  # so that one batch sets its statistics
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, 0.3, 0.3)
    with torch.no_grad():
        network.train()(torch.from_numpy(pictures / np.float32(255)).permute(0, 3, 1, 2))
    return network.eval()


def exported(network: nn.Module, shape: tuple[int, ...], dynamo: bool = False) -> onnx.ModelProto:
    """By one of torch's two exporters, for an input of channels × height × width."""
    example, file = (torch.zeros(1, *shape),), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo and (program := torch.onnx.export(network.eval(), example, verbose=False)):
            return program.model_proto
        torch.onnx.export(network.eval(), example, file, dynamo=False)  # type: ignore[arg-type]
    return onnx.load_from_string(file.getvalue())
