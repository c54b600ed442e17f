"""`unhaze compare`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from . import options
from .output import print_json, table

STEPS, SIZE = 300, (56, 80)  # one or two minutes a row, on one core with bfloat16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run the same command again to resume, or to print the tables again."
    parser.add_argument("data", type=Path, help="one folder, in any layout that `unhaze train` takes")
    parser.add_argument("-o", "--output", required=True, type=Path, help="the folder for the runs")
    parser.add_argument("--only", type=str.lower, choices=["temhrm", "g2d"], help="one paper's table")
    parser.add_argument("--steps", type=options.count, metavar="N", help=f"for each row (default: {STEPS})")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--size",
        type=options.size,
        default=SIZE,
        metavar="WxH",
        help=f"of the scenes, in training and scoring (default: {SIZE[1]}x{SIZE[0]})",
    )
    how.add_argument(
        "--as-published",
        action="store_true",
        help="follow the papers' own recipes, which take a GPU and days for each row; --steps shortens them",
    )
    parser.add_argument(
        "--seeds",
        type=options.count,
        default=3,
        metavar="N",
        help="runs of each baseline, which show how much is chance (default: %(default)s)",
    )
    options.add_training_hardware(parser)
    options.add_json(parser)


def _shown(decibels: float | None, form: str) -> str:
    return "-" if decibels is None else format(decibels, form)


def main(arguments: argparse.Namespace) -> None:
    from unhaze.errors import UnhazeError

    if arguments.seeds < 2 or arguments.workers < 0:
        raise UnhazeError("--seeds must be 2 or more, and --workers cannot be negative")
    if any(side < 16 or side % 8 for side in arguments.size):
        raise UnhazeError("the sides of --size must be multiples of 8, and at least 16")

    from unhaze.training import cluster
    from unhaze.training.comparison import DEVIATIONS, Budget, Comparison
    from unhaze.training.published import TABLES

    size = None if arguments.as_published else arguments.size
    budget = Budget(arguments.steps or (STEPS if size else None), size, arguments.seeds)
    names = [arguments.only] if arguments.only else list(TABLES)
    with cluster.joined(arguments.device) as processes:
        comparison = Comparison(arguments.data, arguments.output, budget, arguments.workers, processes)
        found = {name: comparison.run(name, TABLES[name]) for name in names}
    if not processes.leader:
        return
    if arguments.json:
        tables = {
            name: {"rows": list(map(asdict, results)), "seeds": seeds}
            for name, (results, seeds) in found.items()
        }
        print_json({"steps": budget.steps, "scenes": len(comparison.scenes), "tables": tables})
        return
    length = f"{budget.steps} steps" if budget.steps else "the paper's epochs"
    manner = f"on scenes of {size[1]}×{size[0]}" if size else "by the paper's recipe"
    print(
        f"Each row had {length} {manner}, and is scored in float on {len(comparison.scenes)} held-out scenes."
    )
    for name, (results, seeds) in found.items():
        rows = [
            (
                *(each.row, each.parameters, f"{each.psnr:.2f}", f"{each.ssim:.3f}", f"{each.gain:+.2f}"),
                *(_shown(each.published_psnr, ".2f"), _shown(each.published_gain, "+.2f"), each.verdict),
            )
            for each in results
        ]
        print(f"\nBeside {TABLES[name].source}:")
        print(table([(name, "parameters", "PSNR", "SSIM", "gain", "published", "gain", "order"), *rows]))
        print(
            f"The baseline's seeds gave {', '.join(f'{each:.2f}' for each in seeds)} dB. "
            f"A gain counts beyond {DEVIATIONS} of their standard deviations."
        )
