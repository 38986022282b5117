from collections.abc import Iterator, Mapping
from typing import Any

from jagfeed import _arguments, _native
from jagfeed._arguments import Array
from jagfeed._field import describe_fields
from jagfeed.errors import NotFoundError


class Batch(Mapping[str, Any]):
    """Maps each field's name to a NumPy array or, on a GPU, a `GpuArray`.

    The arrays are yours: writable, 64-byte aligned, and valid while you refer to them.
    Masks, positions and segments come from the rows' shapes, never from the pad value.
    A row's length is its first axis. A segment is a row or, in a window, one document.
    Row ids, lengths and shapes are on the host, and the rest are where the values are.
    """

    __slots__ = ("_native",)

    def __init__(self, native: _native.Batch) -> None:
        self._native = native

    def __getitem__(self, field: str) -> Any:
        try:
            return self._native.values(field)
        except TypeError:
            raise NotFoundError(f"a batch's keys are field names, not {field!r}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.names())

    def __len__(self) -> int:
        return len(self._native.names())

    def __repr__(self) -> str:
        return f"<Batch of {len(self.row_ids):,} rows, {self.layout}; {describe_fields(self)}>"

    @property
    def row_ids(self) -> Array:
        """The rows' ids in their dataset."""
        return self._native.row_ids()

    @property
    def step_rows(self) -> int:
        """The rows in this step, over all ranks."""
        return self._native.step_rows

    @property
    def step_tokens(self) -> int:
        """The real tokens in this step, over all ranks."""
        return self._native.step_tokens

    @property
    def layout(self) -> str:
        return self._native.layout.name

    def dlpack(self, field: str) -> Any:
        """The field for any framework's `from_dlpack`, without a copy, bfloat16 included."""
        return self._native.dlpack(_name(field))

    def lengths(self, field: str) -> Any:
        """int64 `[rows]`."""
        return self._native.lengths(_name(field))

    def shapes(self, field: str) -> Any:
        """int64 `[rows, rank]`: each row's shape before padding."""
        return self._native.shapes(_name(field))

    def mask(self, field: str) -> Any:
        """True on real values: `[rows, ...the varying axes]`, `[tokens]` or `[packs, length]`."""
        return self._native.mask(_name(field))

    def position_ids(self, field: str) -> Any:
        """int64. Counts from 0 on each segment's first token, and is 0 on padding."""
        return self._native.position_ids(_name(field))

    def segment_ids(self, field: str) -> Any:
        """int32. Counts segments from 1 along the last axis, and is 0 on padding."""
        return self._native.segment_ids(_name(field))

    def cu_seqlens(self, field: str) -> Any:
        """int32 bounds of the segments in the flattened batch. Padding makes its own."""
        return self._native.cu_seqlens(_name(field))


def _name(field: object) -> str:
    return _arguments.text("a field's name", field)
