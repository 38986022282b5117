import contextlib
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from jagfeed import _arguments, _native, _ragged
from jagfeed._ragged import Ragged
from jagfeed._view import View
from jagfeed._writer import Writer
from jagfeed.errors import Error, InvalidArgumentError

if TYPE_CHECKING:
    import pyarrow as pa

    from jagfeed._client import Client


class Dataset(View):
    """A named table of fields. It only grows, and a row's id is its position."""

    def __init__(self, client: "Client", native: _native.Dataset) -> None:
        super().__init__([client], native)
        self._dataset = native
        self._fields = {field.name: field for field in native.schema}

    @classmethod
    def _restore(cls, clients: Sequence["Client"], saved: bytes) -> "Dataset":
        return cls(clients[0], _native.Dataset(View._restore(clients, saved)._view))

    def _summary(self) -> str:
        try:
            info = self._dataset.describe(seconds=1)
        except Error:
            return f"Dataset {self.name!r}: dropped or out of reach"
        state = "sealed" if info.sealed else "open"
        part = f", {info.part}" if info.part else ""
        return f"Dataset {self.name!r}{part}: {info.rows:,} rows, {state}, on {info.device}"

    def _discard(self) -> None:
        """Drops it, unless its server is out of reach. That drops a draft by itself."""
        with contextlib.suppress(Error):
            self._dataset.describe(seconds=2)
            self._dataset.drop()

    def snapshot(self, rows: int) -> View:
        """The dataset as it was when it had this many rows."""
        return self._derive(self._dataset.snapshot(_arguments.integer("rows", rows)))

    @property
    def sealed(self) -> bool:
        return self._dataset.describe().sealed

    @property
    def nbytes(self) -> int:
        """What the rows take up on the server, with their index and checksums."""
        return self._dataset.describe().stored_bytes

    def push(self, row: Mapping[str, Any]) -> int:
        """Adds one row, and returns its id."""
        return self.extend(
            {name: [value] for name, value in _arguments.by_field(row).items()}
        ).start

    def extend(
        self,
        columns: "Mapping[str, Any] | pa.Table | pa.RecordBatch",
        *,
        push_id: str | None = None,
    ) -> range:
        """Adds all of the rows or none, and returns their ids.

        Each column is a `Ragged`, an array or DLPack tensor with a row on each index of
        its first axis, an Arrow array, or a list of rows. Values convert to the field's dtype
        if they fit. Another call with the same `push_id`, from any process, adds nothing and
        returns the same ids.
        """
        if _is_arrow(columns):
            from jagfeed._files.arrow_columns import by_name

            columns = by_name(columns)
        converted = {}
        for name, column in _arguments.by_field(columns).items():
            with _arguments.within(f"dataset {self.name!r}: field {name!r}"):
                if name not in self._fields:
                    raise InvalidArgumentError(f"it is not among {list(self._fields)}")
                converted[name] = _to_native(self._fields[name], column)
        rows = self._dataset.extend(
            converted, "" if push_id is None else _arguments.text("push_id", push_id)
        )
        return range(rows.begin, rows.end)

    def writer(self) -> Writer:
        """For many single rows: `with ds.writer() as writer: writer.push(row)`."""
        return Writer(self._dataset)

    def seal(self) -> None:
        """Refuses further pushes, for good."""
        self._dataset.seal()

    @property
    def device(self) -> str:
        """Where the values are kept: "cpu" or "cuda:N"."""
        return self._dataset.describe().device

    def to(self, device: object) -> "Dataset":
        """Keeps the values on "cuda:N" of the server too or, for "cpu", on no GPU.

        It lasts across restarts. After an error, the dataset is where it was. Returns itself.
        """
        self._dataset.move_to(_arguments.device(device))
        return self

    def wait(self, rows: int, timeout: float | None = None) -> None:
        """Waits until there are at least `rows` rows."""
        self._dataset.wait(_arguments.integer("rows", rows), _arguments.seconds("timeout", timeout))


def _is_arrow(value: object) -> bool:
    return type(value).__module__.startswith("pyarrow")


def _to_native(field: _native.Field, column: object) -> _native.Ragged:
    if _is_arrow(column):
        from jagfeed._files.arrow_columns import to_column

        column = to_column(field, column)
    if isinstance(column, Ragged):
        return _ragged.to_native(column)
    holds_rows = isinstance(column, np.ndarray) and column.dtype == object and column.ndim > 0
    if _native.is_array(column) and not holds_rows:
        return _native.Ragged.from_array(column)
    if not isinstance(column, Iterable) or isinstance(column, str | Mapping | Set):
        raise _arguments.wrong_type("a column", "a list of rows, an array or a Ragged", column)
    return _native.Ragged.from_rows(field, list(column))
