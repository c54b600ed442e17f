import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from unhaze.errors import UnhazeError
from unhaze.metrics import psnr, ssim
from unhaze_cli.scene import hazy_scene


def assert_agrees(first, second):
    assert psnr(first, second) == pytest.approx(peak_signal_noise_ratio(first, second), abs=1e-9)
    assert ssim(first, second) == pytest.approx(
        structural_similarity(first, second, channel_axis=2), abs=1e-9
    )


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(7, 150), st.integers(7, 40), st.integers(2, 255), st.integers(0, 99))
def test_agree_with_scikit_image_on_noise(height, width, noise, seed):
    random = np.random.default_rng(seed)
    first = random.integers(0, 256, (height, width, 3), np.uint8)
    assert_agrees(first, (first + random.integers(-noise, noise, first.shape)).clip(0, 255).astype(np.uint8))


def test_agree_with_scikit_image_on_a_photo_and_at_the_extremes():
    assert_agrees(*hazy_scene((131, 97)))
    white = np.full((9, 9, 3), 255, np.uint8)
    assert_agrees(white, 0 * white)
    assert_agrees(white, white - 1)


@pytest.mark.parametrize("size", [(1, 1), (3, 20), (20, 20)])
def test_equal_pictures_are_perfect_at_any_size(size):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert (psnr(picture, picture), ssim(picture, picture)) == (math.inf, pytest.approx(1))


@pytest.mark.parametrize("metric", [psnr, ssim])
@pytest.mark.parametrize("other", [np.zeros((8, 8, 1), np.uint8), np.zeros((8, 8, 3))])
def test_refuse_unlike_pictures(metric, other):
    with pytest.raises(UnhazeError, match="cannot compare"):
        metric(np.zeros((8, 8, 3), np.uint8), other)
