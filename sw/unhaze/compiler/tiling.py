"""Chooses a group's tile size, by estimating the cycles of every candidate at once.

Small tiles repeat their margins and pay each instruction's fixed cost more often. Large ones do not fit,
or leave the engines too little to overlap. The engines run side by side, so a group takes about

    max(compute, transfers) + EXPOSED_TRAFFIC · min(compute, transfers) + ends

where `transfers` is the slowest of loads, stores, weights and the DRAM that they share, and `ends` are the
first tile's load and the last one's store, which nothing hides. A tile that fills the scratchpad hides none
of its loads and stores, yet can be the best where weights are many, since each tile brings them all again.
`cycle_model` later plays the real schedule.
"""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from ..program import isa
from ..program.target import Target
from . import costs
from .fusion import Group
from .operations import Convolution
from .scratchpad import Scratchpad
from .stretching import Stretch
from .tile_sizes import TileSizes

EXPOSED_TRAFFIC = 0.15  # since engines never overlap perfectly
EXPOSED_TILE = 0.4  # of the `ends`, where there are three tiles or more


@dataclass(frozen=True)
class Tiling:
    group: Group
    units: tuple[int, int]  # of a tile
    cycles: float
    two_ports: bool  # the load engine brings half of the weights
    storing: float  # the share of a tile's time for which the one before it is still being stored


def best_tiling(group: Group, target: Target) -> Tiling | None:
    """None if no tile fits the scratchpad."""
    candidates = _Candidates(group, target)
    if not (fits := candidates.fit()).any():
        return None
    cycles = np.where(fits, candidates.cycles(), np.inf)
    ports, row, column = np.unravel_index(cycles.argmin(), cycles.shape)
    units = int(candidates.sizes.heights[row, 0]), int(candidates.sizes.widths[0, column])
    least = float(cycles[ports, row, column])
    storing = np.broadcast_to(candidates.late_store, fits.shape)[row, column] / least
    return Tiling(group, units, least, bool(ports), float(storing))


class _Candidates:
    """The group in each of its `TileSizes`."""

    def __init__(self, group: Group, target: Target) -> None:
        self.group, self.target = group, target
        self.sizes = sizes = TileSizes(group.units)
        self.tiles = sizes.tiles
        self.scratchpad = Scratchpad(group, sizes.heights, sizes.widths, target.core.scratchpad_words)
        self.latency = costs.latency(target) * self.tiles  # of one transfer in each tile
        self.load, self.store, self.late_store, self.tensor_bytes = self._tensor_traffic()

    def fit(self) -> np.ndarray:
        scratchpad, sides = self.scratchpad, (self.sizes.heights, self.sizes.widths)
        fits = scratchpad.size <= self.target.core.scratchpad_words
        for tensor in self.group.loaded:
            if (axis := tensor.channel_axis) is not None:  # transposed: its channels come nine at a time
                channels = sides[axis] * self.group.extents[tensor][axis].scale
                fits = fits & (scratchpad.single[axis] | (channels % isa.LANES == 0))
        for one in self.group.work:
            if isinstance(one, Stretch) and one.axis:  # one CONVOLVE counts the rows of all its planes
                rows = scratchpad.words[one.anchor] // scratchpad.pitch[one.anchor]
                fits = fits & (rows <= isa.CONVOLVE.largest("rows"))
        return fits

    def cycles(self) -> list[np.ndarray]:
        """With the weights coming through one port and then, if the core has them, through two."""
        group, tiles, core, memory = self.group, self.tiles, self.target.core, self.target.memory
        load, store, crowded = self.load, self.late_store, self.scratchpad.crowded
        tensors = np.maximum(np.where(crowded, load + store, load), self.store)
        ends = (load + store) / tiles
        # With no room for a second, the array waits for each tile's store and the next one's load.
        between = np.where(self.scratchpad.shares_ends, load + store, np.maximum(load, store))
        tensor_dram = self.tensor_bytes / memory.bytes_per_cycle
        between = np.maximum(between, tensor_dram * (load + store) / (load + self.store)) * (1 - 1 / tiles)

        # Weights that fit their memory are loaded once, and others again for each tile.
        rows, row = {one: one.weight_rows for one in group.work}, costs.weight_row(self.target)
        resident = sum(rows.values()) <= core.weight_rows
        repeats = {one: 1 if resident else self._sweeps(one) for one in group.work}
        brought = sum(repeats[one] * count for one, count in rows.items())
        dram = tensor_dram + brought * row.dram_bytes / memory.bytes_per_cycle
        # A layer cannot outrun its own weights, but for the few that came beforehand.
        early = core.weight_rows / max(len(rows), 1) / 3
        late = {one: repeats[one] * max(count - early, 0) for one, count in rows.items()}
        work = {one: self._work_cycles(one) for one in group.work}
        beside = self._beside_cycles(work)

        def through(ports: int) -> np.ndarray:
            each_row = max(row.cycles / ports, row.dram_bytes / memory.bytes_per_cycle)
            compute = beside + sum(np.maximum(work[one], each_row * late[one]) for one in work)
            weights = each_row * brought + (ports - 1) * load / ports
            exposed = EXPOSED_TRAFFIC * np.minimum(compute, np.maximum(tensors, dram))
            busiest = np.maximum(np.maximum(compute, weights), dram) + exposed
            # Tables and weights take turns with the loads on their port, unless those must wait for a store.
            shared = load if group.tables > 1 else (ports - 1) * np.minimum(weights, load)
            queued = crowded * shared * np.minimum((load + store) / busiest, 1)
            overlapped = np.maximum(busiest, tensors + exposed) + ends * np.where(tiles > 2, EXPOSED_TILE, 1)
            return np.where(self.scratchpad.advance > 0, overlapped + queued, busiest + between + ends)

        return [through(ports) for ports in range(1, 2 + core.second_weight_port)]

    def _tensor_traffic(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Cycles of loads, of stores, and of the stores that are left when a tile is made. Then all bytes."""
        group, traffic = self.group, partial(self.sizes.traffic, target=self.target)
        loads = [traffic(tensor, group.extents[tensor]) for tensor in group.loaded if not tensor.broadcast]
        stores = {tensor: traffic(tensor, group.own(tensor)) for tensor in group.stored}
        reduced_words = sum(
            one.source.layout.bytes / one.source.layout.pixel_bytes for one in group.reductions
        )
        load = sum(part.cycles for part in loads) + self.latency * len(group.loaded)
        store = sum(part.cycles for part in stores.values()) + self.latency * len(stores) + reduced_words
        early = sum(stores[one.output].cycles * (1 - 1 / len(one.slices)) for one in group.sliced)
        dram_bytes = sum(part.dram_bytes for part in (*loads, *stores.values()))
        return load, store, store - early, np.asarray(dram_bytes)

    def _sweeps(self, convolution: Convolution) -> np.ndarray:
        """How many times it goes through all of its batches."""
        if not isinstance(convolution, Stretch):
            return self.tiles
        return self.sizes.down if convolution.axis else self.sizes.across

    def _stretch_cycles(self, stretch: Stretch) -> np.ndarray:
        """Each row or column has its own CONVOLVE, and perhaps waits for its own few weights."""
        down, across = self.sizes.blocks(self.group.work[stretch], width=stretch.block)
        strokes = (down, across)[stretch.axis] * self._sweeps(stretch)
        batch = stretch.batches[len(stretch.batches) // 2]
        weights = costs.latency(self.target) + batch.weight_rows * costs.weight_row(self.target).cycles
        working = strokes * costs.convolve(batch, blocks=0).cycles + down * across * batch.block_cycles
        return np.maximum(working, strokes * weights)

    def _work_cycles(self, convolution: Convolution) -> np.ndarray:
        if isinstance(convolution, Stretch):
            return self._stretch_cycles(convolution)
        extents, tiles, block = self.group.work[convolution], self.tiles, convolution.block
        cycles, walk = np.zeros(tiles.shape), attrgetter("rows_together", "apart", "can_wrap", "can_run")
        for _, alike in groupby(convolution.batches, walk):
            batch, *others = alike
            apart, wraps = batch.apart or 1, self.scratchpad.wraps(convolution, batch)
            down, across = self.sizes.blocks(extents, batch.rows_together, block, apart)
            strokes = np.where(wraps & (apart > 1), down / apart, tiles * apart)
            # Blocks that run on into the next row waste only half a block a stroke, on average.
            blocks = np.where(wraps, down * extents[1].size / block + strokes / 2, down * across)
            if batch.can_run:
                pitch = self.scratchpad.pitch[convolution.output]
                blocks = np.minimum(blocks, down * self.sizes.across * pitch / block + tiles / 2)
            cycles = cycles + blocks * sum(each.block_cycles for each in (batch, *others))
            cycles = cycles + strokes * sum(costs.convolve(each, 0).cycles for each in (batch, *others))
        return cycles

    def _beside_cycles(self, work: dict[Convolution, np.ndarray]) -> np.ndarray:
        """What the array loses to the other engines."""
        group, tiles = self.group, self.tiles
        cycles = np.zeros(tiles.shape)
        # A store runs beside whichever layers come next, so it meets each for its share of the time.
        yielding = sum(work[one] * one.batches[0].yields for one in work)
        yields = yielding / np.maximum(sum(work.values()), 1)
        for tensor in group.leaving:  # a store's reads can take the scratchpad from the array
            down, reads = self.sizes.blocks(group.own(tensor), width=self.target.core.banks)
            cycles = cycles + down * (reads * tensor.layout.planes * yields)
        if (tables := group.tables) > 1:  # the array waits for each
            cycles = cycles + tables * (self.latency + tiles * isa.TABLE_ENTRIES * 2)
        return cycles
