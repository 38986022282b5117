"""Draws the stream section's results as SVG. Usage: chart.py [STREAM_JSON] > CHART.svg"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from report import OUTPUT, quantity

PANELS = {"jagfeed-local": "On the trainer's host", "jagfeed-tcp": "Over loopback TCP"}
# Both have a contrast of about 4 to 1 with white and with near-black.
OURS, GREY = "#2f7de1", "#737d88"
NAMES, PANEL, LONGEST_BAR, TOP, PITCH, BAR = 100, 370, 220, 54, 42, 14


def text(x: float, y: float, words: str, colour: str = GREY, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" font-weight="{weight}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    box = f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR}" rx="2" fill="{colour}"/>'
    return box + text(x + width + 6, y + BAR - 3, label, colour)


def draw(records: list[dict[str, Any]]) -> Iterator[str]:
    ours = {(r["table"], r["job"]): r for r in records if r["job"] in PANELS}
    tables = list(dict.fromkeys(table for table, _ in ours))
    unit = LONGEST_BAR / max(1, *(record["ratio"] for record in ours.values()))
    size = f"0 0 {NAMES + PANEL * len(PANELS)} {TOP + PITCH * len(tables)}"
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{size}" font-family="sans-serif"'
    yield ' font-size="12">'
    yield text(4, 16, "Shuffled, padded batches: jagfeed's speed over that of the fastest peer")
    for row, table in enumerate(tables):
        yield text(4, TOP + row * PITCH + BAR + 5, table.partition(":")[0], weight="bold")
    for column, (feeder, title) in enumerate(PANELS.items()):
        x = NAMES + column * PANEL
        yield text(x, TOP - 12, title, weight="bold")
        for row, table in enumerate(tables):
            record, y = ours[table, feeder], TOP + row * PITCH
            rate, peer_rate = (quantity(record[k], "rows/s") for k in ("value", "baseline_value"))
            yield bar(x, y, unit * record["ratio"], OURS, f"{record['ratio']:.1f}x, {rate}")
            yield bar(x, y + BAR + 2, unit, GREY, f"{record['baseline']}, {peer_rate}")
    yield "</svg>"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else OUTPUT / "stream.json"
    print(*draw(json.loads(source.read_text())), sep="\n")
