import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from unhaze import metrics, pixels
from unhaze.nets.catalogue import build
from unhaze.nets.exact import Correct, Equalise
from unhaze.training import losses
from unhaze.training.batches import Batches, as_tensor, echoed, in_float
from unhaze.training.recipe import Data, Stage
from unhaze.training.scenes import Scene, camera, geometry, haze, real_pairs
from unhaze.training.scenes.mixture import Mixture
from unhaze_cli.scene import hazy_scene

HAZY, CLEAR = hazy_scene((48, 64))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([None, 255 - CLEAR]))
def test_made_up_haze_obeys_the_physics_that_it_reports(seed, indoors, foreground):
    random = np.random.default_rng(seed)
    distance = np.linspace(0, 1, 48 * 64, dtype=np.float32).reshape(48, 64)
    nearness = geometry.from_sky(distance < seed % 2 / 3)
    scene = (
        haze.indoor(random, CLEAR, distance) if indoors else haze.outdoor(random, CLEAR, nearness, foreground)
    )
    kept = np.exp(-scene.depth)[..., None]
    airlight = 0 if scene.airlight is None else 255 * scene.airlight
    assert scene.depth.min() >= 0
    assert np.abs(scene.clear * kept + airlight * (1 - kept) - scene.hazy).max() <= 1.01


@pytest.fixture(scope="module")
def mixture(data):
    return Mixture(data, [Data("pairs"), Data("rooms", weight=2), Data("photos")])


def floats(batch):
    return {name: in_float(tensor) for name, tensor in batch.items()}


def batches(mixture, share=range(4), equalise=False, **stage):
    return Batches(mixture, Stage(**{"loss": "psnr", "batch": 4, "rate": 1, **stage}), (0,), share, equalise)


def test_photos_can_be_left_clear(data):
    def clear_share(left_clear):
        mixture = Mixture(data, [Data("photos", left_clear=left_clear)])
        scenes = (mixture.draw(np.random.default_rng(seed), (24, 32), 0) for seed in range(60))
        return np.mean([np.array_equal(scene.hazy, scene.clear) for scene in scenes])

    assert clear_share(0) < 0.35 < clear_share(0.5) < clear_share(1) == 1


def test_held_out_scenes_are_never_drawn(data):
    mixture = Mixture(data, [Data("pairs", hold_out=3, vary=False)])
    drawn = {int(mixture.draw(np.random.default_rng(seed), None, 0).clear.sum()) for seed in range(60)}
    assert drawn == {int(pair.read()[1].sum()) for pair in mixture.sources[0].items[:5]}


def test_a_stage_s_bars_are_the_same_in_both_pictures(mixture):
    assert all(scene.inside is None for scene, _ in batches(mixture, crop=16).scenes(0))
    covered = 0
    for scene, _ in batches(mixture, crop=16, bars=1).scenes(0):
        bars = ~ndimage.binary_dilation(scene.inside, np.ones((3, 3)))  # whose innermost pixels are mixed
        assert np.array_equal(scene.hazy[bars], scene.clear[bars])
        covered += bars.sum()
    assert covered


def test_enlarged_scenes_have_the_stage_s_size_and_less_fine_detail(mixture):
    made = (batches(mixture, sizes=((64, 48),), enlarged=share)[0] for share in (0, 1))
    plain, soft = (floats(batch)["clear"] for batch in made)
    assert soft.shape == plain.shape == (4, 3, 48, 64)
    assert soft.diff(n=2).abs().mean() < plain.diff(n=2).abs().mean() / 2


def test_processes_share_out_the_batch_that_one_would_have(mixture):
    whole, odd = (batches(mixture, share, crop=16)[5] for share in (range(4), range(1, 4, 2)))
    assert torch.equal(whole["hazy"][1::2], odd["hazy"])
    assert not torch.equal(whole["hazy"], batches(mixture, crop=16)[6]["hazy"])


def test_processes_share_out_the_second_looks_too(mixture):
    settings = {"loss": "grid", "sizes": ((64, 32),), "second_looks": 0.5}
    shares = range(4), (0, 2), (1, 3)
    whole, even, odd = (floats(batches(mixture, share, **settings)[3]) for share in shares)
    assert len(whole["grid"]) == 6
    network = build("realtime")
    shared = (losses.grid(network, even) + losses.grid(network, odd)) / 2
    torch.testing.assert_close(shared, losses.grid(network, whole))


def echoes(steps):
    """Each step's batch, as its number and whether it is mirrored."""
    made = echoed(lambda numbers: ({"hazy": torch.tensor([[[[n, -1]]]])} for n in numbers), steps)
    return [(int(batch["hazy"].max()), bool(batch["hazy"][..., 0] < 0)) for batch in made]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 200), st.integers(1, 100))
def test_an_echoing_stage_resumes_with_the_same_batches(start, count):
    assert echoes(range(start, start + count)) == echoes(range(300))[start : start + count]


def test_every_other_batch_is_an_earlier_one_mirrored():
    assert echoes(range(200, 204)) == [(100, False), (68, True), (101, False), (69, True)]


def test_an_echo_is_the_batch_that_mirrored_scenes_would_make(mixture):
    on_grid = batches(mixture, loss="grid", sizes=((64, 32),))
    first, echo = map(floats, echoed(lambda numbers: (on_grid[number] for number in numbers), range(2)))
    coefficients = torch.rand(4, 6, 8, 16)
    sampled = losses._shifted(coefficients, first["offset"][0].flatten())
    mirrored = losses._shifted(coefficients.flip(3), echo["offset"][0].flatten())
    torch.testing.assert_close(mirrored, sampled.flip(3))
    assert torch.equal(echo["clear"], first["clear"].flip(3))


def test_only_a_jump_between_two_looks_costs_steadiness():
    error = torch.full((3, 3, 8, 8), 0.1)
    batch = {"seen_twice": torch.tensor([1]), "inside": torch.ones(3, 1, 8, 8)}
    error[0] = 0.5
    assert losses._jumps(error, batch).tolist() == [0]
    error[2] += losses.VISIBLE_JUMP
    assert losses._jumps(error, batch).tolist() == [pytest.approx(2 * losses.VISIBLE_JUMP)]
    error[2, :, :, :3], batch["inside"][2, :, :, :3] = 0.9, 0  # a bar neither counts nor thins a jump out
    assert losses._jumps(error, batch).tolist() == [pytest.approx(2 * losses.VISIBLE_JUMP)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32))
def test_bars_are_dark_and_leave_the_picture_inside_them(seed):
    scene = camera.barred(np.random.default_rng(seed), Scene(HAZY, CLEAR))
    inside = scene.inside > 0
    assert inside[24, 32] and (scene.hazy[inside] == HAZY[inside]).all()
    assert (scene.hazy[~inside] == scene.clear[~inside]).all() and (scene.hazy[~inside] < 20).all()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32))
def test_a_second_look_between_bars_shows_the_whole_scene(seed):
    ramp = np.broadcast_to(np.arange(100, 228, 2, np.uint8)[:, None], (48, 64, 3)).copy()
    look = camera.second_look(np.random.default_rng(seed), Scene(ramp + 9, ramp))
    inside = np.ones(64, bool) if look.inside is None else look.inside[24] > 0
    assert np.ptp(look.clear[24, inside]) > 0.7 * np.ptp(ramp)


def test_a_thing_is_as_far_as_the_ground_that_it_stands_on():
    labels = np.zeros((100, 60), np.uint8)
    labels[50:] = geometry.GROUND_LABELS[0]
    labels[20:80, 10:30] = 1
    nearness = geometry.from_labels(labels).astype(int)
    assert nearness[10, 50] == 0 < nearness[55, 50] < nearness[80, 50] < nearness[97, 50]
    assert nearness[30, 20] == nearness[70, 20] == nearness[80, 50]


def test_batches_hold_what_the_exact_layers_would_compute(mixture):
    on_grid = batches(mixture, loss="grid", sizes=((64, 32),))
    stats = np.stack([pixels.block_stats(scene.hazy) for scene, _ in on_grid.scenes(0)])
    assert (floats(on_grid[0])["grid"] - as_tensor(stats)).abs().max() <= 1 / 256  # ties in the mean
    batch = floats(batches(mixture, equalise=True, sizes=((64, 32),))[0])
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
    assert metrics.psnr(real_pairs.transplanted(hazy, first, second), expected) > 38
