"""Writes a view as Parquet that loads back with the same schema and rows."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jagfeed import _ragged
from jagfeed._arguments import Array
from jagfeed._field import Field
from jagfeed._files import progress
from jagfeed._files.cells import BFLOAT16, VARIABLE_TENSOR
from jagfeed._files.faults import Remedy
from jagfeed._files.formats.numpy_files import to_arrow
from jagfeed._files.paths import File
from jagfeed._files.source import BLOCK_BYTES
from jagfeed._ragged import Ragged
from jagfeed.errors import AlreadyExistsError, Error, FileError

if TYPE_CHECKING:
    from jagfeed._view import View

_GROUP_BYTES = 4 * BLOCK_BYTES
_GROUP_ROWS = 1 << 20


def export(
    view: "View",
    place: str | os.PathLike[str],
    *,
    replace: bool,
    shown: bool | None,
    command_line: bool = False,
) -> int:
    """Returns how many rows were written."""
    view = view[:]  # Fixes the rows.
    schema = view.schema
    try:
        file = File.at(place)
        if file.is_folder or (file.exists and not replace):
            remedy = Remedy("replace", "to write over it").spell(command_line)
            advice = "name a file" if file.is_folder else f"pass {remedy}"
            raise AlreadyExistsError(f"{file.path!r} exists already; {advice}")
        with (
            _whole_or_absent(file) as stream,
            pq.ParquetWriter(
                stream,
                _table(view, schema, 0, 0).schema,
                compression="zstd",
                write_page_checksum=True,
            ) as writer,
            progress.bar(f"Exporting {view.name}", len(view), shown) as report,
        ):
            for start, end in _groups(view, schema):
                writer.write_table(_table(view, schema, start, end), _GROUP_ROWS)
                report(end, end)
    except Error:
        raise
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"the file cannot be written: {error}") from None
    return len(view)


@contextlib.contextmanager
def _whole_or_absent(file: File) -> Iterator[pa.NativeFile]:
    partial = f"{file.path.removesuffix(file.name)}.{secrets.token_hex(8)}.partial"
    stream = file.system.open_output_stream(partial, compression=None)
    try:
        with stream:
            yield stream
        if file.system.type_name == "local":  # The user may drop the dataset next.
            with open(partial, "rb") as written:
                os.fsync(written)
        file.system.move(partial, file.path)
    except BaseException:
        file.system.delete_file(partial)
        raise


def _groups(view: "View", schema: dict[str, Field]) -> Iterator[tuple[int, int]]:
    """Runs of rows that are about a row group's bytes."""
    for first in range(0, len(view), _GROUP_ROWS):
        rows = view[first : first + _GROUP_ROWS]
        sizes = sum(
            rows[name].shapes().prod(axis=1) * field.dtype.itemsize
            for name, field in schema.items()
        )
        groups = _ragged.offsets_of(np.asarray(sizes))[:-1] // _GROUP_BYTES
        starts = (first + np.flatnonzero(np.diff(groups, prepend=-1))).tolist()
        yield from zip(starts, [*starts[1:], first + len(rows)], strict=True)


def _table(view: "View", schema: dict[str, Field], start: int, end: int) -> pa.Table:
    columns, arrays = [], []
    for name, field in schema.items():
        rows = view[name][start:end]
        if 0 in field.shape:  # Parquet cannot hold a list whose fixed size is 0.
            shapes = view[start:end][name].shapes()
            rows = Ragged(np.empty(0, field.dtype), np.zeros(len(shapes) + 1, np.int64), shapes)
        array, metadata = _array(rows, field)
        marks = dict([BFLOAT16]) if field.dtype.name == "bfloat16" else {}
        columns.append(pa.field(name, array.type, nullable=False, metadata=metadata | marks))
        arrays.append(array)
    return pa.table(arrays, schema=pa.schema(columns))


def _array(rows: Array | Ragged, field: Field) -> tuple[pa.Array, dict[bytes, bytes]]:
    values = rows.values if isinstance(rows, Ragged) else rows
    if field.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    if not isinstance(rows, Ragged):
        return to_arrow(values), {}
    lists = pa.LargeListArray.from_arrays(rows.offsets, to_arrow(values))
    if rows.shapes is None:
        return lists, {}
    # Nested lists would lose the shape of an empty row.
    members = [lists.cast(pa.list_(lists.type.value_type)), to_arrow(rows.shapes.astype(np.int32))]
    uniform = [None if size < 0 else size for size in field.shape]
    return pa.StructArray.from_arrays(members, ["data", "shape"]), {
        b"ARROW:extension:name": VARIABLE_TENSOR.encode(),
        b"ARROW:extension:metadata": json.dumps({"uniform_shape": uniform}).encode(),
    }
