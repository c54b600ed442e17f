"""What the compiler and the hardware generator must agree on about one board."""

import zlib
from dataclasses import astuple, dataclass

from ..pixels import MIN_BLOCK
from . import isa

# The most is what the instructions' fields can say, or the pixel pipeline's blocks allow.
_RANGES = {
    "pixels": (1, isa.CONVOLVE.largest("block")),
    "banks": (4, 128),
    "scratchpad_words": (1024, 1 << isa.ADDRESS_BITS),
    "weight_rows": (32, isa.CONVOLVE.largest("weight_row") + 1),
    "pipeline_pixels": (1, MIN_BLOCK),
}


@dataclass(frozen=True)
class CoreConfig:
    """The parameters of a generated core. A program runs only on the core it was compiled for."""

    pixels: int  # side by side in the array; each is 9 inputs × 18 outputs
    epilogue_pixels: int  # requantised in a cycle, nine channels each
    banks: int  # of the scratchpad
    scratchpad_words: int
    weight_rows: int
    bus_bytes: int
    burst_beats: int
    pipeline_pixels: int  # a clock, through the pixel pipeline
    double_clock: bool = True
    ultra_ram: bool = False
    side_reads: bool = False  # the epilogue can read a gate or a residual without the array's help
    second_weight_port: bool = False  # the load engine can fill the weight memory too
    winograd: bool = False  # a block can be two rows, which share their products

    def __post_init__(self) -> None:
        for name in (
            "epilogue_pixels",
            "banks",
            "scratchpad_words",
            "weight_rows",
            "bus_bytes",
            "pipeline_pixels",
        ):
            if getattr(self, name).bit_count() != 1:
                raise ValueError(f"{name} must be a power of two")
        for name, (least, most) in _RANGES.items():
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from {least} to {most}")
        if self.double_clock and self.pixels % 2:
            raise ValueError("a double-clocked array takes an even number of pixels")
        if self.banks < max(self.pixels + 2, 2 * self.epilogue_pixels):
            raise ValueError("banks must be at least pixels + 2 and twice epilogue_pixels")
        if self.pixels > (chunks := isa.CONVOLVE.largest("chunks")) * self.epilogue_pixels:
            raise ValueError(f"pixels must be at most {chunks} times epilogue_pixels")

    @property
    def opcodes(self) -> list[isa.Opcode]:
        """Those that it runs. Any other is an illegal instruction."""
        return [one for one in isa.Opcode if one != isa.Opcode.LOAD_WEIGHTS or self.second_weight_port]

    @property
    def signature(self) -> int:
        """What the core's `configuration` register reads."""
        return zlib.crc32(repr((isa.VERSION, *astuple(self))).encode())


@dataclass(frozen=True)
class MemoryModel:
    """The DRAM behind the AXI ports, as simulations and the cycle model charge for it."""

    bytes_per_cycle: int  # all ports together
    latency: int  # cycles from an address to its first data
    burst_cycles: int = 2  # lost on a port for each burst
    block_bytes: int = 32  # a burst pays for every block that it touches
    outstanding: int = 8  # bursts on a port


@dataclass(frozen=True)
class Target:
    name: str
    clock_mhz: float  # assumed
    core: CoreConfig
    memory: MemoryModel
