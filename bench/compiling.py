"""`unhaze compile` for 1920×1080, from a cold start"""

import tempfile
from collections.abc import Iterator

from unhaze import model_store

from .figure import Figure
from .measure import UNHAZE, command


def figures(full: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for board in ("pynq-z2", "kv260") if full else ("pynq-z2",):
            for model in model_store.shipped():
                choices = "--size", "1920x1080", "--model", model, "--board", board
                cost = command(UNHAZE, "compile", *choices, "-o", f"{folder}/program.uhz")
                yield Figure(f"{model} for {board}", cost.seconds, "s", "measured", at_most=10)
