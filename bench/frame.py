"""one frame through `realtime` in memory mode, on the RTL"""

from collections.abc import Iterator

from unhaze import Dehazer
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .measure import FULL_HD, label


def figures(full: bool) -> Iterator[Figure]:
    with Dehazer("realtime", "rtl") as dehazer:
        dehazer(hazy_scene(FULL_HD)[0])
    counts, what = dehazer.statistics, f"pynq-z2, {label(FULL_HD)}"
    rate = (
        f"{counts['clock_mhz'] * 1e6 / counts['cycles']:.1f} frames/s at {counts['clock_mhz']:g} MHz, assumed"
    )
    yield Figure(what, counts["cycles"], "cycles", "simulated", at_most=3.75e6, baseline=rate)
    yield Figure(
        f"{what}, values that differ from the golden model", counts["mismatches"], "", "simulated", at_most=0
    )
    error = 100 * abs(counts["predicted_cycles"] / counts["cycles"] - 1)
    yield Figure(f"{what}, error of `unhaze report`", error, "%", "simulated", at_most=5)
