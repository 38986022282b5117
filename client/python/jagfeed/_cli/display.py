"""A dataset's description, as data and for people."""

from collections.abc import Iterable
from typing import Any

from rich import filesize
from rich.table import Table

from jagfeed import Dataset
from jagfeed._cli.command import Result
from jagfeed._text import escape_controls


def table(header: list[str], rows: Iterable[Iterable[str]]) -> Table:
    """A heading that starts with ">" has its column aligned to the right."""
    result = Table(box=None, pad_edge=False, show_header=any(name.strip(">") for name in header))
    for name in header:
        right = name.startswith(">")
        result.add_column(name.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(escape_controls, row))
    return result


def describe(dataset: Dataset) -> dict[str, Any]:
    info = dataset._dataset.describe()
    data: dict[str, Any] = {
        "name": dataset.name,
        "rows": info.rows,
        "bytes": info.stored_bytes,
        "sealed": info.sealed,
        "device": info.device,
        "fields": {
            name: {"dtype": field.dtype.name, "shape": list(field.shape)}
            for name, field in dataset.schema.items()
        },
    }
    if part := info.part:
        data["part"] = {"number": part.index + 1, "of": part.count, "load": part.load_id}
    if info.has_successor:
        data["replacement_staged"] = True
    return data


def facts(data: dict[str, Any]) -> list[str]:
    """Its rows, size, state and device."""
    state = "sealed" if data["sealed"] else "open"
    if part := data.get("part"):
        state += f", part {part['number']} of {part['of']}"
    if data.get("replacement_staged"):
        state += ", replacement staged"
    return [f"{data['rows']:,}", filesize.decimal(data["bytes"]), state, data["device"]]


def summary(dataset: Dataset, with_fields: bool = False) -> Result:
    data = describe(dataset)
    rows, size, state, device = facts(data)
    result = Result(data, [f"{dataset.name}: {rows} rows, {size}, {state}, on {device}"])
    if with_fields:
        fields = [(name, f.dtype.name, str(f.shape)) for name, f in dataset.schema.items()]
        result.shown.append(table(["field", "dtype", "row shape"], fields))
    return result
