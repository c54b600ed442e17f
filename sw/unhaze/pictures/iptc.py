"""IPTC's captions, credits and keywords: datasets, each of a mark, two numbers, a length and a value."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from .. import location

RESOURCE = 0x0404  # its number among Photoshop's, which is where a JPEG holds it

_HEAD = struct.Struct(">BBBH")
_MARK, _LONGEST = 0x1C, 0x7FFF
_STALE = {(2, number) for number in (131, 200, 201, 202)}  # the orientation, and a preview
_PLACES = {(2, number) for number in (26, 27, 90, 92, 95, 100, 101)}  # from the street to the country


def refreshed(block: bytes) -> tuple[bytes, list[str]]:
    """The block for the upright picture on its own, and what that lacks."""
    datasets = list(_datasets(block))
    unread = block[sum(len(dataset) for _, dataset in datasets) :].strip(b"\0")
    kept = b"".join(dataset for number, dataset in datasets if number not in _STALE)
    return kept, ["unreadable IPTC"] if unread else []


def without_location(block: bytes) -> bytes:
    return b"".join(
        dataset
        for number, dataset in _datasets(block)
        if number not in _PLACES and not location.is_in(dataset[_HEAD.size :])
    )


def as_resource(block: bytes) -> bytes:
    """The contents of a JPEG's APP13 segment. The resource has an empty name, and an even length."""
    return (
        b"Photoshop 3.0\x008BIM"
        + struct.pack(">HHI", RESOURCE, 0, len(block))
        + block
        + bytes(len(block) % 2)
    )


def _datasets(block: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    start = 0
    while start + _HEAD.size <= len(block):
        mark, record, number, length = _HEAD.unpack_from(block, start)
        if mark != _MARK or length > _LONGEST or (stop := start + _HEAD.size + length) > len(block):
            return
        yield (record, number), block[start:stop]
        start = stop
