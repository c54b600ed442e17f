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
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

import numpy as np

from ..program import isa
from ..program.target import Target
from . import costs
from .fusion import Extent, Extents, Group
from .operations import Convolution, Tensor
from .scratchpad import Scratchpad
from .stretching import Stretch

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
    units = int(candidates.heights[row, 0]), int(candidates.widths[0, column])
    least = float(cycles[ports, row, column])
    storing = np.broadcast_to(candidates.late_store, fits.shape)[row, column] / least
    return Tiling(group, units, least, bool(ports), float(storing))


class _Candidates:
    """Each array here has a row for each tile height, and a column for each tile width."""

    def __init__(self, group: Group, target: Target) -> None:
        self.group, self.target = group, target
        self.heights, self.widths = _sides(group.units[0])[:, None], _sides(group.units[1])[None, :]
        self.scratchpad = Scratchpad(group, self.heights, self.widths, target.core.scratchpad_words)
        self.tiles_across = _divided_up(group.units[1], self.widths)
        self.tiles = _divided_up(group.units[0], self.heights) * self.tiles_across
        self.latency = costs.latency(target) * self.tiles  # of one transfer in each tile
        self.load, self.store, self.late_store, self.tensor_bytes = self._tensor_traffic()

    def fit(self) -> np.ndarray:
        scratchpad = self.scratchpad
        fits = scratchpad.size <= self.target.core.scratchpad_words
        for tensor in self.group.loaded:
            if (axis := tensor.channel_axis) is not None:  # transposed: its channels come nine at a time
                channels = (self.heights, self.widths)[axis] * self.group.extents[tensor][axis].scale
                fits = fits & (scratchpad.single[axis] | (channels % isa.LANES == 0))
        for one in self.group.work:
            if isinstance(one, Stretch) and one.axis:  # one CONVOLVE counts the rows of all its planes
                rows = scratchpad.words[one.anchor] // scratchpad.pitch[one.anchor]
                fits = fits & (rows <= isa.CONVOLVE.largest("rows"))
        return fits

    def cycles(self) -> list[np.ndarray]:
        """With the weights coming through one port and then, if the core has them, through two."""
        group, tiles, core, memory = self.group, self.tiles, self.target.core, self.target.memory
        load, store, tensor_bytes, crowded = (
            self.load,
            self.late_store,
            self.tensor_bytes,
            self.scratchpad.crowded,
        )
        tensors = np.maximum(np.where(crowded, load + store, load), self.store)
        ends = (load + store) / tiles
        # With no room for a second, the array waits for each tile's store and the next one's load.
        between = np.where(self.scratchpad.shares_ends, load + store, np.maximum(load, store))
        between = np.maximum(
            between, tensor_bytes * (load + store) / (load + self.store) / memory.bytes_per_cycle
        )
        between = between * (1 - 1 / tiles)

        # Weights that fit their memory are loaded once, and others again for each tile.
        rows, row = {one: one.weight_rows for one in group.work}, costs.weight_row(self.target)
        resident = sum(rows.values()) <= core.weight_rows
        repeats = {one: 1 if resident else self._sweeps(one) for one in group.work}
        brought = sum(repeats[one] * count for one, count in rows.items())
        dram = (tensor_bytes + brought * row.dram_bytes) / memory.bytes_per_cycle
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
        group = self.group
        loads = [self._traffic(t, group.extents[t]) for t in group.loaded if not t.broadcast]
        stores = [self._traffic(tensor, group.own(tensor)) for tensor in group.stored]
        reduced_words = sum(
            one.source.layout.bytes / one.source.layout.pixel_bytes for one in group.reductions
        )
        load = sum(part.cycles for part in loads) + self.latency * len(group.loaded)
        store = sum(part.cycles for part in stores) + self.latency * len(stores) + reduced_words
        slices = {one.output: len(one.slices) for one in group.sliced}
        early = sum(
            part.cycles * (1 - 1 / slices.get(t, 1)) for t, part in zip(group.stored, stores, strict=True)
        )
        return load, store, store - early, np.asarray(sum(part.dram_bytes for part in (*loads, *stores)))

    def _sweeps(self, convolution: Convolution) -> np.ndarray:
        """How many times it goes through all of its batches."""
        if not isinstance(convolution, Stretch):
            return self.tiles
        return self.tiles // self.tiles_across if convolution.axis else self.tiles_across

    def _stretch_cycles(self, stretch: Stretch) -> np.ndarray:
        """Each row or column has its own CONVOLVE, and perhaps waits for its own few weights."""
        down, across = self._blocks(self.group.work[stretch], width=stretch.block)
        strokes, batch = (
            (down, across)[stretch.axis] * self._sweeps(stretch),
            stretch.batches[stretch.size[stretch.axis] // 2],
        )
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
            down, across = self._blocks(extents, batch.rows_together, block, apart)
            strokes = np.where(wraps & (apart > 1), down / apart, tiles * apart)
            # Blocks that run on into the next row waste only half a block a stroke, on average.
            blocks = np.where(wraps, down * extents[1].size / block + strokes / 2, down * across)
            if batch.can_run:
                pitch = self.scratchpad.pitch[convolution.output]
                blocks = np.minimum(blocks, down * self.tiles_across * pitch / block + tiles / 2)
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
            down, reads = self._blocks(group.own(tensor), width=self.target.core.banks)
            cycles = cycles + down * (reads * tensor.layout.planes * yields)
        if (tables := group.tables) > 1:  # the array waits for each
            cycles = cycles + tables * (self.latency + tiles * isa.TABLE_ENTRIES * 2)
        return cycles

    def _traffic(self, tensor: Tensor, extents: Extents) -> costs.Traffic:
        """Of loading or storing these parts of a tensor, in all tiles."""
        rows, columns = self._blocks(extents)
        if (
            tensor.home and tensor.channel_axis is not None
        ):  # transposed: whole rows of its home, a word a cycle
            home = tensor.home.layout
            runs = rows * columns * (home.halves / isa.LANES)
            return costs.traffic(self.target, runs, home.width * home.pixel_bytes, home.pixel_bytes, True)
        layout = tensor.layout
        runs, run_bytes = (
            rows * (self.tiles_across * layout.planes),
            columns * layout.pixel_bytes / self.tiles_across,
        )
        piece = costs.piece_bytes(layout.pixel_bytes, self.target)
        return costs.traffic(self.target, runs, run_bytes, piece, aligned=self.tiles_across == 1)

    def _blocks(
        self, extents: Extents, height: int = 1, width: int = 1, apart: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many blocks of this size the tiles need, down and across, with their margins."""
        down = _blocks_along(extents[0], self.group.units[0], height, apart)
        return down[:, None], _blocks_along(extents[1], self.group.units[1], width)


@lru_cache(maxsize=256)
def _sides(units: int) -> np.ndarray:
    """The tile sizes worth trying, along an axis of so many units."""
    counts = np.union1d(np.geomspace(1, units, 24).astype(int), np.arange(1, 9))
    even_cuts = _divided_up(units, counts)
    in_nines = (even_cuts + -even_cuts % isa.LANES)[even_cuts < 300]  # for transposes
    small = np.concatenate([np.arange(1, 33), np.arange(34, 81, 2)])  # some of which suit the array's width
    return np.unique(np.concatenate([even_cuts, in_nines, small]).clip(1, units))


@lru_cache(maxsize=4096)
def _blocks_along(extent: Extent, units: int, block: int, apart: int = 1) -> np.ndarray:
    """For each of `_sides(units)`, the blocks along the axis, in all tiles. A block's pixels lie `apart`."""
    side = _sides(units)[:, None] * extent.scale
    tiles = _divided_up(units * extent.scale, side)
    # The frame cuts the first and the last tile. Those between are taken to be like the second.
    starts = np.hstack([np.zeros_like(side), side, (tiles - 1) * side])
    counts = np.hstack([np.ones_like(tiles), np.maximum(tiles - 2, 0), tiles > 1])
    lengths = np.minimum(starts + side + extent.after, extent.size) - np.maximum(starts - extent.before, 0)
    bands, rest = np.divmod(lengths.clip(0), block * apart)
    return (counts * (bands * apart + np.minimum(rest, apart))).sum(axis=1).astype(float)


def _divided_up(value: np.ndarray | int, divisor: np.ndarray | int) -> np.ndarray:
    return -np.floor_divide(-value, divisor)
