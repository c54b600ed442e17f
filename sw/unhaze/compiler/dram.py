"""Where tensors lie in DRAM, and which store last wrote each of their rows."""

from typing import NamedTuple

import numpy as np

from ..graph import Supplied
from ..program import isa
from ..program.isa import Region
from ..program.tensor_layout import offsets
from .assembler import Assembler
from .fusion import Group
from .lowering import Lowering
from .operations import Tensor, needs


class Place(NamedTuple):
    region: Region
    address: int


class Dram:
    """Working memory is reused from the group after a tensor's last reader, unless `keep` is set.

    That needs no wait of its own: a group stores only after its own loads, which follow all earlier ones.
    """

    def __init__(self, lowered: Lowering, groups: list[Group], assembler: Assembler, keep: bool) -> None:
        self.places = {lowered.input: Place(Region.INPUT, 0)}
        starts = offsets([tensor.layout for tensor in lowered.outputs])
        self.places |= {
            t: Place(Region.OUTPUT, start) for t, start in zip(lowered.outputs, starts, strict=False)
        }
        after_frame = Place(Region.INPUT, lowered.input.layout.bytes)
        self.places |= {t: after_frame for node, t in lowered.tensors.items() if isinstance(node, Supplied)}
        self.work_bytes = 0
        self._stores: dict[Tensor, list[int]] = {}
        last_need = {
            t: time for time, group in enumerate(groups) for one in group.operations for t in needs(one)
        }
        for tensor in last_need:
            if tensor.values is not None:
                content = np.zeros(tensor.layout.bytes, np.uint8)
                tensor.layout.write(content, tensor.values)
                self.places[tensor] = Place(Region.PROGRAM, assembler.data(content.tobytes()))
        live: list[Tensor] = []
        for time, group in enumerate(groups):
            live = [tensor for tensor in live if keep or last_need[tensor] >= time]
            for tensor in group.stored + [one.output for one in group.reductions]:
                if tensor not in self.places:
                    self.places[tensor] = Place(Region.WORK, self._first_gap(live, tensor))
                    live.append(tensor)
        views = [*lowered.tensors.values(), *(tensor for group in groups for tensor in group.loaded)]
        self.places |= {view: self.places[view.home] for view in views if view.repacked and view.home}

    def _first_gap(self, live: list[Tensor], tensor: Tensor) -> int:
        address = 0
        for other in sorted(live, key=lambda other: self.places[other].address):
            if address + tensor.layout.bytes <= self.places[other].address:
                break
            address = isa.round_up(self.places[other].address + other.layout.bytes, isa.INSTRUCTION_BYTES)
        self.work_bytes = max(self.work_bytes, address + tensor.layout.bytes)
        return address

    def record(self, tensor: Tensor, rows: tuple[int, int], stores: int) -> None:
        counts = self._stores.setdefault(tensor, [0] * tensor.layout.height)
        counts[rows[0] : rows[1]] = [stores] * (rows[1] - rows[0])

    def latest_row(self, tensor: Tensor) -> int:
        """The first of the rows that were stored last."""
        return int(np.argmax(self._stores.get(tensor, [0])))

    def stores_before(self, tensor: Tensor, rows: tuple[int, int]) -> int:
        """How many of the store engine's instructions must be done before these rows are read."""
        return max(self._stores[tensor][rows[0] : rows[1]]) if tensor in self._stores else 0
