"""Walks the plan, tile by tile, and writes the instructions."""

from itertools import accumulate, product

from ..graph import Graph
from ..program import isa
from ..program.target import Target
from ..sizes import Size
from .assembler import Assembler
from .convolves import Convolves
from .dram import Dram
from .lowering import Lowering
from .operations import Reduction
from .planner import plan
from .scratchpad import Scratchpad
from .tile import Placement, Tile
from .tiling import Tiling
from .transfers import Transfers, whole
from .winograd import with_paired_rows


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
        first_readers = {t: one.output.name for one in reversed(group.operations) for t in one.reads}

        for index in product(*(range(isa.ceil_div(group.units[n], tiling.units[n])) for n in (0, 1))):
            tile = Tile(placement, (index[0], index[1]), base)
            for tensor in group.loaded:
                if box := whole(tensor) if tensor.broadcast else tile.box(group.extents[tensor]):
                    self._transfers.load(tile, tensor, box, first_readers[tensor])
            for one in group.operations:
                if isinstance(one, Reduction):
                    if box := tile.box(group.own(one.source)):
                        self._transfers.reduce(tile, one, box, slots[one])
                    continue
                if box := tile.box(group.work[one]):
                    self._convolves.convolve(tile, one, box, resident, tiling.two_ports)
                if one.output in group.stored and (box := tile.box(group.own(one.output))):
                    self._transfers.store(tile, one.output, box)
            self._free_word = base + placement.size
            base += placement.advance
        for one, slot in slots.items():
            self._transfers.resolve(one, slot)
