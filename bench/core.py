"""the papers' networks on the RTL, beside AMD's DPU"""

from collections.abc import Iterator

from unhaze import Dehazer
from unhaze_cli.scene import hazy_scene

from .figure import Figure

SIZE = (256, 256)
# Useful MACs a cycle, at the best use that AMD publishes for U-Nets (78%), and the clock in MHz.
DPU = {"pynq-z2": ("B1152", 449, 150), "kv260": ("B4096", 1597, 300)}
TEMHRM_TARGETS = (900, 4200)  # useful MACs a cycle, on those two boards
LEAST_MACS = {("temhrm", board): least for board, least in zip(DPU, TEMHRM_TARGETS, strict=True)}
MOST_CYCLES = {("g2d", "pynq-z2"): 11e6}
MOST_MEGABYTES = {("g2d", "pynq-z2"): 70}


def figures(full: bool) -> Iterator[Figure]:
    for case in [("temhrm", "pynq-z2"), ("g2d", "pynq-z2"), *[("temhrm", "kv260")] * full]:
        model, board = case
        with Dehazer(model, "rtl", board=board) as dehazer:
            dehazer(hazy_scene(SIZE)[0])
        counts, what = dehazer.statistics, f"{model} on {board}, 256×256"
        cycles, clock, rate = counts["cycles"], counts["clock_mhz"], counts["macs"] / counts["cycles"]
        name, dpu_rate, dpu_clock = DPU[board]
        dpu = [
            f"DPU {name}: {dpu_rate:,} (estimated)",
            f"DPU: {counts['macs'] / dpu_rate:,.0f}",
            f"DPU: {dpu_rate * dpu_clock / 1e3:.0f} at {dpu_clock} MHz",
        ]
        dpu = dpu if model == "temhrm" else ["the DPU cannot run it", "", ""]
        yield Figure(what, rate, "MACs/cycle", "simulated", LEAST_MACS.get(case), baseline=dpu[0])
        yield Figure(
            "  a frame", cycles, "cycles", "simulated", at_most=MOST_CYCLES.get(case), baseline=dpu[1]
        )
        yield Figure(
            f"  at {clock:g} MHz, assumed", rate * clock / 1e3, "GMAC/s", "simulated", baseline=dpu[2]
        )
        yield Figure(
            "  DRAM traffic", counts["dram_bytes"] / 1e6, "MB", "simulated", at_most=MOST_MEGABYTES.get(case)
        )
        yield Figure(
            "  values that differ from the golden model", counts["mismatches"], "", "simulated", at_most=0
        )
        error = 100 * abs(counts["predicted_cycles"] / cycles - 1)
        yield Figure("  error of `unhaze report`", error, "%", "simulated", at_most=5)
