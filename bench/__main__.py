"""Runs the quick parts, or those named. A part is a module here whose `figures(full)` yields `Figure`s."""

import argparse
import sys
from importlib import import_module

QUICK = [
    "startup",
    "cpu",
    "folder",
    "video",
    "compiling",
    "simulating",
    "core",
    "frame",
    "steadiness",
    "robustness",
    "finn",
]
LONG = [
    "framing",
    "large",
    "large_photos",
    "chain",
    "papers",
    "quantising",
    "zoo_rtl",
    "seeds",
    "dpu",
    "stream",
    "hdmi",
    "stream_4k",
    "finn_stream",
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"quick: {QUICK}; long: {LONG}; or all")
    parts = parser.parse_args().parts
    if unknown := set(parts) - {*QUICK, *LONG, "all"}:
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(QUICK + LONG)} or all")
    missed = 0
    for part in QUICK + LONG if "all" in parts else parts or QUICK:
        module = import_module(f"{__package__}.{part}")
        print(f"\n{part}: {module.__doc__}", flush=True)
        for figure in module.figures(full=bool(parts)):
            print(f"  {figure}", flush=True)
            missed += not figure.met
    print(f"\n{missed} missed" if missed else "\nEvery target was met.")
    return bool(missed)


sys.exit(main())
