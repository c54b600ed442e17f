"""Trains each row of a paper's table from random weights, on the same scenes for the same number of steps."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from msgspec.structs import replace

from ..errors import UnhazeError
from ..metrics import psnr, ssim
from ..nets.layers import Network
from ..sizes import Size
from . import recipe
from .cluster import Cluster
from .published import Row, Table
from .recipe import Data, Recipe, Stage
from .scenes import Scene
from .scenes.mixture import Mixture
from .scenes.painting import resized
from .trainer import Settings, Trainer
from .validation import BEST_SCORE, dehazed, held_out

HELD_OUT = 100  # scenes at most, and an eighth of them at most
DEVIATIONS = 3  # of the baseline's seeds, within which a row cannot be told from it

_SHORT = Stage("mse", batch=4, rate=2e-3, warm_up=0.05, averaging=0.98, bfloat16=True)
# The papers' losses in short runs, where `steps` are shares. TEM/HRM's turns to SSIM only after ten epochs.
SHORT_STAGES = {
    "temhrm": (
        replace(_SHORT, loss="transmission", steps=1),
        replace(_SHORT, steps=5, rate=1e-3, frozen=("tem",)),
    ),
    "g2d": (replace(_SHORT, loss="spectral", steps=1, input_decay=7e-4, batch_statistics=True),),
}


@dataclass(frozen=True)
class Budget:
    steps: int | None  # by default, the papers' epochs
    size: Size | None  # of the scenes in short runs; by default, the papers' own recipes are followed
    seeds: int  # runs of the baseline, which show how much is chance


@dataclass(frozen=True)
class Result:
    row: str
    parameters: int
    psnr: float
    ssim: float
    gain: float  # dB over the baseline
    published_psnr: float | None
    published_gain: float | None
    verdict: str


def verdict(gain: float, published_gain: float | None, chance: float) -> str:
    if abs(gain) <= chance:
        return "cannot tell"
    if published_gain is None:
        return "better" if gain > 0 else "worse"
    return "agrees" if (gain > 0) == (published_gain > 0) else "disagrees"


class Comparison:
    def __init__(self, data: Path, folder: Path, budget: Budget, workers: int, cluster: Cluster) -> None:
        self.folder, self.budget, self.cluster = folder, budget, cluster
        self.settings = Settings(steps=budget.steps, workers=workers, only_trains=True)
        count = Mixture(data, [Data(hold_out=0)]).sources[0].scenes
        if count < 8:
            raise UnhazeError(f"{data} has {count} scenes; a comparison needs 8, to hold one out")
        self.data = (Data(hold_out=min(count // 8, HELD_OUT), vary=False),)
        self.mixture = Mixture(data, self.data)
        groups = held_out(self.mixture, HELD_OUT)
        self.scenes = groups.get(self.mixture.sources[0].name) or next(iter(groups.values()))  # hazy ones
        if size := budget.size:
            self.scenes = [Scene(resized(each.hazy, size), resized(each.clear, size)) for each in self.scenes]

    def _recipe(self, table: str, row: Row, seed: int) -> Recipe:
        """The paper's, without the quantised stage that we add to it."""
        plan = recipe.load(row.recipe)
        stages = tuple(stage for stage in plan.stages if not stage.quantised)
        if size := self.budget.size:
            stages = tuple(replace(stage, sizes=(size[::-1],)) for stage in SHORT_STAGES[table])
        return replace(plan, stages=stages, data=self.data, options=plan.options | row.options, seed=seed)

    def _trained(self, table: str, row: Row, seed: int) -> Network:
        folder = self.folder / f"{table}-{row.name}-seed{seed}"
        if self.cluster.leader:
            print(folder, file=sys.stderr)
        trainer = Trainer(self._recipe(table, row, seed), self.mixture, folder, self.settings, self.cluster)
        trainer.run()
        return trainer.model.network.eval()

    def _scores(self, table: str, row: Row, seed: int = 0) -> tuple[int, float, float]:
        """Its parameters, and its mean PSNR and SSIM in float."""
        network = self._trained(table, row, seed)
        pairs = [(dehazed(network, scene.hazy), scene.clear) for scene in self.scenes]
        return (
            sum(each.numel() for each in network.parameters()),
            fmean(min(psnr(*pair), BEST_SCORE) for pair in pairs),
            fmean(ssim(*pair) for pair in pairs),
        )

    def run(self, name: str, table: Table) -> tuple[list[Result], list[float]]:
        """A result for each row, and the baseline's PSNR with each seed. Finished runs are only scored."""
        first, *others = table.rows
        counts, seeds, similarities = zip(
            *(self._scores(name, first, seed) for seed in range(self.budget.seeds)), strict=True
        )
        baseline, chance = fmean(seeds), DEVIATIONS * stdev(seeds)
        results = [Result(first.name, counts[0], baseline, fmean(similarities), 0, first.psnr, 0, "baseline")]
        for row in others:
            parameters, score, similarity = self._scores(name, row)
            gain, theirs = score - baseline, row.psnr and first.psnr and round(row.psnr - first.psnr, 2)
            said = verdict(gain, theirs, chance)
            results.append(Result(row.name, parameters, score, similarity, gain, row.psnr, theirs, said))
        return results, list(seeds)
