"""What every command that talks to a server shares: its options, output and exit codes."""

import functools
import inspect
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer
from rich.console import Console, RenderableType

import jagfeed
from jagfeed import errors
from jagfeed._text import escape_controls

Name = Annotated[str, typer.Argument(help="The dataset.", metavar="NAME", show_default=False)]

_EXIT_CODES = {errors.UnavailableError: 3, errors.NotFoundError: 4, errors.MissingFileError: 4}


@dataclass(frozen=True)
class Result:
    data: Any  # For --json.
    shown: list[RenderableType]  # For people.


class Connect(Protocol):
    def __call__(self, *, address: str = ...) -> jagfeed.Client:
        """By default, to the server that the user named."""


def _option(variable: str, text: str) -> Any:
    return typer.Option(envvar=f"JAGFEED_{variable}", help=text)


def _connect(
    address: Annotated[
        str | None,
        _option(
            "ADDRESS",
            "HOST:PORT or unix:PATH. For replicas, several with commas. By default, this user's "
            "private socket.",
        ),
    ] = None,
    token_file: Annotated[
        Path | None, _option("TOKEN_FILE", "Holds the token. Or set JAGFEED_TOKEN.")
    ] = None,
    tls: Annotated[
        bool | None, _option("TLS", "By default, on if a token would cross the network.")
    ] = None,
    ca_file: Annotated[Path | None, _option("CA_FILE", "The server's authority.")] = None,
    cert_file: Annotated[Path | None, _option("CERT_FILE", "For mutual TLS.")] = None,
    key_file: Annotated[Path | None, _option("KEY_FILE", "For mutual TLS.")] = None,
) -> jagfeed.Client:
    files = jagfeed.Tls(ca_file or "", cert_file or "", key_file or "")
    secured = files if files != jagfeed.Tls() and tls is not False else tls
    token = token_file or os.environ.get("JAGFEED_TOKEN") or None
    try:  # A server that is not there is reported at once, but one that restarts is waited for.
        jagfeed.connect(address, token=token, tls=secured, timeout=0)
    except errors.UnavailableError as error:
        reason = str(error).replace(" within 0:", ":")
        raise errors.UnavailableError(
            f"{reason}\nStart one with `jagfeed serve`, or name another with --address or "
            "JAGFEED_ADDRESS."
        ) from None
    return jagfeed.connect(address, token=token, tls=secured)


def _as_json(
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Only its signature is used."""


def command(body: Callable[..., Result]) -> Callable[..., None]:
    """Gives `body` a `Connect` as its first argument, and prints what it returns."""
    connection = inspect.signature(_connect).parameters

    @functools.wraps(body)
    def run(as_json: bool, **options: Any) -> None:
        try:
            connect = functools.partial(_connect, **{key: options.pop(key) for key in connection})
            result = body(connect, **options)
        except errors.Error as error:
            typer.echo(f"error: {error}", err=True)
            if as_json:
                print(json.dumps({"error": str(error), "kind": type(error).__name__}))
            raise typer.Exit(_EXIT_CODES.get(type(error), 1)) from None
        if as_json:
            print(_to_json(result.data))
            return
        console = Console(markup=False, emoji=False, highlight=False)
        if not console.is_terminal:  # A pipe has no edge to fold at.
            console.width = 10_000
        for item in result.shown:
            print(escape_controls(item)) if isinstance(item, str) else console.print(item)

    own = [*inspect.signature(body).parameters.values()][1:]
    parameters = [*own, *inspect.signature(_as_json).parameters.values(), *connection.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del run.__wrapped__
    return run


def _to_json(data: Any) -> str:
    """JSON has no NaN or infinities, so those are strings, as in protobuf's."""

    def finite(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(finite, value)]
        return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(data))
