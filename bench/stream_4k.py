"""2160p through stream mode on the kv260's RTL, at four pixels a clock"""

from collections.abc import Iterator

from unhaze_sim.live_video import Timing

from .figure import Figure
from .stream import Trial


def figures(full: bool) -> Iterator[Figure]:
    # The standard 4400×2250 raster with no idle cycles, which is 60 Hz from a clock of only 148.5 MHz.
    yield from Trial("kv260", (2160, 3840), Timing(line=1100, lines=2250)).whole(frames=4)
