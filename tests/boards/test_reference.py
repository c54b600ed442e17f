import subprocess
from pathlib import Path

import pytest

from unhaze.registers import LAYOUTS, OFFSETS, Fault, Mode
from unhaze_boards import reference
from unhaze_hw import tools

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_manual_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == reference.PAGES[name](), "run `make reference`"


def test_the_header_compiles_and_agrees(z2):
    facts = {f"UNHAZE_{name.upper()}_OFFSET": offset for name, offset in OFFSETS.items()}
    facts |= {
        "UNHAZE_SIGNATURE": z2.core.signature,
        "UNHAZE_CONTROL_ACKNOWLEDGE_MASK": LAYOUTS["control"].pack(acknowledge=1),
        "UNHAZE_STATUS_FAULT_MASK": LAYOUTS["status"].pack(fault=15),
        "UNHAZE_FAULT_STOPPED << UNHAZE_STATUS_FAULT_SHIFT": LAYOUTS["status"].pack(fault=Fault.STOPPED),
        "UNHAZE_FRAME_HEIGHT_MASK": 0xFFFF_0000,
        "UNHAZE_RUN_STREAM": Mode.STREAM.value,
    }
    checks = "".join(f'_Static_assert(({code}) == {value}, "{code}");\n' for code, value in facts.items())
    (compiler,) = (tools.prefix() / "bin").glob("*-linux-gnu-gcc")
    command = [compiler, "-std=c11", "-Wall", "-Werror", "-pedantic", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=reference.c_header(z2.core) + checks, text=True, check=True)
