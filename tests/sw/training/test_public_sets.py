"""What the papers' data sets hold that a folder of one's own does not."""

import os

import numpy as np
from PIL import Image

from unhaze.training.batches import Batches
from unhaze.training.recipe import Data, Stage
from unhaze.training.scenes.mixture import Mixture


def reside(folder, scenes, hazes):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 50, 3), np.uint8))
    for name in ("hazy", "clear"):
        (folder / name).mkdir()
    for scene in range(scenes):
        picture.save(folder / "clear" / f"{scene}.png")
        for haze in range(hazes):
            picture.save(folder / "hazy" / f"{scene}_{haze}_0.8.png")
    return Mixture(folder, [Data(vary=False)])


def test_all_the_hazes_of_a_scene_are_held_out_together(tmp_path):
    (source,) = reside(tmp_path, scenes=9, hazes=10).sources
    assert (source.training, source.validation) == (range(80), range(80, 90))


def test_a_picture_smaller_than_the_crop_is_enlarged(tmp_path):
    batch = Batches(reside(tmp_path, 1, 1), Stage("mse", 2, 1e-3, crop=32), (0,), range(2), True)[0]
    assert batch["hazy"].shape == batch["equalised"].shape == (2, 3, 32, 32)
    assert batch["hazy"].equal(batch["clear"])


def test_many_processes_caches_fit_half_of_the_memory(tmp_path, monkeypatch):
    mixture, pair_bytes = reside(tmp_path, 1, 8), 2 * 20 * 50 * 3
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 240, "SC_PAGE_SIZE": pair_bytes}.get)
    mixture.share_memory(24)
    mixture.decode_ahead()
    (source,) = mixture.sources
    assert sorted(source._cache) == [0, 1, 2, 3, 4]
    assert source.held_out(7).hazy.shape == (20, 50, 3) and len(source._cache) == 5
