"""Runs Vivado on a project until a clock meets timing."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from unhaze.errors import UnhazeError

ATTEMPTS = 6
STEP_MHZ = 5  # an MMCM makes any multiple of this, and twice that, exactly
LEAST_CUT = 0.05  # since a slack in the fast domain counts double, and a new placement is a new draw


class Attempt(NamedTuple):
    clock_mhz: float  # as the MMCM makes it
    setup_ns: float  # the worst slack
    hold_ns: float
    pulse_width_ns: float
    vivado: str

    @property
    def met(self) -> bool:
        return min(self.setup_ns, self.hold_ns, self.pulse_width_ns) >= 0


def find_vivado(project: Path) -> str:
    if (vivado := shutil.which("vivado")) is None:
        raise UnhazeError(
            f"the project is in {project}, but Vivado is missing; install AMD's Vivado 2020.2 or later, "
            "source its settings64.sh and run this again"
        )
    return os.path.abspath(vivado)


def build(project: Path, clock_mhz: float, say: Callable[[str], object]) -> list[Attempt]:
    """The last attempt met timing, and its bitstream is in `project`."""
    vivado = find_vivado(project)
    attempts: list[Attempt] = []
    while len(attempts) < ATTEMPTS and clock_mhz >= 2 * STEP_MHZ:
        say(f"Building at {clock_mhz:g} MHz; follow it in {project / _log(clock_mhz)}")
        attempts.append(last := _attempt(vivado, project, clock_mhz))
        if last.met:
            return attempts
        say(
            f"Missed timing: setup {last.setup_ns} ns, hold {last.hold_ns}, pulse width {last.pulse_width_ns}"
        )
        reachable = 1000 / (1000 / clock_mhz - min(last.setup_ns, 0))
        clock_mhz = min(reachable, clock_mhz * (1 - LEAST_CUT)) // STEP_MHZ * STEP_MHZ
    raise UnhazeError(
        f"no clock that was tried met timing, so there is no bitstream; see {project / 'timing.txt'}, "
        "and lower clock_mhz or set double_clock = false in a copy of the description"
    )


def _log(clock_mhz: float) -> str:
    return f"vivado-{clock_mhz:g}.log"


def _attempt(vivado: str, project: Path, clock_mhz: float) -> Attempt:
    result = project / "result.txt"
    result.unlink(missing_ok=True)
    command = [vivado, "-mode", "batch", "-nojournal", "-log", _log(clock_mhz), "-source", "build.tcl"]
    run = subprocess.run([*command, "-tclargs", f"{clock_mhz:g}"], cwd=project, stdout=subprocess.DEVNULL)
    if run.returncode or not result.is_file():
        raise UnhazeError(f"Vivado failed; see {project / _log(clock_mhz)}")
    values = dict(line.split(" ", 1) for line in result.read_text().splitlines())
    setup, hold, pulse_width = (float(values[f"{name}_ns"]) for name in ("setup", "hold", "pulse_width"))
    return Attempt(float(values["clock_hz"]) / 1e6, setup, hold, pulse_width, values["vivado"])
