"""`unhaze train`"""

import argparse
from pathlib import Path

from .options import add_json, add_training_hardware
from .output import print_json, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Run the same command again to resume. For several GPUs or machines, "
        "start it with `torchrun ... --no-python unhaze train ...`."
    )
    parser.add_argument(
        "data",
        type=Path,
        help="a folder with hazy/, with clear/, with both, or with clear/ and depth/; "
        "with --recipe, the folder that holds the recipe's data sets",
    )
    parser.add_argument("-o", "--output", required=True, type=Path, help="the run's folder")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--model",
        default="realtime",
        metavar="NAME|FILE",
        help="a shipped model or checkpoint to fine-tune, or a network to train (default: %(default)s)",
    )
    what.add_argument("--recipe", metavar="NAME|FILE", help="a shipped recipe or a TOML file to follow")
    parser.add_argument(
        "--from-scratch", action="store_true", help="start --model from random weights, not its own"
    )
    parser.add_argument(
        "--steps", type=int, metavar="N", help="shorten or lengthen all stages, to about N steps in all"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=float("inf"),
        help="stop after this long, leaving usable weights and a run to resume",
    )
    add_training_hardware(parser)
    add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    from unhaze.errors import UnhazeError

    if (arguments.steps is not None and arguments.steps < 1) or not min(
        arguments.minutes, arguments.workers
    ) >= 0:
        raise UnhazeError("--steps must be positive, and --minutes and --workers cannot be negative")
    if arguments.recipe and arguments.from_scratch:
        raise UnhazeError("--from-scratch goes with --model; a recipe names its own start")

    from unhaze.training import cluster, plans, recipe, trainer

    if arguments.recipe:
        plan = recipe.load(arguments.recipe)
    else:
        plan = plans.for_folder(arguments.model, arguments.from_scratch)
    settings = trainer.Settings(steps=arguments.steps, minutes=arguments.minutes, workers=arguments.workers)
    with cluster.joined(arguments.device) as processes:
        run = trainer.Trainer(plan, arguments.data, arguments.output, settings, processes)
        finished = run.run()
    if not processes.leader:
        return
    weights = arguments.output / trainer.QUANTISED
    before, after = run.scores.before, run.scores.after
    if arguments.json:
        summary = {"finished": finished, "steps": run.steps_done, "seconds": run.position.seconds}
        scores = {"before": before, "after": after, "worse": run.scores.worse}
        print_json({**summary, "model": str(weights), **scores})
        return
    print("Finished." if finished else "The time is up; run the same command to go on.")
    if before:
        rows = [(name, f"{before[name]:.2f}", f"{after[name]:.2f}") for name in before]
        print(table([("validation PSNR, dB", "before", "after"), *rows]))
    if run.scores.worse:
        print(f"This run made the model WORSE. Keep using {plan.start}, or train on more pictures.")
        print(f"Its weights are in {weights}")
    else:
        print(f"Try it with: unhaze run IN -o OUT --model {weights}")
