"""Commands that read and write files."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from jagfeed import load_shards
from jagfeed._cli import display
from jagfeed._cli.command import Connect, Name, Result, command

Progress = Annotated[bool | None, typer.Option(help="Show a bar. By default, in a terminal.")]


def _repeated(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{text} Repeat it, or separate several by commas.")


@command
def load(
    connect: Connect,
    name: Name,
    paths: Annotated[
        list[str], typer.Argument(help="Files, folders, globs or URLs.", metavar="PATH...")
    ],
    columns: Annotated[
        list[str] | None, _repeated("COLUMN", "Take only this column, or a member such as a.b.")
    ] = None,
    dtype: Annotated[
        list[str] | None, _repeated("COLUMN=TYPE", "Store it as this type, if every value fits.")
    ] = None,
    fill: Annotated[
        list[str] | None,
        _repeated("COLUMN=NUMBER", "Make its null numbers this, and its null lists empty."),
    ] = None,
    flatten: Annotated[
        list[str] | None, _repeated("COLUMN", "Join each row's inner lists into one.")
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="parquet, arrow, jsonl, npy, npz or megatron. By default, the suffix says.",
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Swap it for a dataset of this name, on success.")
    ] = False,
    keep_open: Annotated[bool, typer.Option("--keep-open", help="Do not seal it.")] = False,
    device: Annotated[str, typer.Option(help="cuda:N keeps it on that GPU too.")] = "cpu",
    shard: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS", help="Repeat it to spread the rows over these servers, in order."
        ),
    ] = None,
    progress: Progress = None,
) -> Result:
    """Make a dataset from files, whole or not at all.

    Reads Parquet, Arrow IPC, JSON Lines (also compressed), a saved Hugging Face dataset, .npy,
    .npz, and Megatron's .bin and .idx pairs.

    Example: jagfeed load chat 'data/*.parquet' --columns input_ids --dtype input_ids=int32
    """
    parts = load_shards(
        [connect(address=address) for address in shard] if shard else [connect()],
        name,
        paths,
        columns=_split(columns),
        dtype=_pairs("--dtype", dtype, str),
        fill=_pairs("--fill", fill, _number),
        flatten=_split(flatten),
        format=form,
        replace=replace,
        keep_open=keep_open,
        device=device,
        progress=progress,
        command_line=True,
    )
    if not shard:
        return display.summary(parts[0], with_fields=True)
    result = Result([], [])
    for address, part in zip(shard, parts, strict=True):
        summary = display.summary(part, with_fields=part is parts[-1])
        result.data.append({"address": address, **summary.data})
        result.shown.extend([f"{address}: {summary.shown[0]}", *summary.shown[1:]])
    return result


@command
def export(
    connect: Connect,
    name: Name,
    path: Annotated[str, typer.Argument(help="A file, or its URL.", metavar="PATH")],
    columns: Annotated[list[str] | None, _repeated("FIELD", "Write only this field.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over the file.")] = False,
    progress: Progress = None,
) -> Result:
    """Write a dataset as a Parquet file, which loads back equal."""
    from jagfeed._files.export import export as write

    dataset = connect()[name]
    view = dataset.fields(*_split(columns)) if columns else dataset
    rows = write(view, path, replace=replace, shown=progress, command_line=True)
    return Result({"name": name, "rows": rows}, [f"Wrote {rows:,} rows of {name}"])


def _split(arguments: list[str] | None) -> list[str]:
    return [item.strip() for argument in arguments or [] for item in argument.split(",")]


def _pairs(flag: str, arguments: list[str] | None, parse: Callable[[str], Any]) -> dict[str, Any]:
    pairs = {}
    for item in _split(arguments):
        try:
            column, value = item.rsplit("=", 1)
            pairs[column] = parse(value)
        except ValueError:
            raise typer.BadParameter(f"{item!r} is not COLUMN=VALUE", param_hint=flag) from None
    return pairs


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)
