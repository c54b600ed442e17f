"""The names of an MP4's or MOV's boxes. FFmpeg passes over a maker's own, such as a GPS log, in silence."""

from __future__ import annotations

import os
import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from . import sources
from .sources import Source

FRAGMENT = "moof"

_ENTERED = ("moov", "udta", "free", "skip")  # some cameras hide their boxes in the last two
# The file's structure, and then the user data that FFmpeg gives as tags or chapters.
_READ = (
    "ftyp mdat wide junk pdin styp sidx ssix prft moof mfra mvhd mvex iods trak meta hnti "
    "chpl loci manu modl desc keyw gnre FIRM HMMT ©ART ©alb ©aut ©cmt ©com ©cpy ©day ©dir ©dis ©enc "
    "©fmt ©gen ©inf ©mak ©mod ©nam ©prd ©req ©src ©swr ©too ©wrt ©xyz"
).split()
_HEAD, _LONG_SIZE = struct.Struct(">I4s"), 1
_MOST_NAMED = 6


def names(source: Source) -> Counter[str]:
    """A source that is no MP4, or cannot be read twice, has none."""
    if not sources.begins_an_mp4(source):
        return Counter()
    with sources.rewound(source) as file:
        return Counter(_walked(file, 0, file.seek(0, os.SEEK_END)))


def left_out(names: Counter[str]) -> list[str]:
    """What FFmpeg does not read of a file with these boxes."""
    own = [name.strip() for name in names if name not in _READ]
    listed = ", ".join(own[:_MOST_NAMED]) + ", …" * (len(own) > _MOST_NAMED)
    lost = [f"the maker's own data ({listed}), which may hold a location"] if own else []
    joined = names["ftyp"] > 1 and FRAGMENT not in names
    return lost + ["the further MP4 files that are joined to it"] * joined


def _walked(file: BinaryIO, start: int, stop: int, depth: int = 0) -> Iterator[str]:
    """It ends at bytes that are no box, such as padding or a cut."""
    while start + _HEAD.size <= stop:
        file.seek(start)
        size, code = _HEAD.unpack(file.read(_HEAD.size))
        size = int.from_bytes(file.read(8), "big") if size == _LONG_SIZE else size
        name = code.decode("latin-1")
        if not (_HEAD.size <= size <= stop - start and name.isprintable()):
            return
        if name in _ENTERED:
            yield from _walked(file, file.tell(), start + size, depth + 1) if depth < 3 else ()
        else:
            yield name
        start += size
