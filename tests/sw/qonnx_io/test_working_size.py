"""A network with a working size, along the whole chain."""

import numpy as np
import pytest
import torch
from skimage import data

from unhaze import Dehazer
from unhaze import quantisers as uq
from unhaze.errors import UnsupportedError
from unhaze.graph.working_size import at_full_size
from unhaze.nets import catalogue, checkpoint, exact
from unhaze.qonnx_io import chain
from unhaze.qonnx_io.export import export, run_network, to_real

WORKING_SIZE = 16, 12


def photo(height, width):
    return (data.coffee()[::4, ::4][:height, :width] * 0.6 + 90).astype(np.uint8).transpose(2, 0, 1)


class Sharpener(torch.nn.Module):
    def __init__(self, restored_size=WORKING_SIZE):
        super().__init__()
        self.reduce, self.restore = exact.Reduce(WORKING_SIZE, 4), exact.Restore(restored_size, 4)
        self.first, self.convolution, self.last = uq.pixels(), uq.Conv2d(3, 3, 3, padding=1), uq.pixels()

    def forward(self, frame):
        small = self.reduce(frame)
        x = self.first(small)
        return self.restore(frame, small, self.last(self.convolution(x - 0.5) + x))


@pytest.mark.parametrize(("factor", "size"), [(1, (12, 20)), (2, (24, 32)), (3, (35, 52)), (5, (61, 83))])
def test_brevitas_qonnx_the_golden_model_and_the_rtl_agree(factor, size):
    torch.manual_seed(0)
    network, frame = Sharpener().eval(), photo(*size)
    assert network.reduce.working.factor(size) == factor
    comparison = chain.compare(network, frame)
    assert comparison.mismatches == 0
    with Dehazer(comparison.graph, "rtl") as dehazer:
        result = dehazer(frame.transpose(1, 2, 0)).transpose(2, 0, 1)
    np.testing.assert_array_equal(result, run_network(network, frame))
    assert (result != frame).mean() > 0.5
    height, width = network.reduce.working.reduced(size)
    assert dehazer.statistics["macs"] == 81 * height * width
    assert at_full_size(comparison.graph).macs(size) == 81 * size[0] * size[1]


def test_two_working_sizes_are_refused():
    with pytest.raises(UnsupportedError, match="its small picture is not its frame, reduced"):
        export(Sharpener(restored_size=(17, 12)).eval(), (12, 16))


@pytest.mark.parametrize(("name", "options"), [("g2d", {"depth": 1, "width": 4}), ("temhrm", {"width": 4})])
@torch.no_grad()
def test_it_is_an_option_that_changes_only_large_frames(name, options, tmp_path):
    plain, path = catalogue.build(name, options).eval(), tmp_path / "model.safetensors"
    checkpoint.save(path, checkpoint.Model(name, {**options, "working_size": WORKING_SIZE}, plain))
    scaled = checkpoint.load(path).network
    small, large = (torch.from_numpy(to_real(photo(*size))) for size in ((16, 16), (32, 32)))
    assert torch.equal(scaled(small), plain(small))
    assert scaled(large).shape == large.shape
    assert not torch.equal(scaled(large), plain(large))
    assert torch.equal(scaled.train()(large), plain.train()(large))
