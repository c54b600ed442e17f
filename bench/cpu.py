"""one frame through `Dehazer` on the cpu back end, beside float networks"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from unhaze import Dehazer, model_store
from unhaze.nets import catalogue, quantise
from unhaze_cli.scene import hazy_scene

from . import aod_net
from .figure import Figure
from .measure import FULL_HD, SMALL, VGA, label, race


def figures(full: bool) -> Iterator[Figure]:
    realtime = Dehazer("realtime")
    (ours,) = race(partial(realtime, hazy_scene(VGA)[0]))
    yield Figure(f"realtime, {label(VGA)}", ours * 1e3, "ms", "measured")
    frame = hazy_scene(FULL_HD)[0]
    ours, theirs = race(partial(realtime, frame), aod_net.prepared(frame))
    yield _beside(f"realtime, {label(FULL_HD)}", ours, "AOD-Net, ONNX Runtime", theirs, at_least_times=2)

    for model in (name for name in model_store.shipped() if name != "realtime"):
        for size in (SMALL, VGA) if full else (SMALL,):
            frame = hazy_scene(size)[0]
            dehaze = Dehazer(model, full_size=True)  # as the float network runs
            ours, theirs = race(partial(dehaze, frame), _in_float(model, frame), runs=3)
            what = f"{model}, {label(size)}, at full size"
            yield _beside(what, ours, "float PyTorch", theirs, at_least_times=1)
        if full:
            (ours,) = race(partial(Dehazer(model), hazy_scene(FULL_HD)[0]), runs=2)
            yield Figure(f"{model}, {label(FULL_HD)}", ours * 1e3, "ms", "measured")


def _in_float(model: str, frame: np.ndarray) -> Callable[[], object]:
    network = catalogue.build(model).eval()
    quantise.fold_batch_norms(network)
    pixels = torch.tensor(frame).permute(2, 0, 1)[None] / 256  # channels last, which is the faster layout
    return torch.inference_mode()(lambda: network(pixels))


def _beside(what: str, ours: float, rival: str, theirs: float, at_least_times: float) -> Figure:
    baseline = f"{rival}: {theirs * 1e3:,.0f} ms, {theirs / ours:.1f} times ours"
    return Figure(
        what, ours * 1e3, "ms", "measured", at_most=theirs * 1e3 / at_least_times, baseline=baseline
    )
