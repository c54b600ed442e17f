"""Chooses which operations to fuse into groups, for the fewest cycles."""

from collections.abc import Callable
from typing import NamedTuple

from ..errors import UnsupportedError
from ..program.target import Target
from .fusion import fuse
from .lowering import Lowering
from .operations import needs
from .tiling import Tiling, best_tiling

LONGEST_GROUP = 14  # operations


class _Plan(NamedTuple):
    cycles: float
    tilings: list[Tiling]


def plan(lowered: Lowering, target: Target, fused: bool) -> list[Tiling]:
    """The cheapest way to cut the list of operations into groups, each with its tile size.

    Fusing saves a tensor's trip through DRAM, and costs the margins that neighbouring tiles compute again.
    The best plan for the first `end` operations is a last group, `start:end`, after the best plan for the
    first `start`. So each `end` in turn tries every `start` that is near enough.
    """
    operations, longest = lowered.operations, LONGEST_GROUP if fused else 1
    last_need = {tensor: time for time, operation in enumerate(operations) for tensor in needs(operation)}
    last_need |= dict.fromkeys(lowered.outputs, len(operations))

    def tiled(start: int, end: int) -> Tiling | None:
        group = fuse(operations[start:end], {tensor for tensor, time in last_need.items() if time >= end})
        return best_tiling(group, target) if group else None

    best = [_Plan(0.0, [])]  # by the number of operations covered
    for end in range(1, len(operations) + 1):
        options = []
        for start in reversed(range(max(end - longest, 0), end)):
            if (tiling := tiled(start, end)) is None:
                break  # a longer group would fail too
            options.append(_Plan(best[start].cycles + tiling.cycles, [*best[start].tilings, tiling]))
        if not options:
            name = operations[end - 1].output.name
            raise UnsupportedError(
                name, "even one pixel of it overfills the scratchpad", "use fewer channels"
            )
        best.append(min(options, key=lambda option: option.cycles))
    return _joined(best[-1].tilings, tiled) if fused else best[-1].tilings


def _joined(tilings: list[Tiling], tiled: Callable[[int, int], Tiling | None]) -> list[Tiling]:
    """Joins neighbours that only `LONGEST_GROUP` kept apart. Maps that fit the scratchpad then stay there."""
    joined, start, end = tilings[:1], 0, len(tilings[0].group.operations)
    for tiling in tilings[1:]:
        length = len(tiling.group.operations)
        both = tiled(start, end + length) if end + length - start > LONGEST_GROUP else None
        if both and both.cycles < joined[-1].cycles + tiling.cycles:
            joined[-1] = both
        else:
            joined, start = [*joined, tiling], end
        end += length
    return joined
