"""The AXI4-Lite registers: the one definition that the hardware, the driver and the manual share."""

from enum import IntEnum
from typing import Literal, NamedTuple

from .bitfields import Field, Layout

MAGIC = 0x555A4831
ADDRESS_BITS = 12


class Fault(IntEnum):
    """Why a frame ended. The next start clears it."""

    NONE = 0
    ILLEGAL_INSTRUCTION = 1
    READ_ERROR = 2
    WRITE_ERROR = 3
    DEADLOCK = 4
    STOPPED = 5


class Register(NamedTuple):
    """A `strobe` register acts for one cycle when written, and reads as zero."""

    name: str
    access: Literal["read", "write", "strobe"]
    layout: Layout


def _word(name: str, access: Literal["read", "write"], doc: str) -> Register:
    return Register(name, access, Layout(Field("value", 32, doc)))


REGISTERS = (
    _word("id", "read", f"Always {MAGIC:#x}."),
    _word("signature", "read", "Checksum of the instruction set's version and the core's parameters."),
    Register(
        "control",
        "strobe",
        Layout(
            Field("start", 1, "Runs one frame, unless busy."),
            Field("stop", 1, "Abandons the frame, once the bursts under way are complete."),
            Field("acknowledge", 1, "Clears `done`, and with it the interrupt."),
        ),
    ),
    Register(
        "status",
        "read",
        Layout(
            Field("busy", 1, "A frame is under way."),
            Field("done", 1, "A frame has ended. The interrupt line follows this bit."),
            Field("fault", 4, "Why it ended: " + ", ".join(f"{f.value} {f.name}" for f in Fault) + "."),
        ),
    ),
    _word("program", "write", "Address of the program. Every buffer is aligned to 64 bytes."),
    _word("input", "write", "Address of the network's input."),
    _word("output", "write", "Address of the network's output."),
    _word("work", "write", "Address of the program's working memory."),
    _word("cycles", "read", "Cycles from the last start to its interrupt, modulo 2^32."),
    _word("stall_load", "read", "Cycles in which the array waited for a load."),
    _word("stall_weights", "read", "Cycles in which it waited for weights alone."),
    _word("stall_store", "read", "Cycles in which it waited for a store alone."),
)

OFFSETS = {register.name: 4 * index for index, register in enumerate(REGISTERS)}
LAYOUTS = {register.name: register.layout for register in REGISTERS}
