"""The layers of `nets.exact`, as they pass from torch to a QONNX file and on to the integer graph."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from . import Equalise, GlobalPool, Node, spectral
from .grid import BlockStats, Correct
from .means import WideMean
from .resampling import Resize
from .spectral_v1 import SpectralFilterV1
from .working_size import Reduce, Restore, WorkingSize


@dataclass(frozen=True)
class Operator:
    kind: str
    steps: tuple[float, ...]  # of the inputs
    step: float  # of the result
    settings: dict[str, Any]

    def to_json(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @staticmethod
    def from_json(text: str | bytes) -> Operator:
        return Operator(**json.loads(text))

    def node(self, name: str, source: Node, *others: Node) -> Node:
        def require(condition: bool, problem: str, remedy: str) -> None:
            if not condition:
                raise UnsupportedError(name, problem, remedy)

        powers = all(math.frexp(step)[0] == 0.5 for step in (*self.steps, self.step))
        require(powers, "its step is not a power of two", "use quantisers from unhaze.quantisers")
        if self.kind == "WideMean":
            return WideMean(**source.like(name))
        require(not source.wide, "its input has more than 8 bits", "pass the step of an 8-bit quantiser")
        shape: dict[str, Any] = {"name": name, "channels": source.channels, "source": source}
        if self.kind == "GlobalPool":
            return GlobalPool(**shape, low=source.low, high=source.high, kind=self.settings["kind"])
        if self.kind == "Resize":
            low, high = (-128, 127) if self.settings["signed"] else (0, 255)
            require(low <= source.low and source.high <= high, "its input has the other sign", "set `signed`")
            old, new, mode, aligned = (self.settings[each] for each in ("old", "new", "mode", "aligned"))
            return Resize(
                **shape, low=low, high=high, old=tuple(old), new=tuple(new), mode=mode, aligned=aligned
            )
        if self.kind == "SpectralFilter":
            require(source.high <= 127, "its input is unsigned", "put a signed 8-bit quantiser before it")
            knots, exponent = np.array(self.settings["knots"]), self.settings["exponent"]
            shift, peak = round(math.log2(self.step / self.steps[0])), 1 << self.settings["bits"] - 1
            require(exponent <= -9, "its filter has a gain of 32 or more", "train it with weight decay")
            require(-12 <= shift <= 12, "its two steps are too far apart", "calibrate its quantisers")
            kind = spectral.SpectralFilter if self.settings.get("version", 1) > 1 else SpectralFilterV1
            return kind(**shape, low=-peak, high=peak - 1, knots=knots, exponent=exponent, shift=shift)
        require(source.low >= 0, "its input is signed", "give it the unsigned 8-bit image")
        if self.kind == "Equalise":
            require(source.channels <= 9, "it has more than nine channels", "equalise nine at a time")
            return Equalise(**shape, low=0, high=255)
        require(source.channels == 3, "its input is not RGB", "give it the frame")
        if self.kind == "BlockStats":
            return BlockStats(name=name, source=source)
        if self.kind == "Reduce":
            return Reduce(**shape, low=0, high=255, working=WorkingSize(**self.settings))
        if self.kind == "Restore":
            small, result = others
            is_picture = result.channels == 3 and result.dtype is np.uint8
            require(is_picture, "the network's result is not RGB pixels", "end it with a pixel quantiser")
            working = WorkingSize(**self.settings)
            return Restore(**shape, low=0, high=255, small=small, result=result, working=working)
        return Correct(name=name, source=source, coefficients=others[0])
