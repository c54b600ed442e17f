"""The networks by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_type_hints

import msgspec

from ..errors import UnhazeError
from .g2d import G2d
from .layers import Network
from .realtime import Realtime
from .realtime_v1 import RealtimeV1
from .temhrm import TemHrm
from .temhrm_lite import TemHrmLite

NETWORKS: dict[str, partial[Any]] = {
    "realtime": partial(Realtime),
    "realtime-v1": partial(RealtimeV1),
    "temhrm": partial(TemHrm),
    "temhrm-1m": partial(TemHrm, width=126),
    "temhrm-attention": partial(TemHrm, attention=True),
    "temhrm-lite": partial(TemHrmLite),
    "g2d": partial(G2d),
    "g2d-plus": partial(G2d, depth=4),
}


def stored_as(name: str, checkpoint_version: int) -> str:
    """Today's name for the network that a checkpoint names."""
    return "realtime-v1" if (name, checkpoint_version) == ("realtime", 1) else name


def successor(name: str) -> str:
    """The network that has taken this one's place and name, or else itself."""
    return name.removesuffix("-v1")


def build(name: str, options: Mapping[str, Any] | None = None) -> Network:
    """A float network with random weights. Options are the arguments of its class."""
    if (name := name.lower()) not in NETWORKS:
        raise UnhazeError(f"there is no network '{name}'; choose one of {', '.join(NETWORKS)}")
    constructor: Callable[..., Any] = NETWORKS[name].func.__init__  # type: ignore[misc]
    types = get_type_hints(constructor, include_extras=True)
    types.pop("return", None)
    for option, value in (options or {}).items():
        if option not in types:
            raise UnhazeError(f"{name} has no option '{option}'; it has {', '.join(types) or 'none'}")
        try:
            msgspec.convert(value, types[option])
        except msgspec.ValidationError as error:
            raise UnhazeError(f"{name} cannot take {option} = {value!r}: {error}") from error
    return NETWORKS[name](**options or {})
