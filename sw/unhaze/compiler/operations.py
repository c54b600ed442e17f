"""What the core does to whole tensors, before they are cut into tiles."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..graph import Node
from ..program import isa
from ..program.target import CoreConfig
from ..program.tensor_layout import TensorLayout
from ..sizes import Size
from .passes import Pass

Box = tuple[Size, Size]  # rows and columns, each from and up to
Reach = tuple[Size, Size]  # for each axis, the offsets of the first tap and the last
NOTABLE_GAIN = 1.08  # on the whole map. A smaller one might not survive tiling.
LONGEST_JUMP = isa.CONVOLVE.largest("x_step")
SLICED_WORD_CYCLES = 2  # to make a word, at least, for the store of one slice to hide behind the next
MOST_STAGGERED_ROWS = 6  # more would gain too little for their instructions


@dataclass(eq=False)
class Tensor:
    """One with a `home` is a way of loading that tensor: transposed, bordered, repacked or broadcast."""

    name: str
    layout: TensorLayout
    values: np.ndarray | None = None
    home: Tensor | None = None
    channel_axis: int | None = None  # transposed: the axis along which the home's channels lie
    places: list[np.ndarray] | None = None  # bordered: the home's row for each row, and likewise columns
    repacked: bool = False  # the home's bytes, with another number of them in a pixel

    @property
    def broadcast(self) -> bool:
        return (
            self.home is not None and self.channel_axis is None and self.places is None and not self.repacked
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """Passes that share their CONVOLVEs. `walks` has what it means that they `can_wrap` or `can_run`."""

    passes: list[Pass]
    block_cycles: int
    block_words: int  # that a block writes
    can_wrap: bool
    can_run: bool
    yields: float  # the share of a store's reads that stop the array, since no other port is idle

    @cached_property
    def weight_rows(self) -> int:
        return sum(1 + len(one.steps) for one in self.passes)

    @cached_property
    def rows_together(self) -> int:
        return self.passes[0].rows

    @cached_property
    def apart(self) -> int:
        return self.passes[0].apart

    @cached_property
    def carries(self) -> bool:
        return self.passes[0].carries


class Slice(NamedTuple):
    """The planes that one batch makes. Slices take turns in two `slot`s: one is made, the other stored."""

    first: int
    planes: int
    slot: int


@dataclass(eq=False)
class Convolution:
    """What CONVOLVE instructions do. Its steps name their tensors by `(source, broadcast)`."""

    output: Tensor
    core: CoreConfig
    stride: Size
    shuffle: Size
    clip: tuple[int, int]
    tensors: dict[tuple[Node | None, bool], Tensor] = field(default_factory=dict)
    reads: dict[Tensor, Reach] = field(default_factory=dict)
    passes: list[Pass] = field(default_factory=list)
    whole_passes: list[Pass] = field(default_factory=list)  # before the long ones are cut into parts
    operand: Node | None = None  # what the epilogue multiplies by, if `gated`, or else adds
    gated: bool = False
    side: bool = False  # the epilogue reads the operand itself
    table: Tensor | None = None  # of one plane, or of one for each group of outputs
    macs: int = 0
    repeats: int = 1  # of its passes, each time on the next groups of channels

    @cached_property
    def size(self) -> Size:
        """Before the shuffle."""
        height, width = self.output.layout.size
        return height // self.shuffle[0], width // self.shuffle[1]

    @cached_property
    def anchor(self) -> Tensor:
        """The source from which the steps' offsets count."""
        return next(tensor for tensor in self.reads if not tensor.broadcast)

    @cached_property
    def carry(self) -> Tensor | None:
        """Where passes put their sums down for the next. Steps read it, so it has the stride too."""
        if not any(one.carries for one in self.passes):
            return None
        height, width = ((self.size[axis] - 1) * self.stride[axis] + 1 for axis in (0, 1))
        layout = TensorLayout(isa.SUM_PLANES * isa.OUTPUTS, height, width, wide=False, signed=False)
        return Tensor(f"{self.output.name}.carry", layout)

    @cached_property
    def widest_block(self) -> int:
        return 1 if self.shuffle[1] > 2 else strided_block(self.core, self.stride[1])

    @cached_property
    def flat(self) -> bool:
        """Whether its rows and its sources' can lie end to end alike."""
        return self.stride == self.shuffle == (1, 1) and self.anchor.layout.width == self.size[1]

    @cached_property
    def pointwise(self) -> bool:
        """Whether each pixel reads just that pixel of its sources, and so no padding."""
        in_place = all(reach == ((0, 0), (0, 0)) for reach in self.reads.values())
        return in_place and self.flat and self.anchor.layout.size == self.size

    @property
    def unpadded(self) -> bool:
        return self.pointwise

    @cached_property
    def wrapping_block(self) -> int:
        """The widest that lies in two rows, wherever it starts."""
        width, widest = self.size[1], self.widest_block
        return wrapping_block(width, widest) if self.flat and not self.pointwise else widest

    @cached_property
    def wrapping_gain(self) -> float:
        """How many times fewer blocks it takes if they run on into the next row; 1 if that hardly matters."""
        width, block = self.size[1], self.wrapping_block
        gain = isa.ceil_div(width, block) * block / width
        return gain if self.flat and gain > NOTABLE_GAIN else 1

    @cached_property
    def block(self) -> int:
        """Pixels side by side. Fewer than the array has can save the epilogue's time."""
        widest, step = self.widest_block, self.core.epilogue_pixels
        options = {widest, self.wrapping_block, *range(step, widest, step)}
        cycles = {
            block: self.cycles(self.passes, self.side, block) for block in sorted(options, reverse=True)
        }
        best = min(cycles, key=cycles.__getitem__)
        return best if self.pointwise or cycles[best] * NOTABLE_GAIN < cycles[widest] else widest

    @cached_property
    def staggered_rows(self) -> int:
        """That one block fewer covers, if it wraps and its blocks are longer than a row. Otherwise 1."""
        width, block = self.size[1], self.block
        staggers = self.flat and not self.pointwise and width < block == self.wrapping_block
        return isa.ceil_div(block, block - width) if staggers else 1

    def chunks(self, block: int) -> int:
        return isa.ceil_div(block, self.core.epilogue_pixels)

    def period(self, one: Pass, side: bool, block: int) -> int:
        """What the epilogue takes for a block."""
        each = isa.SUM_PLANES if one.carries else 2 if side else self.output.layout.halves
        return self.chunks(block) * each * (1 + one.both)

    def cycles(self, passes: list[Pass], side: bool, block: int) -> float:
        """The array's, if the whole map were one tile: for choosing between ways to compute it."""
        (height, width), total = self.size, 0.0
        for one in passes:
            blocks: float = isa.ceil_div(height, one.rows) * isa.ceil_div(width, block)
            if self._can_run(one):
                blocks = isa.ceil_div(height * width, block)
            elif self.wrapping_gain > 1 and self._can_wrap(one, block):
                blocks = max(height * width / block, 1)
            total += blocks * max(len(one.steps), self.period(one, side, block))
        return total

    @cached_property
    def batches(self) -> list[Batch]:
        """Each is small enough that the next ones load while it runs."""
        runs: list[list[Pass]] = []
        rows = 0
        for one in sorted(self.passes, key=lambda one: (self.table_plane(one), one.next)):
            rows += 1 + len(one.steps)
            if not runs or not self._follows(runs[-1][-1], one) or rows > self.core.weight_rows // 3:
                runs.append([])
                rows = 1 + len(one.steps)
            runs[-1].append(one)
        return list(map(self._batch, runs))

    @cached_property
    def weight_rows(self) -> int:
        return sum(batch.weight_rows for batch in self.batches)

    @cached_property
    def effort(self) -> float:
        """Roughly its cycles, for the whole map."""
        batch = self.batches[0]
        per_pixel = (
            len(self.batches_in(((0, 1), (0, 1)))) * batch.block_cycles / batch.rows_together / self.block
        )
        return self.size[0] * self.size[1] * per_pixel

    @cached_property
    def slices(self) -> dict[Batch, Slice]:
        """If its result can be stored a batch at a time. It then needs less room, so tiles can be larger."""
        final, halves = [batch for batch in self.batches if not batch.carries], self.output.layout.halves
        made = [[one.group + n for one in batch.passes for n in range(one.groups)] for batch in final]
        in_order = [group for groups in made for group in groups] == list(range(self.output.layout.groups))
        cycles, words = sum(b.block_cycles for b in self.batches), sum(b.block_words for b in final)
        if (
            not in_order
            or 2 * max(map(len, made)) >= self.output.layout.groups
            or cycles < SLICED_WORD_CYCLES * words
        ):
            return {}
        return {
            batch: Slice(groups[0] * halves, len(groups) * halves, n % 2)
            for n, (batch, groups) in enumerate(zip(final, made, strict=True))
        }

    def batches_in(self, box: Box) -> list[tuple[Batch, Box]]:
        """Those that make this part of it, each with its share of the part."""
        return [(batch, box) for batch in self.batches]

    def table_plane(self, one: Pass) -> int:
        return one.group if self.table and self.table.layout.planes > 1 else 0

    def _batch(self, passes: list[Pass]) -> Batch:
        planes = isa.SUM_PLANES if passes[0].carries else self.output.layout.halves
        periods = [self.period(one, self.side, self.block) for one in passes]
        cycles = sum(max(len(one.steps), period) for one, period in zip(passes, periods, strict=True))
        return Batch(
            passes,
            self.repeats * cycles,
            self.repeats * sum(1 + one.both for one in passes) * self.block * planes,
            all(self._can_wrap(one, self.block) for one in passes),
            all(map(self._can_run, passes)),
            sum(periods) / cycles if self.core.side_reads and not self.side else 1,
        )

    def _follows(self, before: Pass, one: Pass) -> bool:
        """A batch has one plane of the table, and its side reads move on evenly from pass to pass."""
        if self.table_plane(before) != self.table_plane(one) or before.carries or one.carries:
            return False
        alike = (one.next, one.apart) == (before.next, before.apart)
        return alike and (not self.side or one.group == before.group + before.groups)

    def _can_wrap(self, one: Pass, block: int) -> bool:
        fits = block <= self.size[1] or (block == self.wrapping_block and not self.pointwise)
        # Of pairs of rows, only those of a dilated kernel have their first rows end to end.
        follow = one.apart > 1 and self.wrapping_gain > 1 if one.apart else one.rows == 1
        return self.flat and fits and follow and not one.reads_neighbours

    def _can_run(self, one: Pass) -> bool:
        return self.pointwise and one.rows == 1


def strided_block(core: CoreConfig, stride: int) -> int:
    """The widest. The scratchpad reads and writes every word, or every second."""
    return 1 if stride > 2 else min(core.pixels, core.banks // stride)


def wrapping_block(width: int, widest: int) -> int:
    """The widest block that can wrap on rows of `width`: no longer than one, or else staggered."""
    if width >= widest:
        return widest
    periods = range(2, min(MOST_STAGGERED_ROWS, LONGEST_JUMP // width) + 1)
    staggered = (isa.ceil_div(rows * width, rows - 1) for rows in periods)
    return next((block for block in staggered if block <= widest), width)


@dataclass(eq=False)
class Reduction:
    """What REDUCE and RESOLVE instructions do."""

    output: Tensor
    source: Tensor
    kind: isa.Reduction
    reads: dict[Tensor, Reach] = field(init=False)

    def __post_init__(self) -> None:
        self.reads = {self.source: ((0, 0), (0, 0))}

    @property
    def slots(self) -> int:
        return self.output.layout.planes * self.output.layout.width


Operation = Convolution | Reduction


def needs(operation: Operation) -> list[Tensor]:
    """The tensors that must exist before it runs."""
    table = [operation.table] if isinstance(operation, Convolution) and operation.table else []
    return [tensor.home or tensor for tensor in operation.reads] + table
