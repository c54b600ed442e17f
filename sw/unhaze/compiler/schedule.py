"""Walks the plan, tile by tile, and writes the instructions."""

from collections.abc import Iterator
from itertools import accumulate, product

from ..graph import Graph
from ..program import isa
from ..program.target import Target
from ..sizes import Size
from .assembler import Assembler
from .convolves import Convolves
from .dram import Dram
from .loads import Loads
from .lowering import Lowering
from .operations import Reduction
from .planner import plan
from .scratchpad import Scratchpad
from .tile import Placement, Tile
from .tiling import Tiling
from .transfers import Transfers
from .winograd import with_paired_rows

LOADED_BY = 0.8  # of a tile's work, when the last of the next one's loads begins


class Schedule:
    """With `keep`, nothing is fused or overwritten, so that every layer can be read back afterwards."""

    def __init__(self, graph: Graph, frame: Size, target: Target, keep: bool = False) -> None:
        self.target, self.core = target, target.core
        self.lowered = Lowering(graph, frame, target.core)
        self.lowered.operations = with_paired_rows(self.lowered.operations, target)
        self.tilings = plan(self.lowered, target, fused=not keep)
        self.assembler = Assembler()
        self.dram = Dram(self.lowered, [tiling.group for tiling in self.tilings], self.assembler, keep)
        self._transfers = Transfers(self.assembler, self.dram, target)
        self._convolves = Convolves(self.assembler, self._transfers, target.core)
        self._free_word = 0
        for tiling in self.tilings:
            self._group(tiling)

    def _group(self, tiling: Tiling) -> None:
        group, capacity = tiling.group, self.core.scratchpad_words
        placement = Placement(Scratchpad(group, *tiling.units, capacity), tiling.units, capacity)
        base = self._free_word - (placement.size - placement.loaded_words)
        for convolution in group.work:
            self._convolves.prepare(Tile(placement, (0, 0), base), convolution)
        resident = sum(one.weight_rows for one in group.work) <= self.core.weight_rows
        counts = accumulate((one.slots for one in group.reductions), initial=0)
        slots = dict(zip(group.reductions, counts, strict=False))
        loads = Loads(group, self._transfers, self.dram)
        # Where tables or weights come too, the next tile's loads are spread over this tile's time.
        spreads = placement.advance > 0 and (group.tables > 1 or not resident)
        earliest = tiling.storing if placement.scratchpad.crowded else 0

        indices = product(*(range(isa.ceil_div(group.units[n], tiling.units[n])) for n in (0, 1)))
        tiles = [Tile(placement, (i, j), base + n * placement.advance) for n, (i, j) in enumerate(indices)]
        loads.queue_first(tiles[0])
        for tile, following in zip(tiles, [*tiles[1:], None], strict=True):
            loads.issue(share=1)
            if following:
                loads.queue(following, spreads)
            for begun, ended in self._tile(tile, tiling, slots, resident):
                if spreads and begun >= earliest:
                    loads.issue((ended - earliest) / (LOADED_BY * (1 - earliest)), paced=True)
        self._free_word = tiles[-1].base + placement.size
        for one, slot in slots.items():
            self._transfers.resolve(one, slot)

    def _tile(
        self, tile: Tile, tiling: Tiling, slots: dict[Reduction, int], resident: bool
    ) -> Iterator[tuple[float, float]]:
        """All but its loads. After each batch, it gives the shares of the work done before that and after."""
        group, done = tiling.group, 0.0
        total = sum(one.effort for one in group.work)
        for one in group.operations:
            if isinstance(one, Reduction):
                if box := tile.box(group.own(one.source)):
                    self._transfers.reduce(tile, one, box, slots[one])
                continue
            stored = tile.box(group.own(one.output)) if one.output in group.stored else None
            if box := tile.box(group.work[one]):
                share = one.effort / total / len(one.batches_in(box))
                for batch in self._convolves.convolve(tile, one, box, resident, tiling.two_ports):
                    if stored and (part := tile.placement.slice(one, batch)):
                        self._transfers.store(tile, one.output, stored, part)
                    yield done, done + share
                    done += share
            if stored and one not in group.sliced:
                self._transfers.store(tile, one.output, stored)
