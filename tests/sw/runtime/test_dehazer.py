from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from skimage import data

from unhaze import Dehazer, UnhazeError, metrics, model_store
from unhaze.graph import Graph, Input, Linear, Term, Window
from unhaze_cli.scene import hazy_scene


def copying(channels=3, tap=(1, 1), enlarge=1, multiple=8):
    """A 3×3 convolution that copies one tap."""
    outputs = channels * enlarge**2
    weight = np.zeros((outputs, channels, 3, 3), int)
    weight[np.arange(outputs), np.arange(outputs) // enlarge**2, tap[0], tap[1]] = 1
    ends = {"channels": channels, "low": 0, "high": 255}
    term = Term(Input(name="frame", **ends), weight, Window((3, 3), before=(1, 1), after=(1, 1)))
    zeros = np.zeros(outputs, int)
    return Graph(
        Linear(name="copy", terms=(term,), bias=zeros, shift=zeros, shuffle=enlarge, **ends), multiple
    )


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.fixture(scope="module")
def realtime():
    return Dehazer()


@pytest.fixture(scope="module")
def scene():
    return hazy_scene((250, 370))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 3))
def test_any_size_comes_back_uncropped(height, width, enlarge):
    frame = noise(height, width, 4) | 1
    result = Dehazer(copying(enlarge=enlarge))(frame)
    assert result.shape == (height * enlarge, width * enlarge, 4)
    np.testing.assert_array_equal(result[..., :3], frame[..., :3].repeat(enlarge, 0).repeat(enlarge, 1))


def test_padding_repeats_the_edges():
    frame = noise(5, 6, 3)
    below_right = Dehazer(copying(tap=(2, 2)))(frame)
    np.testing.assert_array_equal(below_right, np.pad(frame, ((0, 1), (0, 1), (0, 0)), "edge")[1:, 1:])


def test_a_grey_network_takes_only_grey():
    dehazer, grey = Dehazer(copying(channels=1)), noise(4, 5)
    np.testing.assert_array_equal(dehazer(grey), np.dstack([grey] * 3))
    with pytest.raises(UnhazeError, match="make it grey"):
        dehazer(noise(4, 5, 3))


@pytest.mark.parametrize("graph", [copying(channels=2), Graph(replace(copying().output, low=-128, high=127))])
def test_a_network_that_makes_no_picture_is_refused(graph):
    with pytest.raises(UnhazeError, match="gives tensors"):
        Dehazer(graph)


def test_pillow_gives_what_numpy_gives_with_alpha_and_profile_kept(realtime):
    pixels = noise(40, 33, 4) | 1
    image = Image.fromarray(pixels)
    image.info["icc_profile"] = profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    result = realtime(image)
    np.testing.assert_array_equal(result, np.dstack([realtime(pixels[..., :3]), pixels[..., 3]]))
    assert result.info["icc_profile"] == profile


def test_a_transparent_margin_acts_like_a_black_one(realtime, scene):
    black = np.pad(scene[0], ((40, 40), (0, 0), (0, 0)))
    alpha = np.pad(np.full(scene[0].shape[:2], 255, np.uint8), ((40, 40), (0, 0)))
    hiding = np.dstack([np.where(alpha[..., None], black, noise(*black.shape)), alpha])
    np.testing.assert_array_equal(realtime(hiding), np.dstack([realtime(black), alpha]))
    np.testing.assert_array_equal(next(realtime.stream([hiding])), realtime(hiding))


def test_the_size_limit_belongs_to_the_back_end():
    panorama = noise(2, 9000, 3)
    np.testing.assert_array_equal(Dehazer(copying())(panorama), panorama)
    with Dehazer(copying(), "rtl") as rtl, pytest.raises(UnhazeError, match="hardware's limit of 1 to 8192"):
        rtl(panorama)
    with pytest.raises(UnhazeError, match="this network's limit of 67 megapixels"):
        Dehazer(copying())(np.zeros((8200, 8200, 3), np.uint8))


@pytest.mark.parametrize("model", model_store.shipped())
def test_a_shipped_model_lifts_fog_and_takes_one_pixel(model, scene):
    dehazer, (hazy, clear) = Dehazer(model), scene
    assert metrics.psnr(dehazer(hazy), clear) > metrics.psnr(hazy, clear) + 4
    assert dehazer(hazy[:1, :1]).shape == (1, 1, 3)


def test_black_white_and_night_stay_so(realtime, scene):
    assert realtime(np.zeros((120, 160, 3), np.uint8)).max() <= 8
    assert realtime(np.full((120, 160, 3), 255, np.uint8)).min() >= 235
    night = scene[1] // 6
    assert 0.6 < realtime(night).mean() / night.mean() < 1.6


@pytest.mark.parametrize("photo", [data.coffee, data.chelsea, data.rocket])
def test_a_black_edge_does_not_pass_for_a_clear_view(realtime, photo):
    foggy = (photo() * 0.5 + 110).astype(np.uint8)
    edged = np.pad(foggy[1:-1, 1:-1], ((1, 1), (1, 1), (0, 0)))
    result = realtime(edged)
    assert np.abs(result.astype(int) - realtime(foggy))[1:-1, 1:-1].mean() < 2
    assert not result[0].any() and not result[:, -1].any()


@pytest.mark.parametrize("step", [(0, 3), (1, 2)], ids=str)
@pytest.mark.parametrize("photo", [data.coffee, data.chelsea, data.astronaut, data.rocket])
def test_a_pan_through_fog_does_not_flicker(realtime, photo, step):
    foggy = (np.asarray(Image.fromarray(photo()).resize((432, 240))) * 0.35 + 140).astype(np.uint8)
    pan = [foggy[step[0] * index :, step[1] * index :][:216, :384] for index in range(16)]
    assert np.abs(np.diff([frame.mean() for frame in realtime.stream(pan)])).max() < 3


def test_strength_runs_from_no_change_to_full(realtime, scene):
    hazy = scene[0]
    none, half, full = (realtime(hazy, strength).astype(int) for strength in (0, 0.5, 1))
    np.testing.assert_array_equal(none, hazy)
    assert np.abs(half - (none + full) / 2).mean() < 1 < np.abs(half - none).mean()


@pytest.mark.parametrize(("model", "strength"), [("realtime", 1.5), ("realtime", np.nan), (copying(), 0.5)])
def test_a_strength_that_cannot_be_had_is_refused(model, strength):
    with pytest.raises(UnhazeError, match="strength"):
        Dehazer(model)(noise(8, 8, 3), strength)


def test_a_video_is_dehazed_from_its_first_frame(realtime, scene):
    still = realtime(scene[0])
    results = list(realtime.stream([scene[0]] * 3))
    assert len(results) == 3
    assert all((result == still).all() for result in results)
    assert list(realtime.stream([])) == []


def test_a_stream_is_lazy_and_keeps_its_order_and_size():
    frames = iter([np.full((3, 5, 3), level, np.uint8) for level in (1, 2)] + [noise(4, 5, 3)])
    stream = Dehazer(copying()).stream(frames)
    assert [next(stream).max(), next(stream).max()] == [1, 2]
    with pytest.raises(UnhazeError, match="one size"):
        next(stream)


def test_unknown_names_list_the_known():
    with pytest.raises(UnhazeError, match=r"no model 'fast'.*realtime"):
        Dehazer("fast")
    with pytest.raises(UnhazeError, match=r"no back end 'gpu'.*cpu.*rtl"):
        Dehazer(backend="gpu")
