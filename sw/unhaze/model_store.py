"""From a model's name or file to its integer graph."""

import os
from pathlib import Path

from . import graph_file
from .errors import UnhazeError
from .graph import Graph

FOLDER = Path(__file__).parent / "models"


def shipped() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.npz"))


def locate(model: str | os.PathLike[str]) -> Path:
    if model in shipped():
        return FOLDER / f"{model}.npz"
    if not os.path.isfile(model):
        raise UnhazeError(f"there is no model '{model}'; give a file or one of {', '.join(shipped())}")
    return Path(model)


def load(model: str | os.PathLike[str]) -> Graph:
    path = locate(model)
    match path.suffix.lower():
        case ".npz":
            return graph_file.load(path)
        case ".onnx":
            from .qonnx_io.importer import import_graph

            return import_graph(path)
    raise UnhazeError(f"cannot load {path}: a model's name ends with .onnx, .npz or .safetensors")
