"""Collects instructions and data, works out who waits for whom, and lays out the program."""

from typing import NamedTuple

import numpy as np

from ..program import isa
from ..program.isa import Engine, Opcode
from .costs import Cost

# The engines that can touch the same on-chip memory.
RIVALS = {
    Engine.LOAD: (Engine.COMPUTE, Engine.STORE),
    Engine.WEIGHTS: (Engine.COMPUTE,),
    Engine.COMPUTE: (Engine.LOAD, Engine.WEIGHTS, Engine.STORE),
    Engine.STORE: (Engine.LOAD, Engine.COMPUTE),
}
AFTER = [f"after_{engine.name.lower()}" for engine in Engine]
ENTRY_BYTES = len(Engine) * isa.INSTRUCTION_BYTES


class Access(NamedTuple):
    """Bit masks over the pieces of on-chip memory."""

    reads: int = 0
    writes: int = 0


class Instruction(NamedTuple):
    """`word` lacks the header's `next` and waits. `layer` names the tensor that it works for."""

    word: int
    reads: int
    writes: int
    layer: str
    after: tuple[int, ...]
    cost: Cost


class Assembler:
    """Instructions must be added in an order in which they could run one at a time."""

    def __init__(self) -> None:
        self.chains: list[list[Instruction]] = [[] for _ in Engine]
        self._data = bytearray(ENTRY_BYTES)
        self._after = [[0] * len(Engine) for _ in Engine]

    def data(self, content: bytes) -> int:
        """Returns its address in the program."""
        address = len(self._data)
        self._data += content + bytes(-len(content) % isa.INSTRUCTION_BYTES)
        return address

    def add(
        self, opcode: Opcode, fields: int, access: Access, layer: str, cost: Cost, stores: int = 0
    ) -> int:
        """`fields` are packed. It waits for `stores` of the store engine's instructions, at least.

        Returns its engine's count.
        """
        engine = isa.INSTRUCTIONS[opcode][0]
        assert engine is not None
        after = self._after[engine]
        after[Engine.STORE] = max(after[Engine.STORE], stores)
        reads, writes = access
        touches = reads | writes
        for rival in RIVALS[engine]:
            chain = self.chains[rival]
            for count in range(len(chain), after[rival], -1):
                other = chain[count - 1]
                if other.writes & touches or other.reads & writes:
                    after[rival] = count
                    break
        self.chains[engine].append(Instruction(fields | opcode, reads, writes, layer, tuple(after), cost))
        return len(self.chains[engine])

    def hold_loads(self) -> None:
        """Those that are added from now on start no sooner than the latest CONVOLVE can."""
        after = self._after[Engine.LOAD]
        after[Engine.COMPUTE] = max(after[Engine.COMPUTE], len(self.chains[Engine.COMPUTE]) - 1)

    def link(self) -> np.ndarray:
        """The four first instructions, the data, then the rest of each chain."""
        image = np.frombuffer(self._data, np.uint8).reshape(-1, isa.INSTRUCTION_BYTES).copy()
        parts, places = [image], []
        for engine, chain in zip(Engine, self.chains, strict=True):
            following = sum(map(len, parts))
            words = [one.word for one in chain] + [Opcode.END]
            packed = bytearray().join(word.to_bytes(isa.INSTRUCTION_BYTES, "little") for word in words)
            code = np.frombuffer(packed, np.uint8).reshape(len(words), -1)
            waits = np.array([one.after for one in chain], np.int64).reshape(-1, len(Engine))
            isa.TRANSFER.fill(
                code[:-1], next=following + np.arange(len(chain)), **dict(zip(AFTER, waits.T, strict=True))
            )
            image[engine] = code[0]
            parts.append(code[1:])
            places += [engine, *range(following, following + len(chain))]
        program = np.concatenate(parts).ravel()
        seal(program, places)
        return program


def seal(code: np.ndarray, places: list[int]) -> None:
    """Sets the last word of the instructions at `places` so that their checksums hold."""
    words = code.view("<u4").reshape(-1, isa.INSTRUCTION_BYTES // 4)
    words[places, -1] = np.bitwise_xor.reduce(words[places, :-1], axis=1) ^ np.uint32(isa.CHECKSUM)
