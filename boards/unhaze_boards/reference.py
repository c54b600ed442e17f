"""The register map and the instruction set, written out from their one definition.

`python -m unhaze_boards.reference docs` renews the manual's two pages.
"""

import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path

from unhaze import pixel_setup, registers
from unhaze.program import isa
from unhaze.program.bitfields import Field, Layout
from unhaze.program.target import CoreConfig
from unhaze.registers import OFFSETS, REGISTERS

_ACCESS = {"read": "read only", "write": "read, write", "strobe": "write 1 to act"}
_CODES = isa.Engine, isa.Region, isa.Reduction, isa.Action, isa.Role


def c_header(config: CoreConfig) -> str:
    constants = {
        "MAGIC": registers.MAGIC,
        "SIGNATURE": config.signature,
        "BUFFER_ALIGNMENT": isa.INSTRUCTION_BYTES,
        "ROW_ALIGNMENT": isa.ROW_ALIGNMENT,
        "GRID_WORK_BYTES": pixel_setup.GRID_WORK_BYTES,
    }
    lines = ["/* The unhaze accelerator's 32-bit registers. Generated; see registers.md. */"]
    lines += [
        "#ifndef UNHAZE_H",
        "#define UNHAZE_H",
        "",
        "/* ID reads MAGIC, and CONFIGURATION reads SIGNATURE. */",
    ]
    lines += [f"#define UNHAZE_{name} {value:#x}u" for name, value in constants.items()]
    for register in REGISTERS:
        name = f"UNHAZE_{register.name.upper()}"
        lines += [
            "",
            f"#define {name}_OFFSET {OFFSETS[register.name]:#05x}u /* {_ACCESS[register.access]} */",
        ]
        for field in register.layout.fields:
            lines.append(f"/* {field.doc} */")
            if field.bits < 32:
                shift, prefix = register.layout.offsets[field.name], f"{name}_{field.name.upper()}"
                lines.append(f"#define {prefix}_SHIFT {shift}")
                lines.append(f"#define {prefix}_MASK {(1 << field.bits) - 1 << shift:#010x}u")
    for kind, prefix in (
        (registers.Fault, "FAULT"),
        (registers.Mode, "RUN"),
        (registers.ColourOrder, "ORDER"),
    ):
        members = (f"    UNHAZE_{prefix}_{member.name} = {member.value}," for member in kind)
        lines += ["", f"enum unhaze_{prefix.lower()} {{", *members, "};"]
    return "\n".join([*lines, "", "#endif", ""])


def registers_page() -> str:
    rows = []
    for register in REGISTERS:
        heading = f"`{OFFSETS[register.name]:#04x}`", f"`{register.name}`", _ACCESS[register.access]
        for field in register.layout.fields:
            name = "" if field.name == "value" else f"`{field.name}`"
            rows.append((*heading, _bits(register.layout, field), name, field.doc))
            heading = "", "", ""
    return f"""# Registers

<!-- Generated from sw/unhaze/registers.py by `make reference`. -->

The AXI4-Lite slave has {1 << registers.ADDRESS_BITS} bytes of 32-bit registers. An address with no register \
reads as zero and ignores writes. `unhaze verilog` writes the same map as a C header.

{_table(("Offset", "Register", "Access", "Bits", "Field", "Meaning"), rows)}

## Running a frame

1. Check `id`, and check `configuration` against the program's signature.
2. Put the program's code and the input in DRAM, and flush every buffer from the caches.
3. Write `program`, `input`, `output`, `work` and `mode`. For a grid network, also write `frame`, `grid`, \
`step_x`, `step_y`, `strength` and `grid_work`; `unhaze.pixel_setup.settings` computes them.
4. Write `control.start`, and wait for the interrupt or for `status.done`.
5. Read `status.fault`, write `control.acknowledge`, and invalidate the output in the caches.

A frame in DRAM is packed RGB, with each row padded to a multiple of {isa.ROW_ALIGNMENT} bytes. \
To abandon a frame or end a stream, write `control.stop` and wait for `status.done`. \
The accelerator then has no burst under way, and its buffers may be freed.
"""


def instruction_set_page() -> str:
    opcodes = [
        (opcode.value, f"`{opcode.name}`", "any" if engine is None else engine.name.lower(), meaning)
        for opcode, (engine, _, meaning) in isa.INSTRUCTIONS.items()
    ]
    transfers = [f"`{opcode.name}`" for opcode, entry in isa.INSTRUCTIONS.items() if entry[1] is isa.TRANSFER]
    header = len(isa.HEADER)
    return f"""# Instruction set

<!-- Generated from sw/unhaze/program/isa.py by `make reference`. -->

This is version {isa.VERSION}. {_prose(isa.__doc__).partition(". ")[2]}

An instruction is {isa.INSTRUCTION_BYTES} bytes, little-endian. Its last 32-bit word makes the exclusive or \
of all its words `{isa.CHECKSUM:#x}`; any other value stops the core with `ILLEGAL_INSTRUCTION`.

{_table(("Opcode", "Name", "Engine", "Meaning"), opcodes)}

## Every instruction

{_fields(Layout(*isa.HEADER))}

## Transfers

The fields of {", ".join(transfers)}.

{_fields(isa.TRANSFER, header)}

## `CONVOLVE`

{_fields(isa.CONVOLVE, header)}

## Rows of the weight memory

A row is {isa.LANES} inputs × {isa.OUTPUTS} outputs of bytes and a control word of {isa.CONTROL_BYTES} \
bytes, padded to the bus in DRAM. A pass is a header row and then a row for each step. \
For each output, a header holds the bias in inputs 0-3, the shift in input {isa.SHIFT_INPUT}, \
the shift of negative sums in input {isa.NEGATIVE_SHIFT_INPUT}, \
and the factor of an added operand in inputs {isa.FACTOR_INPUT}-{isa.FACTOR_INPUT + 1}. Its control word is:

{_fields(isa.PASS)}

A step's row holds weights, and this control word:

{_fields(isa.STEP)}

## Codes

{_table(("Code", "Values", "Note"), map(_code, _CODES))}
"""


PAGES = {"registers.md": registers_page, "instruction-set.md": instruction_set_page}


def _code(kind: type[IntEnum]) -> tuple[str, str, str]:
    own = kind.__dict__.get("__doc__")
    note = "" if own == "An enumeration." else _prose(own)  # Python 3.10's stand-in for none
    return kind.__name__, ", ".join(f"{member.value} `{member.name}`" for member in kind), note


def _prose(doc: str | None) -> str:
    return " ".join((doc or "").split())


def _bits(layout: Layout, field: Field) -> str:
    low = layout.offsets[field.name]
    return str(low) if field.bits == 1 else f"{low + field.bits - 1}:{low}"


def _fields(layout: Layout, skipped: int = 0) -> str:
    rows = [
        (_bits(layout, field), f"`{field.name}`", field.doc + " Signed." * field.signed)
        for field in layout.fields[skipped:]
    ]
    return _table(("Bits", "Field", "Meaning"), rows)


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(sys.argv[1], file).write_text(page(), encoding="utf-8")
