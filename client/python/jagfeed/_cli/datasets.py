"""Commands that change a dataset."""

from typing import Annotated

import typer

from jagfeed import errors
from jagfeed._cli import display
from jagfeed._cli.command import Connect, Name, Result, command


@command
def seal(connect: Connect, name: Name) -> Result:
    """Refuse further pushes to a dataset, for good."""
    dataset = connect()[name]
    dataset.seal()
    return display.summary(dataset)


@command
def move(
    connect: Connect,
    name: Name,
    device: Annotated[str, typer.Argument(help="cuda:N, or cpu for no GPU.", metavar="DEVICE")],
) -> Result:
    """Keep a dataset's values on one of the server's GPUs too, or on none."""
    return display.summary(connect()[name].to(device))


@command
def drop(
    connect: Connect,
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> Result:
    """Delete a dataset, after asking."""
    client = connect()
    try:
        dataset = client[name]
        what = f"{name!r}, with its {len(dataset):,} rows"
    except (errors.DataLossError, errors.FailedPreconditionError):
        dataset, what = None, f"{name!r}, which the server cannot open"
    try:
        agreed = yes or typer.confirm(f"Delete {what}?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise errors.Error("nothing was deleted; pass --yes to skip the question")
    # Another dataset may have taken the name while the question was open.
    client.drop(name) if dataset is None else dataset._dataset.drop()
    return Result({"name": name, "dropped": True}, [f"Dropped {name}"])
