"""Has FINN generate a dataflow graph's RTL, and gathers it with the files of FINN's library."""

from __future__ import annotations

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unhaze.errors import UnhazeError

from .library import kind, operator

# isort: split
from finn.util.settings import get_settings

_WEIGHTS = "memblock.dat"
_WEIGHT_MEMORY = ("axi/hdl/axilite.sv", "memstream/hdl/memstream.sv", "memstream/hdl/memstream_axi.sv")

# What changes in our copies of FINN's files, as patterns and their replacements.
_MENDS: dict[str, list[tuple[str, str]]] = {
    # The output queue is too short for the pipeline, and overflows under back-pressure.
    "mvu_vvu_axi.sv": [(r"(MAX_IN_FLIGHT = \w+);", r"\1 + 2;")],
    # Verilator takes no constant function inside a generate block, nor an unpacked struct in one.
    "add_multi.sv": [
        (
            r"(?s)(\tuwire [^\n]*sum0;\n.*?)(\t\ttypedef int unsigned  leaf_load_t.*?init_leaf_loads\n)",
            r"\2\1",
        )
    ],
    "fifo.sv": [(r"typedef struct \{", "typedef struct packed {"), (r"`default_nettype \w+", "")],
    "vpc.sv": [(r"`default_nettype \w+", "")],
    # Yosys takes no delay, which only a simulation's watchdog has, nor a slice that is reversed but unused.
    "thresholding.sv": [(r"p\.ptr\[M-1:SN\+1\] <", "(p.ptr[M-1:0] >> (SN+1)) <")],
    "mvu.sv": [(r"(?s)if\(1\) begin : blkRecoveryWatch.*?end : blkRecoveryWatch", "")],
}


def _mended(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    for pattern, replacement in _MENDS.get(path.name, []):
        text, count = re.subn(pattern, replacement, text)
        if not count:
            raise UnhazeError(f"{path} is not as in finn-plus 1.6.1; install that version")
    return text


def generate(model: Any, part: str, clock_mhz: float) -> dict[str, str]:
    """Files by name: packages first, other SystemVerilog last. `.dat` files are read with no folder."""
    library, texts = Path(get_settings().finn_rtllib), {}
    for node in model.graph.node:
        if not node.op_type.endswith("_rtl"):
            continue
        with TemporaryDirectory() as temporary:
            layer, home = operator(node), Path(temporary)
            layer.set_nodeattr("code_gen_dir_ipgen", temporary)
            layer.generate_hdl(model, part, 1000 / clock_mhz)
            paths = [*map(Path, layer.get_rtl_file_list(abspath=True)), *sorted(home.glob("*.dat"))]
            if kind(node) == "MVAU":
                paths += [*(library / name for name in _WEIGHT_MEMORY), *home.glob("*_memstream_wrapper.v")]
            for path in paths:
                name = f"{node.name}_{_WEIGHTS}" if path.name == _WEIGHTS else path.name
                if name not in texts and name != "fifo_gauge.sv":  # that is for FINN's own FIFO sizing
                    texts[name] = _mended(path).replace('"./', '"').replace(f'"{home}/', f'"{node.name}_')
    order = sorted(texts, key=lambda name: (not name.endswith("_pkg.sv"), name.endswith(".sv")))
    return {name: texts[name] for name in order}
