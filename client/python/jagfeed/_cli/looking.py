"""Commands that only read."""

import json
from typing import Annotated, Any

import numpy as np
import typer

from jagfeed import Client, Column, Ragged, View, errors
from jagfeed._cli import display, lengths
from jagfeed._cli.command import Connect, Name, Result, command


@command
def ls(connect: Connect) -> Result:
    """List the datasets."""
    client, data, rows = connect(), [], []
    for name in client.datasets():
        try:
            data.append(display.describe(client[name]))
            rows.append([name, *display.facts(data[-1]), ", ".join(data[-1]["fields"])])
        except errors.NotFoundError:  # It was dropped meanwhile.
            continue
        except (errors.DataLossError, errors.FailedPreconditionError) as error:
            data.append({"name": name, "error": str(error)})
            rows.append([name, "", "", "broken", "", str(error)])
    if not rows:
        return Result(data, ["There are no datasets. Make one with `jagfeed load NAME PATH`."])
    header = ["name", ">rows", ">size", "state", "device", "fields"]
    return Result(data, [display.table(header, rows)])


@command
def show(connect: Connect, name: Name) -> Result:
    """Describe a dataset: its schema, its size, and a histogram of lengths."""
    dataset = connect()[name]
    result = display.summary(dataset, with_fields=True)
    view = dataset[: result.data["rows"]]
    for key, field in dataset.schema.items():
        if -1 in field.shape and len(view):
            measured = lengths.measure(view, key, field.shape.index(-1))
            result.data["fields"][key]["lengths"] = measured
            result.shown.extend(lengths.draw(key, measured))
    return result


@command
def get(
    connect: Connect,
    column: Annotated[str, typer.Argument(help="A dataset's field.", metavar="NAME.FIELD")],
    subscript: Annotated[
        str, typer.Argument(help="As in NumPy, with rows on the first axis.", metavar="SUBSCRIPT")
    ] = "[:10]",
    text: Annotated[bool, typer.Option("--text", help="Read uint8 values as UTF-8.")] = False,
) -> Result:
    """Print a slice of a field, a row to a line.

    Example: jagfeed get chat.tokens '[0:3, -5:]'
    """
    found = _find_column(connect(), column)
    if text and found.dtype != np.uint8:
        raise errors.InvalidArgumentError(f"--text is for uint8 fields, and this is {found.dtype}")
    sliced = found[subscript]
    data = _as_text(sliced) if text else sliced.tolist()
    nested = isinstance(data, list) and (text or isinstance(sliced, Ragged) or sliced.ndim > 1)
    return Result(data, [*map(_line, data if nested else [data])])


@command
def plan(
    connect: Connect,
    name: Name,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="For each rank's batch.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Rows for each rank.")] = None,
    pack_length: Annotated[
        int | None, typer.Option(min=1, help="By default, a power of two that holds every row.")
    ] = None,
    world_size: Annotated[int, typer.Option(min=1, help="How many ranks train.")] = 1,
    field: Annotated[
        str | None, typer.Option(help="Whose lengths count. By default, the first that varies.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the shuffle.")] = 0,
) -> Result:
    """Compare an epoch's steps and padding for plain, bucketed and packed batches.

    Example: jagfeed plan chat --max-tokens 16384 --world-size 8
    """
    if max_tokens is None and batch_size is None:
        raise typer.BadParameter("pass --max-tokens, --batch-size or both")
    dataset = connect()[name]
    varying = (key for key, each in dataset.schema.items() if each.shape[:1] == (-1,))
    if (field := field or next(varying, None)) is None or not len(dataset):
        raise errors.InvalidArgumentError(f"dataset {name!r} has no rows whose lengths vary")
    view = dataset[0 : len(dataset)].fields(field)
    bounds = {"max_tokens": max_tokens, "batch_size": batch_size}
    plain: dict[str, Any] = {key: value for key, value in bounds.items() if value}
    ways = {"plain": plain, "bucketed": plain | {"bucket": True}}
    data = {way: _plan_of(view, options, seed, world_size) for way, options in ways.items()}
    if view.schema[field].shape[:1] == (-1,) and -1 not in view.schema[field].shape[1:]:
        longest = lengths.measure(view, field)["max"]
        length = pack_length or min(1 << (longest - 1).bit_length(), max_tokens or 2**32 - 1)
        packs = max(1, max_tokens // length) if max_tokens else batch_size
        packed = {"layout": "packed", "pack_length": length, "batch_size": packs}
        data["packed"] = _plan_of(view, packed, seed, world_size)
    rows = [
        (way, f"{each['steps']:,}", f"{each['padding']:.1%}", _spelled(each["options"]))
        for way, each in data.items()
    ]
    ranks = "one rank" if world_size == 1 else f"{world_size:,} ranks"
    heading = f"A shuffled epoch of {name}.{field}, on {ranks}:"
    return Result(data, [heading, display.table(["", ">steps", ">padding", "batches(...)"], rows)])


def _plan_of(view: View, options: dict[str, Any], seed: int, world_size: int) -> dict[str, Any]:
    stats = view.batches(**options, shuffle=True, seed=seed, rank=0, world_size=world_size).stats()
    figures = {key: stats[key] for key in ("steps", "rows", "tokens", "rank_balance")}
    return {**figures, "padding": 1 - stats["real_token_share"], "options": options}


def _spelled(options: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in options.items())


def _find_column(client: Client, text: str) -> Column:
    """Both names may hold dots. A dataset with one field needs no second name."""
    names = [name for name in client.datasets() if f"{text}.".startswith(f"{name}.")]
    for name in sorted(names, key=len, reverse=True):
        dataset, field = client[name], text[len(name) + 1 :]
        if field in dataset or (not field and len(dataset.schema) == 1):
            return dataset[field or next(iter(dataset.schema))]
    dataset = client[max(names, key=len, default=text.partition(".")[0])]
    choices = [f"{dataset.name}.{field}" for field in dataset.schema]
    raise errors.NotFoundError(f"{text!r} is not a field; choose one of {choices}")


def _line(row: Any) -> str:
    """Escaped, so that text cannot move the terminal's cursor."""
    line = json.dumps(row, ensure_ascii=False)
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)


def _as_text(values: Any) -> Any:
    if isinstance(values, Ragged) or values.ndim > 1:
        return [*map(_as_text, values)]
    return values.tobytes().decode(errors="backslashreplace")
