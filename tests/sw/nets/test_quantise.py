import copy

import pytest
import safetensors.torch
import torch
from torch import nn

from unhaze.compiler.blocks import grouped
from unhaze.compiler.winograd import within_limits
from unhaze.errors import UnhazeError
from unhaze.nets import checkpoint, quantise
from unhaze.nets.catalogue import build
from unhaze.nets.hooks import modules_of
from unhaze.nets.layers import Convolutions, Quantiser
from unhaze.training.batches import as_tensor
from unhaze_cli.scene import hazy_scene

FRAME = as_tensor(hazy_scene((48, 64))[0][None].copy())
SMALL = {"realtime": {}, "temhrm": {"width": 18}, "g2d": {"depth": 1, "width": 8}}


@pytest.fixture(scope="module", params=SMALL)
def models(request):
    """A float network, and the quantised model made from it."""
    torch.manual_seed(0)
    network = build(request.param, SMALL[request.param]).eval()
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor in norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data:
            tensor += 0.2 * torch.randn_like(tensor)
    model = checkpoint.Model(request.param, SMALL[request.param], copy.deepcopy(network))
    model.quantise(quantise.calibrate(model.network, [FRAME]))
    return network, model


@torch.no_grad()
def test_the_quantised_network_follows_the_float_one(models):
    network, model = models
    expected, result = network(FRAME).clamp(0, 255 / 256), model.network(FRAME)
    assert torch.equal(result * 256, (result * 256).round())
    assert (result - expected).std() < 0.25 * (expected - FRAME).std()


@torch.no_grad()
def test_calibration_rounds_weights_better_than_to_the_nearest(models):
    network, model = models
    careful, nearest = (copy.deepcopy(network) for _ in range(2))
    quantise.calibrate(careful, [FRAME])
    quantise.fold_batch_norms(nearest)
    for name, step in quantise.weight_steps(nearest, model.exponents).items():
        nearest.get_parameter(name).div_(step).round_().mul_(step)
    assert (careful(FRAME) - network(FRAME)).norm() < 0.8 * (nearest(FRAME) - network(FRAME)).norm()


def test_constrain_brings_overgrown_weights_back_to_full_speed(models):
    model = copy.deepcopy(models[1])

    def largest_group():
        sums = [each for each in model.network.modules() if isinstance(each, Convolutions)]
        codes = [
            part.quant_weight().int().int().abs().transpose(0, int(part.transposed))
            for parts in sums
            for part in parts
            if hasattr(part, "quant_weight")
        ]
        return max(group.sum(1).max() for weight in codes for group in weight.split(9, 1))

    assert 400 < largest_group() <= 511
    for parameter in model.network.parameters():
        parameter.data *= 3
    assert largest_group() > 511
    quantise.constrain(model.network, model.exponents)
    assert 400 < largest_group() <= 511


def test_the_bound_on_sums_knows_how_wide_each_input_is(models):
    model, widest = copy.deepcopy(models[1]), {}
    for _, quantiser in modules_of(model.network, Quantiser):
        code = 2 ** (quantiser.bits - 1) if quantiser.signed else 2**quantiser.bits - 1
        quantiser.register_forward_hook(lambda _, __, out, code=code: setattr(out, "code", code))
    for _, sums in modules_of(model.network, Convolutions):
        sums.register_forward_pre_hook(
            lambda sums, sources: widest.update({sums: max(getattr(x, "code", 0) for x in sources)})
        )
    model.network(FRAME)
    assert any(widest.values()) and all(code <= sums.largest_input for sums, code in widest.items())


def columns_within_limits(network):
    """For each 3×3 convolution that could gain by Winograd's method, whether it can use it throughout."""
    found = []
    for part in network.modules():
        if hasattr(part, "quant_weight") and (part.kernel_size[0], part.stride[0]) == (3, 1):
            codes = part.quant_weight().int().int().transpose(0, int(part.transposed)).numpy()
            if codes.shape[1] >= 9:
                found.append(within_limits(*grouped(codes, 1).transpose(3, 1, 4, 2, 0)).all())
    return found


def test_weights_stay_within_winograds_limits():
    torch.manual_seed(0)
    model = checkpoint.Model("temhrm", SMALL["temhrm"], build("temhrm", SMALL["temhrm"]))
    model.quantise(quantise.calibrate(model.network, [FRAME]))
    assert len(columns_within_limits(model.network)) > 20 and all(columns_within_limits(model.network))
    for parameter in model.network.parameters():
        parameter.data *= 3
    assert not any(columns_within_limits(model.network))

    older = copy.deepcopy(model)  # whose steps were chosen without those limits, and so cannot bear them
    del older.exponents[quantise.WINOGRAD]
    for each in model, older:
        quantise.constrain(each.network, each.exponents)
    assert all(columns_within_limits(model.network)) and not any(columns_within_limits(older.network))


@torch.no_grad()
def test_checkpoints_give_the_same_pictures(models, tmp_path):
    network, model = models
    for saved in (checkpoint.Model(model.name, model.options, network), model):
        checkpoint.save(tmp_path / "model.safetensors", saved)
        assert torch.equal(
            checkpoint.load(tmp_path / "model.safetensors").network(FRAME), saved.network(FRAME)
        )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pickle_is_refused_without_running(tmp_path):
    torch.save(Trap(str(tmp_path / "ran")), tmp_path / "model.safetensors")
    with pytest.raises(UnhazeError, match="not an unhaze checkpoint"):
        checkpoint.load(tmp_path / "model.safetensors")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (None, "not an unhaze checkpoint"),
        ('{"version": 3}', "version 3; upgrade"),
        ('{"version": 1, "network": "realtime", "options": {}}', "does not hold the weights of realtime"),
    ],
)
def test_foreign_and_newer_checkpoints_are_refused(tmp_path, header, message):
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file({"weights/x": torch.zeros(1)}, path, header and {"unhaze": header})
    with pytest.raises(UnhazeError, match=message):
        checkpoint.load(path)
