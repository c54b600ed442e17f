"""From a trained float network to QONNX that is exact on the core, with a few pictures and no training.

plain -> reading (with folding, functions) -> endings -> calibration (with grids, rounding) -> writing
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from onnx import ModelProto

from ..errors import UnhazeError, UnsupportedError
from ..graph import Node
from ..qonnx_io import onnx_file
from ..qonnx_io.importer import VERSION_KEY, interpret
from ..qonnx_io.tidy import frame_multiple
from ..sizes import MAX_SIDE, Size, check_size
from . import accuracy, precision, samples
from .calibration import Calibrated, calibrate
from .endings import with_own_ends
from .network import Network
from .plain import Normalisation, Plain, plain
from .reading import read
from .simulation import Simulation
from .writing import written

PICTURE_DECIBELS = 46  # from the float network's picture, which costs one that scores 34 dB under 0.3 dB
RETRIES = 2  # of the calibration, each with more bits than the last
LARGEST_FREE_SIDE = 1024  # of the size that is written, where the float file leaves it open
ANY_STRIDE = 64  # a network whose strides are unknown is likely to work at multiples of this
LEAST_GAIN = 0.5  # dB, for which more bits are worth their cycles
READING_ERROR, READING_OUTLIERS = 5e-3, 1e-3  # of the largest value, and the share that may be further off

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Quantised:
    model: ModelProto
    pictures: int  # that it was calibrated on, and that the errors were measured on
    size: Size  # of those
    errors: list[accuracy.Error]
    shares: dict[str, float]  # of the error, by layer, largest first
    precise: list[str]  # the layers that have more than 8 bits, and so take longer


def quantise(
    model: ModelProto,
    photos: Sequence[samples.Photo],
    mean: Sequence[float] = (0,),
    std: Sequence[float] = (1,),
    *,
    outputs: Sequence[str] = (),
    result: Literal["picture", "tensor"] | None = None,
    decibels: float | None = None,
    progress: Progress = lambda task, fraction: None,
) -> Quantised:
    """Quantises a float network, or one in QDQ form or with float scales.

    Args:
        model: It takes N×C×H×W, as `(pixel / 255 − mean) / std`.
        photos: Paths of pictures like those that the network will see, or their arrays.
        outputs: Names of tensors to end at, in place of the model's own outputs.
        result: What the only output is. Left out, it is a picture if it looks like one.
        decibels: How near the float network each output should come. Layers get more bits until it does.
            Left out, it is `PICTURE_DECIBELS` for a picture, and tensors get 8 bits throughout.
        progress: Called with the task in hand, and the fraction of it that is done.

    Raises:
        UnhazeError: For any bad network, picture or setting, with one line that names the cause.
    """
    if not len(photos):
        raise UnhazeError("there are no pictures to calibrate on")
    if decibels is not None and not math.isfinite(decibels):
        raise UnhazeError(f"cannot aim at {decibels} dB; give a number such as {PICTURE_DECIBELS}")
    if any(each.key == VERSION_KEY for each in model.metadata_props):
        raise UnhazeError(
            "unhaze wrote this model, so it runs as it is; to quantise anew, give the float network"
        )
    height, width, _ = samples.loaded(photos[0]).shape
    with onnx_file.blaming(model):
        progress("reading", 0)
        source = plain(model, outputs)
        normalisation = Normalisation.of(source.ends.shape[1], mean, std)
        network, size = _sized(source, (height, width), normalisation)
        _check_reading(
            source, network, samples.fitted(photos[0], source.ends.shape[1], size, size), normalisation
        )

        pixels = samples.calibration_pixels(network, size, photos)
        frames = pixels / np.float32(255)
        network = with_own_ends(precision.with_fine_means(network, size), frames, normalisation, result)
        if decibels is None:
            decibels = PICTURE_DECIBELS if network.ends[0].picture else -math.inf
        calibrated, blamed, precise = _near_enough(network, frames, decibels, progress)

        progress("checking", 0)
        quantised = written(calibrated, source.ends.input, size)
        errors = accuracy.errors(calibrated, interpret(quantised).graph, pixels)
    shares: Counter[str] = Counter()
    for node, share in blamed.items():
        shares.update({node.name: share})
    slower = dict.fromkeys(node.name for node in calibrated.network.graph.nodes if node in precise)
    return Quantised(
        quantised, len(pixels), pixels.shape[2:], errors, dict(shares.most_common()), list(slower)
    )


def _sized(source: Plain, picture: Size, normalisation: Normalisation) -> tuple[Network, Size]:
    """The network and its size. A side that the file leaves open is the picture's, padded to the strides."""

    def padded(multiple: int) -> Size:
        sides = zip(source.ends.shape[2:], np.minimum(picture, LARGEST_FREE_SIDE).tolist(), strict=True)
        height, width = (fixed or side + -side % multiple for fixed, side in sides)
        return height, width

    check_size(padded(1), MAX_SIDE, whose="the hardware's")
    try:
        network = read(source, padded(ANY_STRIDE), normalisation)
        size = padded(frame_multiple(network.graph))
    except (UnsupportedError, ValueError, IndexError):  # it may work at just the picture's size
        if (size := padded(1)) == padded(ANY_STRIDE):
            raise
    return network if size == padded(ANY_STRIDE) else read(source, size, normalisation), size


def _check_reading(source: Plain, network: Network, pixels: np.ndarray, normalisation: Normalisation) -> None:
    """All that follows is measured against our reading of the file, so that must equal ONNX Runtime's."""
    frame = pixels[None] / np.float32(255)
    theirs = source.run(normalisation.applied(frame))
    for end, ours, expected in zip(
        network.ends, Simulation(network, frame.shape[2:]).ends(frame), theirs, strict=True
    ):
        found, tolerance = end.tail(ours), READING_ERROR * abs(expected).max(initial=1e-6)
        if found.shape != expected.shape or np.mean(abs(found - expected) > tolerance) > READING_OUTLIERS:
            raise UnhazeError(
                f"unhaze's reading of '{end.name}' differs from ONNX Runtime's, so an operator has "
                "a setting that is not supported; find it with --outputs, and please report it"
            )


def _near_enough(
    network: Network, frames: np.ndarray, decibels: float, progress: Progress
) -> tuple[Calibrated, dict[Node, float], set[Node]]:
    """The calibration, each node's share of its error, and the nodes that were given more bits."""

    def attempt(network: Network, precise: set[Node], task: str, pairs: bool) -> tuple[Calibrated, float]:
        """With the decibels that it falls short by."""
        calibrated = calibrate(Simulation(network, size), frames, precise, partial(progress, task), pairs)
        errors = (
            accuracy.compared(end, *pair) for end, pair in zip(network.ends, calibrated.ends, strict=True)
        )
        return calibrated, max((decibels - each.decibels for each in errors if each.decibels), default=0)

    def weighed(calibrated: Calibrated) -> dict[Node, float]:
        simulation = Simulation(calibrated.network, size)
        return accuracy.blame(simulation, calibrated, frames, partial(progress, "weighing the layers"))

    size, precise = (frames.shape[2], frames.shape[3]), set[Node]()
    calibrated, shortfall = attempt(network, precise, "calibrating", pairs=True)
    if shortfall > 0 and calibrated.paired:
        finer, left = attempt(network, precise, "calibrating with finer weights", pairs=False)
        if left <= 0 or shortfall - left >= LEAST_GAIN:
            calibrated, shortfall = finer, left
    shares = weighed(calibrated)
    for _ in range(RETRIES):
        if shortfall <= 0 or not (
            more := precision.worth_more_bits(network, size, shares, precise, shortfall)
        ):
            break
        network, renewed = precision.without_tables(network, precise | more)
        better, left = attempt(network, renewed, "calibrating with more bits", calibrated.pairs)
        if left > 0 and shortfall - left < LEAST_GAIN:
            break
        calibrated, shortfall, precise, shares = better, left, renewed, weighed(better)
    return calibrated, shares, precise
