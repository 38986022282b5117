"""Which columns a load takes, and what it does to each."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from jagfeed import _arguments
from jagfeed._field import dtype_name
from jagfeed._files.cells import Cells, Treatment
from jagfeed._files.faults import FaultError
from jagfeed._files.source import Block


class Choice:
    """From the options of `Client.load`."""

    def __init__(self, columns: Any, dtype: Any, fill: Any, flatten: Any) -> None:
        self.columns = [*dict.fromkeys(_arguments.names("columns", columns))]
        self._flatten = _arguments.names("flatten", flatten)
        self._dtypes = {
            name: np.dtype(dtype_name(value)) for name, value in _by_column("dtype", dtype).items()
        }
        self._fills = {
            name: _arguments.number("a fill", value)
            for name, value in _by_column("fill", fill).items()
        }

    def take_apart(self, block: Block) -> dict[str, Cells]:
        table, columns = block.table, {}
        if not len(table) and not table.num_columns and not block.unread:  # As of blank lines.
            return {}
        for name in self.columns or table.column_names:
            if (found := _find(table, name)) is not None:
                columns[name] = Cells.of(*found, self._treatment(name))
            elif name in self._fills:
                columns[name] = self.absent(name, len(table))
            else:
                others = [*table.column_names, *block.unread]
                problem = f"it is missing; the columns are {others}"
                raise FaultError(problem, column=name, row=0 if block.line_of else None)
        if len(table):  # A column that has a fill may come later.
            self.check_names([*columns, *self._fills], listed=columns)
        return columns

    def absent(self, name: str, rows: int) -> Cells:
        return Cells.of(pa.field(name, pa.null()), pa.nulls(rows), self._treatment(name))

    def check_names(self, known: Collection[str], listed: Collection[str] = ()) -> None:
        for name in (*self._dtypes, *self._fills, *self._flatten):
            if name not in known:
                problem = f"an option names it, but it is not among {list(listed or known)}"
                raise FaultError(problem, column=name)

    def _treatment(self, name: str) -> Treatment:
        return Treatment(self._dtypes.get(name), self._fills.get(name), name in self._flatten)


def _by_column(what: str, option: object) -> Mapping[str, Any]:
    if not isinstance(option, Mapping | None):
        raise _arguments.wrong_type(what, "a mapping from column names", option)
    return option or {}


def _find(table: pa.Table, name: str) -> tuple[pa.Field, pa.ChunkedArray] | None:
    """A column, or a member such as "meta.score"."""
    indexes = table.schema.get_all_field_indices(name)
    if len(indexes) > 1:
        raise FaultError("several columns have this name", column=name)
    if indexes:
        return table.field(indexes[0]), table.column(indexes[0])
    outer = [
        index
        for index, column in enumerate(table.schema)
        if name.startswith(f"{column.name}.") and pa.types.is_struct(column.type)
    ]
    return _find(table.select(outer).flatten(), name) if outer else None
