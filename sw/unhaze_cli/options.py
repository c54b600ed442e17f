"""Options that several commands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .output import Progress

if TYPE_CHECKING:
    from unhaze import Dehazer, Session
    from unhaze.graph import Graph
    from unhaze.sizes import Size
    from unhaze_boards import Board
    from unhaze_boards.finn import Fixed


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="realtime",
        metavar="NAME|FILE",
        help="a shipped model, or a QONNX file, graph, checkpoint or program (default: %(default)s)",
    )


def add_board(parser: argparse.ArgumentParser, default: str = "pynq-z2") -> None:
    parser.add_argument(
        "--board",
        default=default,
        metavar="NAME|FILE",
        help="pynq-z2, ultra96, kv260 or a board description (default: %(default)s)",
    )


def add_design(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--design",
        default="core",
        type=str.lower,
        choices=["core", "finn"],
        help="the core alone, or with FINN's pipeline beside it (default: %(default)s)",
    )


def add_full_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--full-size",
        action="store_true",
        help="run the network on every pixel, as the papers do, and not at its working size",
    )


def add_fixed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME|FILE", help="in FINN's layers (default: temhrm-lite)")
    parser.add_argument("--size", type=size, metavar="WxH", help="of FINN's layers (default: 1280x720)")


def fixed(arguments: argparse.Namespace) -> Fixed:
    """As `add_fixed` describes it."""
    from unhaze.errors import UnhazeError
    from unhaze_boards.designs import find_design
    from unhaze_boards.finn import DEFAULT, Fixed

    if not find_design(arguments.design).fixed and (arguments.model or arguments.size):
        raise UnhazeError("--model and --size go with --design finn; the core runs any model at any size")
    return Fixed(arguments.model or DEFAULT.model, arguments.size or DEFAULT.size)


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        default="cpu",
        type=str.lower,
        metavar="cpu|rtl|pynq",
        help="the golden model, the RTL in Verilator, or a board (default: %(default)s)",
    )
    add_board(parser)
    add_design(parser)
    add_full_size(parser)


def add_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size", required=True, type=size, metavar="WxH", help="of the frame, such as 640x480"
    )


def add_training_hardware(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], help="(default: a GPU if there is one)")
    parser.add_argument(
        "--workers",
        type=int,
        default=0,
        metavar="N",
        help="extra processes that make scenes; a GPU needs several",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def size(text: str) -> tuple[int, int]:
    """Height and width, from WxH."""
    if not (match := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is no size; write width x height, such as 640x480")
    return int(match[2]), int(match[1])


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def span(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+):(\d+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is no span; write first:last, such as 1000:3000")
    return int(match[1]), int(match[2])


def open_dehazer(arguments: argparse.Namespace, progress: Progress, **settings: Any) -> Dehazer:
    """As `add_model` and `add_backend` describe it."""
    from unhaze import Dehazer

    return Dehazer(**_backend_settings(arguments, progress), **settings)


def open_session(arguments: argparse.Namespace, progress: Progress, **settings: Any) -> Session:
    """Likewise, for tensors."""
    from unhaze import Session

    return Session(**_backend_settings(arguments, progress), **settings)


def _backend_settings(arguments: argparse.Namespace, progress: Progress) -> dict[str, Any]:
    chosen = {name: getattr(arguments, name) for name in ("model", "backend", "board", "design", "full_size")}
    return chosen | {"progress": progress.simulating}


def compiler_inputs(arguments: argparse.Namespace, output: Path | None) -> tuple[Graph, Size, Board]:
    """As `add_model`, `add_size`, `add_full_size` and `add_board` describe them. The size is padded."""
    from unhaze import files, model_store
    from unhaze.graph.working_size import at_full_size
    from unhaze.runtime.backend import padded_size
    from unhaze_boards import load_board

    target, path = load_board(arguments.board), model_store.locate(arguments.model)
    files.protect([path, Path(arguments.board)], [output] if output else [])
    graph = model_store.load(path)
    graph = at_full_size(graph) if arguments.full_size else graph
    return graph, padded_size(graph, arguments.size), target
