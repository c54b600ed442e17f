"""Builds Verilog for cocotb, once for each content, and runs a testbench on it."""

import os
from pathlib import Path
from unittest.mock import patch

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from unhaze_hw import tools

from ..verilator import FLAGS

# With only the pins in cocotb's view, Verilator is free to optimise the rest.
_PINS = '`verilator_config\npublic_flat_rw -module "{top}" -port "*"\n'


def run_bench(
    design: str, top: str, module: str, folder: Path, test: str | None = None, **settings: str
) -> None:
    """Runs the cocotb tests of `module`, or only `test`, with `settings` in their environment."""
    flags = [*FLAGS, "--no-public-flat-rw", "-O3", "pins.vlt"]

    def build(built: Path) -> None:
        (built / "design.v").write_text(design)
        (built / "pins.vlt").write_text(_PINS.format(top=top))
        sources = [built / "design.v"]
        runner.build(
            sources=sources, hdl_toplevel=top, build_dir=built, build_args=flags, timescale=("1ns", "1ps")
        )

    with patch.dict(os.environ, tools.environment(), clear=True):
        runner = get_runner("verilator")
        results = runner.test(
            module,
            top,
            hdl_toplevel_lang="verilog",
            testcase=test,
            seed=1,
            extra_env=settings,
            build_dir=tools.cached_build("cocotb", [design, *flags], build),
            test_dir=folder,
        )
    ran, failed = get_results(results)
    assert ran and not failed, f"{failed} of {ran} cocotb tests failed"
