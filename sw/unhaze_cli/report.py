"""`unhaze report`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from . import options
from .output import print_json, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_size(parser)
    options.add_model(parser)
    options.add_full_size(parser)
    options.add_board(parser)
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the cycles and a roofline: PNG, SVG, PDF"
    )
    options.add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze import compiler
    from unhaze.graph.working_size import seen_size

    graph, frame, target = options.compiler_inputs(arguments, arguments.plot)
    estimate = compiler.estimate(graph, frame, target)
    cycles, macs = estimate.cycles, graph.macs(frame)
    fps = target.clock_mhz * 1e6 / cycles
    summary = (
        f"{Path(arguments.model).name} at {frame[1]}×{frame[0]} on {target.name}: "
        f"{cycles:,} cycles predicted, {fps:,.2f} frames a second at an assumed {target.clock_mhz:g} MHz"
    )
    if arguments.plot:
        from .drawing import draw

        draw(arguments.plot, estimate.layers, target, summary)
    on_host = {output.name: output.activation for output in graph.outputs if output.activation}
    if arguments.json:
        totals = {"cycles": cycles, "macs": macs, "dram_bytes": estimate.dram_bytes}
        layers = [asdict(layer) for layer in estimate.layers]
        print_json({**totals, "clock_mhz": target.clock_mhz, "fps": fps, "layers": layers, "host": on_host})
        return

    def row(layer: compiler.Layer) -> tuple[object, ...]:
        spent = max(layer.cycles, 1)
        shares = f"{layer.cycles / cycles:.1%}", f"{layer.array_cycles / spent:.0%}"
        rate = round(layer.macs / spent)
        return layer.name, round(layer.cycles), *shares, layer.macs, rate, round(layer.dram_bytes)

    busy = sum(layer.array_cycles for layer in estimate.layers)
    total = compiler.Layer("total", macs, cycles, busy, estimate.dram_bytes)
    heading = "layer", "cycles", "share", "array busy", "MACs", "MACs/cycle", "DRAM bytes"
    print(table([heading, *map(row, [*estimate.layers, total])]), summary, sep="\n\n")
    if (seen := seen_size(graph, frame)) != frame:
        print(f"The network runs at {seen[1]}×{seen[0]}, its working size, and the MACs are for that size.")
    for name, activation in on_host.items():
        print(f"The host applies the {activation} of the output '{name}', which these cycles leave out.")
