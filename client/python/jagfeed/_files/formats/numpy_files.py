"""Each index of an array's first axis is a row. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from jagfeed._arguments import Array
from jagfeed._files.faults import LEAVE_OUT, FaultError, Remedy
from jagfeed._files.paths import File
from jagfeed._files.source import Block, Chosen, Part, is_needed, rows_per_block


def read_npy(file: File, chosen: Chosen) -> Iterator[Part]:
    with file.open() as stream:
        yield from _parts({"values": _Rows("values", stream)}, file.size, [])


def read_npz(file: File, chosen: Chosen) -> Iterator[Part]:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        arrays = {
            name: _Rows(name, archive.open(member))
            for name, member in members.items()
            if is_needed(name, chosen)
        }
        yield from _parts(arrays, file.size, [name for name in members if name not in arrays])


def to_arrow(array: Array) -> pa.Array:
    """With a fixed-size list for each axis after the first."""
    flat = array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1)
    # Arrow would end each of NumPy's strings at its first zero byte.
    result = pa.array(flat.astype(object) if flat.dtype.kind in "SU" and len(flat) else flat)
    for axis in range(array.ndim - 1, 0, -1):
        kind, count = pa.list_(result.type, array.shape[axis]), math.prod(array.shape[:axis])
        result = pa.Array.from_buffers(kind, count, [None], children=[result])
    return result


class _Rows:
    """An array in a stream, read a few rows at a time. np.load can do so only for a local .npy."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        version = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        self.shape, by_column, self._dtype = read_header(stream)
        if self._dtype.hasobject or not self.shape:
            held = "pickled objects, which could run code" if self.shape else "one value, not rows"
            raise FaultError(f"it holds {held}; save the rows as Parquet", LEAVE_OUT, column=name)
        self._name, self._stream = name, stream
        self.nbytes = math.prod(self.shape) * self._dtype.itemsize
        # In Fortran's order, each row is spread over the whole file.
        self._whole = self._read(self.shape[::-1]).T if by_column else None

    def take(self, start: int, end: int) -> dict[str, pa.Array]:
        """Precondition: `start` is where the last call ended."""
        shape = (end - start, *self.shape[1:])
        rows = self._read(shape) if self._whole is None else self._whole[start:end]
        if end == self.shape[0] and self._stream.read(1):
            raise FaultError("more data follows the array, as from several saves to one file")
        members = {key: rows[key] for key in rows.dtype.names or ()} or {self._name: rows}
        try:
            return {key: to_arrow(member) for key, member in members.items()}
        except pa.ArrowNotImplementedError:
            problem = f"jagfeed has no type for {rows.dtype}"
            raise FaultError(problem, LEAVE_OUT, column=self._name, row=0) from None

    def _read(self, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape) * self._dtype.itemsize
        if len(data := self._stream.read(size)) < size:
            raise FaultError("the file is cut short", column=self._name)
        return np.ndarray(shape, self._dtype, data)


def _parts(arrays: Mapping[str, _Rows], weight: float, unread: list[str]) -> Iterator[Part]:
    counts = {name: array.shape[0] for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        remedy = Remedy("columns", "to choose some that agree")
        raise FaultError(f"its arrays differ in their counts of rows: {counts}", remedy)
    rows = max(counts.values(), default=0)
    step = rows_per_block(rows, sum(array.nbytes for array in arrays.values()))
    for start in range(0, rows or 1, step):
        end = min(start + step, rows)
        columns = [item for array in arrays.values() for item in array.take(start, end).items()]
        table = pa.table([column for _, column in columns], [name for name, _ in columns])
        yield [Block(table, weight * (end - start) / (rows or 1), unread)]
