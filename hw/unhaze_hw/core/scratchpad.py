"""The on-chip memory for tiles: banks of nine-byte words, interleaved by address."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.program.isa import ADDRESS_BITS, words_per_cycle
from unhaze.program.target import CoreConfig

from ..parts import WORD_BITS, chosen, delayed, delayed_flag, log2, named, register

STAGE_BITS = 4  # of a rotation, between registers


def write_members(words: int) -> dict[str, wiring.Member]:
    """Word `n` goes to `address + n`, or `address + 2n` with `scatter`, if bit `n` of `enable` is set."""
    place = data.StructLayout({"address": ADDRESS_BITS, "enable": words, "scatter": 1})
    return {"place": Out(stream.Signature(place)), "words": Out(WORD_BITS).array(words)}


def side_members(words: int) -> dict[str, wiring.Member]:
    """Word `n` comes from `address + n`, if bit `n` of `enable` is set."""
    return {"address": Out(ADDRESS_BITS), "enable": Out(words), "words": In(WORD_BITS).array(words)}


def read_delay(config: CoreConfig) -> int:
    return 3 + len(range(0, log2(config.banks), STAGE_BITS))


def side_delay(config: CoreConfig) -> int:
    return 1 + read_delay(config)


class Scratchpad(wiring.Component):
    """One read of consecutive words from any address, and two writes, in every cycle.

    `words` follows `address` by `read_delay`. `result` lands two cycles later. `load` waits while
    the two want the same bank; `loading` says that it has yet to land.

    A `side` read borrows the write port, and holds a result back by a cycle. So while the two can meet,
    neither may come in two cycles running.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        self.bank_bits = log2(config.banks)
        self.depth = config.scratchpad_words // config.banks
        super().__init__(
            {
                "address": In(ADDRESS_BITS),
                "words": Out(WORD_BITS).array(config.banks),
                "side": In(wiring.Signature(side_members(config.banks))),
                "result": In(wiring.Signature(write_members(config.epilogue_pixels))),
                "load": In(wiring.Signature(write_members(words_per_cycle(config.bus_bytes)))),
                "loading": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        clash, held_back = Signal(), Signal()
        result_banks, result_rows, result_words = self._aim(m, self.result, scatters=True)
        load_banks, load_rows, load_words = self._aim(m, self.load, scatters=False)
        side_banks = Signal(self.config.banks)
        side_rows = [delayed(m, row) for row in self._rows(m, self.side.address)]
        if self.config.side_reads:
            m.d.sync += side_banks.eq(self._banks(self.side.address, self.side.enable))
            m.d.sync += held_back.eq(self.side.enable.any() & self.result.place.p.enable.any())
        m.d.comb += [
            clash.eq(((result_banks | side_banks) & load_banks).any()),
            self.result.place.ready.eq(~held_back),
            self.load.place.ready.eq(~clash),
            self.loading.eq(load_banks.any() | delayed_flag(m, load_banks.any())),
        ]

        words, side_words = [], []
        attrs = {"ram_style": "ultra" if self.config.ultra_ram else "block"}
        for index, read_row in enumerate(self._rows(m, self.address)):
            bank = memory.Memory(shape=WORD_BITS, depth=self.depth, init=[], attrs=attrs)
            m.submodules[f"bank{index}"] = bank
            write, read = bank.write_port(), bank.read_port()
            mine = result_banks[index]
            word = Mux(mine, result_words[index % len(result_words)], load_words[index % len(load_words)])
            row = Mux(mine, result_rows[index], load_rows[index])
            row = delayed(m, Mux(side_banks[index], side_rows[index], row))
            m.d.comb += [
                write.en.eq(delayed_flag(m, mine & ~held_back | load_banks[index] & ~clash)),
                write.addr.eq(row),
                write.data.eq(delayed(m, word)),
                read.addr.eq(delayed(m, read_row)),
            ]
            words.append(delayed(m, read.data))
            if self.config.side_reads:
                side = bank.read_port()
                m.d.comb += side.addr.eq(row)
                side_words.append(delayed(m, side.data))

        self._rotate(m, words, delayed(m, self.address[: self.bank_bits], 3), self.words)
        if side_words:
            self._rotate(m, side_words, delayed(m, self.side.address[: self.bank_bits], 4), self.side.words)
        return m

    def _rotate(self, m: Module, words: list[Value], turn: Value, ports: Sequence[Signal]) -> None:
        """From the order of the banks to that of the addresses."""
        for low in range(0, self.bank_bits, 2):
            steps = turn[low : low + 2]
            words = [
                chosen(m, [words[(n + (k << low)) % len(words)] for k in range(1 << len(steps))], steps)
                for n in range(len(words))
            ]
            if (low + 2) % STAGE_BITS == 0 or low + 2 >= self.bank_bits:
                words, turn = [delayed(m, word) for word in words], delayed(m, turn)
        m.d.comb += [port.eq(word) for port, word in zip(ports, words, strict=False)]

    def _banks(self, address: Value, pattern: ValueLike) -> Value:
        """Those that hold the words from `address` on whose bits are set."""
        banks = self.config.banks
        pattern = Cat(pattern, Const(0, banks - len(pattern)))
        return (Cat(pattern, pattern) << address[: self.bank_bits])[banks : 2 * banks]

    def _rows(self, m: Module, address: Value) -> list[Value]:
        """For each bank, its row among the words that start at `address`."""
        row = address[self.bank_bits :][: log2(self.depth)]
        following = named(m, (row + 1)[: len(row)])
        return [Mux(address[: self.bank_bits] > bank, following, row) for bank in range(self.config.banks)]

    def _aim(
        self, m: Module, port: wiring.PureInterface, scatters: bool
    ) -> tuple[Value, list[Value], list[Value]]:
        """Registers a write as the banks it wants, their rows, and words by address modulo their count."""
        place, banks = port.place.payload, self.config.banks
        slots = len(port.words) << scatters
        spread = Cat(Cat(bit, 0) for bit in place.enable)
        pattern = Signal(banks)
        with m.If(port.place.valid):
            m.d.comb += pattern.eq(Mux(place.scatter & scatters, spread, place.enable))
        wanted = Signal(banks)
        rows = [register(log2(self.depth)) for _ in range(banks)]
        words = [register(WORD_BITS) for _ in range(slots)]
        new_words = []
        for slot in range(slots):
            distance = named(m, (slot - place.address[: log2(slots)])[: log2(slots)])
            index = Mux(place.scatter & scatters, distance >> 1, distance)
            new_words.append(chosen(m, list(port.words), index[: log2(len(port.words))]))
        new_rows = self._rows(m, place.address)
        with m.If(port.place.ready):
            m.d.sync += wanted.eq(self._banks(place.address, pattern))
            m.d.sync += [held.eq(new) for held, new in zip(rows + words, new_rows + new_words, strict=True)]
        return wanted, rows, words
