"""Options that several commands share."""

import argparse
import re


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="realtime",
        metavar="NAME|FILE",
        help="a shipped model, or a QONNX file, graph, checkpoint or program (default: %(default)s)",
    )


def add_board(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--board",
        default="pynq-z2",
        metavar="NAME|FILE",
        help="pynq-z2, ultra96, kv260 or a board description (default: %(default)s)",
    )


def add_design(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--design",
        default="core",
        choices=["core", "finn"],
        help="the core alone, or with FINN's pipeline beside it (default: %(default)s)",
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        default="cpu",
        metavar="cpu|rtl|pynq",
        help="the golden model, the RTL in Verilator, or a board (default: %(default)s)",
    )
    add_board(parser)
    add_design(parser)


def add_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size", required=True, type=size, metavar="WxH", help="of the frame, such as 640x480"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def size(text: str) -> tuple[int, int]:
    """Height and width, from WxH."""
    if not (match := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is no size; write width x height, such as 640x480")
    return int(match[2]), int(match[1])
