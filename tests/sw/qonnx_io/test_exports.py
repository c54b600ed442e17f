"""Brevitas's own layers and exporters, and what an export assumes of the frame."""

import pydoc

import numpy as np
import pytest
import torch
from brevitas import nn as qnn
from brevitas import quant
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.util.cleanup import cleanup_model
from torch import nn
from torch.nn import functional as F

from unhaze import golden
from unhaze import quantisers as uq
from unhaze.errors import UnhazeError
from unhaze.nets import fixed_point
from unhaze.qonnx_io import chain
from unhaze.qonnx_io.export import export, run_network
from unhaze.qonnx_io.importer import import_graph

from .sketches import OTHER_SIZE, SIZE, Sketch, calibrated, chunks, down, excite, picture

pytestmark = pytest.mark.filterwarnings("ignore")


class Stock(nn.Module):
    """Brevitas's own layers and quantisers, passing QuantTensors, with nothing of ours."""

    def __init__(self):
        super().__init__()
        signed = {"act_quant": quant.Int8ActPerTensorFixedPoint, "return_quant_tensor": True}
        weights = {"weight_quant": quant.Int8WeightPerTensorFixedPoint, "bias_quant": quant.Int32Bias}
        self.first, self.shared = qnn.QuantIdentity(**signed), qnn.QuantIdentity(**signed)
        self.body = nn.Sequential(
            qnn.QuantConv2d(3, 10, 3, padding=1, **weights),
            qnn.QuantReLU(quant.Uint8ActPerTensorFixedPoint, return_quant_tensor=True),
            qnn.TruncAvgPool2d(2),
            nn.PixelUnshuffle(2),
            qnn.QuantIdentity(**signed),
            qnn.QuantConvTranspose2d(40, 8, 2, stride=2, **weights),
            qnn.QuantTanh(input_quant=quant.Int8ActPerTensorFixedPoint, **signed),
            qnn.QuantUpsamplingNearest2d(scale_factor=2),
            qnn.QuantConv2d(8, 3, 3, padding=1, **weights),
        )

    def forward(self, x):
        x = self.first(x)
        return self.shared(x) + self.shared(self.body(x))


def plain_export(network, path, **settings):
    from brevitas.export import export_qonnx

    export_qonnx(network, torch.zeros(1, 3, *SIZE), str(path), **settings)
    graph = import_graph(path)
    expected = run_network(network, picture(OTHER_SIZE))
    np.testing.assert_array_equal(golden.run(graph, picture(OTHER_SIZE)), expected)
    return graph, expected


def test_a_plain_brevitas_export(tmp_path):
    graph, expected = plain_export(
        calibrated(Stock()), tmp_path / "stock.onnx", dynamo=False, opset_version=13
    )
    assert (graph.multiple, graph.macs((4, 4))) == (4, 16 * 270 + 1280 + 16 * 216)
    cleaned = import_graph(cleanup_model(ModelWrapper(str(tmp_path / "stock.onnx"))).model)
    np.testing.assert_array_equal(golden.run(cleaned, picture(OTHER_SIZE)), expected)


def test_an_export_through_dynamo(tmp_path):
    def body(n, x):
        y = F.pixel_shuffle(n.q(excite(n, F.pixel_unshuffle(x, 2))).repeat(1, 2, 1, 1), 2)
        return F.interpolate(n.q(F.max_pool2d(chunks(n, y), 2)), scale_factor=2)[:, :3] + x

    plain_export(calibrated(Sketch(body)), tmp_path / "dynamo.onnx", dynamo=True)


def test_a_network_on_whole_levels():
    def levels():
        return fixed_point.activation(8, False, 1.0)

    network = calibrated(Sketch(lambda n, x: n.conv(x, 3) / 4 + x, levels))
    result = golden.run(import_graph(export(network, SIZE)), picture(SIZE))
    np.testing.assert_array_equal(result, run_network(network, picture(SIZE), step=1))


def test_a_layer_on_a_flattened_map_ties_the_size():
    network = calibrated(Sketch(lambda n, x: n.layer(lambda: uq.Linear(576, 5))(n.q(down(n, x).flatten(1)))))
    comparison = chain.compare(network, picture(SIZE))
    assert comparison.mismatches == 0
    with pytest.raises(UnhazeError, match="only frames of 24×16, not 8×40"):
        golden.run_ends(comparison.graph, picture(OTHER_SIZE))


def test_the_quantisers_have_help():
    assert "class Conv2d" in pydoc.render_doc(uq, renderer=pydoc.plaintext)
