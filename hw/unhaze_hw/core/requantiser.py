"""One lane of the epilogue: from a sum to a clipped 16-bit value."""

from typing import Any

from amaranth import Cat, Module, Mux, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unhaze.graph import ACCUMULATOR_BITS, GATED_ACCUMULATOR_BITS

from ..parts import byte, delayed, named, register, select
from .accumulators import SCALING

PRODUCT_BITS = GATED_ACCUMULATOR_BITS + 9
KEPT_BITS = 18  # a result, its sign when that overflows 16 bits, and the half below it


def _fits(value: Any, bits: int) -> Any:
    """Whether the signed `value` survives being cut to `bits`."""
    top = value[bits - 1 :]
    return top.all() | ~top.any()


class Requantiser(wiring.Component):
    """`clip(round((sum + bias) · operand / 2^shift))`, ties to even, in every cycle.

    `o` follows by `DELAY` cycles. The shifts come `SHIFT_DELAY` cycles after their sum,
    so that lanes can share the registers that hold them back.
    """

    DELAY = 9
    SHIFT_DELAY = 3

    def __init__(self) -> None:
        super().__init__(
            {
                "sum": In(signed(ACCUMULATOR_BITS)),
                "operand": In(8),  # as the array reads it: an unsigned one is less 128
                "bias": In(SCALING["bias"].shape),
                "shift": In(5),
                "negative_shift": In(5),
                "gated": In(1),
                "gate_unsigned": In(1),
                "low": In(signed(16)),
                "high": In(signed(16)),
                "o": Out(16),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        biased = delayed(m, (self.sum + self.bias)[:ACCUMULATOR_BITS].as_signed())
        value = self._gate(m, biased)
        shift = delayed(m, Mux(delayed(m, biased[-1], 2), self.negative_shift, self.shift))

        # Whole bytes first, then bits. `rest` is whether anything below the half was dropped.
        doubled = Cat(0, value).as_signed()
        coarse = [doubled >> 8 * count for count in range(4)]
        bits = KEPT_BITS + 7
        near = delayed(m, select(m, [option[:bits] for option in coarse], shift[3:]))
        fits = delayed(m, select(m, [_fits(option, bits) for option in coarse], shift[3:]))
        rest = delayed(m, Cat(byte(doubled, n).any() & (shift[3:] > n) for n in range(3)).any())
        fine = delayed(m, shift[:3])

        shifted = named(m, near.as_signed() >> fine)
        kept = delayed(m, shifted[:KEPT_BITS])
        spills = Cat((near[KEPT_BITS - 1 + n] != near[-1]) & (fine <= n) for n in range(7))
        fits = delayed(m, fits & ~spills.any())
        rest = delayed(m, rest | Cat(near[n] & (fine > n) for n in range(7)).any())

        rounded = delayed(m, kept[1:].as_signed() + (kept[0] & (rest | kept[1])))
        fits, negative = delayed(m, fits), delayed(m, value[-1], 3)
        under = delayed(m, Mux(fits, rounded < self.low, negative))
        over = delayed(m, Mux(fits, rounded > self.high, ~negative))
        clipped = Mux(under, self.low, Mux(over, self.high, delayed(m, rounded[:16])))
        m.d.comb += self.o.eq(delayed(m, clipped[:16]))
        return m

    def _gate(self, m: Module, biased: Any) -> Any:
        """One DSP, three cycles. A sum that is not gated goes round the multiplier by its adder."""
        sign = self.operand[-1]
        operand = Cat(self.operand[:7], sign ^ self.gate_unsigned, sign & ~self.gate_unsigned)
        factor = delayed(m, Mux(self.gated, operand, 0).as_signed(), 2)
        product = delayed(m, delayed(m, biased[:GATED_ACCUMULATOR_BITS].as_signed()) * factor)
        bypass = delayed(m, Mux(self.gated, 0, delayed(m, biased))[:ACCUMULATOR_BITS].as_signed())
        value = register(signed(PRODUCT_BITS), "value")
        m.d.sync += value.eq(product + bypass)
        return value
