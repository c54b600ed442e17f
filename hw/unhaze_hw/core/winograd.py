"""The two transforms of Winograd's F(2,3). Each adds a step's value to that of a neighbouring step.

`isa.Role` has the arithmetic. Both rely on the sequencer, which leaves no gap within such a run of steps.
"""

from collections.abc import Mapping
from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Value

from unhaze.program.isa import Role

from ..parts import added, delayed, named, select

DELAY = 2  # cycles that either adds


class _Partner(IntEnum):
    """Bit 1 subtracts."""

    NONE = 0
    ADDED = 1
    LESS_NEXT = 2
    LESS_PREVIOUS = 3


_OF_INPUTS = {
    Role.FIRST: _Partner.LESS_NEXT,
    Role.SECOND: _Partner.ADDED,
    Role.THIRD: _Partner.LESS_PREVIOUS,
    Role.FOURTH: _Partner.LESS_PREVIOUS,
}
_OF_SUMS = {Role.SECOND: _Partner.LESS_NEXT, Role.THIRD: _Partner.ADDED}


def input_partner(m: Module, role: Value) -> Value:
    return _looked_up(m, _OF_INPUTS, role)


def sum_partner(m: Module, role: Value) -> Value:
    return _looked_up(m, _OF_SUMS, role)


def _looked_up(m: Module, partners: Mapping[Role, _Partner], role: Value) -> Value:
    return select(m, [Const(partners.get(each, _Partner.NONE), 2) for each in Role], role)


def combined_input(m: Module, value: Value, partner: Value) -> Value:
    """A signed byte, with a neighbour added or taken off. `partner` comes a cycle after `value`."""
    own, previous = _neighbours(m, value)
    other = Mux(partner[1], ~Mux(partner[0], previous, value), Mux(partner[0], value, 0))
    own, other = (Cat(each[:8], each[7]) for each in (own, named(m, other)))
    return delayed(m, added(own, other, partner[1]))


def combined_sums(m: Module, value: Value, partner: Value) -> Value:
    """The mean of `value` and a neighbour, the neighbour's negative, or itself. So it has one bit less.

    Both sums of a multiplier go through at once. They are even, so no bit falls from one into the other.
    """
    own, previous = _neighbours(m, value)
    other = Mux(partner[1], ~value, Mux(partner[0], previous, own))
    return delayed(m, added(own[1:], other[1:], partner[1] | own[0]))


def _neighbours(m: Module, value: Value) -> tuple[Value, Value]:
    own = delayed(m, value)
    return own, delayed(m, own)
