"""How deep the logic of a netlist is. There is no routing here, so none of this is a clock rate."""

import gzip
import json
import re
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from amaranth.lib import wiring

from unhaze.errors import UnhazeError
from unhaze.program.target import CoreConfig

from . import tools, verilog
from .core.array import MultiplierArray
from .core.gate import Gate
from .synthesis import NETLIST, Synthesis, run_yosys, synthesise

_LOGIC = re.compile(r"INV|LUT\d|MUXF\d|CARRY\d")
_AS_JSON = ["setattr -unset src", "write_json netlist.json.gz"]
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
    fan_out: int  # see `fan_out`


def analyse(synthesis: Synthesis, fast_clock: str = "aclk2x") -> Timing:
    """For a netlist of the xc7 flow, which alone has delays in Yosys."""
    script = [
        f"read_rtlil ../{synthesis.folder.name}/{NETLIST}",
        *_AS_JSON,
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
    fast = _FastDomain(folder, fast_clock)
    return Timing(int(picoseconds) / 1000, path.splitlines(), fast.levels(), fast.fan_out())


def fan_out(synthesis: Synthesis, fast_clock: str = "aclk2x") -> int:
    """The most pins on any net, clocks aside, that leads into the fast domain or starts in it."""
    script = [f"read_rtlil ../{synthesis.folder.name}/{NETLIST}", *_AS_JSON]
    folder = tools.cached_build("netlist", script, partial(run_yosys, script))
    return _FastDomain(folder, fast_clock).fan_out()


def fan_out_of_blocks(config: CoreConfig, family: str) -> int:
    """`fan_out`, from only the blocks that have a fast domain. They register their inputs first."""

    def of(block: wiring.Component) -> int:
        text = verilog.convert(block, "block")
        folder = tools.cached_build("block", [text], lambda folder: (folder / "block.v").write_text(text))
        return fan_out(synthesise([folder / "block.v"], "block", family), "fast_clk")

    if not config.double_clock:
        return 0
    return max(
        of(MultiplierArray(config.pixels, True, config.winograd)), of(Gate(config.epilogue_pixels, True))
    )


class _FastDomain:
    """A flat netlist, seen from the cells that `clock` drives. Nets are Yosys's numbers for them."""

    def __init__(self, folder: Path, clock: str) -> None:
        with gzip.open(folder / "netlist.json.gz") as file:
            top = next(one for one in json.load(file)["modules"].values() if "top" in one["attributes"])
        self.cells = [cell for cell in top["cells"].values() if cell["connections"]]
        ticks = top["ports"].get(clock, {}).get("bits", [None])
        fast = [
            cell for cell in self.cells if any(cell["connections"].get(pin) == ticks for pin in _CLOCK_PINS)
        ]
        self.captured = {net for cell in fast for net in _nets(cell, "input")} - set(ticks)
        self.launched = {net for cell in fast for net in _nets(cell, "output")}
        gates = (cell for cell in self.cells if _LOGIC.fullmatch(cell["type"]))
        self.gate_inputs = {net: _nets(cell, "input") for cell in gates for net in _nets(cell, "output")}

    def levels(self) -> int:
        @cache
        def depth(net: int, from_fast: bool) -> float:
            """Back to any register, or to the fast ones alone."""
            if net in self.gate_inputs:
                return 1 + max((depth(source, from_fast) for source in self.gate_inputs[net]), default=0)
            return 0 if net in self.launched or not from_fast else -float("inf")

        into = (depth(net, False) for net in self.captured)
        return int(max([0, *into, *(depth(net, True) for net in self.gate_inputs)]))

    def fan_out(self) -> int:
        nets, waiting = set(self.launched), list(self.captured)
        while waiting:
            nets.add(net := waiting.pop())
            waiting += [source for source in self.gate_inputs.get(net, ()) if source not in nets]
        pins = Counter(net for cell in self.cells for net in _nets(cell, "input"))
        return max((pins[net] for net in nets), default=0)


def _nets(cell: dict[str, Any], direction: str) -> list[int]:
    """One for each pin that is not tied to a constant."""
    ports = (port for port, way in cell["port_directions"].items() if way == direction)
    return [net for port in ports for net in cell["connections"].get(port, ()) if isinstance(net, int)]
