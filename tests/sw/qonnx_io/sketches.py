"""Small Brevitas networks, written in a line or two, and a picture to give them."""

import numpy as np
import torch
from torch import nn

from unhaze import quantisers as uq
from unhaze.nets import fixed_point

SIZE, OTHER_SIZE = (16, 24), (40, 8)


class Sketch(nn.Module):
    """A network from a function of `(n, x)`, whose layers are made when it first calls for them."""

    def __init__(self, body, first=uq.pixels):
        super().__init__()
        self.body, self.first, self.layers = body, first, nn.ModuleList()

    def layer(self, make):
        self.count += 1
        if self.count > len(self.layers):
            self.layers.append(make())
        return self.layers[self.count - 1]

    def conv(self, x, outputs=6, kernel=3, kind=uq.Conv2d, **settings):
        settings.setdefault("padding", kernel // 2 if isinstance(kernel, int) else 0)
        return self.layer(lambda: kind(x.shape[1], outputs, kernel, **settings))(x)

    def up(self, x, kernel, **settings):
        return self.conv(x, 6, kernel, uq.ConvTranspose2d, **settings)

    def q(self, x, bits=8, signed=True):
        return self.layer(lambda: uq.activation(bits, signed))(x)

    def at(self, x, exponent, bits=8, signed=True):
        return self.layer(lambda: fixed_point.activation(bits, signed, 2.0**exponent))(x)

    def features(self, x, outputs=6):
        return self.q(self.conv(x - 0.5, outputs))

    def forward(self, frame):
        self.count = 0
        return self.body(self, self.layer(self.first)(frame))


def picture(size, channels=3):
    """Smooth enough for pools to differ, with every level in it."""
    rng = np.random.default_rng(size)
    ramp = np.linspace(-60, 60, size[1]) * rng.normal(size=(channels, 1, 1))
    return (rng.integers(0, 256, (channels, *size)) + ramp).clip(0, 255).astype(np.uint8)


def calibrated(network, channels=3):
    torch.manual_seed(0)
    with torch.no_grad():
        network.train()(torch.tensor(picture(SIZE, channels)[None] / 256).float())
    return network.eval()


def down(n, x):
    return n.q(n.conv(x, stride=2))


def excite(n, x):
    x = n.at(n.conv(x), -7)
    pooled = n.at(x.mean((2, 3)), -7)
    hidden = n.q(n.layer(lambda: uq.Linear(6, 4))(pooled) + 0.5, signed=False)
    logits = n.q(n.layer(lambda: uq.Linear(4, 6, bias=False))(hidden))
    return x * n.q(torch.sigmoid(logits), signed=False).view(1, 6, 1, 1).expand_as(x)


def chunks(n, x):
    first, second = n.q(n.conv(x, 12)).chunk(2, 1)
    return n.conv(first, groups=6) * n.q(torch.sigmoid(second), signed=False)
