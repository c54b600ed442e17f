"""Verilog for a component."""

import re
import subprocess
from pathlib import Path

from amaranth import Value
from amaranth.back import rtlil
from amaranth.lib import wiring

import unhaze
from unhaze.program.target import CoreConfig

from . import tools, twins
from .parts import Multipliers
from .top import NAME, Accelerator

_SHARED = (
    "program/bitfields",
    "program/isa",
    "program/target",
    "pixels",
    "pixel_setup",
    "registers",
    "sizes",
    "smoothing",
)
_SOURCES = [
    *Path(__file__).parent.rglob("*.py"),
    *(Path(unhaze.__file__).parent / f"{name}.py" for name in _SHARED),
]
# A key for what is generated. It is read on import, like the code, so a later edit cannot mislabel a design.
DEFINITIONS = [path.read_text(encoding="utf-8") for path in sorted(_SOURCES)]

# Amaranth fills every memory. Zeros need no saying in an FPGA, and an UltraRAM refuses to be told.
_ZERO_FILL = re.compile(
    r" *cell \$meminit_v2 .*\n(?: *(?:parameter .*|connect \\(?:ADDR|EN) .*|connect \\DATA \d+'0*)\n)+ *end\n"
)


def convert(
    component: wiring.Component,
    name: str,
    ports: list[Value] | None = None,
    platform: Multipliers | None = None,
) -> str:
    """With no source paths in it, so that equal designs give equal text."""
    command = [str(tools.find("yosys")), "-q", "-"]
    design = _ZERO_FILL.sub("", rtlil.convert(component, name, platform, ports=ports, emit_src=False))
    design = twins.merged(design)
    passes = "proc -nomux -norom; memory_collect; opt_clean -purge; write_verilog -norename"
    script = f"read_rtlil <<rtlil\n{design}\nrtlil\n{passes}"
    return subprocess.run(command, input=script, check=True, capture_output=True, text=True).stdout


def accelerator(config: CoreConfig) -> Path:
    """The file of the whole design. Generating it takes seconds, so it is kept until a source changes."""
    inputs = [repr(config), *DEFINITIONS]

    def generate(folder: Path) -> None:
        (folder / f"{NAME}.v").write_text(convert(Accelerator(config), NAME))

    return tools.cached_build("verilog", inputs, generate) / f"{NAME}.v"
