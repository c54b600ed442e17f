"""A recipe: a TOML file that says what to train, on what, and in which stages. See docs/training.md."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from ..errors import UnhazeError
from ..files import named

VERSION = 1
SHIPPED = Path(__file__).with_name("recipes")

Count = Annotated[int, msgspec.Meta(gt=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NotNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Data(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One source of scenes, under the data folder."""

    folder: str = "."
    weight: Positive = 1.0
    hold_out: Annotated[int, msgspec.Meta(ge=0)] | None = None  # the last ones, for validation
    vary: bool = True  # change the exposure, colour and haze of real pictures
    foggy: bool | None = None  # whether a bare folder's pictures are; unsaid, they must measure as clear
    road_fog: Share = 0.0  # of clear photos, which get thick fog and not light haze
    left_clear: Share = 0.0  # of clear photos, which get no haze, beside the sixth that never do


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    loss: Literal["grid", "transmission", "mse", "ssim", "psnr", "spectral"]
    batch: Count  # over all processes
    rate: Positive
    steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    epochs: NotNegative = 0  # instead of steps
    sizes: tuple[tuple[Count, Count], ...] = ()  # width and height of scenes; each step takes one
    crop: Count | None = None
    good_enough: Positive = 32.2  # dB; a picture that is better than this stops counting for more
    second_looks: Share = 0.0  # of the scenes, which `grid` sees twice and must correct alike
    enlarged: Share = 0.0  # of the scenes, which are made small and enlarged, to be as soft as large frames
    bars: Share = 0.0  # of the scenes, which are put behind black bars or edges
    echo: bool = False  # every other step takes an earlier batch, mirrored, so scenes cost half
    optimiser: Literal["soap", "adamw"] = "soap"
    weight_decay: NotNegative = 0.0
    input_decay: NotNegative = 0.0  # more decay for each input of a convolution, or wide ones' gains grow
    warm_up: NotNegative = 0.02  # share of the steps
    decay: Literal["linear", "cosine", "exponential"] = "linear"
    final_rate: Positive | None = None
    averaging: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0  # decay of the weights' moving average
    frozen: tuple[str, ...] = ()  # parts of the network
    batch_statistics: bool = False  # batch norm follows them; otherwise it is a fixed scale and shift
    bfloat16: bool = False
    quantised: bool = False


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    network: str
    stages: Annotated[tuple[Stage, ...], msgspec.Meta(min_length=1)]
    data: Annotated[tuple[Data, ...], msgspec.Meta(min_length=1)] = (Data(),)
    options: dict[str, Any] = {}
    start: str | None = None  # a shipped model or a checkpoint; by default, random weights
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


def in_steps(recipe: Recipe, scenes: int) -> Recipe:
    """With epochs turned into steps, for a training set of so many scenes."""
    stages = (
        replace(stage, steps=stage.steps or math.ceil(stage.epochs * scenes / stage.batch), epochs=0)
        for stage in recipe.stages
    )
    return replace(recipe, stages=tuple(stages))


def rescaled(recipe: Recipe, steps: int) -> Recipe:
    """With every stage longer or shorter in proportion, to about `steps` in all."""
    scale = steps / sum(stage.steps for stage in recipe.stages)
    stages = (replace(stage, steps=max(1, round(stage.steps * scale))) for stage in recipe.stages)
    return replace(recipe, stages=tuple(stages))


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load(name_or_path: str | Path) -> Recipe:
    path = named(name_or_path, SHIPPED, ".toml")
    if not path.is_file():
        raise UnhazeError(
            f"there is no recipe '{name_or_path}'; give a file or one of {', '.join(shipped())}"
        )
    try:
        table = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=dict)
        if isinstance(version := table.get("version"), int) and version > VERSION:
            raise UnhazeError(
                f"{path} is a recipe of version {version}; upgrade unhaze, which reads {VERSION}"
            )
        if isinstance(mix := table.get("data"), str) and mix.lower() in shipped():
            table["data"] = msgspec.to_builtins(load(mix).data)
        recipe = msgspec.convert(table, Recipe)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UnhazeError(f"{path} is not a valid recipe: {error}") from error
    for number, stage in enumerate(recipe.stages, 1):
        if bool(stage.steps) == bool(stage.epochs):
            raise UnhazeError(f"{path}: stage {number} needs either `steps` or `epochs`")
        if not stage.sizes and stage.crop is None:
            raise UnhazeError(f"{path}: stage {number} needs `sizes` or `crop`, to make a batch of one size")
        if stage.quantised and (stage.bfloat16 or stage.batch_statistics):
            raise UnhazeError(
                f"{path}: stage {number} is quantised, which excludes bfloat16 and batch statistics"
            )
        if not stage.quantised and any(earlier.quantised for earlier in recipe.stages[: number - 1]):
            raise UnhazeError(f"{path}: stage {number} follows a quantised one, so it must be quantised too")
    return replace(recipe, network=recipe.network.lower())
