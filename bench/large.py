"""`unhaze run` on a 24-megapixel photo, and how `Dehazer`'s time grows with the pixels"""

from collections.abc import Iterator
from functools import partial

from unhaze import Dehazer, model_store
from unhaze_cli.scene import hazy_scene

from .figure import Figure
from .measure import dehazing, label, photo, race

HUGE = (4000, 6000)
TENFOLD = (400, 576), (1200, 1920)


def figures(full: bool) -> Iterator[Figure]:
    frames = [hazy_scene(size)[0] for size in TENFOLD]
    with photo(HUGE) as path:
        for model in model_store.shipped():
            cost, limit = dehazing(path, model), 1 if model == "realtime" else 4
            yield Figure(f"{model}, {label(HUGE)}", cost.seconds, "s", "measured")
            yield Figure(
                f"{model}, {label(HUGE)}, peak memory", cost.gigabytes, "GB", "measured", at_most=limit
            )
            dehazer = Dehazer(model)
            small, large = race(*(partial(dehazer, frame) for frame in frames), runs=2)
            yield Figure(f"{model}, ten times the pixels", large / small, "times", "measured", at_most=12)
