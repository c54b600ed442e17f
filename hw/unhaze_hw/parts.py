"""Small pieces that the components share."""

from collections.abc import Sequence
from typing import Any, Protocol

from amaranth import Array, Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from unhaze.program.bitfields import Layout
from unhaze.program.isa import LANES

WORD_BITS = 8 * LANES
FAN_OUT = 32  # the most pins on any net into or within the `fast` domain


class Multipliers(Protocol):
    """A platform that maps products by hand."""

    def multiplied(self, m: Module, left: Value, right: Value) -> Value: ...


def struct(layout: Layout) -> data.StructLayout:
    return data.StructLayout({f.name: (signed if f.signed else unsigned)(f.bits) for f in layout.fields})


def register(shape: ShapeLike, name: str = "held") -> Signal:
    """A register with no reset, which tools can fold into a DSP, a RAM or a shift register."""
    return Signal(shape, reset_less=True, name=name)


def delayed(m: Module, value: Value, cycles: int = 1, domain: str = "sync") -> Value:
    """`value`, `cycles` later, through registers with no reset."""
    for _ in range(cycles):
        stage = register(value.shape(), "stage")
        m.d[domain] += stage.eq(value)
        value = stage
    return value


def delayed_briskly(m: Module, value: Value, cycles: int) -> Value:
    """Like `delayed`, but ends in a flip-flop: a shift register is too slow to feed much logic."""
    stage = Signal(value.shape())
    m.d.sync += stage.eq(delayed(m, value, cycles - 1))
    return stage


def delayed_flag(m: Module, flag: Value, cycles: int = 1) -> Value:
    """Like `delayed`, but a reset clears it: for the marks that say what is in a pipeline."""
    if cycles == 0:
        return flag
    line = Signal(cycles)
    m.d.sync += line.eq(line << 1 | flag)
    return line[-1]


def kept(m: Module, value: Value, domain: str = "sync") -> Value:
    """`value`, a cycle later, in flip-flops that no tool may merge with their twins.

    Vivado goes by the attribute, and Yosys by the module of their own.
    """
    m.submodules += (holder := Module())
    copy = Signal(value.shape(), reset_less=True, attrs={"keep": "true"})
    holder.d[domain] += copy.eq(value)
    return copy


class Halves:
    """Shares the `fast` domain between the two halves of each fabric cycle.

    One flip-flop cannot steer thousands of multiplexers at that rate, so the phase passes down a chain of
    them, each with few loads. It runs from power-up, whatever is reset, and settles at a link a cycle.
    """

    def __init__(self, m: Module) -> None:
        self.m = m
        toggle = register(1, "toggle")
        m.d.sync += toggle.eq(~toggle)
        self._phase = delayed(m, toggle == delayed(m, toggle, domain="fast"), domain="fast")
        self._high_first, self._loads = True, 0

    def in_turn(self, first: Value, second: Value) -> Value:
        """Registers both, and then gives each for half a fabric cycle."""
        return self.alternating(delayed(self.m, first), delayed(self.m, second))

    def alternating(self, first: Value, second: Value) -> Value:
        """Likewise, for values that are in registers already."""
        chosen = register(first.shape(), "in_turn")
        for low in range(0, len(chosen), 8):
            bits = slice(low, low + 8)
            self._reserve(len(chosen[bits]))
            if_high, if_low = (first, second) if self._high_first else (second, first)
            self.m.d.fast += chosen[bits].eq(Mux(self._phase, if_high[bits], if_low[bits]))
        return chosen

    def _reserve(self, loads: int) -> None:
        if self._loads + loads >= FAN_OUT:  # the next link is a load too
            self._phase = delayed(self.m, self._phase, domain="fast")
            self._high_first, self._loads = not self._high_first, 0
        self._loads += loads


def multiplied(
    m: Module, platform: Multipliers | None, left: Value, right: Value, domain: str = "sync"
) -> Value:
    """The signed product, two cycles later. A `platform` can map it by hand; AMD's tools infer a DSP."""
    if platform is not None:
        return platform.multiplied(m, left, right)
    return delayed(m, delayed(m, left, domain=domain) * delayed(m, right, domain=domain), domain=domain)


def select(m: Module, options: list[Value], index: Value) -> Signal:
    """`options[index]`, as one signal however often it is read."""
    chosen = Signal(Value.cast(options[0]).shape())
    padding = options[-1:] * ((1 << len(index)) - len(options))
    m.d.comb += chosen.eq(Array(options + padding)[index])
    return chosen


def chosen(m: Module, options: list[Value], index: Value) -> Value:
    """Like `select`, for wide values: a tree of four-way multiplexers, each bit of which is one LUT.

    Each is a module of its own, since Yosys takes half as many LUTs again when it sees the whole tree.
    """
    while len(options) > 1:
        fours = [options[first : first + 4] for first in range(0, len(options), 4)]
        options, index = [_multiplexer(m, four, index[:2]) for four in fours], index[2:]
    return options[0]


def _multiplexer(m: Module, options: list[Value], index: Value) -> Value:
    m.submodules += (own := Module())
    for bit in index:
        options = [
            Mux(bit, options[n + 1], options[n]) if options[n + 1 :] else options[n]
            for n in range(0, len(options), 2)
        ]
    return named(own, options[0])


def added(left: Value, right: Value, carry: Value) -> Value:
    """`left + right + carry` at the width of `left`, on one carry chain.

    Logic on `right` shares the adder's LUTs, while logic on `left` needs more. Yosys would be free to swap
    the two in a sum, so this is written as a difference.
    """
    return (Cat(0, left) - ~Cat(carry, right))[1 : 1 + len(left)]


def connect_all(m: Module, sinks: Any, sources: Any) -> None:
    """Drives each of the `sinks`, which may be nested in sequences, from its fellow among the `sources`."""
    if isinstance(sinks, Sequence):
        for sink, source in zip(sinks, sources, strict=True):
            connect_all(m, sink, source)
    else:
        m.d.comb += sinks.eq(sources)


def named(m: Module, value: Value) -> Signal:
    """Amaranth builds an expression again for each use; a signal is built once."""
    signal = Signal(value.shape(), name="term")
    m.d.comb += signal.eq(value)
    return signal


def saturated(value: Value, bits: int) -> Value:
    """The signed `value`, clipped to what `bits` can hold."""
    top = value[bits - 1 :]
    return Mux(top.all() | ~top.any(), value[:bits], Cat((~top[-1]).replicate(bits - 1), top[-1])).as_signed()


def byte(word: Value, index: int) -> Value:
    return word[8 * index : 8 * index + 8]


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1
