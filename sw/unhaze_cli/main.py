"""Finds the command, and turns what goes wrong into one line.

A command is a module of this package with `add_arguments(parser)` and `main(arguments)`.
It imports heavy libraries inside `main`, so that its `--help` is quick and needs no extra.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from unhaze import __version__
from unhaze.errors import UnhazeError

from .output import complain

COMMANDS = {
    "run": "dehaze a picture, a folder, a video or a camera",
    "eval": "score a model on pairs of hazy and clear pictures",
    "export": "write a checkpoint as QONNX, or any model as an integer graph",
    "quantise": "turn a trained float ONNX network into QONNX that is exact on the core",
    "compile": "compile a model for one board and frame size",
    "report": "predict cycles, layer by layer",
    "synth": "count the FPGA resources that a board's design takes, with Yosys",
    "finn": "build a network's streaming part with FINN: estimates, RTL and a Vivado flow",
    "timing": "measure logic depth with Yosys, and place and route on an ECP5",
    "verilog": "write the accelerator as Verilog, with its register map and C header",
    "bitstream": "build a bitstream with Vivado, and bundle it for the board",
    "hdmi": "on a board, dehaze from HDMI in to HDMI out",
    "demo": "dehaze a sample picture on the RTL",
    "train": "fine-tune a model on your pictures, or follow a recipe",
    "compare": "train the rows of the two papers' tables at one budget, and print them beside the papers'",
    "testset": "rebuild the indoor test set from NYU Depth",
    "setup": "install Verilator and Yosys",
    "doctor": "say what is installed and how to get the rest",
}


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="unhaze", description="Takes fog out of pictures, on an FPGA or here."
    )
    parser.add_argument("--version", action="version", version=f"unhaze {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in words[:1]:
            module = import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid text
    try:
        arguments = parse(sys.argv[1:] if words is None else words)
        return arguments.main(arguments) or 0
    except BrokenPipeError:  # as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UnhazeError, OSError, MemoryError, ModuleNotFoundError) as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        print("unhaze: interrupted", file=sys.stderr)
        return 130
