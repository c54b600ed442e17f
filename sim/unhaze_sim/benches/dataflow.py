"""The stitched FINN layers, on the frames and maps in the file that CASE names."""

import os
import random
from collections.abc import Iterator
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotb.utils import get_sim_time
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

CASE = np.load(os.environ["CASE"])
FRAMES, MAPS, ESTIMATE = CASE["frames"], CASE["maps"], int(CASE["estimate"])
PERIOD_NS = 4


class Bench:
    def __init__(self, dut: Any) -> None:
        self.dut = dut
        Clock(dut.clk, PERIOD_NS, "ns", impl="gpi").start()
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
        for end in (self.source, self.sink):
            end.log.setLevel("ERROR")

    async def reset(self) -> None:
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 4)
        self.source.clear()
        self.sink.clear()
        self.dut.rst.value = 0

    async def check(self, count: int) -> list[int]:
        """Sends frames back to back. Returns the cycle in which each map ended."""
        began, ends = get_sim_time("ns"), []
        self.source.send_nowait(FRAMES[:count].tobytes())
        for expected in MAPS[:count]:
            found = bytearray()
            while len(found) < expected.size:
                found += (await with_timeout(self.sink.recv(), 20 * ESTIMATE * PERIOD_NS, "ns")).tdata
            np.testing.assert_array_equal(np.frombuffer(found, expected.dtype), expected.ravel())
            ends.append(round(get_sim_time("ns") - began) // PERIOD_NS)
        return ends


def pauses(seed: int, longest: int) -> Iterator[bool]:
    """Mostly short, and now and then long enough to fill or drain every FIFO."""
    generator = random.Random(seed)
    while True:
        yield from [False] * generator.randint(1, 12)
        yield from [True] * (longest if generator.random() < 0.003 else generator.randint(1, 20))


@cocotb.test()
async def keeps_the_estimated_pace(dut: Any) -> None:
    bench = Bench(dut)
    await bench.reset()
    first, *_, before, last = await bench.check(len(FRAMES))
    dut._log.info(
        f"a lone frame takes {first} cycles, and each further {last - before}; FINN says {ESTIMATE}"
    )
    assert ESTIMATE <= last - before <= 1.1 * ESTIMATE
    assert first <= CASE["frame_cycles"]


@cocotb.test()
async def survives_a_reset_in_mid_frame_and_random_stalls(dut: Any) -> None:
    bench = Bench(dut)
    await bench.reset()
    bench.source.send_nowait(FRAMES[-1].tobytes())
    await ClockCycles(dut.clk, ESTIMATE // 3)
    await bench.reset()
    bench.source.set_pause_generator(pauses(1, ESTIMATE // 4))
    bench.sink.set_pause_generator(pauses(2, ESTIMATE // 2))
    await bench.check(2)
