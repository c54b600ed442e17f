from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unhaze_hw import verilog
from unhaze_hw.parts import kept
from unhaze_hw.synthesis import synthesise


class Copies(wiring.Component):
    a: In(4)
    b: In(4)
    o: Out(4).array(3)
    narrow: Out(3)

    def elaborate(self, platform):
        m = Module()
        sources = self.a, self.a, self.a ^ self.b, self.b[:3]
        m.d.comb += [
            port.eq(kept(m, source)) for port, source in zip([*self.o, self.narrow], sources, strict=True)
        ]
        return m


def test_alike_modules_are_written_once_and_counted_each_time(tmp_path):
    text = verilog.convert(Copies(), "top")
    assert text.count("endmodule") == 4  # the top, a plain copy, one with logic, and a narrow one
    (tmp_path / "top.v").write_text(text)
    assert synthesise([tmp_path / "top.v"], "top", "zynq").resources["ff"] == 15
