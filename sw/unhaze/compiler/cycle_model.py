"""Predicts a schedule's cycles by playing its four chains against one DRAM."""

from dataclasses import dataclass
from operator import ge

from ..program import isa
from ..program.isa import Engine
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


def predict(schedule: Schedule) -> list[Layer]:
    """Transfers under way together slow down alike when they ask for more than the DRAM gives."""
    supply, chains = schedule.target.memory.bytes_per_cycle, schedule.assembler.chains
    layers = {one.output.name: Layer(one.output.name) for one in schedule.lowered.operations}
    for one in schedule.lowered.operations:
        layers[one.output.name].macs += one.macs if isinstance(one, Convolution) else 0

    load, compute, store = int(Engine.LOAD), int(Engine.COMPUTE), int(Engine.STORE)
    banks = schedule.target.core.banks
    writing = [0.0] * len(Engine)
    done, demands = [0] * len(Engine), [0.0] * len(Engine)  # in bytes a cycle
    left: dict[int, float] = {}  # for each engine at work, its cycles at full speed
    borrowing, yielding, unclaimed = 0.0, 0.0, float(START_CYCLES)
    while True:
        for engine, chain in enumerate(chains):
            if engine not in left and done[engine] < len(chain):
                instruction = chain[done[engine]]
                if all(map(ge, done, instruction.after)):
                    cycles, dram_bytes, borrows, writes, yields = instruction.cost
                    writing[engine] = writes / cycles
                    left[engine], demands[engine] = cycles, dram_bytes / cycles
                    borrowing = borrows / cycles if engine == store else borrowing
                    yielding = yields if engine == compute else yielding
                    layers[instruction.layer].dram_bytes += dram_bytes + isa.INSTRUCTION_BYTES
        if not left:
            break
        share = supply / max(supply, sum(demands))
        speeds = [share if demand else 1.0 for demand in demands]
        speeds[compute] -= speeds[store] * borrowing * yielding if store in left else 0
        if compute in left and load in left and writing[load]:  # a load waits while its bank is taken
            speeds[load] = min(speeds[load], (1 - writing[compute] / banks) / writing[load])
        elapsed, first = min([(cycles / speeds[engine], engine) for engine, cycles in left.items()])
        del left[first]
        for engine in left:
            left[engine] -= elapsed * speeds[engine]
        unclaimed += elapsed
        if first == compute:
            instruction = chains[first][done[first]]
            layer = layers[instruction.layer]
            layer.array_cycles += round(instruction.cost.cycles)
            layer.cycles, unclaimed = layer.cycles + unclaimed, 0
        done[first], demands[first] = done[first] + 1, 0
    layers[schedule.lowered.operations[-1].output.name].cycles += unclaimed
    return list(layers.values())
