"""The limits within which a column of three weights runs by Winograd's method, for NumPy and torch alike.

`compiler/winograd.py` has the method. A multiplier's lanes must hold `(d0 − d2)·top`, `(d3 − d1)·bottom`
and `d1·middle + d2·(top + bottom)`, each summed over nine inputs. A byte must hold `top ± middle + bottom`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .isa import DIFFERENCE_LIMIT, LANE_LIMIT, LANES, WEIGHT_LIMIT


class Bound(NamedTuple):
    size: Any
    limit: int
    weights: int  # that add to the size

    @property
    def load(self) -> Any:
        """The share of the limit that is taken, once there is room for every weight to round outward."""
        return self.size / (self.limit - self.weights / 2)


def bounds(top: Any, middle: Any, bottom: Any, in_nines: Callable[[Any], Any]) -> list[Bound]:
    """`in_nines` sums over the inputs that share a step."""
    inner = abs(middle) + abs(top + bottom)
    return [
        *(Bound(in_nines(abs(outer)), DIFFERENCE_LIMIT, LANES) for outer in (top, bottom)),
        Bound(in_nines(inner), LANE_LIMIT, 3 * LANES),
        Bound(inner, WEIGHT_LIMIT, 3),
    ]
