"""One line of `make bench`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    method: str  # measured, simulated, synthesised or estimated
    at_least: float | None = None
    at_most: float | None = None
    baseline: str = ""  # with its source, such as "DPU B1152: 449 (estimated)"

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        too_high = self.at_most is not None and self.value > self.at_most
        return not (too_low or too_high)

    def __str__(self) -> str:
        limits = (("≥", self.at_least), ("≤", self.at_most))
        target = " ".join(f"{sign} {number(limit)}" for sign, limit in limits if limit is not None)
        verdict = "" if not target else "met" if self.met else "MISSED"
        return (
            f"{self.what:<52} {number(self.value):>11} {self.unit:<10} {self.method:<11} "
            f"{target:<12} {verdict:<6} {self.baseline}"
        ).rstrip()


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
