"""fresh random graphs on the RTL, under stalls. `FIRST_SEED` repeats a run, and `SEEDS` counts them"""

import math
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from unittest.mock import patch

import numpy as np

from unhaze.compiler import compile_graph, winograd
from unhaze_boards import load_board
from unhaze_boards.driver import Driver
from unhaze_sim.board import SimulatedBoard
from unhaze_sim.paired_graphs import PairedGraph
from unhaze_sim.random_graphs import ClassifierGraph, OutsizedGraph, RandomGraph

from .figure import Figure

BOARD, STALL_PERCENT = "pynq-z2", 20
KINDS: dict[str, Callable[[int], RandomGraph]] = {
    "pairs of rows": lambda seed: PairedGraph(seed, (4 + seed % 11, 5 + seed % 13), layers=2),
    "classifiers' layers": lambda seed: ClassifierGraph(seed, (3 + seed % 7, 2 + seed % 6), layers=2),
    "long sums, strides and shuffles": lambda seed: OutsizedGraph(seed, (3 + seed % 7, 2 + seed % 23), 2),
    "all other layers": lambda seed: RandomGraph(seed, (5 + seed % 13, 5 + seed % 19), 4, derived=True),
}


def _is_exact(driver: Driver, case: RandomGraph) -> bool:
    # On maps this small, the compiler would seldom choose pairs.
    pairing = patch.object(winograd, "_pays", lambda paired, direct: paired < math.inf)
    with pairing if isinstance(case, PairedGraph) else nullcontext():
        program = compile_graph(case.graph, (case.frame.shape[1], case.frame.shape[2]), driver.target)
    driver.unload()
    found = driver.run(program, case.frame.transpose(1, 2, 0)).picture.transpose(2, 0, 1)
    return np.array_equal(found, case.values[case.graph.output])


def figures(full: bool) -> Iterator[Figure]:
    first, count = int(os.getenv("FIRST_SEED", secrets.randbelow(10**9))), int(os.getenv("SEEDS", "2000"))
    board = load_board(BOARD)
    with closing(Driver(SimulatedBoard(board, stall_percent=STALL_PERCENT), board)) as driver:
        for index, (kind, make) in enumerate(KINDS.items()):
            seeds = range(first + index, first + count, len(KINDS))
            wrong = [seed for seed in seeds if not _is_exact(driver, make(seed))]
            what, named = f"{kind}: of {len(seeds)}, wrong", f"from seed {first}: {wrong}"
            yield Figure(what, len(wrong), "graphs", "simulated", at_most=0, baseline=named)
