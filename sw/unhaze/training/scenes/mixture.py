"""Draws scenes from several sources, in a recipe's proportions."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ...sizes import Size
from ..recipe import Data
from . import Scene, sources


class Mixture:
    def __init__(self, root: Path, data: Sequence[Data]) -> None:
        self.sources = [sources.opened(root, each) for each in data]
        weights = np.array([each.weight for each in data])
        self.limits = weights.cumsum() / weights.sum()
        self.lending = weights * [source.lends for source in self.sources]

    def fingerprint(self) -> int:
        """Of the files' names, which fix what each step draws."""
        paths = (files[0] for source in self.sources for files in source.items)
        return zlib.crc32(b"/".join(os.fsencode(path.name) for path in paths))

    def share_memory(self, processes: int) -> None:
        """Each training process has its own caches, and together they get half of the memory."""
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if (share := memory // (2 * processes * len(self.sources))) < sources.CACHE_BYTES:
            for source in self.sources:
                source.limit_cache(share)

    def decode_ahead(self) -> None:
        """Fills the caches, so that workers that are forked later share them."""
        for source in self.sources:
            source.decode_ahead()

    def draw(self, random: Generator, size: Size | None, place: float) -> Scene:
        """`place`, in 0..1, picks the source. Spreading it evenly gives each batch the same mix."""
        lender = self.sources[np.searchsorted(self.lending.cumsum(), random.random() * self.lending.sum())]
        source = self.sources[np.searchsorted(self.limits[:-1], place)]
        return source.any_scene(random, size, lender if lender.lends else None)
