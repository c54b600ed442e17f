"""Turns scenes into the tensors of one training step."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .. import pixels
from . import dark_channel
from .recipe import Stage
from .scenes import Scene, camera
from .scenes.mixture import Mixture
from .scenes.painting import resized

Batch = dict[str, Tensor]
ENLARGEMENTS = (1.5, 4.0)
ECHO_DELAY = 32  # batches, after which a network has all but forgotten one


def _channels_first(pictures: np.ndarray) -> Tensor:
    """N×H×W×C as N×C×H×W, still channels-last in memory."""
    return torch.from_numpy(pictures).permute(0, 3, 1, 2)


def in_float(tensor: Tensor) -> Tensor:
    """Pixels become `code / 256`. Batches hold the codes, which are a quarter as much to pass on."""
    return tensor * 2.0**-8 if tensor.dtype == torch.uint8 else tensor


def as_tensor(pictures: np.ndarray) -> Tensor:
    """N×H×W×C as a network takes them."""
    return in_float(_channels_first(pictures))


def _point(values: Any) -> np.ndarray:
    return np.array(values, np.float32).reshape(1, 1, -1)


def _on_grid(scene: Scene, phase: np.ndarray) -> dict[str, np.ndarray]:
    """The grid's statistics, and of each block the one pixel at `phase`: a cheap, unbiased sample."""
    grid = pixels.grid_size(scene.hazy.shape[:2])
    block = np.array(scene.hazy.shape[:2]) // grid
    kernel = np.ones(block, np.uint8)
    mean, clear_mean = (
        cv2.resize(picture, grid[::-1], interpolation=cv2.INTER_AREA) for picture in (scene.hazy, scene.clear)
    )
    extremes = (
        operation(scene.hazy, kernel, anchor=(0, 0))[:: block[0], :: block[1]]
        for operation in (cv2.erode, cv2.dilate)
    )
    top, left = (phase * block).astype(int)
    sample = np.s_[top :: block[0], left :: block[1]]
    depth = np.zeros(grid, np.float32) if scene.depth is None else resized(scene.depth, grid)
    airlight = np.zeros(3) if scene.airlight is None else scene.airlight
    inside = np.ones(grid, bool) if scene.inside is None else scene.inside[sample] > 0
    return {
        "grid": np.concatenate([mean, *extremes], 2),
        "hazy": scene.hazy[sample],
        "clear": scene.clear[sample],
        "clear_mean": clear_mean,
        "inside": inside[..., None].astype(np.float32),
        "offset": _point((np.array([top, left]) + 0.5) / block - 0.5),
        "depth": depth[..., None],
        "airlight": _point(airlight * 255 / 256),
        "known": _point([scene.depth is not None, scene.airlight is not None]),
    }


def _equalised(picture: np.ndarray, window: Any) -> np.ndarray:
    """A window of the picture, equalised by the histogram of the whole."""
    counts = np.stack([cv2.calcHist([picture], [channel], None, [256], [0, 256]) for channel in range(3)], -1)
    cumulative = counts.reshape(256, 1, 3).astype(np.float64).cumsum(0)
    return cv2.LUT(picture[window], np.rint(255 * cumulative / cumulative[-1]).astype(np.uint8))


def _cropped(scene: Scene, random: Generator, stage: Stage, equalise: bool) -> dict[str, np.ndarray]:
    """What depends on the whole picture is worked out before the crop, as it will be in use."""
    size = scene.hazy.shape[:2]
    window: Any = np.s_[:]
    if stage.crop is not None:
        if min(size) < stage.crop:  # one small picture in a data set must not end a run
            size = tuple(-(-side * stage.crop // min(size)) for side in size)
            scene = Scene(resized(scene.hazy, size), resized(scene.clear, size))
        top, left = random.integers(np.array(size) - stage.crop + 1)
        window = np.s_[top : top + stage.crop, left : left + stage.crop]
    sample = {"hazy": scene.hazy[window], "clear": scene.clear[window]}
    if stage.loss == "transmission":
        sample["transmission"] = dark_channel.transmission(scene.hazy)[window][..., None]
    elif equalise:
        sample["equalised"] = _equalised(scene.hazy, window)
    return sample


class Batches(torch.utils.data.Dataset):
    """A stage's batches by step. Each process takes its share of the same scenes, however many there are."""

    def __init__(self, mixture: Mixture, stage: Stage, seed: tuple[int, ...], share: range, equalise: bool):
        self.mixture, self.stage, self.seed, self.share, self.equalise = mixture, stage, seed, share, equalise

    def __len__(self) -> int:
        return self.stage.steps

    def scenes(self, step: int) -> list[tuple[Scene, Generator]]:
        stage = self.stage
        size = stage.sizes[step % len(stage.sizes)][::-1] if stage.sizes else None
        start = np.random.default_rng([*self.seed, step, stage.batch]).random()
        randoms = {index: np.random.default_rng([*self.seed, step, index]) for index in self.share}
        barred = camera.barred if stage.loss == "grid" else camera.barred_and_reduced
        scenes = []
        for index, random in randoms.items():
            place = (index + start) / stage.batch
            if size and stage.enlarged and random.random() < stage.enlarged:
                factor = random.uniform(*ENLARGEMENTS)
                small = math.ceil(size[0] / factor), math.ceil(size[1] / factor)
                scene = camera.enlarged(self.mixture.draw(random, small, place), size)
            else:
                scene = self.mixture.draw(random, size, place)
            scenes.append((barred(random, scene) if random.random() < stage.bars else scene, random))
        return scenes

    def __getitem__(self, step: int) -> Batch:
        stage, scenes, seen_twice = self.stage, self.scenes(step), []
        if stage.loss == "grid":
            random = np.random.default_rng([*self.seed, step, stage.batch + 1])
            phase, chosen = random.random(2), random.permutation(stage.batch)
            chosen = chosen[: round(stage.second_looks * stage.batch)]
            seen_twice = [place for place, index in enumerate(self.share) if index in chosen]
            views = [scene for scene, _ in scenes]
            views += [camera.second_look(scenes[place][1], views[place]) for place in seen_twice]
            samples = [_on_grid(view, phase) for view in views]
        else:
            samples = [_cropped(scene, random, stage, self.equalise) for scene, random in scenes]
        batch = {name: _channels_first(np.stack([each[name] for each in samples])) for name in samples[0]}
        batch["floor"] = torch.tensor(10 ** (-stage.good_enough / 10))
        batch["seen_twice"] = torch.tensor(seen_twice, dtype=torch.long)  # their second looks come last
        return batch


def _mirrored(batch: Batch) -> Batch:
    mirrored = {name: each.flip(3) if each.dim() == 4 else each for name, each in batch.items()}
    if "offset" in batch:
        down, across = batch["offset"].chunk(2, 1)
        mirrored["offset"] = torch.cat([down, -across], 1)
    return mirrored


def echoed(load: Callable[[range], Iterable[Batch]], steps: range) -> Iterator[Batch]:
    """A new batch for each even step, and an earlier one, mirrored, for each odd one."""
    numbers = range(max(0, steps.start // 2 - ECHO_DELAY), (steps.stop + 1) // 2)
    recent: deque[Batch] = deque(maxlen=ECHO_DELAY + 1)
    for number, batch in zip(numbers, load(numbers), strict=True):
        recent.appendleft(batch)
        if 2 * number in steps:
            yield batch
        if 2 * number + 1 in steps:
            yield _mirrored(recent[min(ECHO_DELAY, number // 2)])
