"""What a section yields: a table's title, and then its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
OUTPUT = BUILD / "bench"


@dataclass(frozen=True)
class Result:
    job: str
    value: float
    baseline: str
    baseline_value: float
    unit: str = "s"
    details: dict[str, float] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """Above 1 is better than the baseline: more of a rate or a share, or less of a cost."""
        ours, theirs = self.value, self.baseline_value
        if not self.unit.endswith(("/s", "%")):
            ours, theirs = theirs, ours
        return ours / theirs if theirs else float("inf")

    def __str__(self) -> str:
        details = ", ".join(f"{number(value)} {unit}" for unit, value in self.details.items())
        return (
            f"  {self.job:<44}{quantity(self.value, self.unit):>15}{number(self.ratio, 3):>9}x"
            f"  {self.baseline:<27}{quantity(self.baseline_value, self.unit):>15}  {details}"
        ).rstrip()


@dataclass(frozen=True)
class Skipped:
    job: str
    reason: str

    def __str__(self) -> str:
        return f"  {self.job:<44}not measured: {self.reason}"


Report = Iterator[str | Result | Skipped]


def number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{digits}g}"


def quantity(value: float, unit: str) -> str:
    if unit == "%":
        return f"{value:.3%}"
    for power, prefix in zip(range(9, -10, -3), ("G", "M", "k", "", "m", "µ", "n"), strict=True):
        if abs(value) >= 10**power:
            scaled = number(value / 10**power, 3)
            return f"{scaled} {prefix}{unit}" if unit[0] in "sB" else f"{scaled}{prefix} {unit}"
    return f"{number(value)} {unit}"
