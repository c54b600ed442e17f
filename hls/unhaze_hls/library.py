"""Makes FINN usable as a library, with no Vivado. Import this before anything else of FINN's."""

import logging
import os
from typing import Any

import finn.xsi
import numpy.typing
from numpy._typing import _array_like

from unhaze_hw import tools

_HOME = tools.cache_folder() / "finn-home"
os.environ.setdefault("FINN_BUILD_DIR", str(_HOME))
os.environ.setdefault("FINN_SETTINGS", str(_HOME / "settings.yaml"))  # need not exist

for _name in finn.xsi._LAZY_NAMES:  # or FINN would try to compile its binding to Vivado's simulator
    setattr(finn.xsi, _name, None)
vars(_array_like)["NDArray"] = numpy.typing.NDArray  # FINN imports it from there, where NumPy 2.6 lacks it

from finn.util import data_packing  # noqa: E402
from finn.util.logging import log  # noqa: E402
from qonnx.custom_op.registry import getCustomOp as operator  # noqa: E402

__all__ = ["kind", "operator"]


def kind(node: Any) -> str:
    """A node's operator, whichever back end builds it."""
    return node.op_type.removesuffix("_rtl").removesuffix("_hls")


def _as_hex(values: Any, datatype: Any, padded_bits: int, prefix: str = "0x", reverse: bool = False) -> str:
    """FINN's `array2hexstring`, for integers. Its own needs bitstring 4, where pip gives Brevitas 5."""
    bits, word = datatype.bitwidth(), 0
    for value in values[::-1] if reverse else values:
        if not datatype.allowed(value):
            raise ValueError(f"{value} does not fit {datatype.name}")
        word = word << bits | int(value) % (1 << bits)
    return f"{prefix}{word:0{-(-padded_bits // 4)}x}"


data_packing.array2hexstring = _as_hex
log.setLevel(logging.ERROR)  # it warns of every change of data type
