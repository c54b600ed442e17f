"""The comparisons that the two papers make, and the scores that they publish."""

from __future__ import annotations

from typing import Any, NamedTuple


class Row(NamedTuple):
    name: str  # of its run's folder too
    recipe: str
    options: dict[str, Any]
    psnr: float | None  # the paper's, in dB


class Table(NamedTuple):
    source: str
    rows: tuple[Row, ...]  # the first is the baseline


TABLES = {
    "temhrm": Table(
        "TEM/HRM's Table 2, on RESIDE's indoor set",
        (
            Row("2m", "paper-temhrm", {}, 27.60),
            Row("1m", "paper-temhrm-1m", {}, 26.20),
            Row("2m-attention", "paper-temhrm", {"attention": True}, None),
            Row("1m-attention", "paper-temhrm-1m", {"attention": True}, None),
        ),
    ),
    "g2d": Table(
        "g2D-Net's Table 4, on RESIDE's outdoor set",
        (
            Row("baseline", "paper-g2d", {}, 36.07),
            Row("gc", "paper-g2d", {"block": "gc"}, 35.26),
            Row("gc-conv", "paper-g2d", {"block": "gc-conv"}, 35.68),
            Row("deeper-gc", "paper-g2d-plus", {"block": "gc"}, 36.17),
            Row("no-fft", "paper-g2d", {"fft": False}, 35.06),
            Row("single-scale", "paper-g2d", {"multi_scale": False}, 35.32),
            Row("cat-fusion", "paper-g2d", {"fusion": "cat"}, 35.31),
            Row("deeper", "paper-g2d-plus", {}, 36.60),
            Row("wider", "paper-g2d", {"width": 34}, 36.32),
        ),
    ),
}
