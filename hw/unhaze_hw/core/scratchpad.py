"""The on-chip memory for tiles: banks of nine-byte words, interleaved by address."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unhaze.isa import ADDRESS_BITS, words_per_cycle
from unhaze.target import CoreConfig

from ..parts import WORD_BITS, delayed, delayed_flag, log2, named, register, select

STAGE_BITS = 3  # of a rotation, between registers


def write_members(words: int) -> dict[str, wiring.Member]:
    """Word `n` goes to `address + n`, or `address + 2n` with `scatter`, if bit `n` of `enable` is set."""
    place = data.StructLayout({"address": ADDRESS_BITS, "enable": words, "scatter": 1})
    return {"place": Out(stream.Signature(place)), "words": Out(WORD_BITS).array(words)}


def read_delay(config: CoreConfig) -> int:
    return 3 + len(range(0, log2(config.banks), STAGE_BITS))


class Scratchpad(wiring.Component):
    """One read of consecutive words from any address, and two writes, in every cycle.

    `words` follows `address` by `read_delay`. `result` is always ready, and lands two cycles
    later. `load` waits while the two want the same bank; `loading` says that it has yet to land.
    """

    def __init__(self, config: CoreConfig) -> None:
        self.config = config
        self.bank_bits = log2(config.banks)
        self.depth = config.scratchpad_words // config.banks
        super().__init__(
            {
                "address": In(ADDRESS_BITS),
                "words": Out(WORD_BITS).array(config.banks),
                "result": In(wiring.Signature(write_members(config.epilogue_pixels))),
                "load": In(wiring.Signature(write_members(words_per_cycle(config.bus_bytes)))),
                "loading": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        clash = Signal()
        result_banks, result_rows, result_words = self._aim(m, self.result, scatters=True)
        load_banks, load_rows, load_words = self._aim(m, self.load, scatters=False)
        m.d.comb += [
            clash.eq((result_banks & load_banks).any()),
            self.result.place.ready.eq(1),
            self.load.place.ready.eq(~clash),
            self.loading.eq(load_banks.any() | delayed_flag(m, load_banks.any())),
        ]

        words = []
        attrs = {"ram_style": "ultra" if self.config.ultra_ram else "block"}
        for index, read_row in enumerate(self._rows(m, self.address)):
            bank = memory.Memory(shape=WORD_BITS, depth=self.depth, init=[], attrs=attrs)
            m.submodules[f"bank{index}"] = bank
            write, read = bank.write_port(), bank.read_port()
            mine = result_banks[index]
            word = Mux(mine, result_words[index % len(result_words)], load_words[index % len(load_words)])
            m.d.comb += [
                write.en.eq(delayed_flag(m, mine | load_banks[index] & ~clash)),
                write.addr.eq(delayed(m, Mux(mine, result_rows[index], load_rows[index]))),
                write.data.eq(delayed(m, word)),
                read.addr.eq(delayed(m, read_row)),
            ]
            words.append(delayed(m, read.data))

        turn = delayed(m, self.address[: self.bank_bits], 3)
        for low in range(0, self.bank_bits, STAGE_BITS):
            steps = turn[low : low + STAGE_BITS]
            options = [
                [words[(n + (k << low)) % len(words)] for k in range(1 << len(steps))]
                for n in range(len(words))
            ]
            words = [delayed(m, select(m, choices, steps)) for choices in options]
            turn = delayed(m, turn)
        m.d.comb += [port.eq(word) for port, word in zip(self.words, words, strict=True)]
        return m

    def _rows(self, m: Module, address: Any) -> list[Any]:
        """For each bank, its row among the words that start at `address`."""
        row = address[self.bank_bits :][: log2(self.depth)]
        following = named(m, (row + 1)[: len(row)])
        return [Mux(address[: self.bank_bits] > bank, following, row) for bank in range(self.config.banks)]

    def _aim(self, m: Module, port: Any, scatters: bool) -> tuple[Any, list[Any], list[Any]]:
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
            new_words.append(select(m, list(port.words), index[: log2(len(port.words))]))
        new_rows = self._rows(m, place.address)
        with m.If(port.place.ready):
            m.d.sync += wanted.eq((Cat(pattern, pattern) << place.address[: self.bank_bits])[banks:])
            m.d.sync += [held.eq(new) for held, new in zip(rows + words, new_rows + new_words, strict=True)]
        return wanted, rows, words
