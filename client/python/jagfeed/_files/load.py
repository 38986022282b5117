"""Streams sources into a draft, which is published only when all of them are in."""

import contextlib
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from jagfeed import _drafts
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed._files import sources
from jagfeed._files.ahead import ReadAhead
from jagfeed._files.cells import Cells
from jagfeed._files.choice import Choice
from jagfeed._files.faults import LEAVE_OUT, FaultError, Remedy
from jagfeed._files.inference import Form
from jagfeed._files.progress import bar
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
        shards: Sequence["Client"],
        name: str,
        *,
        columns: Any = None,
        dtype: Any = None,
        fill: Any = None,
        flatten: Any = None,
        format: str | None = None,
        replace: bool = False,
        keep_open: bool = False,
        device: object = "cpu",
        progress: bool | None = None,
        command_line: bool = False,
    ) -> None:
        _drafts.check_shards(shards)
        if not replace and any(name in client.datasets() for client in shards):
            remedy = Remedy("replace", "to swap it for the new one").spell(command_line)
            raise AlreadyExistsError(f"dataset {name!r} exists already; pass {remedy}")
        self._shard_count = len(shards)
        self._drafts = partial(_drafts.on_each, shards, name, replace=replace, device=device)
        self._bar = partial(bar, f"Loading {name}", shown=progress)
        self._choice = Choice(columns, dtype, fill, flatten)
        self._format = format
        self._keep_open = keep_open
        self._command_line = command_line
        self._rows_before: int | None = None  # In an earlier pass.
        self._forms: defaultdict[str, Form] = defaultdict(Form)
        self._first_rows: defaultdict[Source | None, int] = defaultdict(int)

    def run(self, given: Any) -> list[Dataset]:
        """The part on each shard."""
        with self._blamed(None):
            found = sources.find(given, self._format)
        total = sum(source.weight for source in found)
        if self._shard_count > 1 and not total:
            raise InvalidArgumentError("only data of a known size can be spread over shards")
        with self._bar(total) as report:
            while True:
                with contextlib.suppress(_WidenedError), contextlib.ExitStack() as publishing:
                    drafts = self._pass(found, total, publishing, report)
                    with self._blamed(None):
                        self._choice.check_names(self._forms)
                    for draft in drafts:  # Either call also checks that it is still there.
                        len(draft) if self._keep_open else draft.seal()
                    return drafts

    def _pass(
        self,
        found: list[Source],
        total: float,
        publishing: contextlib.ExitStack,
        report: Callable[[float, int], None],
    ) -> list[Dataset]:
        """Drafts with every row. Each shard gets the next share, in whole blocks."""
        schema: dict[str, Field] = {}
        drafts: list[Dataset] = []
        done, rows, widened = 0.0, 0, False
        self._first_rows.clear()
        with ReadAhead() as ahead:
            for source, block, columns in self._blocks(found, ahead):
                with self._blamed(source, block):
                    schema = self._widen(block, columns, is_first=rows == 0) or schema
                    if len(block.table) and not drafts:
                        drafts = publishing.enter_context(self._drafts(schema))
                    # For good, since a type that was only a default may come back.
                    widened |= bool(drafts) and drafts[0].schema != schema
                    if len(block.table) and not widened:
                        share = (done + block.weight / 2) / (total or 1)
                        draft = drafts[min(int(share * len(drafts)), len(drafts) - 1)]
                        draft.extend({key: columns[key].to_column(schema[key]) for key in schema})
                self._first_rows[source] += len(block.table)
                report(done := done + block.weight, rows := rows + len(block.table))
        if self._rows_before not in (None, rows):
            raise InvalidArgumentError(
                f"the data had to be read twice, and gave {self._rows_before} rows and then {rows}"
            )
        if not schema:
            raise InvalidArgumentError(f"{found[0].name!r}: it has no rows and no columns")
        if widened:
            self._rows_before = rows
            raise _WidenedError
        return drafts or publishing.enter_context(self._drafts(schema))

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
