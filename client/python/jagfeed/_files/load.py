"""Streams sources into a draft, which is published only when all of them are in."""

import contextlib
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed._files import progress, sources
from jagfeed._files.ahead import ReadAhead
from jagfeed._files.cells import Cells
from jagfeed._files.choice import Choice
from jagfeed._files.faults import LEAVE_OUT, FaultError, Remedy
from jagfeed._files.inference import Form
from jagfeed._files.source import Block, Part, Source
from jagfeed.errors import AlreadyExistsError, Error, FileError, InvalidArgumentError

if TYPE_CHECKING:
    from jagfeed._client import Client

_MOST_THREADS = 8
_BLOCKS_AHEAD = 4  # In each part.
_UNREADABLE = (pa.ArrowException, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


class _WidenedError(Exception):
    """Drops the draft, so that a load can begin again."""


class Load:
    """The schema comes from the first block. If a later one needs a wider schema, the rest is read
    only to settle that, and the load begins again.
    """

    def __init__(
        self,
        client: "Client",
        name: str,
        choice: Choice,
        *,
        replace: bool,
        device: object,
        command_line: bool = False,
    ) -> None:
        self._new_draft = partial(client.draft, name, replace=replace, device=device)
        self._taken = not replace and name in client.datasets()
        self._name = name
        self._choice = choice
        self._command_line = command_line
        self._forms: defaultdict[str, Form] = defaultdict(Form)
        self._first_rows: defaultdict[Source | None, int] = defaultdict(int)

    def run(self, given: Any, form: str | None, keep_open: bool, shown: bool | None) -> Dataset:
        if self._taken:
            remedy = Remedy("replace", "to swap it for the new one").spell(self._command_line)
            raise AlreadyExistsError(f"dataset {self._name!r} exists already; pass {remedy}")
        with self._blamed(None):
            found = sources.find(given, form)
        total = sum(source.weight for source in found)
        with progress.bar(f"Loading {self._name}", total, shown) as report:
            while True:
                with contextlib.suppress(_WidenedError), contextlib.ExitStack() as publishing:
                    draft = self._pass(found, publishing, report)
                    with self._blamed(None):
                        self._choice.check_names(self._forms)
                    if not keep_open:
                        draft.seal()
                    return draft

    def _pass(
        self,
        found: list[Source],
        publishing: contextlib.ExitStack,
        report: Callable[[float, int], None],
    ) -> Dataset:
        """A draft with every row."""
        schema: dict[str, Field] = {}
        draft, first_schema, done, rows = None, schema, 0.0, 0
        self._first_rows.clear()
        with ReadAhead() as ahead:
            for source, block, columns in self._blocks(found, ahead):
                with self._blamed(source, block):
                    schema = self._widen(block, columns, is_first=rows == 0) or schema
                    if draft is None and len(block.table):
                        draft = publishing.enter_context(self._new_draft(first_schema := schema))
                    if draft is not None and len(block.table) and schema == first_schema:
                        draft.extend({key: columns[key].to_column(schema[key]) for key in schema})
                self._first_rows[source] += len(block.table)
                report(done := done + block.weight, rows := rows + len(block.table))
        if not schema:
            raise InvalidArgumentError(f"{found[0].name!r}: it has no rows and no columns")
        if draft is None:
            return publishing.enter_context(self._new_draft(schema))
        if schema == first_schema:
            return draft
        raise _WidenedError

    def _blocks(
        self, found: list[Source], ahead: ReadAhead
    ) -> Iterator[tuple[Source, Block, dict[str, Cells]]]:
        def taken_apart(part: Part) -> Iterator[tuple[Block, dict[str, Cells]]]:
            for block in part:
                with _on_its_line(block):
                    columns = self._choice.take_apart(block)
                yield block, columns

        def parts() -> Iterator[tuple[Source, Iterator[tuple[Block, dict[str, Cells]]]]]:
            for source in found:
                with self._blamed(source):
                    for part in source.read(self._choice.columns):
                        yield source, ahead(taken_apart(part), _BLOCKS_AHEAD)

        for source, part in ahead(parts(), min(pa.cpu_count(), _MOST_THREADS)):
            with self._blamed(source):
                for block, columns in part:
                    yield source, block, columns

    def _widen(self, block: Block, columns: dict[str, Cells], is_first: bool) -> dict[str, Field]:
        """Adds any earlier column that the block lacks to `columns`, as nulls."""
        for name, cells in columns.items():
            if name not in self._forms and not is_first and cells.treatment.fill is None:
                fill = Remedy("fill", "to make up for that", name, 0)
                raise cells.fault(0, "earlier rows lack this column", fill, LEAVE_OUT)
            self._forms[name].widen(cells)
        if len(block.table) and not self._forms:
            raise FaultError("it has no columns", row=0)
        for name in self._forms.keys() - columns.keys():
            columns[name] = self._choice.absent(name, len(block.table))
        return {name: form.field(columns[name]) for name, form in self._forms.items()}

    @contextlib.contextmanager
    def _blamed(self, source: Source | None, block: Block | None = None) -> Iterator[None]:
        """Says where a fault is, and turns the libraries' errors into jagfeed's."""
        place = "" if source is None else f"{source.name!r}: "
        try:
            with _on_its_line(block):
                yield
        except FaultError as fault:
            problem = fault.describe(self._first_rows[source], self._command_line)
            raise InvalidArgumentError(place + problem) from None
        except Error:
            raise
        except OSError as error:
            raise FileError(f"{place}{error}") from None
        except _UNREADABLE as error:
            raise InvalidArgumentError(f"{place}it cannot be read: {error}") from None


@contextlib.contextmanager
def _on_its_line(block: Block | None) -> Iterator[None]:
    try:
        yield
    except FaultError as fault:
        if block is not None and block.line_of and fault.row is not None:
            fault.line = block.line_of(fault.row)
        raise
