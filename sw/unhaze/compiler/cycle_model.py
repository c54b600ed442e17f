"""Predicts a schedule's cycles by playing its four chains against one DRAM."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from .. import isa
from ..isa import Engine, Opcode
from ..target import Target
from . import costs
from .assembler import Instruction
from .operations import Convolution
from .schedule import Schedule

START_CYCLES = 250  # to fetch the first instructions, and to settle after the last


@dataclass
class Layer:
    """`cycles` runs from the end of the array's previous work to the end of this layer's."""

    name: str
    macs: int = 0
    cycles: float = 0
    array_cycles: int = 0  # the part in which the array is at work
    dram_bytes: float = 0


class Cost(NamedTuple):
    delay: float  # that nothing else lengthens
    cycles: float
    dram_bytes: float = 0
    borrows: int = 0  # cycles taken from the array


def predict(schedule: Schedule) -> list[Layer]:
    """Transfers under way together slow down alike when they ask for more than the DRAM gives."""
    target, chains = schedule.target, schedule.assembler.chains
    layers = {one.output.name: Layer(one.output.name) for one in schedule.lowered.operations}
    for one in schedule.lowered.operations:
        layers[one.output.name].macs += one.macs if isinstance(one, Convolution) else 0

    done = [0] * len(Engine)
    running: dict[int, Cost] = {}
    left = [0.0] * len(Engine)
    unclaimed = float(START_CYCLES)
    while True:
        for engine, chain in enumerate(chains):
            if engine not in running and done[engine] < len(chain):
                instruction = chain[done[engine]]
                if all(count >= after for count, after in zip(done, instruction.after, strict=True)):
                    running[engine] = cost = _cost(instruction, target)
                    left[engine] = cost.delay + cost.cycles
                    layers[instruction.layer].dram_bytes += cost.dram_bytes + isa.INSTRUCTION_BYTES
        if not running:
            break
        demand = sum(cost.dram_bytes / (cost.delay + cost.cycles) for cost in running.values())
        share = min(1.0, target.memory.bytes_per_cycle / demand) if demand else 1.0
        speeds = {engine: share if cost.dram_bytes else 1.0 for engine, cost in running.items()}
        if Engine.COMPUTE in running and (store := running.get(Engine.STORE)):
            speeds[Engine.COMPUTE] -= speeds[Engine.STORE] * store.borrows / (store.delay + store.cycles)
        elapsed, first = min((left[engine] / speed, engine) for engine, speed in speeds.items())
        for engine, speed in speeds.items():
            left[engine] -= elapsed * speed
        unclaimed += elapsed
        if first == Engine.COMPUTE:
            instruction = chains[first][done[first]]
            layers[instruction.layer].array_cycles += instruction.cycles
            layers[instruction.layer].cycles += unclaimed
            unclaimed = 0
        done[first] += 1
        del running[first]
    layers[schedule.lowered.output.name].cycles += unclaimed
    return list(layers.values())


def _cost(instruction: Instruction, target: Target) -> Cost:
    fields, opcode = instruction.fields, instruction.opcode
    if opcode == Opcode.CONVOLVE:
        return Cost(0, instruction.cycles)
    runs = fields["rows"] * fields["planes"]
    borrows = (
        runs * isa.ceil_div(fields["columns"], target.core.banks)
        if opcode in (Opcode.STORE, Opcode.REDUCE)
        else 0
    )
    if opcode == Opcode.REDUCE:
        return Cost(
            costs.TRANSFER_CYCLES, max(runs * fields["columns"], borrows * costs.BORROW_CYCLES), 0, borrows
        )
    aligned = fields["address"] % target.memory.block_bytes == 0
    cycles, dram_bytes = _run(target, fields["run_bytes"], fields["piece_bytes"], aligned)
    cycles = max(runs * cycles, borrows * costs.BORROW_CYCLES)
    if opcode == Opcode.RESOLVE:
        cycles = fields["columns"] * fields["piece_bytes"] * costs.QUOTIENT_CYCLES
    if opcode == Opcode.TRANSPOSE:
        cycles = max(
            cycles,
            runs * isa.ceil_div(fields["run_bytes"], fields["piece_bytes"] * isa.LANES) * (isa.LANES + 1),
        )
    return Cost(costs.latency(target), cycles, runs * dram_bytes, borrows)


@lru_cache(maxsize=4096)
def _run(target: Target, run_bytes: int, piece: int, aligned: bool) -> tuple[float, float]:
    cycles, dram_bytes = costs.traffic(target, 1, run_bytes, piece, aligned)
    return float(cycles), float(dram_bytes)
