import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unhaze import metrics, pixels
from unhaze.nets.exact import Correct, Equalise
from unhaze.training import haze, losses
from unhaze.training.batches import Batches, as_tensor
from unhaze.training.recipe import Data, Stage
from unhaze.training.scenes import Mixture
from unhaze_cli.scene import hazy_scene

HAZY, CLEAR = hazy_scene((48, 64))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([None, 255 - CLEAR]))
def test_made_up_haze_obeys_the_physics_that_it_reports(seed, indoors, foreground):
    random = np.random.default_rng(seed)
    distance = np.linspace(0, 1, 48 * 64, dtype=np.float32).reshape(48, 64)
    scene = haze.indoor(random, CLEAR, distance) if indoors else haze.outdoor(random, CLEAR, foreground)
    kept = np.exp(-scene.depth)[..., None]
    airlight = 0 if scene.airlight is None else 255 * scene.airlight
    assert scene.depth.min() >= 0
    assert np.abs(scene.clear * kept + airlight * (1 - kept) - scene.hazy).max() <= 1.01


@pytest.fixture(scope="module")
def mixture(data):
    return Mixture(data, [Data("pairs"), Data("rooms", weight=2), Data("photos")])


def batches(mixture, share=range(4), equalise=False, **stage):
    return Batches(mixture, Stage(**{"loss": "psnr", "batch": 4, "rate": 1, **stage}), (0,), share, equalise)


def test_held_out_scenes_are_never_drawn(data):
    mixture = Mixture(data, [Data("pairs", hold_out=3, vary=False)])
    drawn = {int(mixture.draw(np.random.default_rng(seed), None, 0).clear.sum()) for seed in range(60)}
    assert drawn == {int(pair.read()[1].sum()) for pair in mixture.sources[0].items[:5]}


def test_processes_share_out_the_batch_that_one_would_have(mixture):
    whole, odd = (batches(mixture, share, crop=16)[5] for share in (range(4), range(1, 4, 2)))
    assert torch.equal(whole["hazy"][1::2], odd["hazy"])
    assert not torch.equal(whole["hazy"], batches(mixture, crop=16)[6]["hazy"])


def test_batches_hold_what_the_exact_layers_would_compute(mixture):
    on_grid = batches(mixture, loss="grid", sizes=((64, 32),))
    stats = np.stack([pixels.block_stats(scene.hazy) for scene, _ in on_grid.scenes(0)])
    assert (on_grid[0]["grid"] - as_tensor(stats)).abs().max() <= 1 / 256  # ties in the mean
    batch = batches(mixture, equalise=True, sizes=((64, 32),))[0]
    assert torch.equal(batch["equalised"], Equalise()(batch["hazy"]))


def test_the_grid_loss_samples_the_pipelines_interpolation():
    coefficients = torch.rand(1, 6, 8, 8)
    full = Correct()(torch.zeros(1, 3, 32, 32), coefficients)
    sampled = losses._shifted(coefficients, torch.tensor([-3 / 8, 1 / 8]))
    torch.testing.assert_close(sampled[:, 3:], full[:, :, 0::4, 2::4])


def test_the_ssim_loss_is_the_metric():
    hazy, clear = (as_tensor(picture[None] / 255) for picture in (HAZY, CLEAR))
    assert losses.similarity(hazy, clear).item() == pytest.approx(metrics.ssim(HAZY, CLEAR))


def test_a_real_haze_moves_to_another_scene():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 256, (2, 90, 120, 3), np.uint8)
    depth = np.tile(np.linspace(0.3, 1.5, 120, dtype=np.float32), (90, 1))
    hazy, expected = (haze.veiled(clear, depth, np.array([0.6, 0.7, 0.9])).hazy for clear in (first, second))
    assert metrics.psnr(haze.transplanted(hazy, first, second), expected) > 38
