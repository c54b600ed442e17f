import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from unhaze.errors import UnhazeError
from unhaze.nets.catalogue import build
from unhaze.nets.layers import convolutions


def cost(name, **options):
    """Millions of parameters, and billions of the convolutions' MACs at 256×256."""
    network = build(name, options).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        getattr(network, "outputs", network)(torch.rand(1, 3, 32, 32))
    flops = counter.get_flop_counts()["Global"][torch.ops.aten.convolution]
    return sum(each.numel() for each in network.parameters()) / 1e6, flops / 2 * 64 / 1e9


@pytest.mark.parametrize(
    ("name", "options", "parameters", "macs"),
    [
        ("g2d", {}, 1.452, 4.839),
        ("g2d-plus", {}, 2.466, 7.560),
        ("g2d", {"fft": False}, 1.153, 4.542),
        ("g2d", {"fusion": "cat"}, 1.471, 5.004),
    ],
)
def test_g2d_costs_what_its_paper_says(name, options, parameters, macs):
    assert cost(name, **options) == (pytest.approx(parameters, rel=0.03), pytest.approx(macs, rel=0.05))


def test_g2d_with_one_input_and_output_has_the_papers_parameters():
    assert cost("g2d", multi_scale=False)[0] == pytest.approx(1.217, rel=0.03)


def test_a_single_gate_costs_less_and_its_extra_convolution_makes_up_for_it():
    assert cost("g2d", block="gc") < cost("g2d") < cost("g2d", block="gc-conv")


@pytest.mark.parametrize(("name", "parameters"), [("temhrm", 2), ("temhrm-1m", 1)])
def test_temhrm_has_its_papers_size(name, parameters):
    assert cost(name)[0] == pytest.approx(parameters, rel=0.03)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("unet", {}, "no network 'unet'"),
        ("g2d", {"ffts": False}, "no option 'ffts'"),
        ("g2d", {"block": "mlp"}, "cannot take block"),
        ("g2d", {"width": 10**9}, "cannot take width"),
    ],
)
def test_refuses_unknown_names_and_options(name, options, message):
    with pytest.raises(UnhazeError, match=message):
        build(name, options)


@pytest.mark.parametrize("dilation", [2, 3])
def test_dilated_gradients_are_right_in_bfloat16(dilation):
    torch.manual_seed(0)
    layer = convolutions(18, 36, dilation=dilation)
    x = torch.randn(4, 18, 32, 32).contiguous(memory_format=torch.channels_last)
    gradients = []
    for narrow in (False, True):
        with torch.autocast("cpu", enabled=narrow):
            loss = layer(x).float().square().mean()
        gradients += torch.autograd.grad(loss, layer[0].weight)
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()
