"""A run of operations that share tiles, and what each tile needs of each tensor."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import lcm, log2
from typing import NamedTuple

from ..program import isa
from .operations import Convolution, Operation, Reduction, Tensor


class Extent(NamedTuple):
    """Along one axis, tile `t` of `n` units covers `t·n·scale - before` up to `(t + 1)·n·scale + after`.

    Tiles therefore differ only by a translation, and by being cut at the frame's edges.
    """

    size: int
    scale: int
    before: int = 0
    after: int = 0

    def own(self) -> "Extent":
        """Without the margins: the parts of all tiles then make up the tensor exactly once."""
        return Extent(self.size, self.scale)

    def bounds(self, tile: int, units: int) -> tuple[int, int]:
        start = tile * units * self.scale
        return max(start - self.before, 0), min(start + units * self.scale + self.after, self.size)


Extents = tuple[Extent, Extent]


@dataclass
class Group:
    """`work` is what each convolution computes, before its shuffle. `extents` is what is held."""

    operations: list[Operation]
    loaded: list[Tensor]
    stored: list[Tensor]
    extents: dict[Tensor, Extents]
    work: dict[Convolution, Extents]
    units: tuple[int, int]  # that cover the whole frame

    def own(self, tensor: Tensor) -> Extents:
        down, across = self.extents[tensor]
        return down.own(), across.own()

    @property
    def reductions(self) -> list[Reduction]:
        return [operation for operation in self.operations if isinstance(operation, Reduction)]

    @cached_property
    def sliced(self) -> list[Convolution]:
        """Those whose results leave a slice at a time, since nothing here reads them."""
        read = {tensor for one in self.operations for tensor in one.reads}
        return [
            one for one in self.work if one.output in self.stored and one.output not in read and one.slices
        ]

    @property
    def tables(self) -> int:
        """The epilogue holds one plane of a table. If there are more, each is loaded for each tile."""
        return sum(table.layout.planes for table in {one.table for one in self.work} if table)

    @property
    def leaving(self) -> list[Tensor]:
        """What the store engine reads, and a load did not write."""
        reduced = [one.source for one in self.reductions if one.source not in self.loaded]
        return list(dict.fromkeys(self.stored + reduced))


def fuse(operations: list[Operation], needed_later: set[Tensor]) -> Group | None:
    """None if one of them needs the whole of another's result, or they cannot share tiles."""
    convolutions = [one for one in operations if isinstance(one, Convolution)]
    reductions = [one for one in operations if isinstance(one, Reduction)]
    made = {one.output for one in convolutions}
    read = list(dict.fromkeys(tensor for one in operations for tensor in one.reads))
    whole = {tensor.home for tensor in read} | {one.table for one in convolutions}
    if made & whole or any(one.output in whole or one.output in read for one in reductions):
        return None
    if sum(one.slots for one in reductions) > isa.REDUCER_SLOTS:
        return None

    stored = [one.output for one in convolutions if one.output in needed_later]
    wanted = stored + [one.source for one in reductions]
    axes = []
    for axis in (0, 1):
        if (scales := _scales(operations, axis)) is None:
            return None
        axes.append(_extents(convolutions, wanted, scales, axis))
    (rows, row_work), (columns, column_work) = axes
    height, width = (
        max(isa.ceil_div(axis[t].size, axis[t].scale) for t in wanted) for axis in (rows, columns)
    )
    return Group(
        operations,
        [tensor for tensor in read if tensor not in made],
        stored,
        {tensor: (rows[tensor], columns[tensor]) for tensor in rows},
        {one: (row_work[one], column_work[one]) for one in convolutions},
        (height, width),
    )


def _scales(operations: list[Operation], axis: int) -> dict[Tensor, int] | None:
    """Each tensor's pixels for one unit, the smallest step in which all can advance together."""
    scales: dict[Tensor, int | Fraction] = {}  # whole numbers where they can be, which are much faster
    common = 1
    reference = 0
    for operation in reversed(operations):
        if isinstance(operation, Convolution):
            ratios = {tensor: operation.stride[axis] for tensor in operation.reads if not tensor.broadcast}
            ratios = {operation.output: operation.shuffle[axis], **ratios}
        else:
            ratios = {operation.source: 1}
        anchor = next((tensor for tensor in ratios if tensor in scales), next(iter(ratios)))
        reference = reference or anchor.layout.size[axis]
        if anchor not in scales:  # nothing ties it to the others, so go by its size
            doublings = round(log2(anchor.layout.size[axis] / reference))
            scales[anchor] = Fraction(2) ** doublings if doublings else 1
        work = scales[anchor] if ratios[anchor] == 1 else Fraction(scales[anchor], ratios[anchor])
        common = lcm(common, work.denominator)
        for tensor, ratio in ratios.items():
            if scales.setdefault(tensor, work * ratio) != work * ratio:
                return None
    return {tensor: int(scale * common) for tensor, scale in scales.items()}


def _extents(
    convolutions: list[Convolution], wanted: list[Tensor], scales: dict[Tensor, int], axis: int
) -> tuple[dict[Tensor, Extent], dict[Convolution, Extent]]:
    """Grows the margins backward, from what leaves the group to what enters it."""
    extents = {tensor: Extent(tensor.layout.size[axis], scales[tensor]) for tensor in wanted}
    work = {}
    for one in reversed(convolutions):
        shuffle, stride = one.shuffle[axis], one.stride[axis]
        size, scale, before, after = extents[one.output]
        before, after = isa.ceil_div(before, shuffle), isa.ceil_div(after, shuffle)
        work[one] = Extent(size // shuffle, scale // shuffle, before, after)
        extents[one.output] = Extent(size, scale, before * shuffle, after * shuffle)
        if one.carry:
            spaced = (length * stride for length in work[one][1:])
            extents[one.carry] = Extent(one.carry.layout.size[axis], *spaced)
        for tensor, reach in one.reads.items():
            if tensor.broadcast:
                continue
            first, last = reach[axis]
            old = extents.get(tensor) or Extent(tensor.layout.size[axis], scales[tensor])
            margins = (
                max(old.before, before * stride - first),
                max(old.after, (after - 1) * stride + last + 1),
            )
            if tensor.channel_axis == axis:
                margins = isa.round_up(margins[0], isa.LANES), isa.round_up(margins[1], isa.LANES)
            extents[tensor] = Extent(old.size, old.scale, *margins)
    return extents, work
