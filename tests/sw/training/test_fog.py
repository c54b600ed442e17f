"""The teacher for real fog, and the scores that need no ground truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from unhaze.training import fog_score
from unhaze.training.scenes import fog, geometry, teacher
from unhaze_cli.scene import hazy_scene

CLEAR = data.coffee()[::2, ::2]
FOG = np.array([170, 176, 190])


def foggy_street():
    """A shaded sky with one small, far thing in it, over ground that fades into the horizon."""
    sky = FOG * np.linspace(1.05, 0.95, len(CLEAR))[:, None, None]
    kept = np.zeros(CLEAR.shape[:2])
    kept[100:] = np.linspace(0.05, 0.5, 100)[:, None]
    kept[60:70, 150:156] = 0.1
    ground = np.where(np.arange(200)[:, None, None] < 100, 0, CLEAR * 0.6)
    return np.rint(ground * kept[..., None] + sky * (1 - kept[..., None])).astype(np.uint8)


def scored(foggy, result):
    return fog_score.summary(list(fog_score.scores(foggy, [result])))


def test_the_teacher_lifts_fog_within_the_limits_that_the_model_must_keep():
    scores = scored(street := foggy_street(), teacher.taught(street).clear)
    assert scores["fade"] < 0.6 * scores["fade_in"]
    assert scores["darkest"] > 0.75 and scores["crushed"] < 0.01
    assert scores["tint"] < 1 and scores["blotch"] < 2


def test_a_far_thing_shows_with_no_smudge_round_it():
    street = foggy_street()
    change = teacher.taught(street).clear.mean(2) - street.mean(2)
    darkened = -change[62:68, 151:155].mean()
    change[60:70, 150:156] = 0
    smudge, halo = -change[40:85, 130:180].min(), change[40:85, 130:180].max()
    assert darkened > 30 and smudge < 3 and halo < darkened / 6


def test_a_noisy_photo_gets_less_gain_and_its_empty_sky_hardly_any():
    street = foggy_street()
    noisy = (street + np.random.default_rng(0).normal(0, 5, street.shape)).round().astype(np.uint8)
    clean_depth, noisy_depth = (teacher.taught(each).depth for each in (street, noisy))
    assert clean_depth[:30].mean() > 0.2 and noisy_depth[:30].mean() < 0.1
    assert 1 < noisy_depth.max() < clean_depth.max() - 0.2


def test_the_teacher_takes_out_no_more_fog_than_there_is():
    depth = np.full(CLEAR.shape[:2], 0.3, np.float32)
    assert teacher.taught(foggy_street(), depth).depth.max() == pytest.approx(0.3, abs=1e-3)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 90), st.integers(1, 90), st.lists(st.integers(0, 255), min_size=3, max_size=3))
def test_a_blank_picture_of_any_size_is_left_alone(height, width, colour):
    blank = np.full((height, width, 3), colour, np.uint8)
    assert np.abs(teacher.taught(blank).clear.astype(int) - blank).max() <= 1


def test_road_fog_hides_the_distance_and_not_the_foreground():
    clear = np.random.default_rng(0).integers(0, 256, (64, 96, 1), np.uint8).repeat(3, 2)
    nearness = geometry.from_sky(np.arange(64)[:, None].repeat(96, 1) < 20)
    scenes = [fog.on_a_road(np.random.default_rng(seed), clear, nearness) for seed in range(20)]
    texture = np.mean([np.abs(np.diff(scene.hazy[..., 1].astype(int))).mean(1) for scene in scenes], 0)
    assert max(texture[10], texture[21]) < texture[35] / 3 < texture[60] / 3


def test_each_score_finds_its_own_flaw():
    flat = np.full((64, 64, 3), FOG, np.uint8)
    flawless = {"darkest": 1, "crushed": 0, "tint": 0, "blotch": 0}
    assert scored(flat, flat).items() >= flawless.items()
    assert scored(flat, flat // 2)["darkest"] == pytest.approx(0.5)
    assert scored(flat, flat + np.uint8([0, 0, 9]))["tint"] == pytest.approx(4)
    uneven = flat.copy()
    uneven[:, :32] -= 20
    assert scored(flat, uneven)["blotch"] == pytest.approx(10, abs=0.5)
    uneven[:16] = 0
    assert scored(flat, uneven)["crushed"] == 0.25
    hazy, clear = hazy_scene((64, 64))
    assert (scored(hazy, hazy)["left"], scored(hazy, clear)["left"]) == (1, 0)
    assert scored(0 * flat, 0 * flat)["fade"] == 0
