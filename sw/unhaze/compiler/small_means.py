"""The exact mean of a small map, by depthwise sums.

`Mean.expand` serves any size, but by three transposes. Those take long over many channels of few pixels,
which is how every classifier ends.
"""

import numpy as np

from ..graph import ACCUMULATOR_BITS, WIDE_HIGH, Linear, Node, Term, Window
from ..graph.means import Mean, quotient
from ..graph.terms import layer, scaling
from ..sizes import Size

LONGEST_SIDE = 40  # beyond it, transposes are as fast


def without_transposes(mean: Mean, size: Size) -> Node | None:
    """Sums down the columns, and then along them, in runs whose totals fit 16 bits once they are centred.

    None if the map is too large.
    """
    (height, width), source = size, mean.source
    if max(size) > LONGEST_SIDE:
        return None
    area, middle = height * width, (source.low + source.high + 1) // 2
    deviation = max(middle - source.low, 1)  # of a value from the middle, at most

    def summed(name: str, node: Node, taps: np.ndarray, peak: int, bias: int = 0) -> Linear:
        term = Term(node, np.tile(taps, (node.channels, 1, 1, 1)), Window(taps.shape), depthwise=True)
        reach = peak * int(taps.sum())
        return layer(f"{mean.name}.{name}", [term], -reach, reach, bias)

    columns = summed("columns", source, np.ones((height, 1), np.int64), deviation, -middle * height)
    runs = np.arange(width)[None] // (WIDE_HIGH // columns.high)
    sums = [summed("sum", columns, (runs == run).astype(np.int64), columns.high) for run in np.unique(runs)]
    total = layer(
        mean.name, [scaling(each, 1) for each in sums], mean.low, mean.high, middle * area, mean.shift
    )
    return (len(sums) == 1 and _by_one_factor(total, area)) or quotient(total, area)


def _by_one_factor(total: Linear, divisor: int) -> Linear | None:
    """As `quotient`, if one multiplication and shift is right for every value of its one source."""
    (source,), bias, step = total.sources, int(total.bias[0]), divisor * 2.0 ** int(total.shift[0])
    values = np.arange(source.low, source.high + 1)
    wanted = np.rint((values + bias) / step)
    for shift in range(ACCUMULATOR_BITS):
        factor, offset = round(2**shift / step), round(bias * 2**shift / step)
        sums = values * factor + offset
        if abs(sums).max() >= 1 << ACCUMULATOR_BITS - 1:
            break
        if np.array_equal(np.rint(sums / 2**shift), wanted):
            return layer(total.name, [scaling(source, factor)], total.low, total.high, offset, shift)
    return None
