"""The papers' recipes, shortened, from stand-ins for their data sets to the RTL; and what attention costs"""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace
from PIL import Image

from unhaze import Dehazer, compiler
from unhaze.graph import Graph
from unhaze.nets import checkpoint
from unhaze.qonnx_io import chain
from unhaze.training import cluster, datasets, recipe, trainer
from unhaze.training.recipe import Recipe
from unhaze_boards import load_board
from unhaze_cli.scene import hazy_scene

from .chain import photo
from .figure import Figure

SCENES, SCENE_SIZE = 8, (80, 60)
STEPS, SHRINK = 8, 8  # in all; and by how much sides and large batches are divided
TINY, TIMED = (24, 32), (256, 256)

# The names of a hazy picture and of its clear one, by the numbers of the scene and of its haze.
LAYOUTS = {
    "ITS": ("hazy/{scene}_{haze}_0.90179.png", "clear/{scene}.png"),
    "OTS": ("haze/part1/{scene:04}_0.8_0.{haze}.jpg", "clear/{scene:04}.jpg"),
    "Haze4K": ("haze/{scene}_0.89_1.76.png", "gt/{scene}.png"),
    "NH-HAZE": ("{scene:02}_hazy.png", "{scene:02}_GT.png"),
    "Dense-Haze": ("hazy/{scene:02}_hazy.png", "GT/{scene:02}_GT.png"),
}
RUNS: list[tuple[str, dict[str, Any], str]] = [
    ("paper-temhrm", {}, "ITS"),
    ("paper-temhrm-1m", {}, "NH-HAZE"),
    ("paper-temhrm", {"attention": True}, "Dense-Haze"),
    ("paper-g2d", {}, "OTS"),
    ("paper-g2d-plus", {}, "Haze4K"),
]


def pairs() -> list[tuple[np.ndarray, np.ndarray]]:
    """From the folder that `PAIRS` names, or else cut from the demo's picture."""
    if "PAIRS" in os.environ:
        return [pair.read() for pair in islice(datasets.pairs(Path(os.environ["PAIRS"])), SCENES)]
    hazy, clear = hazy_scene()
    windows = (np.s_[20 * scene :, 40 * scene :] for scene in range(SCENES))
    return [(hazy[window], clear[window]) for window in windows]


def lay_out(folder: Path, names: tuple[str, str]) -> None:
    for scene, pair in enumerate(pairs(), 1):
        for name, picture in zip(names, pair, strict=True):
            for path in {folder / name.format(scene=scene, haze=haze) for haze in (1, 2)}:
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture).resize(SCENE_SIZE).save(path)


def shrunk(plan: Recipe) -> Recipe:
    stages = (
        replace(
            stage,
            batch=max(2, stage.batch // SHRINK),
            crop=stage.crop and stage.crop // SHRINK,
            sizes=tuple(
                (width // SHRINK // 8 * 8, height // SHRINK // 8 * 8) for width, height in stage.sizes
            ),
        )
        for stage in plan.stages
    )
    return replace(plan, stages=tuple(stages))


def trained(name: str, options: dict[str, Any], layout: str) -> checkpoint.Model:
    plan = shrunk(recipe.load(name))
    plan = replace(plan, options=plan.options | options)
    with TemporaryDirectory() as scratch, cluster.joined() as processes:
        data, run = Path(scratch, layout), Path(scratch, "run")
        lay_out(data, LAYOUTS[layout])
        with patch.object(trainer, "CALIBRATION_SIZE", TINY):
            trainer.Trainer(plan, data, run, trainer.Settings(steps=STEPS), processes).run()
        return checkpoint.load(run / trainer.QUANTISED)


def figures(full: bool) -> Iterator[Figure]:
    graphs: dict[str, Graph] = {}
    for name, options, layout in RUNS:
        label = " with ".join([name, *options])
        comparison = chain.compare(trained(name, options, layout).network, photo(TINY, 1))
        graphs[label] = comparison.graph
        with Dehazer(comparison.graph, "rtl") as dehazer:
            dehazer(hazy_scene(TINY)[0])
        wrong = comparison.mismatches + dehazer.statistics["mismatches"]
        yield Figure(f"{label}, {layout}: mismatches", wrong, "values", "simulated", at_most=0)
    for board in ("pynq-z2", "ultra96", "kv260"):
        plain, attending = (
            compiler.estimate(graphs[label], TIMED, load_board(board)).cycles
            for label in ("paper-temhrm", "paper-temhrm with attention")
        )
        added = 100 * (attending / plain - 1)
        yield Figure(f"cycles that attention adds at 256×256, {board}", added, "%", "estimated", at_most=10)
