"""One coefficient a clock, drawn toward the network's: `unhaze.smoothing.smoothed`."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unhaze.pixels import GAIN_SHIFT
from unhaze.smoothing import CHANGING, DECAY_BITS, STILL

from ..parts import delayed, delayed_flag, register, saturated

# Cycles after the inputs at which each stage's registers hold them.
_DECAYED = 2
_GAIN_BOUNDED = 3
_MULTIPLIED = 5
_LEVEL = 6
_LEVEL_BOUNDED = 7
_TRAIL = 8


def decayed(gap: Value) -> Value:
    """`unhaze.smoothing.decayed`, as one adder with a carry in."""
    whole_step = gap[-1] | ~gap[:DECAY_BITS].any()
    doubled = Cat(1, gap).as_signed() + Cat(whole_step, ~gap.shift_right(DECAY_BITS)).as_signed()
    return doubled[1 : len(gap) + 1].as_signed()


class Smoother(wiring.Component):
    """Takes a point's three gains and then its three offsets, at any pace. `o` follows by `delay` cycles.

    `mean` is the block's, in a gain's colour. Unless `smooth`, `o` is `new`.
    """

    delay = _TRAIL + 2

    def __init__(self) -> None:
        super().__init__(
            {
                "valid": In(1),
                "previous": In(signed(16)),
                "new": In(signed(16)),
                "is_gain": In(1),
                "mean": In(8),
                "changing": In(1),
                "smooth": In(1),
                "o": Out(signed(16)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def bounded(value: Value, stage: int, changing_bits: int, still_bits: int) -> Value:
            changing = delayed(m, self.changing, stage)
            return delayed(m, Mux(changing, saturated(value, changing_bits), saturated(value, still_bits)))

        gap = delayed(m, Mux(self.smooth, self.previous - self.new, 0))
        trail = delayed(m, decayed(gap))
        gain_trail = bounded(trail, _DECAYED, CHANGING.gain_bits, STILL.gain_bits)
        mean = delayed(m, Cat(self.mean, 0).as_signed(), _GAIN_BOUNDED)
        unbounded_effect = self._effect(m, delayed(m, trail, _GAIN_BOUNDED - _DECAYED), mean)
        gain_effect = self._effect(m, gain_trail, mean)

        level = delayed(m, delayed(m, trail, _MULTIPLIED - _DECAYED) + unbounded_effect)
        level_trail = bounded(level, _LEVEL, CHANGING.level_bits, STILL.level_bits)
        offset_trail = level_trail - delayed(m, gain_effect, _LEVEL_BOUNDED - _MULTIPLIED)
        is_gain = delayed(m, self.is_gain, _LEVEL_BOUNDED)
        gain_trail = delayed(m, gain_trail, _LEVEL_BOUNDED - _GAIN_BOUNDED)
        total = delayed(m, self.new, _TRAIL) + delayed(m, Mux(is_gain, gain_trail, offset_trail))
        m.d.comb += self.o.eq(delayed(m, saturated(delayed(m, total), 16)))
        return m

    def _effect(self, m: Module, gain: Value, mean: Value) -> Signal:
        """When an offset is due, the effect of its own colour's gain, which came three before it."""
        effect = delayed(m, gain * mean, _MULTIPLIED - _GAIN_BOUNDED).shift_right(GAIN_SHIFT)
        history = [register(effect.shape(), "effect") for _ in range(3)]
        with m.If(delayed_flag(m, self.valid, _MULTIPLIED)):
            m.d.sync += [older.eq(newer) for older, newer in zip(history, [effect, *history], strict=False)]
        return history[-1]
