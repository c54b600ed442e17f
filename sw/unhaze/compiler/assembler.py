"""Collects instructions and data, works out who waits for whom, and lays out the program."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import isa
from ..isa import Engine, Opcode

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


@dataclass(slots=True)
class Instruction:
    """`layer` names the tensor that it works for."""

    opcode: Opcode
    fields: dict[str, int]
    access: Access
    layer: str
    after: tuple[int, ...]
    cycles: int  # of a CONVOLVE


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
        self,
        opcode: Opcode,
        fields: dict[str, int],
        access: Access,
        layer: str,
        stores: int = 0,
        cycles: int = 0,
    ) -> int:
        """It waits for `stores` of the store engine's instructions, at least. Returns its engine's count."""
        engine = isa.INSTRUCTIONS[opcode][0]
        assert engine is not None
        after = self._after[engine]
        after[Engine.STORE] = max(after[Engine.STORE], stores)
        reads, writes = access
        touches = reads | writes
        for rival in RIVALS[engine]:
            chain = self.chains[rival]
            for count in range(len(chain), after[rival], -1):
                other = chain[count - 1].access
                if other.writes & touches or other.reads & writes:
                    after[rival] = count
                    break
        self.chains[engine].append(Instruction(opcode, fields, access, layer, tuple(after), cycles))
        return len(self.chains[engine])

    def link(self) -> np.ndarray:
        """The four first instructions, the data, then the rest of each chain."""
        image = bytearray(self._data)
        places = []
        for engine, chain in zip(Engine, self.chains, strict=True):
            following = len(image) // isa.INSTRUCTION_BYTES
            words = [
                isa.INSTRUCTIONS[one.opcode][1].pack(
                    opcode=one.opcode,
                    next=following + n,
                    **dict(zip(AFTER, one.after, strict=True)),
                    **one.fields,
                )
                for n, one in enumerate(chain)
            ]
            first, *rest = (word.to_bytes(isa.INSTRUCTION_BYTES, "little") for word in (*words, Opcode.END))
            image[engine * len(first) : (engine + 1) * len(first)] = first
            image += b"".join(rest)
            places += [engine, *range(following, following + len(rest))]
        code = np.frombuffer(image, np.uint8)
        seal(code, places)
        return code


def seal(code: np.ndarray, places: list[int]) -> None:
    """Sets the last word of the instructions at `places` so that their checksums hold."""
    words = code.view("<u4").reshape(-1, isa.INSTRUCTION_BYTES // 4)
    words[places, -1] = np.bitwise_xor.reduce(words[places, :-1], axis=1) ^ np.uint32(isa.CHECKSUM)
