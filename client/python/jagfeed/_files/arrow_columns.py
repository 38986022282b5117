"""Arrow data as `extend` takes it."""

from typing import Any

import pyarrow as pa

from jagfeed import _arguments, _native
from jagfeed._arguments import Array
from jagfeed._field import Field
from jagfeed._files.cells import Cells, Treatment
from jagfeed._files.faults import FaultError
from jagfeed._ragged import Ragged
from jagfeed.errors import InvalidArgumentError


def by_name(table: object) -> dict[str, Any]:
    if not isinstance(table, pa.Table | pa.RecordBatch):
        raise _arguments.wrong_type("what is pushed", "a table", table)
    if len(set(names := table.schema.names)) < len(names):
        raise InvalidArgumentError(f"some columns have the same name: {names}")
    return dict(zip(names, table.columns, strict=True))


def to_column(field: _native.Field, array: object) -> Array | Ragged:
    if not isinstance(array, pa.Array | pa.ChunkedArray):
        raise _arguments.wrong_type("a column", "an array", array)
    try:
        cells = Cells.of(pa.field(field.name, array.type), array, Treatment())
        return cells.to_column(Field(field.dtype, field.shape))
    except FaultError as fault:
        raise InvalidArgumentError(f"row {fault.row}: {fault.problem}") from None
