from pathlib import Path

import pytest
from amaranth import Module
from amaranth.lib import wiring
from cocotb_tools.runner import get_runner

from unhaze.pixel_setup import port_pixels
from unhaze_boards import load_board
from unhaze_hw import axi, tools, verilog
from unhaze_hw.pixels.pipeline import Pipeline
from unhaze_hw.pixels.video import video_pins, wire_video_pins
from unhaze_sim.verilator import FLAGS


class Pinned(wiring.Component):
    """The pipeline, with the pins that cocotbext-axi looks for."""

    def __init__(self, config):
        self.pipeline, self.bus_bytes = Pipeline(config), config.bus_bytes
        buses = ("read", "write", "video_in", "video_out")
        self.plain = {name: m for name, m in self.pipeline.signature.members.items() if name not in buses}
        members = self.plain | video_pins(port_pixels(config))
        for port in (axi.read_port, axi.write_port):
            members |= axi.pins("m_axi", port(self.bus_bytes), self.bus_bytes)
        super().__init__(members)

    def elaborate(self, platform):
        m = Module()
        m.submodules.pipeline = pipeline = self.pipeline
        plain = wiring.Signature(self.plain)
        for (_, member, pin), (*_, port) in zip(plain.flatten(self), plain.flatten(pipeline), strict=True):
            m.d.comb += pin.eq(port) if member.flow == wiring.Out else port.eq(pin)
        for port in (pipeline.read, pipeline.write):
            axi.wire_pins(m, self, "m_axi", port, self.bus_bytes)
        wire_video_pins(m, self, pipeline.video_in, pipeline.video_out)
        return m


@pytest.mark.parametrize("board", ["pynq-z2", "kv260"])
def test_pipeline_under_random_stalls(board, tmp_path, monkeypatch):
    # Python is the slow half of a cocotb run, so optimising the C++ would only cost time.
    for name, value in (
        tools.environment() | {"MAKEFLAGS": "OPT_FAST= OPT_GLOBAL= VM_PARALLEL_BUILDS=0"}
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    text, runner = verilog.convert(Pinned(load_board(board).core), "top"), get_runner("verilator")

    def build(folder):
        (source := folder / "top.v").write_text(text)
        runner.build(
            sources=[source], hdl_toplevel="top", build_dir=folder, build_args=FLAGS, timescale=("1ns", "1ps")
        )

    built = tools.cached_build("pipeline", [text], build)
    runner.test(
        "pipeline_bench", "top", hdl_toplevel_lang="verilog", build_dir=built, test_dir=tmp_path, seed=1
    )
