"""Recipes that are made on the spot, for training on one folder."""

from __future__ import annotations

from msgspec.structs import replace

from ..errors import UnhazeError
from ..nets import catalogue, checkpoint
from . import recipe
from .recipe import Data, Recipe

FINE_TUNING_STEPS = 1000
FINE_TUNING_RATE = 1e-4


def _template(network: str) -> Recipe:
    """The shipped recipe that trains the network, or else its closest kin, from random weights."""
    plan = recipe.load(catalogue.successor(network))
    return replace(recipe.load(plan.start) if plan.start else plan, network=network, data=(Data(),))


def for_folder(model: str, from_scratch: bool) -> Recipe:
    """Fine-tunes a shipped model or a checkpoint, or trains a network from random weights."""
    if (name := model.lower()) in catalogue.NETWORKS and (from_scratch or name not in checkpoint.shipped()):
        return _template(name)
    start = checkpoint.load(model)
    if from_scratch:
        raise UnhazeError(f"--from-scratch takes a network's name, such as {start.name}, not a checkpoint")
    plan = _template(start.name)
    stage = replace(plan.stages[-1], steps=FINE_TUNING_STEPS, rate=FINE_TUNING_RATE, warm_up=0.05)
    return replace(plan, options=start.options, start=model, stages=(stage,))
