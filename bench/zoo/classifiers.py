"""Networks from a picture to a score for each class."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .parts import normalised_conv, rectified_conv, scaled


def _scores(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = normalised_conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = normalised_conv(outputs, outputs, 3)
        self.downsample = nn.Sequential(*(normalised_conv(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        inner = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(inner)) + self.downsample(x))


class ResNet18(nn.Module):
    """He et al. 2016. Its parameters have the names that published weights use."""

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        super().__init__()
        a, b, c, d = (scaled(channels, width) for channels in (64, 128, 256, 512))
        self.conv1, self.bn1 = normalised_conv(3, a, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Residual(inputs, outputs, stride), _Residual(outputs, outputs, 1))
            for inputs, outputs, stride in ((a, a, 1), (a, b, 2), (b, c, 2), (c, d, 2))
        )
        self.fc = nn.Linear(d, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(torch.flatten(F.adaptive_avg_pool2d(x, 1), 1))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * inner
        narrowing, spatial = rectified_conv(inputs, inner, 1), rectified_conv(inner, inner, 3, stride)
        self.branch = nn.Sequential(*narrowing, *spatial, *normalised_conv(inner, outputs, 1))
        self.skip = nn.Sequential(*(normalised_conv(inputs, outputs, 1, stride) if inputs != outputs else []))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch(x) + self.skip(x))


class ResNet50(nn.Sequential):
    """He et al. 2016, with its strides in the 3×3 layers, as it is now trained."""

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        channels = scaled(64, width)
        super().__init__(*rectified_conv(3, channels, 7, 2), nn.MaxPool2d(3, 2, 1))
        for stage, blocks in enumerate((3, 4, 6, 3)):
            for index in range(blocks):
                inner = scaled(64 << stage, width)
                self.append(_Bottleneck(channels, inner, 2 if stage and not index else 1))
                channels = 4 * inner
        self.extend(_scores(channels, classes))


class VGG16(nn.Sequential):
    """Simonyan and Zisserman 2015, for 224×224. Nine in ten of its weights are in its last three layers."""

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        super().__init__()
        channels, hidden = 3, scaled(4096, width)
        for outputs, layers in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(layers):
                self.extend([nn.Conv2d(channels, scaled(outputs, width), 3, padding=1), nn.ReLU()])
                channels = scaled(outputs, width)
            self.append(nn.MaxPool2d(2))
        self.extend([nn.Flatten(), nn.Linear(channels * 7 * 7, hidden), nn.ReLU()])
        self.extend([nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, classes)])


class _Branches(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class GoogLeNet(nn.Sequential):
    """Inception v1, by Szegedy et al. 2015, with batch norm and 3×3 for its 5×5, as it is now trained."""

    # Each block's widths: 1×1; 1×1 and 3×3; the same again; and after a pool. Stages end with a pool.
    STAGES = (
        ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
        (
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ),
        ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
    )

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        first, channels = scaled(64, width), scaled(192, width)
        super().__init__(*rectified_conv(3, first, 7, 2), nn.MaxPool2d(3, 2, ceil_mode=True))
        self.extend([*rectified_conv(first, first, 1), *rectified_conv(first, channels, 3)])
        for stage in self.STAGES:
            self.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            for block in stage:
                a, before_b, b, before_c, c, d = (scaled(each, width) for each in block)
                branches = (
                    rectified_conv(channels, a, 1),
                    [*rectified_conv(channels, before_b, 1), *rectified_conv(before_b, b, 3)],
                    [*rectified_conv(channels, before_c, 1), *rectified_conv(before_c, c, 3)],
                    [nn.MaxPool2d(3, 1, 1), *rectified_conv(channels, d, 1)],
                )
                self.append(_Branches(nn.Sequential(*branch) for branch in branches))
                channels = a + b + c + d
        self.extend(_scores(channels, classes))


class SqueezeNet(nn.Sequential):
    """Iandola et al. 2016, in its version 1.1."""

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        channels = scaled(64, width)
        super().__init__(nn.Conv2d(3, channels, 3, 2), nn.ReLU())
        for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
            self.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            for inner in (scaled(each, width) for each in stage):
                widening = (nn.Conv2d(inner, 4 * inner, kernel, padding=kernel // 2) for kernel in (1, 3))
                self.extend([nn.Conv2d(channels, inner, 1), nn.ReLU()])
                self.append(_Branches(nn.Sequential(each, nn.ReLU()) for each in widening))
                channels = 8 * inner
        self.extend([nn.Conv2d(channels, classes, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()])


class MobileNetV1(nn.Sequential):
    """Howard et al. 2017."""

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        channels = scaled(32, width)
        super().__init__(*normalised_conv(3, channels, 3, 2), nn.ReLU6())
        for stage, blocks in enumerate((1, 2, 2, 6, 2)):
            for index in range(blocks):
                outputs, stride = scaled(64 << stage, width), 2 if stage and not index else 1
                self.extend([*normalised_conv(channels, channels, 3, stride, groups=channels), nn.ReLU6()])
                self.extend([*normalised_conv(channels, outputs, 1), nn.ReLU6()])
                channels = outputs
        self.extend(_scores(channels, classes))


class _Inverted(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        inner = inputs * expansion
        expand = [*normalised_conv(inputs, inner, 1), nn.ReLU6()] if expansion > 1 else []
        depthwise = [*normalised_conv(inner, inner, 3, stride, groups=inner), nn.ReLU6()]
        super().__init__(*expand, *depthwise, *normalised_conv(inner, outputs, 1))
        self.skips = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.skips else super().forward(x)


class MobileNetV2(nn.Module):
    """Sandler et al. 2018."""

    # Expansion, channels, blocks, and the first block's stride.
    STAGES = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )

    def __init__(self, width: float = 1, classes: int = 1000) -> None:
        super().__init__()
        channels, last = scaled(32, width), scaled(1280, width)
        layers = [*normalised_conv(3, channels, 3, 2), nn.ReLU6()]
        for expansion, outputs, blocks, stride in self.STAGES:
            for index in range(blocks):
                layers.append(_Inverted(channels, scaled(outputs, width), 1 if index else stride, expansion))
                channels = scaled(outputs, width)
        self.features = nn.Sequential(*layers, *normalised_conv(channels, last, 1), nn.ReLU6())
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(last, classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x).mean((2, 3)))


class CBAM(nn.Module):
    """The attention block of Woo et al. 2018, after one layer that makes its features."""

    def __init__(self, width: float = 1) -> None:
        super().__init__()
        channels, hidden = scaled(64, width), 4
        self.features = nn.Sequential(*normalised_conv(3, channels, 3), nn.ReLU())
        self.shared = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, picture: Tensor) -> Tensor:
        x = self.features(picture)
        mean, largest = F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1)
        x = x * torch.sigmoid(self.shared(mean) + self.shared(largest))
        across = torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True).values], 1)
        return x * torch.sigmoid(self.spatial(across))
