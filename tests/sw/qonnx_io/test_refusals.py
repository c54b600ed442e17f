"""What cannot be exact is refused, with the node and the remedy."""

import pytest
import torch
from brevitas import nn as qnn
from brevitas import quant
from torch import nn
from torch.nn import functional as F

from unhaze import quantisers as uq
from unhaze.errors import UnhazeError
from unhaze.nets import fixed_point
from unhaze.qonnx_io.export import export

from .sketches import SIZE, Sketch, calibrated

pytestmark = pytest.mark.filterwarnings("ignore")


def brevitas_layer(make):
    return lambda n, x: n.layer(make)(n.conv(x))


def identity(**settings):
    return brevitas_layer(lambda: qnn.QuantIdentity(uq.Signed, **settings))


REFUSALS = {
    "Quant': its scale, .* is not a power of two; use unhaze.quantisers": brevitas_layer(qnn.QuantIdentity),
    "weight_quant.*not a power of two": lambda n, x: n.conv(x, weight_quant=quant.Int8WeightPerTensorFloat),
    "Conv': its weights are not quantised": lambda n, x: n.conv(x, kind=nn.Conv2d),
    "Conv': its bias is far finer.*quantise the bias": lambda n, x: n.conv(x, bias_quant=None),
    "it has a zero point": identity(zero_point_impl=fixed_point.Step(torch.tensor(3.0))),
    "its rounding mode is FLOOR": identity(float_to_int_impl_type="FLOOR"),
    "it has 20 bits": identity(bit_width=20),
    "Softmax': the operator Softmax is not supported; make it the last": lambda n, x: x.softmax(1) + x,
    "Sigmoid is not between two 8-bit quantisers": lambda n, x: n.conv(x).sigmoid() * 2,
    "its slope is not one power of two, and it is not between": lambda n, x: F.leaky_relu(n.conv(x), 0.1),
    "its factor, 0.1, has no short": lambda n, x: n.conv(x) * 0.1,
    "fold it into the convolution": brevitas_layer(lambda: nn.BatchNorm2d(6)),
    "layers.1/Conv': its result has more than 16 bits.*put a quantiser": lambda n, x: n.conv(n.conv(x)),
    "neither factor is an 8-bit": lambda n, x: n.conv(x) * n.conv(x),
    "use align_corners=False": lambda n, x: F.interpolate(
        x, scale_factor=2, mode="bilinear", align_corners=True
    ),
    "with a number other than zero": lambda n, x: F.pad(x, (1, 1, 1, 1), value=0.5),
    "it flips or reorders": lambda n, x: x.flip(2),
    "varies from pixel to pixel": lambda n, x: x + torch.arange(24) / 256,
    "divides by less at the edges": lambda n, x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "its mean is not rounded": lambda n, x: n.conv(x.mean((2, 3), keepdim=True), kernel=1),
    "not a whole number of square blocks": lambda n, x: n.up(x, 3, stride=2),
    "overflows a 32-bit accumulator": lambda n, x: n.conv(n.at(x, -15, 16), 3, kernel=7, weight_bit_width=14),
    "differs from the network on a frame of": lambda n, x: F.adaptive_avg_pool2d(x, (8, 12)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    network = calibrated(Sketch(REFUSALS[message]))
    with pytest.raises(UnhazeError, match=message):
        export(network, SIZE)
