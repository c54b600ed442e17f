"""networks that were not tuned to the core, and `temhrm`, beside AMD's DPU. Their weights are random"""

import time
from collections.abc import Callable, Generator, Iterator
from statistics import geometric_mean
from typing import Literal, NamedTuple

import numpy as np
from torch import nn

from unhaze import Session, model_store
from unhaze.compiler import compile_graph
from unhaze.graph import Graph
from unhaze.qonnx_io.importer import import_graph
from unhaze.quantising import quantise
from unhaze.sizes import Size
from unhaze_boards import load_board
from unhaze_cli.scene import hazy_scene

from . import zoo
from .core import DPU, TEMHRM_TARGETS
from .figure import Figure

BOARDS = ("pynq-z2", "kv260")
LEAST_MEANS = (1.3, 1.5)  # times the DPU for each second, over the `OTHERS`
CLASSIFIED = (224, 224)


class Case(NamedTuple):
    """Pairs are for the `BOARDS`, in useful MACs a cycle."""

    make: Callable[[], nn.Module] | None  # None for a shipped model
    size: Size
    simulated: Size | None  # if not its size, the figure is the cycle model's, which is checked at this one
    dpu: tuple[int, int]  # published for the KV260; the same share of the peak for the PYNQ-Z2
    targets: tuple[int, int] | tuple[None, None] = (None, None)
    result: Literal["picture", "tensor"] = "tensor"
    calibration_side: int = 64  # most graphs hold at any size, and their steps do not depend on this one


CASES = {
    "temhrm": Case(None, (256, 256), (256, 256), (449, 1597), TEMHRM_TARGETS),
    "U-Net": Case(zoo.UNet, (256, 512), (48, 96), (449, 1597), (750, 3800)),
    "tiny YOLOv3": Case(zoo.TinyYOLOv3, (416, 416), (416, 416), (424, 1508), (600, 2700)),
    "ResNet-18": Case(zoo.ResNet18, CLASSIFIED, CLASSIFIED, (408, 1451), (500, 2000)),
    "MobileNetV2": Case(zoo.MobileNetV2, CLASSIFIED, CLASSIFIED, (95, 338), (300, 810)),
    "ESPCN ×4": Case(lambda: zoo.ESPCN(factor=4), (360, 640), (64, 160), (370, 1316), (600, 3000), "picture"),
}
OTHERS = {
    "SqueezeNet": Case(zoo.SqueezeNet, CLASSIFIED, CLASSIFIED, (251, 894), calibration_side=224),
    "MobileNetV1": Case(zoo.MobileNetV1, CLASSIFIED, CLASSIFIED, (228, 809)),
    "GoogLeNet": Case(zoo.GoogLeNet, CLASSIFIED, CLASSIFIED, (320, 1136), calibration_side=224),
    "ResNet-50": Case(zoo.ResNet50, CLASSIFIED, (64, 64), (338, 1202)),
    "VGG-16": Case(zoo.VGG16, CLASSIFIED, None, (315, 1121), calibration_side=224),
}


def figures(full: bool) -> Iterator[Figure]:
    ratios: dict[str, list[float]] = {board: [] for board in BOARDS}
    for name, case in (CASES | OTHERS).items():
        graph = _quantised(case.make(), case) if case.make else model_store.load(name)
        for board, dpu, target in zip(BOARDS, case.dpu, case.targets, strict=True):
            ratio = yield from _on_board(name, case, graph, board, dpu, target)
            ratios[board] += [ratio] if name in OTHERS else []
    for board, least in zip(BOARDS, LEAST_MEANS, strict=True):
        what = f"the last {len(OTHERS)} on {board}, their geometric mean"
        yield Figure(what, geometric_mean(ratios[board]), "times", "estimated", least, baseline="each second")


def _on_board(
    name: str, case: Case, graph: Graph, board: str, dpu: int, target: int | None
) -> Generator[Figure, None, float]:
    """Returns how many times the DPU's frames it makes in a second."""
    started, description = time.process_time(), load_board(board)
    program = compile_graph(graph, case.size, description)
    seconds, cycles, method = time.process_time() - started, program.cycles, "estimated"
    checks = [Figure("  compiling, in CPU time", seconds, "s", "measured", at_most=10)]
    if case.simulated:
        with Session(graph, "rtl", board=board) as session:
            session.run(hazy_scene(case.simulated)[0])  # which raises if it differs from the golden model
        counts, what = session.statistics, f"  error of `unhaze report` at {_named(case.simulated)}"
        error = 100 * abs(counts["predicted_cycles"] / counts["cycles"] - 1)
        checks.append(Figure(what, error, "%", "simulated", at_most=3))
        if case.simulated == case.size:
            cycles, method = int(counts["cycles"]), "simulated"

    rate, clock, (model, _, dpu_clock) = program.macs / cycles, description.clock_mhz, DPU[board]
    what, baseline = f"{name}, {_named(case.size)}, on {board}", f"DPU {model}: {dpu:,} (estimated)"
    yield Figure(what, rate, "MACs/cycle", method, at_least=target, baseline=baseline)
    yield Figure("  against the DPU, for each cycle", rate / dpu, "times", "estimated")
    ratio, clocks = rate * clock / (dpu * dpu_clock), f"at an assumed {clock:g} MHz, against {dpu_clock}"
    yield Figure("  and for each second", ratio, "times", "estimated", 1, baseline=clocks)
    yield from checks
    return ratio


def _quantised(network: nn.Module, case: Case) -> Graph:
    side = case.calibration_side
    photos = np.split(hazy_scene((3 * side, side))[1], 3)
    model = zoo.exported(zoo.livened(network, np.stack(photos)), (3, side, side))
    return import_graph(quantise(model, photos, result=case.result).model)


def _named(size: Size) -> str:
    return f"{size[1]}×{size[0]}"
