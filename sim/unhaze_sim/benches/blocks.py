"""The core's blocks, each against its own definition. They share one design, which spares builds."""

import logging
import random
from fractions import Fraction
from itertools import product
from typing import Any

import cocotb
import numpy as np
from amaranth import ClockDomain, Module, Shape
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, Timer
from cocotbext.axi import AxiBus, AxiRam

from unhaze.compiler.weight_rows import packed
from unhaze.compiler.winograd import within_limits
from unhaze.program import isa
from unhaze.registers import LENGTH_GRAIN
from unhaze_hw import axi
from unhaze_hw.bursts import BLOCK
from unhaze_hw.core.array import TWO_SUMS, MultiplierArray
from unhaze_hw.core.gate import PRODUCT_BITS, Gate
from unhaze_hw.core.reducer import Divider
from unhaze_hw.core.requantiser import Requantiser
from unhaze_hw.dma import BlockReader, BlockWriter

from .stalls import stall

BUS_BYTES, PIECE_BYTES, PIXELS = 8, 9, 2
ARRAY = MultiplierArray(PIXELS, double_clock=True, winograd=True)  # for its delays


class Blocks(wiring.Component):
    """Every port of every block is a pin, such as `array_sums_0_17`. The two DMAs share `m_axi`."""

    def __init__(self) -> None:
        self.blocks: dict[str, Any] = {
            "array": MultiplierArray(PIXELS, double_clock=True, winograd=True),
            "gate": Gate(PIXELS, double_clock=True),
            "lane": Requantiser(),
            "divider": Divider(),
            "reader": BlockReader(BUS_BYTES, 16, PIECE_BYTES),
            "writer": BlockWriter(BUS_BYTES, 16, PIECE_BYTES),
        }
        self.ports = {
            "_".join(map(str, (name, *path))): (member, port)
            for name, block in self.blocks.items()
            for path, member, port in block.signature.flatten(block)
            if path[0] != "axi"
        }
        members = {name: member.flow(Shape.cast(member.shape)) for name, (member, _) in self.ports.items()}
        for port in (axi.read_port, axi.write_port):
            members |= axi.pins("m_axi", port(BUS_BYTES), BUS_BYTES)
        super().__init__(members | {"clk2x": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.fast = fast = ClockDomain(reset_less=True)
        m.d.comb += fast.clk.eq(self.clk2x)
        for name, block in self.blocks.items():
            m.submodules[name] = block
        for name, (member, port) in self.ports.items():
            pin = getattr(self, name)
            m.d.comb += pin.eq(port) if member.flow == Out else port.eq(pin)
        for name in ("reader", "writer"):
            axi.wire_pins(m, self, "m_axi", self.blocks[name].axi, BUS_BYTES)
        return m


async def _start(dut: Any) -> np.random.Generator:
    """Pins are set and read at falling edges from here on."""
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
    Clock(dut.clk, 8, "ns", impl="gpi").start()
    Clock(dut.clk2x, 4, "ns", impl="gpi").start()
    dut.rst.value = 1
    await ClockCycles(dut.clk, 4, FallingEdge)
    dut.rst.value = 0
    await ClockCycles(dut.clk, 4, FallingEdge)
    return np.random.default_rng(random.getrandbits(32))


def _word(values: np.ndarray) -> int:
    return int.from_bytes(values.astype(np.uint8).tobytes(), "little")


async def _array_sums(
    dut: Any, windows: np.ndarray, weights: np.ndarray, modes: np.ndarray, roles: np.ndarray
) -> np.ndarray:
    """By step, pixel and output."""
    steps, sums = len(windows), np.zeros((len(windows), PIXELS, isa.OUTPUTS), np.int64)
    for cycle in range(steps + ARRAY.delay):
        # The fast domain samples the weights at the fabric's falling edge, so they must change before it.
        await RisingEdge(dut.clk)
        await Timer(1, "ns")
        if cycle < steps:
            dut.array_inputs.value, dut.array_role.value = int(modes[cycle]), int(roles[cycle])
            for pixel, word in enumerate(windows[cycle]):
                dut[f"array_window_{pixel}"].value = _word(word)
        for lane in range(isa.LANES):
            row = weights[(cycle - ARRAY.weight_delay(lane)) % steps, lane]
            dut[f"array_weights_{lane}"].value = _word(packed(row[: isa.LANES], row[isa.LANES :]))
        for pixel, output in product(range(PIXELS), range(isa.LANES * (cycle >= ARRAY.delay))):
            two = TWO_SUMS.from_bits(int(dut[f"array_sums_{pixel}_{output}"].value))
            sums[cycle - ARRAY.delay, pixel, output :: isa.LANES] = two.low, two.high + (two.low < 0)
    return sums


def _spread(noise: np.random.Generator, sizes: list[int], steps: int) -> np.ndarray:
    """Weights of these magnitudes for each output, now and then all of one sign."""
    signs = noise.choice([-1, 1], (steps, isa.LANES, isa.OUTPUTS))
    signs[::10], signs[5::10] = 1, -1
    return signs * noise.permuted(np.broadcast_to(np.array(sizes)[:, None], signs.shape), axis=1)


@cocotb.test()
async def array_keeps_its_two_products_apart(dut: Any) -> None:
    """With the largest activations, and weights whose magnitudes sum to the very limit."""
    noise, steps, sizes = await _start(dut), 200, [127, 127, 127, 120, 5, 2, 2, 1, 0]
    assert sum(sizes) == isa.LANE_LIMIT
    windows = noise.choice([-128, -128, 127, -1, 0, 77], (steps, PIXELS + 2, isa.LANES))
    windows[::5] = -128
    weights, modes = _spread(noise, sizes, steps), noise.integers(len(isa.Inputs), size=steps)
    sums = await _array_sums(dut, windows, weights, modes, 0 * modes)
    for step, pixel, output in np.ndindex(sums.shape):
        near = windows[step, pixel : pixel + 3]
        depthwise = np.concatenate([near[:, output % isa.LANES], near[0, 3:]])
        inputs = (near[0], depthwise, near[:, :3].ravel(), near[:, 3:6].ravel())[modes[step]]
        assert sums[step, pixel, output] == inputs @ weights[step, :, output]


@cocotb.test()
async def array_makes_two_rows_in_four_steps(dut: Any) -> None:
    """At Winograd's limits, where the middle steps' own sums overflow their lanes."""
    noise, runs, outer = await _start(dut), 40, [29] * 8 + [25]
    assert sum(outer) == isa.DIFFERENCE_LIMIT
    top, middle = _spread(noise, outer, runs), _spread(noise, [127, 127, 127, 120, 5, 2, 2, 1, 0], runs)
    bottom, rows = -top, noise.choice([-128, 127], (4, runs, PIXELS + 2, isa.LANES))
    rows[:, ::5] = np.array([127, -128, -128, 127])[:, None, None, None]
    middle[1::2], bottom[1::2] = middle[1::2] // 4, noise.integers(-14, 15, top[1::2].shape)
    assert within_limits(top, middle, bottom).all()

    weights = np.stack([bottom, top + middle + bottom, top - middle + bottom, top], 1).reshape(
        -1, *top.shape[1:]
    )
    windows, roles = (
        rows[[3, 1, 2, 0]].swapaxes(0, 1).reshape(4 * runs, -1, isa.LANES),
        np.tile([1, 2, 3, 4], runs),
    )
    sums = await _array_sums(dut, windows, weights, 0 * roles, roles)
    for first, found in enumerate((sums[2::4] + sums[3::4], sums[::4] + sums[1::4])):
        expected = (rows[first : first + 3, :, :PIXELS] @ np.stack([top, middle, bottom])).sum(0)
        assert (found == expected).all()


@cocotb.test()
@cocotb.parametrize(gated=[False, True], is_unsigned=[False, True])
async def gate_keeps_its_two_pixels_apart(dut: Any, gated: bool, is_unsigned: bool) -> None:
    noise, delay, steps = await _start(dut), Gate(PIXELS, double_clock=True).delay, 300
    dut.gate_gated.value, dut.gate_is_unsigned.value = gated, is_unsigned
    bound = 2 ** (24 if gated else 31)
    totals = noise.integers(-bound, bound, (steps, PIXELS))
    totals[::7], totals[1::7] = -bound, bound - 1
    operands = noise.choice([-128, -127, -1, 0, 1, 127], totals.shape)
    biases, factors = noise.integers(2**32, size=steps), noise.integers(-(2**15), 2**15, steps)
    values = operands + 128 * is_unsigned
    expected = totals * values if gated else totals + factors[:, None] * values

    for cycle in range(steps + delay):
        step = cycle % steps
        dut.gate_bias.value, dut.gate_factor.value = int(biases[step]), int(factors[step]) % 2**16
        for pixel in range(PIXELS):
            dut[f"gate_sums_{pixel}"].value = int(totals[step, pixel] - biases[step]) % 2**32
            dut[f"gate_operands_{pixel}"].value = int(operands[step, pixel]) % 256
            if cycle >= delay:
                assert dut[f"gate_o_{pixel}"].value.to_signed() == expected[cycle - delay, pixel]
        await FallingEdge(dut.clk)


@cocotb.test()
@cocotb.parametrize(limits=[(-128, 127), (0, 255), (-32768, 32767)])
async def lane_rounds_ties_to_even_and_clips(dut: Any, limits: tuple[int, int]) -> None:
    await _start(dut)
    dut.lane_low.value, dut.lane_high.value = (limit % 2**16 for limit in limits)
    bound = 2 ** (PRODUCT_BITS - 1)
    cases = []
    for _ in range(1800):
        shift = random.randrange(32)
        # On a tie, beside one, or anywhere; and within the limits, near them, or far outside.
        rest = random.choice([(1 << shift >> 1) + random.choice([-1, 0, 0, 1]), random.getrandbits(shift)])
        whole = random.choice(
            [random.randint(-3, 3), random.choice(limits) - 1, random.randint(-bound, bound)]
        )
        cases.append((((whole << shift) + rest + bound) % (2 * bound) - bound, shift))

    dut.lane_truncates.value = 0
    for cycle in range(len(cases) + Requantiser.DELAY):
        value, shift = cases[cycle % len(cases)]
        dut.lane_i.value = value % (2 * bound)
        # The shift for the other sign is wrong on purpose.
        dut.lane_shift.value, dut.lane_negative_shift.value = (shift, 31 - shift)[:: 1 if value >= 0 else -1]
        if cycle >= Requantiser.DELAY:
            value, shift = cases[cycle - Requantiser.DELAY]
            expected = min(max(round(Fraction(value, 2**shift)), limits[0]), limits[1])
            assert dut.lane_o.value.to_signed() == expected
        await FallingEdge(dut.clk)


@cocotb.test()
async def divider_rounds_ties_to_even(dut: Any) -> None:
    await _start(dut)
    for divisor, halves, nudge in product(
        (1, 2, 6, 12707, 8192 * 8192), (0, 1, 3, 254, 507, 509, 510), (-1, 0, 1)
    ):
        dividend = min(max(divisor * halves // 2 + nudge, 0), 255 * divisor)
        dut.divider_dividend.value, dut.divider_divisor.value, dut.divider_start.value = dividend, divisor, 1
        await FallingEdge(dut.clk)
        dut.divider_start.value = 0
        while not dut.divider_done.value:
            await FallingEdge(dut.clk)
        assert dut.divider_quotient.value == round(Fraction(dividend, divisor))


@cocotb.test(timeout_time=4, timeout_unit="ms")
@cocotb.parametrize(share=[0.0, 0.5])
async def a_block_is_copied_between_any_alignments(dut: Any, share: float) -> None:
    """The reader feeds the writer, and no byte outside the block may change."""
    ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=1 << 16)
    stall(share, ram)
    noise = await _start(dut)
    for length in (1, 7, 8, 9, 10, 27, 127, 128, 129, 400):
        memory = noise.integers(0, 256, 1 << 16, np.uint8)
        ram.write(0, memory.tobytes())
        shape = {"run_bytes": length, "planes": random.randint(1, 3), "rows": random.randint(1, 3)}
        shape |= {"plane_stride": 440, "row_stride": 1400, "piece_bytes": random.choice([1, 3, 8, 9])}
        source, sink = (base - random.randrange(300) for base in (0x2000, 0x8000))
        for name, address in (("reader", source), ("writer", sink)):
            block = {"address": address, "buffer": {"end": len(memory) // LENGTH_GRAIN}, **shape}
            dut[f"{name}_block_payload"].value = BLOCK.const(block).as_bits()
        dut.reader_block_valid.value = dut.writer_block_valid.value = 1
        await FallingEdge(dut.clk)
        dut.reader_block_valid.value = dut.writer_block_valid.value = 0
        while not (dut.reader_idle.value and dut.writer_idle.value):
            moves = bool(dut.reader_o_valid.value and dut.writer_i_ready.value) and random.random() >= share
            dut.reader_o_ready.value = dut.writer_i_valid.value = moves
            dut.writer_i_payload.value = int(dut.reader_o_payload.value) % 2 ** (8 * PIECE_BYTES)
            await FallingEdge(dut.clk)
        dut.reader_o_ready.value = dut.writer_i_valid.value = 0
        for row, plane in product(range(shape["rows"]), range(shape["planes"])):
            offset = row * shape["row_stride"] + plane * shape["plane_stride"]
            memory[sink + offset :][:length] = memory[source + offset :][:length]
        assert ram.read(0, len(memory)) == memory.tobytes()
