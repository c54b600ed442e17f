"""Scores a network on the scenes that are held out of training."""

from __future__ import annotations

import numpy as np
import torch

from ..metrics import psnr
from ..nets.layers import Network
from .batches import as_tensor
from .haze import Scene, resized
from .scenes import Mixture

LONGEST_SIDE = 800  # larger scenes are scored at this size
BEST_SCORE = 50.0  # dB, so that one untouched picture does not make the mean infinite
THUMBNAIL = (120, 160)


@torch.no_grad()
def dehazed(network: Network, hazy: np.ndarray) -> np.ndarray:
    """H×W×3 uint8 in and out, padded as the back ends do."""
    height, width = hazy.shape[:2]
    padded = np.pad(hazy, ((0, -height % network.multiple), (0, -width % network.multiple), (0, 0)), "edge")
    output = network(as_tensor(padded[None]).to(next(network.parameters()).device))
    return (
        (output[0, :, :height, :width].float() * 256)
        .round()
        .clamp(0, 255)
        .byte()
        .permute(1, 2, 0)
        .cpu()
        .numpy()
    )


def held_out(mixture: Mixture, most: int) -> dict[str, list[Scene]]:
    """Up to `most` scenes of each source, the same on every call. Those with no haze are a group apart."""
    groups: dict[str, list[Scene]] = {}
    for source in mixture.sources:
        for index in source.validation[:: max(1, -(-len(source.validation) // most))]:
            scene = source.scene(index, np.random.default_rng(index), None)
            name = "haze-free" if scene.hazy is scene.clear else source.name
            if (scale := LONGEST_SIDE / max(scene.hazy.shape)) < 1:
                size = (
                    max(1, round(scene.hazy.shape[0] * scale)),
                    max(1, round(scene.hazy.shape[1] * scale)),
                )
                scene = Scene(resized(scene.hazy, size), resized(scene.clear, size))
            groups.setdefault(name, []).append(scene)
    return groups


def validate(
    network: Network, groups: dict[str, list[Scene]]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Each group's mean PSNR, and a picture of its first scene: hazy, dehazed and clear."""
    scores, samples = {}, {}
    for name, scenes in groups.items():
        outputs = [dehazed(network, scene.hazy) for scene in scenes]
        each = [
            min(psnr(output, scene.clear), BEST_SCORE) for output, scene in zip(outputs, scenes, strict=True)
        ]
        scores[name] = float(np.mean(each))
        samples[name] = np.hstack(
            [resized(x, THUMBNAIL) for x in (scenes[0].hazy, outputs[0], scenes[0].clear)]
        )
    return scores, samples
