"""From a model's name or file to its integer graph."""

import os
from pathlib import Path
from typing import NamedTuple

from .errors import UnhazeError
from .files import named
from .graph import Graph, graph_file, working_size
from .program import SUFFIX, Program

FOLDER = Path(__file__).parent / "models"


class Model(NamedTuple):
    graph: Graph
    program: Program | None = None  # if the file was one

    def at_full_size(self) -> Graph:
        graph = working_size.at_full_size(self.graph)
        if self.program and graph is not self.graph:
            raise UnhazeError("the program was compiled with its working size; compile it with --full-size")
        return graph


def shipped() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.npz"))


def locate(model: str | os.PathLike[str]) -> Path:
    path = named(model, FOLDER, ".npz")
    if not os.path.isfile(path):
        raise UnhazeError(f"there is no model '{model}'; give a file or one of {', '.join(shipped())}")
    return path


def read(model: str | os.PathLike[str]) -> Model:
    path = locate(model)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return Model(graph_file.load(path))
    if suffix == SUFFIX:
        program = Program.load(path)
        return Model(program.graph, program)
    if suffix == ".onnx":
        from .qonnx_io.importer import import_graph

        return Model(import_graph(path))
    if suffix == ".safetensors":
        from .qonnx_io.export import export_checkpoint
        from .qonnx_io.importer import import_graph

        return Model(import_graph(export_checkpoint(path)))
    raise UnhazeError(f"cannot load {path}: a model's name ends with .onnx, .npz, .safetensors or {SUFFIX}")


def load(model: str | os.PathLike[str]) -> Graph:
    return read(model).graph
