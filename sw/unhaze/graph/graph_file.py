"""An integer graph as an .npz file: a JSON description and one block of integers. Nothing is pickled."""

from __future__ import annotations

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from ..errors import UnhazeError
from ..files import replacing
from . import (
    Constant,
    Equalise,
    GlobalPool,
    Graph,
    Input,
    Linear,
    Lookup,
    MaxPool,
    Node,
    Output,
    Part,
    Term,
    Transpose,
    Window,
    spectral,
)
from .grid import BlockStats, Correct
from .means import Mean, WideMean
from .resampling import Border, Resize
from .spectral_v1 import SpectralFilterV1
from .working_size import Reduce, Restore, WorkingSize

VERSION = 3

_Parsed = TypeVar("_Parsed")
_COMPRESSIONS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # those that NumPy writes

_KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(Input, Constant, Linear, Lookup, MaxPool, GlobalPool),
        *(Equalise, Transpose, Border, Resize, Mean, WideMean, Term, Window, Output, Part),
        *(BlockStats, Correct, spectral.SpectralFilter, SpectralFilterV1, Reduce, Restore, WorkingSize),
    )
}
_STORAGE = ("|i1", "|u1", "<i2", "<i4", "<i8")


def to_arrays(graph: Graph) -> dict[str, np.ndarray]:
    """The file's arrays. Equal graphs give equal arrays."""
    index: dict[Node, int] = {}
    data = bytearray()

    def record(value: Any) -> dict[str, Any]:
        return {
            type(value).__name__: {field.name: encode(getattr(value, field.name)) for field in fields(value)}
        }

    def encode(value: Any) -> Any:
        if isinstance(value, Node):
            return {"node": index[value]}
        if is_dataclass(value):
            return record(value)
        if isinstance(value, np.ndarray):
            storage = next(each for each in _STORAGE if np.array_equal(value.astype(each), value))
            data.extend(value.astype(storage).tobytes())
            return {"array": [storage, value.shape, len(data) - value.size * np.dtype(storage).itemsize]}
        if isinstance(value, tuple):
            return [encode(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    def described(graph: Graph) -> dict[str, Any]:
        index.update((node, position) for position, node in enumerate(graph.nodes))
        return {
            "multiple": graph.multiple,
            "any_size": graph.any_size,
            "only_size": graph.only_size,
            "nodes": list(map(record, graph.nodes)),
            "outputs": encode(graph.outputs),
            "unrounded": graph.unrounded and described(graph.unrounded),
        }

    description = {"version": VERSION, **described(graph)}
    text = json.dumps(description, separators=(",", ":")).encode()
    return {"graph": np.frombuffer(text, np.uint8), "integers": np.frombuffer(data, np.uint8)}


def from_arrays(arrays: Any) -> Graph:
    """The inverse of `to_arrays`, from a mapping that may hold other arrays too."""
    description = json.loads(arrays["graph"].tobytes())
    if description["version"] > VERSION:
        raise UnhazeError(
            f"its format is version {description['version']}, and this unhaze reads {VERSION}; upgrade unhaze"
        )
    kinds = _KINDS | {"SpectralFilter": SpectralFilterV1} if description["version"] == 1 else _KINDS
    data = arrays["integers"]
    nodes: list[Node] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "node":
            return nodes[content]
        if kind == "array":
            storage, shape, offset = content
            return np.frombuffer(data, storage, math.prod(shape), offset).reshape(shape).astype(np.int64)
        return kinds[kind](**{name: decode(each) for name, each in content.items()})

    def built(content: dict[str, Any]) -> Graph:
        nodes.clear()
        for node in content["nodes"]:
            nodes.append(decode(node))
        if description["version"] < 3:  # whose last node is its picture
            return Graph(nodes[-1], content["multiple"])
        outputs = decode(content["outputs"])
        unrounded = content["unrounded"] and built(content["unrounded"])
        return Graph(
            outputs, content["multiple"], content["any_size"], unrounded, decode(content["only_size"])
        )

    return built(description)


def save(graph: Graph, path: str | Path) -> None:
    write(path, to_arrays(graph))


def write(path: str | Path, arrays: dict[str, np.ndarray]) -> None:
    with replacing(Path(path)) as draft:
        archive(draft, arrays)


def archive(target: Path | BinaryIO, arrays: dict[str, np.ndarray]) -> None:
    """As `np.savez_compressed`, with any names and at zlib's fastest level."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def load(path: str | Path) -> Graph:
    return read(path, from_arrays)


def read(path: str | Path, parse: Callable[[Any], _Parsed]) -> _Parsed:
    """Parses an .npz file's arrays. Whatever is wrong with it becomes one line."""
    try:
        with open(path, "rb") as file:
            arrays: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if {member.compress_type for member in arrays.zip.infolist()} - _COMPRESSIONS:
                raise zipfile.BadZipFile  # each other decompressor would raise an error of its own
            return parse(arrays)
    except (OSError, UnhazeError) as error:
        raise UnhazeError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise UnhazeError(f"cannot load {path}: it is damaged, or is not an unhaze model") from error
