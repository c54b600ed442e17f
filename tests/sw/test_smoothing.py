import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unhaze import pixels, smoothing

SIZE = (64, 64)
SCENE = np.add.outer(np.arange(64), np.arange(64))[..., None] // 2 + np.array([150, 160, 170])


def dehazing(statistics):
    """Takes away three fifths of the mean light, as haze, and trebles the rest."""
    offset = np.rint(-4 * 3 * 0.6 * statistics[..., :3].mean()).astype(int)
    return np.broadcast_to([3072] * 3 + [offset] * 3, (*statistics.shape[:2], 6))


def frames(lights):
    return [np.rint(SCENE * light).astype(np.uint8) for light in lights]


def alone(frame, network=dehazing):
    return pixels.correct(frame, network(pixels.block_stats(frame)))


def asking(offsets):
    """A network that adds these levels, one frame after another."""
    asked = iter(offsets)
    return lambda _: np.full((16, 16, 1), next(asked)) * [0, 0, 0, 4, 4, 4] + pixels.IDENTITY


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 2**32), st.sampled_from([20, 600, 30_000]), st.booleans())
def test_the_trail_is_bounded_by_its_effect(seed, spread, changing):
    random = np.random.default_rng(seed)
    previous, new = random.integers(-spread, spread, (2, 8, 8, 6)).astype(np.int16)
    means = random.integers(0, 256, (8, 8, 3)).astype(np.uint8)
    gain, offset = np.split(smoothing.smoothed(previous, new, means, np.full((8, 8), changing)) - new, 2, 2)
    most_gain, most_levels = (1 / 16, 4) if changing else (1 / 2, 16)
    assert np.abs(gain / 1024).max() <= most_gain
    assert np.abs(gain / 1024 * means + offset / 4).max() <= most_levels + 0.25


@pytest.mark.parametrize("gain", [2048, 6144], ids=["falls", "rises"])
def test_a_gain_that_is_cut_short_leaves_the_brightness_as_it_was(gain):
    means, changing = np.full((1, 1, 3), 128, np.uint8), np.full((1, 1), True)
    previous, new = (np.repeat([each, 4 * 100 - each // 2], 3)[None, None] for each in (4096, gain))
    gains, offsets = np.split(smoothing.smoothed(previous, new, means, changing), 2, 2)
    assert np.abs(gains - gain).max() <= 64
    assert np.abs(gains / 1024 * 128 + offsets / 4 - 100).max() <= 0.25


def test_a_still_picture_creeps_to_the_new_coefficients_and_arrives():
    stream, (frame,) = smoothing.Stream(asking([18] + [26] * 63)), frames([0.5])
    added = [int((stream(frame) - frame).mean()) for _ in range(64)]
    assert added[:8:2] == [18, 19, 20, 21] and added[-1] == 26


@pytest.mark.parametrize(("change", "expected"), [(6, [1, 1]), (7, [4, 1])], ids=["noise", "motion"])
def test_a_block_that_moves_is_followed_at_once(change, expected):
    stream, (before,) = smoothing.Stream(asking([0, 8])), frames([1])
    after = before.copy()
    after[:, :8, 2] += change
    stream(before)
    assert (stream(after) - after)[16, [0, -1], 1].tolist() == expected


@pytest.mark.parametrize(
    "lights",
    [np.linspace(1, 0, 30), np.linspace(0, 1, 30), np.linspace(1, 0.9, 100), [1, 1, 0.5, 0.5, 1, 1]],
    ids=["fade out", "fade in", "too slow to move a block", "exposure"],
)
def test_a_video_follows_the_light(lights):
    stream = smoothing.Stream(dehazing)
    assert max(np.abs(stream(frame).astype(int) - alone(frame)).mean() for frame in frames(lights)) < 4.5


def test_live_video_passes_two_frames_and_then_lags_by_two():
    stream, (frame,) = smoothing.LiveStream(asking([18, 26, 26])), frames([1])
    assert [int((stream(frame) - frame).mean()) for _ in range(5)] == [0, 0, 18, 19, 19]


def test_a_live_fade_does_not_turn_black():
    stream, video = smoothing.LiveStream(dehazing), frames(np.linspace(1, 0.05, 58))
    assert min(stream(frame).min() for frame in video) > 0
    assert pixels.correct(video[-1], dehazing(pixels.block_stats(video[-3]))).min() == 0


@pytest.mark.parametrize(
    ("lights", "lost"),
    [
        ((100, 100, 100), 0),
        ((50, 75, 100), 0),
        ((100, 100, 50), 128),
        ((125, 100, 75), 128),
        ((9, 4, 0), 255),
    ],
    ids=["still", "brightening", "one step", "a fade", "black"],
)
def test_dimming_expects_a_fall_to_go_on_once_it_has_come_twice(lights, lost):
    assert smoothing.dimming(*lights) == lost
