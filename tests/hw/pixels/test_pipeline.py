import pytest
from amaranth import Module
from amaranth.lib import wiring

from unhaze.pixel_setup import port_pixels
from unhaze_boards import load_board
from unhaze_hw import axi, verilog
from unhaze_hw.pixels.pipeline import Pipeline
from unhaze_hw.pixels.video import video_pins, wire_video_pins
from unhaze_sim.benches.runner import run_bench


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
def test_pipeline_under_random_stalls(board, tmp_path):
    design = verilog.convert(Pinned(load_board(board).core), "top")
    run_bench(design, "top", "unhaze_sim.benches.pixel_pipeline", tmp_path)
