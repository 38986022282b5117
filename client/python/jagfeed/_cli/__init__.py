"""The `jagfeed` command."""

import io
import sys

import typer

from jagfeed._cli import datasets, files, looking, server

app = typer.Typer(
    help="Holds variable-length training data, and feeds it to trainers as batches.",
    epilog="Exit codes: 0 done; 1 refused or failed; 2 wrong usage; 3 no server; "
    "4 no such dataset, field or file; 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They could show a token.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(server.version_option)
app.command(context_settings=server.PASS_THROUGH)(server.serve)
for command in (
    *(files.load, files.export),
    *(looking.ls, looking.show, looking.get, looking.plan),
    *(datasets.seal, datasets.move, datasets.drop),
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a name's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
