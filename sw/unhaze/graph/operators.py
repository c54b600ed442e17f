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
        powers = all(math.frexp(step)[0] == 0.5 for step in (*self.steps, self.step))
        _require(name, powers, "its step is not a power of two", "use quantisers from unhaze.quantisers")
        if self.kind == "WideMean":
            return WideMean(**source.like(name))
        _require(
            name, not source.wide, "its input has more than 8 bits", "pass the step of an 8-bit quantiser"
        )
        match self.kind:
            case "GlobalPool":
                return GlobalPool(**source.like(name), kind=self.settings["kind"])
            case "Resize":
                return self._resize(name, source)
            case "SpectralFilter":
                return self._spectral_filter(name, source)
        return self._on_picture(name, source, *others)

    def _resize(self, name: str, source: Node) -> Node:
        low, high = (-128, 127) if self.settings["signed"] else (0, 255)
        _require(
            name, low <= source.low and source.high <= high, "its input has the other sign", "set `signed`"
        )
        old, new, mode, aligned = (self.settings[each] for each in ("old", "new", "mode", "aligned"))
        shape = source.like(name, low=low, high=high)
        return Resize(**shape, old=tuple(old), new=tuple(new), mode=mode, aligned=aligned)

    def _spectral_filter(self, name: str, source: Node) -> Node:
        knots, exponent = np.array(self.settings["knots"]), self.settings["exponent"]
        shift, peak = round(math.log2(self.step / self.steps[0])), 1 << self.settings["bits"] - 1
        _require(name, source.high <= 127, "its input is unsigned", "put a signed 8-bit quantiser before it")
        _require(name, exponent <= -9, "its filter has a gain of 32 or more", "train it with weight decay")
        _require(name, -12 <= shift <= 12, "its two steps are too far apart", "calibrate its quantisers")
        kind = spectral.SpectralFilter if self.settings.get("version", 1) > 1 else SpectralFilterV1
        return kind(
            **source.like(name, low=-peak, high=peak - 1), knots=knots, exponent=exponent, shift=shift
        )

    def _on_picture(self, name: str, source: Node, *others: Node) -> Node:
        _require(name, source.low >= 0, "its input is signed", "give it the unsigned 8-bit image")
        picture = source.like(name, low=0, high=255)
        if self.kind == "Equalise":
            _require(name, source.channels <= 9, "it has more than nine channels", "equalise nine at a time")
            return Equalise(**picture)
        _require(name, source.channels == 3, "its input is not RGB", "give it the frame")
        match self.kind:
            case "BlockStats":
                return BlockStats(name=name, source=source)
            case "Correct":
                return Correct(name=name, source=source, coefficients=others[0])
            case "Reduce":
                return Reduce(**picture, working=WorkingSize(**self.settings))
            case "Restore":
                small, result = others
                is_picture = result.channels == 3 and result.dtype is np.uint8
                _require(name, is_picture, "its result is not RGB pixels", "put a pixel quantiser before it")
                return Restore(**picture, small=small, result=result, working=WorkingSize(**self.settings))
        raise ValueError(f"there is no operator {self.kind}")


def _require(name: str, condition: bool, problem: str, remedy: str) -> None:
    if not condition:
        raise UnsupportedError(name, problem, remedy)
