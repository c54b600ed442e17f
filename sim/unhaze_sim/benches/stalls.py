"""Random stalls for cocotbext-axi's models."""

import random
from itertools import cycle
from typing import Any


def stall(share: float, *models: Any) -> None:
    """Pauses every channel of each model in `share` of its cycles, and for a long stretch now and then."""
    for model in models:
        sides = [getattr(model, name) for name in ("read_if", "write_if") if hasattr(model, name)] or [model]
        for side in sides:
            channels = [getattr(side, f"{name}_channel", None) for name in ("ar", "r", "aw", "w", "b")]
            for channel in [one for one in channels if one] or [side]:  # a stream is its own channel
                pauses = [random.random() < share for _ in range(random.randrange(400, 800))]
                channel.set_pause_generator(cycle(pauses + [True] * 40))
