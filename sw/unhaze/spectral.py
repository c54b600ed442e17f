"""The FFT convolution in fixed point, as matrix products that the core runs like any 1×1 layer.

Rows are transformed, then columns; a transpose makes channels of each in turn. The filter is held as
`1 + change`, and the 1 goes round the column transforms, so only the change picks up their rounding.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .graph import Composite, Constant, Linear, Node, Size, Term, Transpose

# The filter is stored at these frequencies, in cycles a picture, so that it means the same at any size.
# It is linear between them and level beyond. Rows take the negative ones too.
KNOTS = np.array([0, 1, 3, 8])
GRID = (2 * len(KNOTS) - 1, len(KNOTS))
INTERPOLATION_ONE = 10  # every gap between knots divides it

TWIDDLE_PEAK = 896  # the array takes weights up to about 900 in two passes
TWIDDLE_SUM = 44_000  # of magnitudes: on wide inputs, two thirds of the accumulator
GATE_PEAK = 127
WIDE = 32767
CHANGE_FLOOR = 2.0**-3  # a smaller change is scaled as this one, to bound the identity's weight


def interpolation(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights, frequencies × knots, that take the stored filter to a frame's half spectrum."""

    def weights(frequencies: np.ndarray, knots: np.ndarray) -> np.ndarray:
        hats = [np.interp(frequencies, knots, peak) for peak in np.eye(len(knots)) * INTERPOLATION_ONE]
        return np.rint(hats).T.astype(np.int64)

    height, width = size
    rows = (np.arange(height) + height // 2) % height - height // 2
    return weights(rows, np.union1d(-KNOTS, KNOTS)), weights(np.arange(width // 2 + 1), KNOTS)


def quantise_knots(knots: np.ndarray) -> tuple[np.ndarray, int]:
    """A float filter as 16-bit integers and the exponent of their step."""
    exponent = math.frexp(max(np.abs(knots).max(), CHANGE_FLOOR))[1] - 14
    return np.rint(np.ldexp(knots, -exponent)).astype(np.int64), exponent


def _floor_log2(value: float) -> int:
    return math.frexp(value)[1] - 1


def _waves(frequencies: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines, frequencies × positions, cut short so that every C library gives the same."""
    phase = np.outer(np.arange(frequencies), np.arange(length)) % length
    angle = np.arange(length) * (2 * np.pi / length)
    cosine, sine = (np.rint(wave(angle) * 2.0**24)[phase] / 2.0**24 for wave in (np.cos, np.sin))
    return cosine, sine


def _amplitude(cosine: np.ndarray, sine: np.ndarray) -> int:
    """The largest even one that cannot overflow, when each row is one sum over wide inputs."""
    return min(TWIDDLE_PEAK, int(TWIDDLE_SUM / (abs(cosine) + abs(sine)).sum(1).max()) // 2 * 2)


def _diffused(twiddles: np.ndarray) -> np.ndarray:
    """Carries each rounding error along the row, so that a map's mean leaks into no other frequency."""
    return np.diff(np.rint(twiddles.cumsum(1)), axis=1, prepend=0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SpectralFilter(Composite):
    """`(x + irfft2(knots · 2^exponent · rfft2(x))) / 2^shift`, to within its rounding, for int8 `x`."""

    source: Node
    knots: np.ndarray  # the change: real and imaginary × channels × GRID
    exponent: int
    shift: int

    @property
    def change(self) -> float:
        """What a gate of `GATE_PEAK` stands for."""
        return max(math.ldexp(int(abs(self.knots).max()), self.exponent), CHANGE_FLOOR)

    def expand(self, sizes: dict[Node, Size]) -> Node:
        height, width = size = sizes[self.source]
        cosine, sine = _waves(width // 2 + 1, width)
        # A real signal's half spectrum stands for the other half too, except at zero and Nyquist.
        share = np.where(2 * np.arange(len(cosine)) % width, 1.0, 0.5)
        back = cosine.T * share, -sine.T * share
        back_amplitude = _amplitude(*back)
        # The two amplitudes multiply to a power of two, which a shift undoes.
        total_bits = _floor_log2(TWIDDLE_PEAK * back_amplitude * width / 2)
        amplitude = 2.0**total_bits / (back_amplitude * width / 2)
        peak = 128 * width * amplitude
        forward_shift = _floor_log2(peak / WIDE) + 1

        rows = self._transpose("rows", self.source, width, channels_to_rows=True)
        spectrum = []
        for part, wave in (("real", cosine), ("imaginary", -sine)):
            node = self._sum(f"row_dft.{part}", [(rows, _diffused(amplitude * wave))], forward_shift)
            spectrum.append(self._transpose(f"columns.{part}", node, height, channels_to_rows=False))
        headroom = _floor_log2((1 + self.change) * peak / 2.0**forward_shift / WIDE) + 1
        filtered = self._filter_columns(spectrum, size, peak / 2.0**forward_shift, headroom)
        reads = [
            (
                self._transpose(f"filtered.{part}", node, len(cosine), channels_to_rows=True),
                back_amplitude * wave,
            )
            for part, node, wave in zip(("real", "imaginary"), filtered, back, strict=True)
        ]
        result = self._sum("row_idft", reads, total_bits - forward_shift - headroom + self.shift)
        result = replace(result, low=self.low, high=self.high)
        return replace(self._transpose("", result, self.channels, channels_to_rows=False), name=self.name)

    def _filter_columns(
        self, spectrum: list[Transpose], size: Size, peak: float, headroom: int
    ) -> list[Linear]:
        """Adds the change to row spectra that reach `peak`, and shifts the sum down by `headroom`."""
        height = size[0]
        # No wave in an int8 map is much over half of its greatest mean. So the products get one more bit,
        # except at frequency zero, which is taken twice instead.
        frequencies = np.arange(height + 1) % height
        cosine, sine = (wave[frequencies] for wave in _waves(height, height))
        limit = min(_amplitude(cosine, sine), _amplitude(cosine.T, sine.T))
        ones = np.ones(height + 1)

        shift = _floor_log2(limit * height * peak / WIDE)
        amplitude = 2.0**shift * WIDE / (height * peak)
        wave, quadrature = _diffused(amplitude * cosine), _diffused(amplitude * sine)
        x, y = spectrum
        a = self._sum("column_dft.real", [(x, wave), (y, quadrature)], shift)
        b = self._sum("column_dft.imaginary", [(x, -quadrature), (y, wave)], shift)

        c, d = self._gates(size, frequencies)
        ac, bd, ad, bc = (
            replace(self._sum(f"product.{name}", [(part, ones)], np.where(frequencies, 6, 7)), gate=gate)
            for name, part, gate in (("ac", a, c), ("bd", b, d), ("ad", a, d), ("bc", b, c))
        )
        real = self._sum("product.real", [(ac, ones), (bd, -ones)], 0)
        imaginary = self._sum("product.imaginary", [(ad, ones), (bc, ones)], 0)

        gain = self.change * 64 / GATE_PEAK * peak / WIDE
        shift = _floor_log2(limit / gain)
        wave, quadrature, keep = (2.0**shift * each for each in (gain * cosine.T, gain * sine.T, ones[1:]))
        shift += headroom
        return [
            self._sum("column_idft.real", [(real, wave), (imaginary, -quadrature), (x, keep)], shift),
            self._sum("column_idft.imaginary", [(real, quadrature), (imaginary, wave), (y, keep)], shift),
        ]

    def _gates(self, size: Size, frequencies: np.ndarray) -> list[Constant]:
        """The change, real and imaginary: column frequencies × channels × row frequencies."""
        (rows, row_index), (columns, column_index) = (
            np.unique(weights, axis=0, return_inverse=True) for weights in interpolation(size)
        )
        unit = self.change / GATE_PEAK * INTERPOLATION_ONE**2 / 2.0**self.exponent
        distinct = np.rint(rows @ self.knots @ columns.T / unit).astype(np.int8).transpose(0, 2, 1, 3)
        parts = distinct[..., column_index.ravel()][:, row_index.ravel()[frequencies]]
        shape: dict[str, Any] = {"channels": len(frequencies), "low": -GATE_PEAK, "high": GATE_PEAK}
        return [
            Constant(name=f"{self.name}.filter.{name}", values=values, **shape)
            for name, values in zip(("real", "imaginary"), parts, strict=True)
        ]

    def _sum(self, name: str, reads: Sequence[tuple[Node, np.ndarray]], shift: int | np.ndarray) -> Linear:
        """A wide 1×1 layer. A matrix mixes a source's channels, and a vector scales them."""
        channels = len(reads[0][1])
        terms = tuple(
            Term(
                source,
                np.rint(weight).astype(np.int64).reshape(channels, -1, 1, 1),
                depthwise=weight.ndim == 1,
            )
            for source, weight in reads
        )
        node = Linear(
            name=f"{self.name}.{name}",
            channels=channels,
            low=-WIDE,
            high=WIDE,
            terms=terms,
            bias=np.zeros(channels, np.int64),
            shift=np.full(channels, shift),
        )
        node.check()
        return node

    def _transpose(self, name: str, source: Node, columns: int, channels_to_rows: bool) -> Transpose:
        return Transpose(
            name=f"{self.name}.{name}",
            channels=columns,
            low=source.low,
            high=source.high,
            source=source,
            channels_to_rows=channels_to_rows,
        )
