import random

import pytest
from amaranth import Module, Signal, signed
from amaranth.sim import Simulator

from unhaze_hw.ecp5 import Ecp5
from unhaze_hw.parts import delayed, multiplied


@pytest.mark.parametrize("products", [0, 100], ids=["top in LUTs", "two multipliers"])
def test_a_product_in_parts_is_the_product(products, monkeypatch):
    """Yosys has no model of MULT18X18D, so its definition stands in."""
    monkeypatch.setattr(Ecp5, "_multiplier", staticmethod(lambda m, a, b: delayed(m, a) * delayed(m, b)))
    m, platform, left, right = Module(), Ecp5(), Signal(signed(25)), Signal(signed(9))
    platform.products = products
    parts, whole = (multiplied(m, each, left, right) for each in (platform, None))
    generator = random.Random(0)

    async def bench(context):
        for _ in range(300):
            for port in (left, right):
                bound = 1 << len(port) - 1
                context.set(port, generator.choice([-bound, bound - 1, generator.randrange(-bound, bound)]))
            await context.tick()
            assert context.get(parts) == context.get(whole)

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
