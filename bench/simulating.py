"""how fast Verilator runs the pynq-z2's design, once it is built"""

from collections.abc import Iterator
from functools import partial

from unhaze import Dehazer
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .measure import UNHAZE, VGA, command, label, photo, race


def figures(full: bool) -> Iterator[Figure]:
    for model, size in (("realtime", VGA), *[("temhrm", (64, 64))] * full):
        with Dehazer(model, "rtl") as dehazer:
            (seconds,) = race(partial(dehazer, hazy_scene(size)[0]), runs=1)
        yield Figure(
            f"{model}, {label(size)}", dehazer.statistics["cycles"] / seconds, "cycles/s", "measured"
        )
    with photo(VGA) as path:
        cost = command(UNHAZE, "run", path, "-o", path.with_name("out.png"), "--backend", "rtl")
    yield Figure(f"unhaze run --backend rtl, realtime, {label(VGA)}", cost.seconds, "s", "measured")
