"""Making a packet anew: to store it, or to clear a mark that PyAV cannot."""

from __future__ import annotations

from typing import Any

import av

_FIELDS = ("pts", "dts", "duration", "time_base", "is_keyframe", "is_corrupt")


def taken_apart(packet: Any) -> tuple[bytes, dict[str, Any]]:
    return bytes(packet), {name: getattr(packet, name) for name in _FIELDS}


def put_together(stream: Any, data: bytes, fields: dict[str, Any]) -> Any:
    packet = av.Packet(len(data))  # with the padding that a decoder may read
    packet.update(data)
    packet.stream = stream
    for name, value in fields.items():
        setattr(packet, name, value)
    return packet
