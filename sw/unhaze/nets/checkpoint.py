"""A network with its name and scales, and its safetensors file: tensors and JSON, so loading runs no code."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import UnhazeError
from ..files import named, replacing
from ..program.isa import WEIGHT_LIMIT
from . import catalogue
from .layers import Network
from .quantise import Exponents, quantise, weight_steps

VERSION = 2
SUFFIX = ".safetensors"
SHIPPED = Path(__file__).parents[1] / "models"

Tensors = dict[str, Tensor]


class Header(msgspec.Struct):
    version: int
    network: str
    options: dict[str, Any]
    run: dict[str, Any] = {}  # where a training run stands
    checksum: str = ""  # which files of version 1 lack


@dataclass
class Model:
    """It is quantised if it has exponents."""

    name: str
    options: dict[str, Any]
    network: Network
    exponents: Exponents = field(default_factory=dict)

    def quantise(self, exponents: Exponents) -> None:
        self.exponents = exponents
        quantise(self.network, exponents)

    def in_float(self) -> Model:
        """The same weights, with nothing rounded. Folded batch norms start again as the identity."""
        network = catalogue.build(self.name, self.options)
        network.load_state_dict(self.network.state_dict(), strict=False)
        return Model(self.name, self.options, network.eval())


def section(tensors: Mapping[str, Tensor], name: str) -> Tensors:
    return {key.partition("/")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{name}/")}


def write(
    path: Path, model: Model, sections: Mapping[str, Mapping[str, Tensor]], run: dict[str, Any]
) -> None:
    tensors = {
        f"{name}/{key}": tensor.detach().cpu().contiguous()
        for name, group in {**sections, "exponents": model.exponents}.items()
        for key, tensor in group.items()
    }
    header = Header(VERSION, model.name, model.options, run)
    header.checksum = _checksum(msgspec.json.encode(header).decode(), tensors)
    text = msgspec.json.encode(header).decode()
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {"unhaze": text}))


def _checksum(header: str, tensors: Tensors) -> str:
    """SHA-256 of the header's other fields, and of each tensor with its name, type and shape."""
    fields = {key: value for key, value in json.loads(header).items() if key != "checksum"}
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def save(path: Path, model: Model) -> None:
    """Quantised weights are stored as their 8-bit codes."""
    weights = model.network.state_dict()
    for name, step in weight_steps(model.network, model.exponents).items():
        weights[name] = (weights[name].cpu() / step).round().clamp(-WEIGHT_LIMIT, WEIGHT_LIMIT).to(torch.int8)
    write(path, model, {"weights": weights}, {})


def read(path: Path) -> tuple[Model, Tensors, dict[str, Any]]:
    """The model, all the file's tensors, and where its training run stands."""
    try:
        with safe_open(path, "pt") as file:
            text, tensors = (
                (file.metadata() or {})["unhaze"],
                {key: file.get_tensor(key) for key in file.keys()},
            )
        if (version := msgspec.json.decode(text, type=dict)["version"]) > VERSION:
            raise UnhazeError(
                f"{path} is a checkpoint of version {version}; upgrade unhaze, which reads {VERSION}"
            )
        header = msgspec.json.decode(text, type=Header)
    except (SafetensorError, KeyError, TypeError, msgspec.MsgspecError) as error:
        raise UnhazeError(f"{path} is not an unhaze checkpoint, or it is damaged") from error
    if header.checksum and header.checksum != _checksum(text, tensors):
        raise UnhazeError(f"{path} is damaged, since it fails its checksum")
    network = catalogue.stored_as(header.network, header.version)
    model = Model(network, header.options, catalogue.build(network, header.options))
    weights = section(tensors, "weights")
    try:
        if exponents := section(tensors, "exponents"):
            model.quantise(exponents)
        for name, step in weight_steps(model.network, exponents).items():
            if weights[name].dtype == torch.int8:
                weights[name] = weights[name] * step
        model.network.load_state_dict(weights)
    except (KeyError, RuntimeError, ValueError) as error:
        raise UnhazeError(f"{path} does not hold the weights of {header.network}") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise UnhazeError(f"{path} holds weights that are not finite")
    model.network.eval()
    return model, tensors, header.run


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


def load(model: str | Path) -> Model:
    """A shipped model by name, or a checkpoint file, in eval mode."""
    path = named(model, SHIPPED, SUFFIX)
    if not path.is_file():
        raise UnhazeError(f"there is no checkpoint '{model}'; give a file or one of {', '.join(shipped())}")
    return read(path)[0]
