"""whole commands from a cold start, JPEG in and PNG out"""

from collections.abc import Iterator

from unhaze import model_store

from .figure import Figure
from .measure import FULL_HD, UNHAZE, VGA, command, dehazing, label, photo


def figures(full: bool) -> Iterator[Figure]:
    yield Figure("unhaze --help", command(UNHAZE, "--help", runs=5).seconds, "s", "measured", at_most=0.3)
    for size in (VGA, FULL_HD):
        with photo(size) as path:
            for model in model_store.shipped():
                default = model == "realtime"
                if default or size == VGA or full:
                    seconds = dehazing(path, model, runs=5 if default else 1).seconds
                    limit = 1.5 if default and size == VGA else None
                    yield Figure(
                        f"unhaze run, {model}, {label(size)}", seconds, "s", "measured", at_most=limit
                    )
