"""The whole accelerator, with flat AXI pins: what a block design instantiates."""

from typing import Any

from amaranth import ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unhaze import isa, registers
from unhaze.target import CoreConfig

from . import axi
from .core import Core
from .core.engines import STALLS
from .register_file import RegisterFile

NAME = "unhaze"


class Accelerator(wiring.Component):
    """`aclk2x` runs at twice `aclk`, with rising edges aligned; a single-clock core has no such pin.

    `aresetn` is synchronous to `aclk`. `irq` is a level.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        read, write = axi.read_port(config.bus_bytes), axi.write_port(config.bus_bytes)
        members = {"aclk": In(1), **({"aclk2x": In(1)} if config.double_clock else {})}
        members |= {"aresetn": In(1), "irq": Out(1)}
        members |= axi.pins("s_axi", axi.lite_port(registers.ADDRESS_BITS).flip())
        for prefix, port in (("m_axi0", read), ("m_axi1", read), ("m_axi2", read), ("m_axi2", write)):
            members |= axi.pins(prefix, port, config.bus_bytes)
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        if self.config.double_clock:
            m.domains.fast = fast = ClockDomain(reset_less=True)
            m.d.comb += fast.clk.eq(self.aclk2x)

        m.submodules.registers = file = RegisterFile()
        m.submodules.core = core = Core(self.config)
        axi.wire_pins(m, self, "s_axi", file.bus)
        for index, port in ((0, core.load), (1, core.weight), (2, core.fetch), (2, core.store)):
            axi.wire_pins(m, self, f"m_axi{index}", port, self.config.bus_bytes)

        m.d.comb += [
            file.id.eq(registers.MAGIC),
            file.configuration.eq(self.config.signature),
            core.start.eq(file.control.start),
            core.stop.eq(file.control.stop),
            *(core.bases[region].eq(getattr(file, region.name.lower())) for region in isa.Region),
            file.status.busy.eq(core.busy | core.done),
            file.status.done.eq(self.irq),
            file.status.fault.eq(core.fault),
        ]
        starts = file.control.start & ~core.busy
        m.d.sync += self.irq.eq(core.done | self.irq & ~file.control.acknowledge & ~starts)

        counted = {f"stall_{engine.name.lower()}": core.stalls[bit] for bit, engine in enumerate(STALLS)}
        for name, counts in {"cycles": core.busy | core.done, **counted}.items():
            count = Signal(32, name=name)
            m.d.comb += getattr(file, name).eq(count)
            m.d.sync += count.eq(count + counts)
            with m.If(starts):
                m.d.sync += count.eq(0)
        return m
