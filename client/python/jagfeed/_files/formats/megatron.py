"""Megatron's indexed datasets. A row is a document: its sequences, end to end."""

import re
import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from jagfeed import _ragged
from jagfeed._arguments import Array
from jagfeed._files.faults import FaultError
from jagfeed._files.paths import File
from jagfeed._files.source import BLOCK_BYTES, Block, Chosen, Part

# The magic, the version, the dtype, the sequences, and the documents plus one.
_HEADER = struct.Struct("<9sQBQQ")
_DTYPES = dict(enumerate(["u1", "i1", "<i2", "<i4", "<i8", "<f8", "<f4", "<u2"], start=1))
_DOCUMENTS_AT_ONCE = 1 << 18


def values_file(file: File) -> File:
    return _with_suffix(file, "bin")


def read(file: File, chosen: Chosen) -> Iterator[Part]:
    halves = [_with_suffix(file, "idx"), file]
    if missing := [half.path for half in halves if not half.exists]:
        raise FaultError(f"a Megatron dataset is a .bin and an .idx, and {missing[0]!r} is missing")
    index, values = _Index(halves[0]), file.open()

    def part(bounds: Array, modes: pa.Array | None) -> Part:
        data = values.read_at(bounds[-1] - bounds[0], bounds[0])
        flat = np.frombuffer(data, index.dtype)
        tokens = pa.LargeListArray.from_arrays((bounds - bounds[0]) // flat.itemsize, flat)
        columns = {"tokens": tokens} if modes is None else {"tokens": tokens, "modes": modes}
        yield Block(pa.table(columns), len(data))

    end = 0
    for first in range(0, index.documents or 1, _DOCUMENTS_AT_ONCE):
        bounds, modes = index.locate(first, min(_DOCUMENTS_AT_ONCE, index.documents - first), end)
        if (end := int(bounds[-1])) > file.size:
            break
        cuts = np.searchsorted(bounds, range(bounds[0] + BLOCK_BYTES, end, BLOCK_BYTES)).tolist()
        for start, stop in zip([0, *cuts], [*cuts, len(bounds) - 1], strict=True):
            yield part(bounds[start : stop + 1], None if modes is None else modes[start:stop])
    if end != file.size:
        raise FaultError(f"it has {file.size} bytes, and its .idx calls for another size")


class _Index:
    """After the header come each sequence's length, then each one's byte offset, each document's
    first sequence and, if the data is multimodal, each sequence's mode.
    """

    def __init__(self, file: File) -> None:
        self._file = file.open()
        header = self._file.read(_HEADER.size).ljust(_HEADER.size)
        magic, version, code, self._sequences, bounds = _HEADER.unpack(header)
        if (magic, version) != (b"MMIDIDX\0\0", 1) or code not in _DTYPES:
            raise FaultError("its .idx is not a Megatron index of version 1")
        self.dtype, self.documents = np.dtype(_DTYPES[code]), bounds - 1
        self._offsets_at = _HEADER.size + 4 * self._sequences
        self._documents_at = self._offsets_at + 8 * self._sequences
        self._modes_at = self._documents_at + 8 * bounds
        self._has_modes = file.size > self._modes_at
        self._check(bounds > 0 and file.size - self._modes_at in (0, self._sequences))
        ends = [self._read("<i8", self._documents_at, at, 1)[0] for at in (0, self.documents)]
        self._check(ends == [0, self._sequences])

    def locate(self, first: int, count: int, start: int) -> tuple[Array, pa.Array | None]:
        """The byte bounds of documents that should begin at `start`, and any modes."""
        firsts = self._read("<i8", self._documents_at, first, count + 1)
        self._check((np.diff(firsts) >= 0).all() and firsts[-1] <= self._sequences)
        sequences = int(firsts[0]), int(firsts[-1] - firsts[0])
        lengths = self._read("<i4", _HEADER.size, *sequences)
        bounds = start + _ragged.offsets_of(lengths) * self.dtype.itemsize
        offsets = self._read("<i8", self._offsets_at, *sequences)
        self._check((lengths >= 0).all() and np.array_equal(offsets, bounds[:-1]))
        firsts = firsts - firsts[0]
        if not self._has_modes:
            return bounds[firsts], None
        modes = self._read("i1", self._modes_at, *sequences)
        return bounds[firsts], pa.LargeListArray.from_arrays(firsts, modes)

    def _read(self, dtype: str, array_at: int, first: int, count: int) -> Array:
        size = np.dtype(dtype).itemsize
        return np.frombuffer(self._file.read_at(count * size, array_at + first * size), dtype)

    @staticmethod
    def _check(holds: object) -> None:
        if not holds:
            raise FaultError("its .idx is damaged or cut short")


def _with_suffix(file: File, suffix: str) -> File:
    return file.other(re.sub(r"\.(bin|idx)$", "", file.path) + f".{suffix}")
