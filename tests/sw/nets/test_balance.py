import torch

from unhaze.nets.balance import balance
from unhaze.nets.catalogue import build
from unhaze.training.batches import as_tensor
from unhaze_cli.scene import hazy_scene

HAZY, CLEAR = (as_tensor(picture[None].copy()) for picture in hazy_scene((48, 64)))


def lopsided_network():
    """The first channel of its context is far larger than the others."""
    torch.manual_seed(0)
    network = build("realtime").eval()
    network.context.mix.sums.bias.data[0] = 20
    return network


@torch.no_grad()
def test_balancing_changes_no_result_even_on_other_frames():
    network = lopsided_network()
    before = network(CLEAR)
    balance(network, [HAZY])
    torch.testing.assert_close(network(CLEAR), before, atol=1e-5, rtol=0)


@torch.no_grad()
def test_balancing_brings_a_large_channel_down():
    network, peaks = lopsided_network(), []
    network.context.register_forward_hook(lambda _, __, context: peaks.append(context.abs().max()))
    balance(network, [HAZY])
    network(HAZY)
    assert peaks[-1] < peaks[0] / 4
