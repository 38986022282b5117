import contextlib
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

from jagfeed._text import escape_controls


@contextlib.contextmanager
def bar(title: str, total: float, shown: bool | None) -> Iterator[Callable[[float, int], None]]:
    """Gives a function that takes how much of the total, and how many rows, are done.

    By default it is shown in a terminal or a notebook. A total of 0 is unknown.
    """
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if shown is None else shown):
        yield lambda done, rows: None
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=console) as display:
        task = display.add_task(escape_controls(title), total=total or None, rows=0)
        yield lambda done, rows: display.update(task, completed=done, rows=rows)
