"""Runs a recipe's stages.

A step's data and learning rate depend only on its number, and all else is in the state file.
So a run that is killed at any moment resumes to the same weights as an unbroken one.
"""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import msgspec
import torch
from torch import Tensor

from .. import pixels
from ..errors import UnhazeError
from ..nets import catalogue, checkpoint, kin, quantise
from ..nets.checkpoint import Model
from ..sizes import Size
from .batches import Batch, Batches, as_tensor, echoed
from .cluster import Cluster
from .learner import Learner, learning_rate
from .progress import Progress
from .recipe import Recipe, Stage, in_steps, rescaled
from .scenes.camera import BARRED_LOOKS
from .scenes.mixture import Mixture
from .validation import Scores

STATE, FLOAT, QUANTISED = "state.safetensors", "float.safetensors", "quantised.safetensors"
GRADIENT_LIMIT = 4.0  # times the usual norm
CALIBRATION_SCENES, CALIBRATION_SIZE = 48, (288, 384)
KIN_SCENES, KIN_SIZE = 24, (120, 160)


@dataclass(frozen=True)
class Settings:
    """All but `steps` may differ between the sittings of one run."""

    steps: int | None = None  # in all, instead of the recipe's
    minutes: float = math.inf
    workers: int = 0
    save_seconds: float = 60
    validation_seconds: float = 600
    only_trains: bool = False  # it neither scores the weights nor calibrates float ones


class Position(msgspec.Struct):
    stage: int = 0
    step: int = 0
    seconds: float = 0.0  # of training, over all sittings
    usual_norm: float = 0.0


def check(recipe: Recipe, model: Model, processes: int) -> None:
    """Refuses at once what would otherwise fail hours in."""
    network = model.network
    for number, stage in enumerate(recipe.stages, 1):
        sides = [stage.crop] if stage.crop else [side for size in stage.sizes for side in size]
        off_grid = [
            size
            for size in stage.sizes
            if any(a % b for a, b in zip(size, pixels.grid_size(size), strict=True))
        ]
        for wrong, problem in (
            (stage.loss not in network.losses, f"its loss must be one of {', '.join(network.losses)}"),
            (
                any(side % network.multiple for side in sides),
                f"sides must be multiples of {network.multiple}",
            ),
            (
                stage.loss == "grid" and (stage.crop or off_grid),
                "give no crop, and sizes of whole grid blocks",
            ),
            (
                stage.crop and any(min(size) < stage.crop for size in stage.sizes),
                "the crop is larger than a size",
            ),
            (not set(stage.frozen) < dict(network.named_children()).keys(), "`frozen` names no part of it"),
            (stage.batch % processes, f"its batch must be a multiple of the {processes} processes"),
        ):
            if wrong:
                raise UnhazeError(f"stage {number} cannot train {recipe.network}: {problem}")


def _typical_frames(recipe: Recipe, mixture: Mixture, count: int, size: Size) -> Iterator[Tensor]:
    """Hazy pictures from the recipe's data, one at a time, and the same on every call."""
    last = recipe.stages[-1]
    bars = max(last.bars, last.second_looks * BARRED_LOOKS)  # or what a network knows of them is clipped
    stage = Stage("psnr", count, rate=1, sizes=(size[::-1],), bars=bars)
    scenes = Batches(mixture, stage, (recipe.seed, len(recipe.stages)), range(count), False).scenes(0)
    return (as_tensor(scene.hazy[None]) for scene, _ in scenes)


def _fresh(recipe: Recipe, mixture: Mixture) -> Model:
    torch.manual_seed(recipe.seed)
    if recipe.start is None:
        return Model(recipe.network, recipe.options, catalogue.build(recipe.network, recipe.options))
    model = checkpoint.load(recipe.start)
    options = model.options | recipe.options
    if recipe.network not in (model.name, catalogue.successor(model.name)) or options != model.options:
        frames = list(_typical_frames(recipe, mixture, KIN_SCENES, KIN_SIZE))
        return kin.inherit(model, recipe.network, options, frames)
    return model if recipe.stages[0].quantised else model.in_float()


class Trainer:
    def __init__(
        self, recipe: Recipe, data: Path | Mixture, folder: Path, settings: Settings, cluster: Cluster
    ) -> None:
        cv2.setNumThreads(0)  # scenes are small, and its thread pool does not survive a worker's fork
        self.mixture = data if isinstance(data, Mixture) else Mixture(data, recipe.data)
        self.mixture.share_memory(cluster.size)
        recipe = in_steps(recipe, sum(len(source.training) for source in self.mixture.sources))
        recipe = rescaled(recipe, settings.steps) if settings.steps else recipe
        self.recipe, self.folder, self.settings, self.cluster = recipe, folder, settings, cluster
        self.identity = recipe, self.mixture.fingerprint()
        self.position, self.scores = Position(), Scores()
        self.saved: checkpoint.Tensors = {}
        if cluster.agreed((folder / STATE).exists()):
            self.model, self.saved, run = checkpoint.read(folder / STATE)
            if msgspec.convert(run.get("identity"), tuple[Recipe, int] | None) != self.identity:
                raise UnhazeError(f"{folder} holds a run of another recipe or other data; give a new folder")
            self.position = msgspec.convert(run["position"], Position)
            self.scores = msgspec.convert(run.get("scores", {}), Scores)
        else:
            if cluster.agreed(any((folder / name).exists() for name in (FLOAT, QUANTISED))):
                raise UnhazeError(f"{folder} holds weights but no run to resume; give a new folder")
            self.model = _fresh(recipe, self.mixture)
            check(recipe, self.model, cluster.size)
        self.model.network.to(cluster.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if settings.workers:  # last, so that no refusal waits for it
            self.mixture.decode_ahead()

    @property
    def steps_done(self) -> int:
        return sum(stage.steps for stage in self.recipe.stages[: self.position.stage]) + self.position.step

    def run(self) -> bool:
        """Trains until the recipe ends (True) or the time is up (False). Both leave usable weights."""
        deadline = time.monotonic() + 60 * self.settings.minutes
        with closing(
            Progress(self.folder, self.recipe, self.mixture, self.steps_done, self.cluster.leader)
        ) as progress:
            if self.recipe.start is not None and not self.steps_done:
                self.scores.before = progress.validate(checkpoint.load(self.recipe.start).network)
            while self.position.stage < len(self.recipe.stages):
                if not self._run_stage(self.recipe.stages[self.position.stage], deadline, progress):
                    return False
        return True

    def _calibrate(self, model: Model) -> None:
        frames = _typical_frames(self.recipe, self.mixture, CALIBRATION_SCENES, CALIBRATION_SIZE)
        model.quantise(quantise.calibrate(model.network, (each.to(self.cluster.device) for each in frames)))

    def _batches(self, stage: Stage, numbers: range) -> Iterator[Batch]:
        share, workers = range(self.cluster.rank, stage.batch, self.cluster.size), self.settings.workers
        seed = (self.recipe.seed, self.position.stage)
        for batch in torch.utils.data.DataLoader(
            Batches(self.mixture, stage, seed, share, self.model.network.equalises),
            batch_size=None,
            sampler=numbers,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,  # so that they share the decoded pictures
            pin_memory=self.cluster.device.type == "cuda",
        ):
            yield {name: each.to(self.cluster.device, non_blocking=True) for name, each in batch.items()}

    def _run_stage(self, stage: Stage, deadline: float, progress: Progress) -> bool:
        position, network = self.position, self.model.network
        if not stage.batch_statistics:
            self.cluster.share(list(network.buffers()))  # each process has gathered its own
        if stage.quantised and not self.model.exponents:
            self._calibrate(self.model)
        learner = Learner(self.model, stage, self.cluster)
        if position.step:
            learner.restore(self.saved)

        load, steps = partial(self._batches, stage), range(position.step, stage.steps)
        saved = validated = ticked = time.monotonic()
        for batch in echoed(load, steps) if stage.echo else load(steps):
            loss = self._step(learner, batch)
            progress.step(position.stage, loss, learning_rate(stage, position.step))
            now = time.monotonic()
            position.step, position.seconds = position.step + 1, position.seconds + now - ticked
            if position.step < stage.steps:
                if self.cluster.agreed(now >= deadline):
                    self._save(learner.sections())
                    self._publish(learner.average, progress, calibrate=True)
                    return False
                if now - saved >= self.settings.save_seconds:
                    self._save(learner.sections())
                    saved = now
                if now - validated >= self.settings.validation_seconds:
                    self._publish(learner.average, progress, calibrate=False)
                    validated = time.monotonic()
            ticked = time.monotonic()
        network.load_state_dict(learner.average, strict=False)
        self._publish(learner.average, progress, calibrate=position.stage == len(self.recipe.stages) - 1)
        self.position = Position(position.stage + 1, seconds=position.seconds)
        self._save({})
        return True

    def _step(self, learner: Learner, batch: Batch) -> float:
        position = self.position
        limit = GRADIENT_LIMIT * position.usual_norm or math.inf
        loss, norm = learner.find_gradients(batch, limit)
        if not math.isfinite(norm):
            raise UnhazeError(f"stage {position.stage + 1} diverged at step {position.step}; lower its rate")
        position.usual_norm += (min(norm, limit) - position.usual_norm) * max(0.02, 1 / (position.step + 1))
        learner.update(position.step)
        return loss

    def _save(self, sections: dict[str, Any]) -> None:
        if self.cluster.leader:
            run = {"identity": self.identity, "position": self.position, "scores": self.scores}
            sections = {"weights": self.model.network.state_dict(), **sections}
            checkpoint.write(self.folder / STATE, self.model, sections, run)

    def _publish(self, average: dict[str, Tensor], progress: Progress, calibrate: bool) -> None:
        """Writes and scores the averaged weights. `calibrate` makes a quantised model of float ones too."""
        if not self.cluster.leader:
            return
        model = copy.deepcopy(self.model)
        model.network.load_state_dict(average, strict=False)
        checkpoint.save(self.folder / (QUANTISED if model.exponents else FLOAT), model)
        if self.settings.only_trains:
            return
        self.scores.after = progress.validate(model.network.eval())
        if calibrate and not model.exponents:
            self._calibrate(model)
            checkpoint.save(self.folder / QUANTISED, model)
