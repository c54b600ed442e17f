"""The multiplier array: cascades of nine DSPs, two products in each."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program.isa import LANE_SHIFT, LANES, NEIGHBOURS, OUTPUTS, Inputs

from ..parts import (
    WORD_BITS,
    Halves,
    Multipliers,
    byte,
    connect_all,
    delayed,
    kept,
    multiplied,
    named,
    register,
)
from . import winograd as transforms

# Of outputs `n` and `n + 9`. A negative low sum has borrowed one from the high sum.
TWO_SUMS = data.StructLayout({"low": signed(LANE_SHIFT), "high": signed(LANE_SHIFT)})

# A sign bit drives 10 of a DSP's pins as part of a weight, and up to 11 as part of an activation.
# So in the `fast` domain only this many DSPs share a copy of either, to stay within `FAN_OUT`.
_CASCADES_A_WEIGHT = 3
_OUTPUTS_AN_ACTIVATION = 2


class MultiplierArray(wiring.Component):
    """`Σ window[p][i] · weights[i][o]` over the nine inputs, for each pixel and output, in every cycle.

    `inputs` can put channels of pixels `p + 1` and `p + 2` among them instead, and with `winograd`,
    a `role` combines neighbouring steps. There is no flow control: `weights[i]` must follow its window
    by `weight_delay(i)` cycles, and the sums follow it by `delay`.

    Bytes 9-17 of `weights[i]` share a multiplier with bytes 0-8, and come less one wherever
    their partner is negative. With `double_clock`, each cascade serves two pixels in the
    `fast` domain, whose every second edge is one of `sync`'s.
    """

    def __init__(self, pixels: int, double_clock: bool, winograd: bool) -> None:
        self.pixels, self.double_clock, self.winograd = pixels, double_clock, winograd
        self._transform = transforms.DELAY * winograd
        self.delay = (8 if double_clock else 13) + 2 * self._transform
        super().__init__(
            {
                "window": In(WORD_BITS).array(pixels + NEIGHBOURS - 1),
                "inputs": In(2),
                "role": In(3),
                "weights": In(8 * OUTPUTS).array(LANES),
                "sums": Out(TWO_SUMS).array(pixels, LANES),
            }
        )

    def weight_delay(self, lane: int) -> int:
        return self._transform + ((lane + 1) // 2 if self.double_clock else 1 + lane)

    def elaborate(self, platform: Multipliers | None) -> Module:
        m = Module()
        activations, share = self._activations(m), 1 + self.double_clock
        depthwise = delayed(m, self.inputs == Inputs.DEPTHWISE, self._transform)
        partner = delayed(m, transforms.sum_partner(m, self.role), self.delay - 2)
        for number, first in enumerate(range(0, self.pixels, share)):
            if number % _CASCADES_A_WEIGHT == 0:
                weights = self._packed_weights(m)
            m.submodules[f"cascades{number}"] = cascades = _Cascades(self.double_clock, self.winograd)
            m.d.comb += [cascades.depthwise.eq(depthwise), cascades.partner.eq(partner)]
            connect_all(m, cascades.activations, activations[first : first + len(cascades.activations)])
            connect_all(m, cascades.weights, weights)
            connect_all(m, self.sums[first : first + share], cascades.sums)
        return m

    def _activations(self, m: Module) -> list[list[Value]]:
        """By pixel and lane, in registers. The last two pixels serve only depthwise steps."""
        activations: list[list[Value]] = []
        partner = delayed(m, transforms.input_partner(m, self.role))
        for pixel in range(self.pixels):
            m.submodules[f"inputs{pixel}"] = chooser = _Inputs(self.winograd)
            m.d.comb += [chooser.inputs.eq(self.inputs), chooser.partner.eq(partner)]
            connect_all(m, chooser.words, self.window[pixel : pixel + NEIGHBOURS])
            activations.append(list(chooser.o))
        for word in self.window[self.pixels :]:
            late = delayed(m, word, 1 + self._transform)
            activations.append([byte(late, lane).as_signed() for lane in range(LANES)])
        return activations

    def _packed_weights(self, m: Module) -> list[list[Value]]:
        """For a group of cascades: each DSP's two weights, by output and lane."""
        row = kept(m, Cat(self.weights)) if self.double_clock else Cat(self.weights)

        def both(output: int, lane: int) -> Value:
            pair = Cat(byte(row, lane * OUTPUTS + half + output) for half in (0, LANES))
            # Even lanes work half a fabric cycle after their weights change.
            return delayed(m, pair, int(self.double_clock and lane % 2 == 0), "fast")

        return [[both(output, lane) for lane in range(LANES)] for output in range(LANES)]


class _Inputs(wiring.Component):
    """One pixel's nine activations, from its word and the next two. `partner` comes a cycle after those."""

    def __init__(self, winograd: bool) -> None:
        self.winograd = winograd
        super().__init__(
            {
                "words": In(WORD_BITS).array(NEIGHBOURS),
                "inputs": In(2),
                "partner": In(2),
                "o": Out(signed(8 + winograd)).array(LANES),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        partner = delayed(m, self.partner)
        for lane, out in enumerate(self.o):
            word, channel = self.words[lane // NEIGHBOURS], lane % NEIGHBOURS
            first, second = byte(word, channel), byte(word, channel + NEIGHBOURS)
            narrow = Mux(self.inputs == Inputs.FIRST_THREE, first, second)
            value = delayed(m, Mux(self.inputs >= Inputs.FIRST_THREE, narrow, byte(self.words[0], lane)))
            m.d.comb += out.eq(transforms.combined_input(m, value, partner) if self.winograd else value)
        return m


class _Cascades(wiring.Component):
    """Nine cascades, for one pixel or two. `depthwise` comes a cycle before the `activations`."""

    def __init__(self, double_clock: bool, winograd: bool) -> None:
        self.double_clock, self.winograd = double_clock, winograd
        self.domain, self.share = "fast" if double_clock else "sync", 1 + double_clock
        super().__init__(
            {
                "activations": In(signed(8 + winograd)).array(self.share + NEIGHBOURS - 1, LANES),
                "depthwise": In(1),
                "weights": In(16).array(LANES, LANES),
                "partner": In(2),
                "sums": Out(TWO_SUMS).array(self.share, LANES),
            }
        )

    def elaborate(self, platform: Multipliers | None) -> Module:
        m = Module()
        halves = Halves(m) if self.double_clock else None
        words, pixels, partner = self.activations, range(self.share), delayed(m, self.partner)

        def feed(values: list[Value], cycles: int) -> Value:
            """One input of a cascade, for each of the pixels that share it, and `cycles` later."""
            return delayed(m, halves.alternating(*values) if halves else values[0], cycles, self.domain)

        # Each lane is as late as the sum that it joins. Its last cycle is spent in the copies.
        early = Cat(feed([words[p][lane] for p in pixels], lane - 1) for lane in range(NEIGHBOURS, LANES))
        for output in range(LANES):
            if output % _OUTPUTS_AN_ACTIVATION == 0:
                shared = kept(m, early, "fast") if halves else delayed(m, early)
            depthwise = kept(m, self.depthwise)
            activations = [
                feed(
                    [named(m, Mux(depthwise, words[p + lane][output], words[p][lane])) for p in pixels], lane
                )
                for lane in range(NEIGHBOURS)
            ]
            activations += [shared.word_select(lane, len(words[0][0])) for lane in range(LANES - NEIGHBOURS)]
            total = self._cascade(m, platform, list(self.weights[output]), activations)
            for pixel in pixels:
                both = delayed(m, delayed(m, total, pixels[-1] - pixel, self.domain))
                both = transforms.combined_sums(m, both, partner) if self.winograd else both
                m.d.comb += self.sums[pixel][output].eq(both)
        return m

    def _cascade(
        self, m: Module, platform: Multipliers | None, weights: list[Value], activations: list[Value]
    ) -> Signal:
        total = None
        for pair, activation in zip(weights, activations, strict=True):
            low, high = byte(pair, 0), byte(pair, 1)
            weight = named(m, Cat(low, low[-1].replicate(LANE_SHIFT - 8), high).as_signed())
            product = multiplied(m, platform, weight, activation.as_signed(), self.domain)
            before, total = total, register(signed(TWO_SUMS.size + self.winograd), "cascade")
            m.d[self.domain] += total.eq(product if before is None else before + product)
        assert total is not None
        return total
