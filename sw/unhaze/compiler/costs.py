"""What single instructions cost. The planner and the cycle model both go by these."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..program import isa
from ..program.isa import Opcode
from ..program.target import Target
from .operations import Batch

CONVOLVE_CYCLES = 44  # to fill and empty the array's pipeline
PASS_CYCLES = 4  # to read a header
TRANSFER_CYCLES = 19  # beside the memory's latency
RUN_CYCLES = 2  # on the address channel
BORROW_CYCLES = 9  # between a store's reads of the scratchpad
QUOTIENT_CYCLES = 17


class Traffic(NamedTuple):
    cycles: Any  # with the DRAM to itself, latency aside
    dram_bytes: Any


class Cost(NamedTuple):
    cycles: float  # with the DRAM to itself
    dram_bytes: float = 0
    borrows: int = 0  # reads of the scratchpad, for a store
    writes: float = 0  # to the scratchpad: a CONVOLVE's words, or a load's pieces
    yields: float = 0  # as in `Batch`


def piece_bytes(pixel_bytes: int, target: Target) -> int:
    """Thin pixels move one at a time."""
    return (
        pixel_bytes * isa.words_per_cycle(target.core.bus_bytes) if pixel_bytes == isa.LANES else pixel_bytes
    )


def traffic(target: Target, runs: Any, run_bytes: Any, piece: int, aligned: Any) -> Traffic:
    """For runs of equal length. One that is not `aligned` is taken to start anywhere."""
    core, memory = target.core, target.memory

    def touched(size: int, starts_on_one: Any) -> Any:
        return np.where(starts_on_one, np.ceil(run_bytes / size), (run_bytes - 1) / size + 1)

    bursts = touched(core.bus_bytes * core.burst_beats, False)
    beats = touched(core.bus_bytes, aligned)
    on_port = np.maximum(beats, np.ceil(run_bytes / piece)) + memory.burst_cycles * bursts
    in_flight = (memory.latency * bursts + beats) / memory.outstanding
    cycles = np.maximum(np.maximum(on_port, in_flight), RUN_CYCLES + 2 * bursts)
    return Traffic(runs * cycles, runs * touched(memory.block_bytes, aligned) * memory.block_bytes)


@cache
def weight_row(target: Target) -> Traffic:
    """Of one row among many."""
    core = target.core
    many = traffic(target, 1, core.weight_rows * isa.weight_row_bytes(core.bus_bytes), core.bus_bytes, True)
    return Traffic(*(float(value) / core.weight_rows for value in many))


def convolve(batch: Batch, blocks: int) -> Cost:
    cycles = CONVOLVE_CYCLES + len(batch.passes) * PASS_CYCLES + blocks * batch.block_cycles
    return Cost(cycles, writes=blocks * batch.block_words, yields=batch.yields)


def transfer(
    target: Target, opcode: Opcode, runs: int, columns: int, run_bytes: int, piece: int, aligned: bool
) -> Cost:
    borrows = (
        runs * isa.ceil_div(columns, target.core.banks) if opcode in (Opcode.STORE, Opcode.REDUCE) else 0
    )
    if opcode == Opcode.REDUCE:
        return Cost(TRANSFER_CYCLES + max(runs * columns, borrows * BORROW_CYCLES), 0, borrows)
    cycles, dram_bytes = map(float, traffic(target, runs, run_bytes, piece, aligned))
    cycles = max(cycles, borrows * BORROW_CYCLES)
    if opcode == Opcode.RESOLVE:
        cycles = columns * piece * QUOTIENT_CYCLES
    if opcode == Opcode.TRANSPOSE:
        cycles = max(cycles, runs * isa.ceil_div(run_bytes, piece * isa.LANES) * (isa.LANES + 1))
    writes = 0 if opcode == Opcode.LOAD_WEIGHTS else runs * run_bytes / piece
    return Cost(latency(target) + cycles, dram_bytes, borrows, writes)


def latency(target: Target) -> int:
    return TRANSFER_CYCLES + target.memory.latency
