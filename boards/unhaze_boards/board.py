"""Board descriptions: one TOML file says all that the compiler, Yosys and Vivado need to know."""

from __future__ import annotations

import math
import os
import sys
from dataclasses import MISSING, asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

from unhaze.errors import UnhazeError
from unhaze.files import named
from unhaze.program.target import Target

from .designs import find_design

VERSION = 1
FOLDER = Path(__file__).parent / "descriptions"

_MAY_BE_ZERO = ("uram", "burst_cycles", "contiguous_megabytes")
_LARGEST = 1 << 24
_CLOCK_MHZ = 10, 900  # about what an MMCM can make and the fastest DSP can follow
_WANTED = {bool: "true or false", int: "a positive whole number", float: "a positive number", str: "text"}


@dataclass(frozen=True)
class Fpga:
    part: str  # as Vivado names it
    family: Literal["zynq", "zynq-ultrascale"]
    board_files: str = ""  # their name in Vivado, whose preset is applied if they are installed


@dataclass(frozen=True)
class Resources:
    lut: int
    ff: int
    bram36: int
    uram: int
    dsp: int


@dataclass(frozen=True)
class Board(Target):
    fpga: Fpga
    capacity: Resources
    margins: Resources  # percent of the capacity
    contiguous_megabytes: int = 0  # of 2²⁰ bytes, that Linux keeps for the buffers; 0 if it is not known

    def __post_init__(self) -> None:
        if max(asdict(self.margins).values()) > 100:
            raise ValueError("margins are percentages, of at most 100")
        slowest, fastest = _CLOCK_MHZ[0], _CLOCK_MHZ[1] // (1 + self.core.double_clock)
        if not slowest <= self.clock_mhz <= fastest:
            raise ValueError(f"clock_mhz is in megahertz, and must be from {slowest} to {fastest}")
        if self.core.ultra_ram and not self.capacity.uram:
            raise ValueError("core.ultra_ram is set, and capacity.uram is 0")
        if self.core.epilogue_pixels > self.core.pixels:
            raise ValueError("core.epilogue_pixels must be at most core.pixels")
        # What the processor's high-performance ports take.
        widths, beats = ((8,), 16) if self.fpga.family == "zynq" else ((8, 16), 256)
        if self.core.bus_bytes not in widths:
            raise ValueError(f"core.bus_bytes must be {' or '.join(map(str, widths))} on this family")
        if self.core.burst_beats > beats or self.core.burst_beats.bit_count() != 1:
            raise ValueError(f"core.burst_beats must be a power of two, up to {beats} on this family")

    @property
    def limits(self) -> dict[str, int]:
        """The most of each resource that the design may take."""
        margins = asdict(self.margins)
        return {name: count * margins[name] // 100 for name, count in asdict(self.capacity).items()}


def shipped() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_board(board: str | os.PathLike[str], design: str = "core") -> Board:
    """A shipped board by its name, or any other by the path of its description."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:  # a board never gets here: its bundle holds the description as JSON
        import tomli as tomllib

    path = named(board, FOLDER, ".toml")
    if not path.is_file():
        raise UnhazeError(f"there is no board '{board}'; give a description or one of {', '.join(shipped())}")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        check_version(table.pop("version", None), VERSION)
        if "name" in table:
            raise ValueError("'name' is unknown; a board is named after its file")
        loaded = from_table(Board, {"name": path.stem, **table})
        return _narrowed(loaded) if find_design(design).fixed else loaded
    except UnicodeDecodeError as error:
        raise UnhazeError(f"cannot load {path}: it is not UTF-8 text; save it as that") from error
    except ValueError as error:
        raise UnhazeError(f"cannot load {path}: {error}") from error


def _narrowed(board: Board) -> Board:
    """With about half the array and half the scratchpad, which leaves room for FINN's layers."""
    core = board.core
    pixels = max(2, (core.pixels + 2) // 4 * 2)
    epilogue = min(core.epilogue_pixels, 1 << pixels.bit_length() - 1)
    banks, words = max(1 << (pixels + 1).bit_length(), 2 * epilogue), core.scratchpad_words // 2
    core = replace(core, pixels=pixels, epilogue_pixels=epilogue, banks=banks, scratchpad_words=words)
    return replace(board, core=replace(core, second_weight_port=False, winograd=False))


def check_version(version: object, known: int) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"it must begin with its format's version, which is {known}")
    if version > known:
        raise ValueError(f"its format is version {version}, and this unhaze reads {known}; upgrade unhaze")


def from_table(kind: Any, table: dict[str, Any], prefix: str = "") -> Any:
    """The dataclass `kind`, or a ValueError that names the key at fault."""
    types = get_type_hints(kind)
    for key in table:
        if key not in types:
            raise ValueError(f"'{prefix}{key}' is unknown; the keys there are {', '.join(types)}")
    for field in fields(kind):
        if field.name not in table and field.default is MISSING:
            raise ValueError(f"'{prefix}{field.name}' is missing")
    return kind(**{key: _checked(types[key], value, prefix + key) for key, value in table.items()})


def _checked(kind: Any, value: Any, key: str) -> Any:
    if is_dataclass(kind):
        if isinstance(value, dict):
            return from_table(kind, value, f"{key}.")
        wanted = "a table"
    elif choices := get_args(kind):
        if value in choices:
            return value
        wanted = " or ".join(map(repr, choices))
    elif type(value) is kind or (type(value), kind) == (int, float):
        if kind in (bool, str) or 0 < value <= _LARGEST or (value == 0 and key.endswith(_MAY_BE_ZERO)):
            return value
        wanted = f"at most {_LARGEST}" if _LARGEST < value < math.inf else _WANTED[kind]
    else:
        wanted = _WANTED[kind]
    raise ValueError(f"'{key}' must be {wanted}, not {value!r}")
