import pytest
import torch

from unhaze.errors import UnhazeError
from unhaze.nets import checkpoint, kin
from unhaze.nets.attention import Modulation
from unhaze.nets.catalogue import build
from unhaze.nets.checkpoint import Model
from unhaze.training.batches import as_tensor
from unhaze_cli.scene import hazy_scene

FRAME = as_tensor(hazy_scene((96, 128))[0][None].copy())
SMALL = FRAME[..., ::4, ::4]
NARROW, SHALLOW = {"width": 18}, {"depth": 1, "width": 8}


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def fresh(name, options):
    return Model(name, options, build(name, options).eval())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("temhrm", NARROW), ("temhrm-attention", NARROW)),
        (("temhrm-attention", NARROW), ("temhrm-1m", {**NARROW, "attention": True})),
        (("g2d", SHALLOW), ("g2d-plus", {"width": 8})),
    ],
)
def test_a_network_that_grows_gives_the_same_pictures_and_can_still_learn(old, new):
    parent = fresh(*old)
    child = kin.inherit(parent, *new, [SMALL]).network
    assert torch.equal(child(SMALL), parent.network(SMALL))
    with torch.enable_grad():
        child(SMALL).square().mean().backward()
    zeroed = [each for each in child.parameters() if each.dim() == 4 and each.shape[2:] == (1, 1)]
    zeroed = [each for each in zeroed if not each.any()]
    assert zeroed and all(each.grad.any() for each in zeroed)


def test_a_working_size_leaves_the_weights():
    parent = fresh("g2d", SHALLOW)
    child = kin.inherit(parent, "g2d", {**SHALLOW, "working_size": [32, 24]}, [SMALL]).network
    assert torch.equal(child(SMALL), parent.network(SMALL))
    assert not torch.equal(child(FRAME), parent.network(FRAME))


def test_dropped_attention_leaves_its_mean_effect():
    parent = fresh("temhrm-attention", NARROW)
    untouched = parent.network(FRAME)
    for part in parent.network.modules():
        if isinstance(part, Modulation):
            part.gain.sums[0].weight.normal_(std=0.05)
            part.offset.sums[0].weight.normal_(std=0.02)
    child = kin.inherit(parent, "temhrm", NARROW, [FRAME]).network
    expected, middle = parent.network(FRAME), (..., slice(44, 52), slice(44, 84))  # padding has no offset
    assert (child(FRAME) - expected)[middle].norm() < 0.001 * (untouched - expected)[middle].norm()


def test_narrowing_beats_keeping_the_first_channels():
    parent = checkpoint.load("temhrm").in_float()
    expected = parent.network(FRAME)
    child = kin.inherit(parent, "temhrm-1m", parent.options, [FRAME.flip(3)]).network
    cut = build("temhrm-1m", parent.options).eval()
    for name, weight in cut.named_parameters():
        weight.copy_(parent.network.get_parameter(name)[tuple(map(slice, weight.shape))])
    assert (child(FRAME) - expected).norm() < 0.5 * (cut(FRAME) - expected).norm()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("temhrm", NARROW), ("g2d", SHALLOW)),
        (("temhrm", NARROW), ("temhrm-attention", {"width": 36})),
        (("g2d", {**SHALLOW, "depth": 2}), ("g2d", SHALLOW)),
        (("g2d", {**SHALLOW, "multi_scale": False}), ("g2d", SHALLOW)),
    ],
)
def test_weights_that_would_be_lost_or_random_are_refused(old, new):
    with pytest.raises(UnhazeError, match="cannot start from"):
        kin.inherit(fresh(*old), *new, [SMALL])
