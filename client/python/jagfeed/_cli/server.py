import importlib.metadata
import os
from typing import Annotated

import typer

from jagfeed import _server

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def serve(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Run a server, until Ctrl-C. It takes the flags of jagfeed-server."""
    flags = ["--log-format", "json"] if as_json else []
    if {"-h", "--help"} & set(context.args):
        print("jagfeed serve takes these flags, and --json for --log-format json.\n", flush=True)
    executable = _server._executable()
    os.execv(executable, [executable, *flags, *context.args])


def _print_version(asked: bool) -> None:
    if asked:
        print(importlib.metadata.version("jagfeed"))
        raise typer.Exit


def version_option(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass
