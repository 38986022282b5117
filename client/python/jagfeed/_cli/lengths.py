"""How long a field's rows are."""

from collections import Counter
from typing import Any

import numpy as np
from rich.console import RenderableType

from jagfeed import View
from jagfeed._cli import display

_ROWS_AT_ONCE = 1 << 22
_MOST_BINS = 12
_BAR_WIDTH = 40


def measure(view: View, field: str, axis: int = 0) -> dict[str, Any]:
    """Precondition: the view has rows. Each bin's `to` is its last length."""
    tally: Counter[int] = Counter()
    for start in range(0, len(view), _ROWS_AT_ONCE):
        sizes = view[start : start + _ROWS_AT_ONCE][field].shapes()[:, axis]
        tally.update(dict(np.transpose(np.unique(sizes, return_counts=True)).tolist()))
    lengths, counts = np.array(sorted(tally.items())).T
    least, most, total = int(lengths[0]), int(lengths[-1]), int(lengths @ counts)
    median, p99 = lengths[np.searchsorted(counts.cumsum(), np.array([0.5, 0.99]) * len(view))]
    width = 1
    while most // width - least // width >= _MOST_BINS:
        width *= 2
    bins = np.bincount(lengths // width - least // width, counts).astype(np.int64).tolist()
    starts = range(least // width * width, most + 1, width)
    return {
        "axis": axis,
        "total": total,
        "min": least,
        "median": int(median),
        "mean": total / len(view),
        "p99": int(p99),
        "max": most,
        "histogram": [
            {"from": start, "to": start + width - 1, "rows": rows}
            for start, rows in zip(starts, bins, strict=True)
        ],
    }


def draw(field: str, data: dict[str, Any]) -> list[RenderableType]:
    figures = ", ".join(
        f"{key} {data[key]:,.0f}" for key in ("min", "median", "mean", "p99", "max")
    )
    axis = f" on axis {data['axis']}" if data["axis"] else ""
    tallest = max(each["rows"] for each in data["histogram"])
    rows = [
        (
            f"{each['from']:,}" + (f" to {each['to']:,}" if each["to"] > each["from"] else ""),
            f"{each['rows']:,}",
            "#" * -(-each["rows"] * _BAR_WIDTH // tallest),
        )
        for each in data["histogram"]
    ]
    heading = f"\nLengths of {field}{axis}: {figures}; {data['total']:,} in all"
    return [heading, display.table([">", ">", ""], rows)]
