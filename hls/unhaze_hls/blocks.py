"""Stream blocks for the layers that FINN has only in HLS. They keep its order of pixels and channels.

Each has lists of streams `i` and `o`, moves a beat in every cycle, and registers its output.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze_hw.parts import named, register, select


class _Block(wiring.Component):
    def __init__(self, inputs: Sequence[Any], output: Any, outputs: int = 1) -> None:
        members = {f"i{index}": In(stream.Signature(shape)) for index, shape in enumerate(inputs)}
        super().__init__(members | {f"o{index}": Out(stream.Signature(output)) for index in range(outputs)})
        self.i = [getattr(self, name) for name in members]
        self.o = [getattr(self, f"o{index}") for index in range(outputs)]

    def emit(self, m: Module, valid: Any, payload: Any) -> Signal:
        """Offers `payload` on every output from the next cycle. Returns whether there is room for it."""
        room = named(m, reduce(and_, (~each.valid | each.ready for each in self.o)))
        held = register(len(self.o[0].payload.as_value()))
        with m.If(room):
            m.d.sync += held.eq(payload)
        for each in self.o:
            m.d.comb += each.payload.eq(held)
            m.d.sync += each.valid.eq(Mux(room, valid, each.valid & ~each.ready))
        return room


def _counter(m: Module, length: int, advance: Any) -> tuple[Signal, Signal]:
    """Counts `0..length-1`, round and round. Also returns whether it is at the last."""
    count = Signal(range(max(length, 2)))
    last = named(m, count == length - 1)
    with m.If(advance):
        m.d.sync += count.eq(Mux(last, 0, count + 1))
    return count, last


class Fork(_Block):
    def __init__(self, value: Shape, lanes: int, outputs: int) -> None:
        beat = data.ArrayLayout(value, lanes)
        super().__init__([beat], beat, outputs)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        (source,) = self.i
        m.d.comb += source.ready.eq(self.emit(m, source.valid, source.payload))
        return m


class Concat(_Block):
    """A pixel is `beats[0]` beats of the first input, then `beats[1]` of the second, and so on."""

    def __init__(self, value: Shape, lanes: int, beats: Sequence[int]) -> None:
        self.beats, beat = beats, data.ArrayLayout(value, lanes)
        super().__init__([beat] * len(beats), beat)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ends_turn = Signal()
        turn, _ = _counter(m, len(self.i), ends_turn)
        valid = select(m, [source.valid for source in self.i], turn)
        room = self.emit(m, valid, select(m, [source.payload.as_value() for source in self.i], turn))
        for index, (source, beats) in enumerate(zip(self.i, self.beats, strict=True)):
            m.d.comb += source.ready.eq(room & (turn == index))
            _, last = _counter(m, beats, source.valid & source.ready)
            with m.If(last & source.valid & source.ready):
                m.d.comb += ends_turn.eq(1)
        return m


class Add(_Block):
    def __init__(self, left: Shape, right: Shape, total: Shape, lanes: int) -> None:
        super().__init__(
            [data.ArrayLayout(each, lanes) for each in (left, right)], data.ArrayLayout(total, lanes)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        left, right = self.i
        sums = Signal(self.o[0].payload.shape())
        m.d.comb += [sums[lane].eq(left.p[lane] + right.p[lane]) for lane in range(sums.shape().length)]
        room = self.emit(m, left.valid & right.valid, sums)
        m.d.comb += [left.ready.eq(room & right.valid), right.ready.eq(room & left.valid)]
        return m


class MaxPool(_Block):
    """Gives each lane's maximum over `taps` beats, which FINN's window generator sends in a row."""

    def __init__(self, value: Shape, lanes: int, taps: int) -> None:
        self.taps, beat = taps, data.ArrayLayout(value, lanes)
        super().__init__([beat], beat)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        (source,) = self.i
        taken = named(m, source.valid & source.ready)
        tap, last = _counter(m, self.taps, taken)
        best = register(source.payload.shape())
        lanes = ((source.p[lane], best[lane]) for lane in range(best.shape().length))
        largest = named(m, Cat(Mux((tap == 0) | (new > old), new, old) for new, old in lanes))
        with m.If(taken):
            m.d.sync += best.eq(largest)
        m.d.comb += source.ready.eq(self.emit(m, source.valid & last, largest))
        return m


class Upsample(_Block):
    """Repeats pixels of `beats` beats, `factor` times each way, from a RAM of one row.

    The next row replaces this one as its last repeat goes by.
    """

    def __init__(self, value: Shape, lanes: int, beats: int, width: int, factor: int) -> None:
        self.beats, self.width, self.factor = beats, width, factor
        beat = data.ArrayLayout(value, lanes)
        super().__init__([beat], beat)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        (source,), (sink,) = self.i, self.o
        words = self.width * self.beats
        m.submodules.row = row = memory.Memory(
            shape=len(source.payload.as_value()), depth=max(words, 2), init=[]
        )
        write, read = row.write_port(), row.read_port()

        written, ends_input_row = _counter(m, words, write.en)
        fetches = Signal()
        beat, last_beat = _counter(m, self.beats, fetches)
        _, last_across = _counter(m, self.factor, fetches & last_beat)
        ends_pixel = named(m, fetches & last_beat & last_across)
        _, last_column = _counter(m, self.width, ends_pixel)
        _, last_down = _counter(m, self.factor, ends_pixel & last_column)
        start = Signal(range(words + 1))  # of the pixel being read
        with m.If(ends_pixel):
            m.d.sync += start.eq(Mux(last_column, 0, start + self.beats))

        whole = Signal()  # the row being read has all been written
        m.d.sync += whole.eq(whole ^ (write.en & ends_input_row) ^ (ends_pixel & last_column & last_down))
        m.d.comb += [
            source.ready.eq(~whole | last_down & (written < start)),
            write.en.eq(source.valid & source.ready),
            write.addr.eq(written),
            write.data.eq(source.payload),
            read.en.eq(~sink.valid | sink.ready),
            read.addr.eq(start + beat),
            fetches.eq(read.en & (whole | (read.addr < written))),
            sink.payload.eq(read.data),
        ]
        with m.If(read.en):
            m.d.sync += sink.valid.eq(fetches)
        return m
