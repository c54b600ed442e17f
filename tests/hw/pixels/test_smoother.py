import numpy as np
import pytest
from amaranth.sim import Simulator

from unhaze.smoothing import smoothed
from unhaze_hw.pixels.smoother import Smoother


@pytest.mark.parametrize("spread", [30, 600, 32_768])
def test_the_smoother_is_exact_within_and_beyond_its_bounds(spread):
    random = np.random.default_rng(spread)
    previous, new = random.integers(-spread, spread, (2, 1, 40, 6))
    means, changing = random.integers(0, 256, (1, 40, 3)), random.random((1, 40)) < 0.5
    smoother, results = Smoother(), []

    async def bench(context):
        context.set(smoother.valid, 1)
        context.set(smoother.smooth, 1)
        for index in range(new.size + Smoother.delay):
            results.append(context.get(smoother.o))
            point, channel = divmod(index % new.size, 6)
            context.set(smoother.previous, int(previous[0, point, channel]))
            context.set(smoother.new, int(new[0, point, channel]))
            context.set(smoother.is_gain, channel < 3)
            context.set(smoother.mean, int(means[0, point, channel % 3]))
            context.set(smoother.changing, bool(changing[0, point]))
            await context.tick()

    simulator = Simulator(smoother)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert results[Smoother.delay :] == smoothed(previous, new, means, changing).ravel().tolist()
