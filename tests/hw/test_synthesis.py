import re
import subprocess

import pytest
from amaranth import Value
from amaranth.lib.wiring import In, Out

from unhaze.errors import UnhazeError
from unhaze.program.isa import LANES
from unhaze_boards import load_board
from unhaze_hw import timing, tools, verilog
from unhaze_hw.core.array import MultiplierArray
from unhaze_hw.parts import FAN_OUT
from unhaze_hw.synthesis import NETLIST, Synthesis, run_yosys, synthesise

# One of each thing that is easy to miscount.
SAMPLER = """
module top(input aclk, aclk2x, input signed [7:0] a, b, c, d, input [11:0] x, y,
           output reg signed [23:0] sum, output reg signed [15:0] lone, output reg [71:0] word,
           output reg [2:0] looked_up, output late, output reg parity);
  reg signed [23:0] first;
  (* ram_style = "STYLE" *) reg [71:0] big [0:4095];
  reg [2:0] little [0:63];
  reg [9:0] line, crossing;
  always @(posedge aclk) begin
    first <= a * b;
    sum <= first + c * d;
    lone <= a * d;
    if (a[0]) big[x] <= {9{b}}; else word <= big[y];
    little[x[5:0]] <= a;
    looked_up <= little[y[5:0]];
    line <= {line, a[1]};
  end
  always @(posedge aclk2x) crossing <= x;
  always @(posedge aclk) parity <= ^crossing;
  assign late = line[9];
endmodule
"""

BENCH = """
module bench;
  reg clk = 0, fast_clk = 0;
  reg [{inputs}:0] i = 0;
  wire [{outputs}:0] rtl_o, netlist_o;
  reg [{outputs}:0] earlier = 0;
  integer wrong = 0, changed = 0, bit_;
  rtl rtl({rtl});
  netlist netlist({netlist});
  initial begin
    for (integer cycle = 0; cycle < {cycles}; cycle++) begin
      #1 {{clk, fast_clk}} = 2'b11;
      #1 fast_clk = 0;
      // Random bytes, then the extremes 0x80 and 0x7f, which fill and overflow the lanes.
      for (bit_ = 0; bit_ <= {inputs}; bit_ += 8)
        i[bit_ +: 8] = cycle % 64 < 40 ? $urandom : $urandom % 8 ? 8'h80 : 8'h7f;
      #1 {{clk, fast_clk}} = 2'b01;
      #1 fast_clk = 0;
      if (cycle >= {settled}) wrong += rtl_o != netlist_o;
      if (cycle >= {settled}) changed += netlist_o != earlier;
      earlier = netlist_o;
    end
    $display("wrong %0d changed %0d", wrong, changed);
    $finish;
  end
endmodule
"""


def sampler(family, style, folder):
    (folder / "top.v").write_text(SAMPLER.replace("STYLE", style))
    return synthesise([folder / "top.v"], "top", family)


def test_counts_and_times_an_xc7_netlist(tmp_path):
    result = sampler("zynq", "block", tmp_path)
    used = result.resources
    assert (used["memory_lut"], used["shift_lut"], used["bram36"], used["uram"]) == (4, 1, 8, 0)
    assert used["lut"] == 5 + sum(count for cell, count in result.cells.items() if cell[:3] in ("LUT", "INV"))
    assert (used["dsp"], result.cascaded_dsps) == (3, 2)

    logic = timing.analyse(result)
    assert logic.fast_levels >= 2  # a parity of ten bits, on the way out of the fast domain
    assert 2 < logic.delay_ns < 6  # a multiplier


def test_fan_out_counts_the_pins_of_a_net_that_reaches_the_fast_domain_through_logic(tmp_path):
    (tmp_path / "top.v").write_text(
        "module top(input aclk, aclk2x, s, t, input [49:0] a, b,"
        " output reg [39:0] fast, output reg [49:0] slow);"
        " always @(posedge aclk2x) fast <= s ? a : b; always @(posedge aclk) slow <= t ? a : b; endmodule"
    )
    assert timing.fan_out(synthesise([tmp_path / "top.v"], "top", "zynq")) == 40


def test_ultrascale_has_ultra_ram_and_cascades(tmp_path):
    result = sampler("zynq-ultrascale", "ultra", tmp_path)
    assert (result.resources["uram"], result.resources["bram36"], result.cascaded_dsps) == (1, 0, 2)


def test_a_modules_share_counts_all_that_is_inside_it(tmp_path):
    (tmp_path / "top.v").write_text(
        "module one(input c, x, y, output reg o); always @(posedge c) o <= x ^ y; endmodule "
        "module two(input c, x, y, output o); wire t; one a(c, x, y, t), b(c, t, y, o); endmodule "
        "module top(input c, x, y, output o); wire t; two a(c, x, y, t); one b(c, t, x, o); endmodule"
    )
    result = synthesise([tmp_path / "top.v"], "top", "zynq")
    assert [result.resources_of(name)["ff"] for name in ("one", "two", "top")] == [1, 2, 3]
    assert result.resources_of("top") == result.resources


def test_an_unknown_cell_is_not_taken_as_free(tmp_path):
    with pytest.raises(UnhazeError, match="LDCE"):
        _ = Synthesis(tmp_path, {"LUT2": 1, "LDCE": 1}, 0).resources


def test_the_arrays_netlist_equals_its_rtl(tmp_path):
    """With Yosys's own model of the DSP48E1, in both clock domains."""
    core = load_board("pynq-z2").core
    array = MultiplierArray(core.pixels, core.double_clock, core.winograd)
    for name in ("rtl", "netlist"):
        (tmp_path / f"{name}.v").write_text(verilog.convert(array, name))
    result = synthesise([tmp_path / "netlist.v"], "netlist", "zynq")
    assert result.resources["dsp"] == result.cascaded_dsps == LANES * LANES * core.pixels // 2
    logic = timing.analyse(result, "fast_clk")
    assert logic.fast_levels == 1 and 20 < logic.fan_out <= FAN_OUT

    (tmp_path / NETLIST).symlink_to(result.folder / NETLIST)
    run_yosys([f"read_rtlil {NETLIST}", "splitnets", "write_verilog -noattr netlist.v"], tmp_path)
    widths, pins = {In: 0, Out: 0}, [".clk(clk)", ".fast_clk(fast_clk)", ".rst(1'b0)", ".fast_rst(1'b0)"]
    for path, member, port in array.signature.flatten(array):
        bits = len(Value.cast(port))
        vector = "i" if member.flow == In else "SIDE_o"
        pins.append(f".{'__'.join(map(str, path))}({vector}[{widths[member.flow]} +: {bits}])")
        widths[member.flow] += bits + (-bits % 8 if member.flow == In else 0)
    cycles, settled = 400, 2 * array.delay
    sides = {name: ", ".join(pins).replace("SIDE", name) for name in ("rtl", "netlist")}
    sizes = {"inputs": widths[In] - 1, "outputs": widths[Out] - 1, "cycles": cycles, "settled": settled}
    (tmp_path / "bench.sv").write_text(BENCH.format(**sides, **sizes))

    models = tools.prefix() / "share" / "yosys" / "xilinx" / "cells_sim.v"
    flags = ["--binary", "-Wno-fatal", "-Wno-lint", "-Wno-style", "--top-module", "bench"]
    flags += ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", "--output-split", "0"]
    for command in (
        ["verilator", *flags, "bench.sv", "rtl.v", "netlist.v", "-v", models],
        ["obj_dir/Vbench"],
    ):
        run = subprocess.run(command, cwd=tmp_path, env=tools.environment(), capture_output=True, text=True)
        assert run.returncode == 0, run.stderr[-2000:]
    wrong, changed = map(int, re.findall(r"wrong (\d+) changed (\d+)", run.stdout)[0])
    assert (wrong, changed) == (0, cycles - settled)
