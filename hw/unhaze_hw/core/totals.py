"""One pixel's accumulators and operands."""

from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unhaze.graph import ACCUMULATOR_BITS
from unhaze.program.isa import DIGIT_BITS, LANES, OUTPUTS

from ..parts import added, delayed, named, register
from .array import TWO_SUMS


class Base(IntEnum):
    """What a step's sums are added to. With a bit of the sum, the choice just fills a LUT."""

    ZERO = 0
    TOTAL = 1
    SHIFTED = 2
    OTHER_ROW = 3  # whose place the totals take


ORDERS = data.StructLayout(
    {"base": 2} | dict.fromkeys(("begins", "adds", "takes", "replaces", "upper", "hands_over"), 1)
)


class Totals(wiring.Component):
    """`orders` come a cycle before `i`. `sums` and `operands` are those that were last handed over.

    With `two_rows`, one row's totals are set aside while steps add to the other's.
    """

    def __init__(self, two_rows: bool) -> None:
        self.two_rows = two_rows
        super().__init__(
            {
                "orders": In(ORDERS),
                "i": In(TWO_SUMS).array(LANES),
                "sums": Out(ACCUMULATOR_BITS).array(OUTPUTS),
                "operands": Out(8).array(OUTPUTS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        orders = ORDERS(delayed(m, self.orders))
        for lane, two in enumerate(self.i):
            totals = self._total(m, orders, two.low, Const(0)), self._total(m, orders, two.high, two.low[-1])
            operands = self._operands(m, orders, two.low[:8].as_signed())
            for output, total, operand in zip((lane, LANES + lane), totals, operands, strict=True):
                held = register(ACCUMULATOR_BITS + 8)
                with m.If(orders.hands_over):
                    m.d.sync += held.eq(Cat(total, operand))
                m.d.comb += Cat(self.sums[output], self.operands[output]).eq(held)
        return m

    def _total(self, m: Module, orders: data.View, value: Value, borrowed: Value) -> Value:
        total, other = register(ACCUMULATOR_BITS, "total"), register(ACCUMULATOR_BITS, "other")
        shifted = (total << DIGIT_BITS)[:ACCUMULATOR_BITS]
        beyond = Mux(orders.base[0], other, shifted) if self.two_rows else shifted
        base = named(m, Mux(orders.base[1], beyond, Mux(orders.base[0], total, 0)))
        extended = Cat(value, value[-1].replicate(ACCUMULATOR_BITS - len(value)))
        with m.If(orders.begins & ~orders.adds):
            m.d.sync += total.eq(0)
        with m.Elif(orders.adds):
            m.d.sync += total.eq(added(extended, base, borrowed))
        with m.If(orders.begins):
            m.d.sync += other.eq(0)
        with m.Elif(orders.adds & (orders.base == Base.OTHER_ROW)):
            m.d.sync += other.eq(total)
        return total

    def _operands(self, m: Module, orders: data.View, offered: Value) -> list[Value]:
        """Of both halves. A step offers one to either, so they share a comparison."""
        operands: list[Value] = [register(signed(8), "operand") for _ in range(2)]
        takes = named(m, orders.takes & (orders.replaces | (offered > Mux(orders.upper, *operands[::-1]))))
        for half, operand in enumerate(operands):
            with m.If(takes & (orders.upper == half)):
                m.d.sync += operand.eq(offered)
        return operands
