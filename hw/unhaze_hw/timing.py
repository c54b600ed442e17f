"""How deep the logic of a netlist is. There is no routing here, so none of this is a clock rate."""

import gzip
import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from unhaze.errors import UnhazeError

from . import tools
from .synthesis import NETLIST, Synthesis, run_yosys

_LOGIC = re.compile(r"INV|LUT\d|MUXF\d|CARRY\d")
_CLOCK_PINS = ("C", "CLK", "WCLK")
# Yosys has delays only for the dual-port twin of this LUT RAM.
_DUAL_PORT = """
module RAM128X1S #(parameter INIT = 0, IS_WCLK_INVERTED = 0)
  (output O, input A0, A1, A2, A3, A4, A5, A6, D, WCLK, WE);
  wire [6:0] A = {A6, A5, A4, A3, A2, A1, A0};
  RAM128X1D _TECHMAP_REPLACE_ (.SPO(O), .DPO(), .A(A), .DPRA(A), .D(D), .WCLK(WCLK), .WE(WE));
endmodule
"""


class Timing(NamedTuple):
    delay_ns: float  # of the slowest path, with its first register's delay and its last one's set-up
    path: list[str]  # its cells and nets, from the end back
    fast_levels: int  # the most logic cells on any path that starts or ends in the fast domain


def analyse(synthesis: Synthesis, fast_clock: str = "aclk2x") -> Timing:
    """For a netlist of the xc7 flow, which alone has delays in Yosys."""
    script = [
        f"read_rtlil ../{synthesis.folder.name}/{NETLIST}",
        "setattr -unset src",
        "write_json netlist.json.gz",
        "techmap -map dual_port.v",
        "delete =A:blackbox",  # some have lost their delays, and paths through LUT RAM would go unseen
        "read_verilog -lib -specify +/xilinx/cells_sim.v",
        "tee -o paths.txt sta",
    ]

    def run(folder: Path) -> None:
        (folder / "dual_port.v").write_text(_DUAL_PORT)
        run_yosys(script, folder)

    folder = tools.cached_build("timing", [*script, _DUAL_PORT], run)
    report = (folder / "paths.txt").read_text()
    if untimed := re.findall(r"Module '(.*)' has no timing arcs", report):
        raise UnhazeError(f"Yosys knows no delays for {', '.join(sorted(set(untimed)))}")
    picoseconds, path = re.findall(r"Latest arrival time in .* is (\d+):\n((?:.+\n)+)", report)[0]
    return Timing(int(picoseconds) / 1000, path.splitlines(), _fast_levels(_top(folder), fast_clock))


def _top(folder: Path) -> Any:
    with gzip.open(folder / "netlist.json.gz") as file:
        return next(module for module in json.load(file)["modules"].values() if "top" in module["attributes"])


def _fast_levels(module: Any, clock: str) -> int:
    if clock not in module["ports"]:
        return 0

    def bits(cell: Any, direction: str) -> list[int]:
        pins = (pin for pin, way in cell["port_directions"].items() if way == direction)
        return [bit for pin in pins for bit in cell["connections"].get(pin, ()) if isinstance(bit, int)]

    cells = [cell for cell in module["cells"].values() if cell["connections"]]
    ticks = module["ports"][clock]["bits"]
    fast = [cell for cell in cells if any(cell["connections"].get(pin) == ticks for pin in _CLOCK_PINS)]
    gates = {
        bit: bits(cell, "input")
        for cell in cells
        if _LOGIC.fullmatch(cell["type"])
        for bit in bits(cell, "output")
    }
    launched = {bit for cell in fast for bit in bits(cell, "output")}

    @cache
    def depth(bit: int, from_fast: bool) -> float:
        """Back to any register, or to the fast ones alone."""
        if bit in gates:
            return 1 + max((depth(source, from_fast) for source in gates[bit]), default=0)
        return 0 if bit in launched or not from_fast else -float("inf")

    into = (depth(bit, False) for cell in fast for bit in bits(cell, "input"))
    return int(max(0, *into, *(depth(bit, True) for bit in gates)))
