"""Takes an Arrow column apart into flat values and each row's sizes, with no loop over rows."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from jagfeed import _native, _ragged
from jagfeed._arguments import Array
from jagfeed._field import Field
from jagfeed._files.faults import LEAVE_OUT, FaultError, Remedy
from jagfeed._ragged import Ragged

VARIABLE_TENSOR = "arrow.variable_shape_tensor"
BFLOAT16 = (b"jagfeed.dtype", b"bfloat16")  # Marks float32 values that were widened for Arrow.

_LISTS = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


@dataclass(frozen=True)
class Axis:
    sizes: Array | int  # For each row. 0 where the row is empty before this axis.
    agreed: int | None  # The size that they share; -1 if they need not, or None if none has one.


@dataclass(frozen=True)
class Treatment:
    """What the user asked for one column."""

    dtype: np.dtype[Any] | None = None
    fill: float | None = None
    flatten: bool = False


@dataclass
class Cells:
    """One column of a block."""

    name: str
    rows: int
    treatment: Treatment
    axes: list[Axis] = field(default_factory=list)
    values: Array | None = None  # None if only nulls and empty lists were seen.
    holes: Array | None = None  # True on values that were null.
    meaning: str = "numbers"  # Or "text", or a type of time.
    counts: Array | int = 1  # How many items each row has within the axes so far.

    @classmethod
    def of(cls, column: pa.Field, array: Any, treatment: Treatment) -> "Cells":
        cells = cls(column.name, len(array), treatment)
        if isinstance(array, pa.ChunkedArray):
            chunks = array.chunks or [pa.nulls(0, array.type)]
            array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
        cells._descend(column, array)
        if treatment.flatten:
            cells.axes = [Axis(cells.counts, -1)]
        return cells

    def to_column(self, target: Field) -> Array | Ragged:
        """For `extend`. Axes that no row has a size for are as the target has them."""
        axes = self.axes
        if self.values is None:
            axes = axes + [Axis(0, None)] * (len(target.shape) - len(axes))
        sizes = [axis.sizes for axis in axes]
        for index, (axis, size) in enumerate(zip(axes, target.shape, strict=False)):
            if size >= 0 and axis.agreed in (size, None):
                sizes[index] = size
        shape = [size if isinstance(size, int) else -1 for size in sizes]
        if -1 not in shape:
            return self._cast(self.rows * math.prod(shape), target).reshape(self.rows, *shape)
        if -1 not in shape[1:]:
            offsets = _ragged.offsets_of(np.asarray(sizes[0]))
            values = self._cast(offsets[-1] * math.prod(shape[1:]), target)
            return Ragged(values.reshape(offsets[-1], *shape[1:]), offsets)
        shapes = np.stack(np.broadcast_arrays(*sizes), axis=1)
        offsets = _ragged.offsets_of(shapes.prod(axis=1))
        return Ragged(self._cast(offsets[-1], target), offsets, shapes)

    def fault(self, item: int, problem: str, *remedies: Remedy) -> FaultError:
        """About one of the items within the axes so far."""
        ends = np.cumsum(np.broadcast_to(self.counts, self.rows))
        row = int(np.searchsorted(ends, item, "right"))
        return FaultError(problem, *remedies, column=self.name, row=row if row < self.rows else 0)

    def _descend(self, column: pa.Field, array: pa.Array) -> None:
        kind = array.type
        if isinstance(kind, pa.DictionaryType):
            return self._descend(column, array.dictionary.take(array.indices))
        if array.null_count and self.treatment.fill is None and _is_supported(kind):
            first = int(array.is_null().to_numpy(zero_copy_only=False).argmax())
            fill = Remedy("fill", "to make null numbers 0 and null lists empty", self.name, 0)
            raise self.fault(first, "it is null or missing", fill, LEAVE_OUT)
        if isinstance(kind, pa.FixedShapeTensorType):
            return self._fixed_tensor(column, array)
        if VARIABLE_TENSOR in f"{kind} {column.metadata}" and _is_tensor(kind):
            return self._variable_tensor(column, getattr(array, "storage", array))
        if isinstance(kind, pa.BaseExtensionType):
            return self._descend(column, array.storage)
        if isinstance(kind, pa.FixedSizeListType):
            self._add_axis(kind.list_size)
            if array.null_count:
                array = array.fill_null(pa.scalar([None] * kind.list_size, kind))
            return self._descend(column.with_type(kind.value_type), array.flatten())
        if isinstance(kind, _LISTS):
            self._add_axis(_without_nulls(array.value_lengths()))
            return self._descend(column.with_type(kind.value_type), array.flatten())
        if kind in _TEXT or kind in _BYTES or types.is_fixed_size_binary(kind):
            return self._bytes(array)
        if not types.is_null(kind):
            self._numbers(column, array)
        return None

    def _add_axis(self, lengths: Array | int) -> None:
        """From the length of each item so far. The first axis of a list always varies."""
        if isinstance(lengths, int):
            self.axes.append(Axis(lengths, lengths))
            self.counts = self.counts * lengths
            return
        lengths = lengths.astype(np.int64, copy=False)
        if not self.axes:
            self.axes.append(Axis(lengths, -1))
            self.counts = lengths
            return
        counts = np.broadcast_to(self.counts, self.rows)
        bounds = _ragged.offsets_of(counts)
        if self.treatment.flatten:
            self.counts = np.diff(_ragged.offsets_of(lengths)[bounds])
            return
        sizes = np.zeros(self.rows, np.int64)
        sizes[counts > 0] = lengths[bounds[:-1][counts > 0]]
        agreed = int(lengths[0]) if len(lengths) else None
        if len(lengths) and lengths.min() != lengths.max():
            agreed, expected = -1, np.repeat(sizes, counts)
            if (expected != lengths)[item := int((expected != lengths).argmax())]:
                raise self.fault(
                    item,
                    f"it is jagged, with inner lengths of {expected[item]} and {lengths[item]}",
                    Remedy("flatten", "to join them into one list", self.name),
                    LEAVE_OUT,
                )
        self.axes.append(Axis(sizes, agreed))
        self.counts = counts * sizes

    def _fixed_tensor(self, column: pa.Field, array: pa.Array) -> None:
        shape, order = array.type.shape, array.type.permutation or range(len(array.type.shape))
        self._descend(column, array.storage)
        if self.treatment.flatten and list(order) == sorted(order):
            return
        self.axes[-1:] = [Axis(shape[axis], shape[axis]) for axis in order]
        for name in ("values", "holes"):
            if (flat := getattr(self, name)) is not None:
                stored = flat.reshape(len(array), *shape)
                setattr(self, name, stored.transpose(0, *(axis + 1 for axis in order)).ravel())

    def _variable_tensor(self, column: pa.Field, storage: pa.Array) -> None:
        rank = storage.type.field("shape").type.list_size
        if self.axes or storage.null_count:
            raise self.fault(0, "tensors of varying shape cannot be null or in lists", LEAVE_OUT)
        if _parameter(column, "permutation") not in (None, [*range(rank)]):
            raise self.fault(0, "tensors of varying shape cannot be permuted", LEAVE_OUT)
        self._descend(column, storage.field("data"))
        shapes = storage.field("shape").flatten().to_numpy().reshape(self.rows, rank)
        if len(wrong := np.flatnonzero(shapes.prod(axis=1, dtype=np.int64) != self.counts)):
            problem = "its shape does not match its values"
            raise FaultError(problem, LEAVE_OUT, column=self.name, row=int(wrong[0]))
        uniform = _parameter(column, "uniform_shape") or [None] * rank
        self.axes = [
            Axis(sizes.astype(np.int64), size if size is not None and (sizes == size).all() else -1)
            for sizes, size in zip(shapes.T, uniform, strict=True)
        ]

    def _bytes(self, array: pa.Array) -> None:
        self.meaning = "text"
        array = array.cast(pa.large_binary())
        if array.null_count:
            array = array.fill_null(b"")
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets or bytes(8), np.int64)[array.offset :][: len(array) + 1]
        self._add_axis(np.diff(bounds))
        self.values = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]

    def _numbers(self, column: pa.Field, array: pa.Array) -> None:
        kind = array.type
        if _is_time(kind) and self.treatment.dtype is not None:
            self.meaning = str(kind)
            array = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        elif not _is_supported(kind):
            raise self.fault(0, f"jagfeed has no type for {kind}", *self._remedies(kind))
        if array.null_count:
            self.holes = array.is_null().to_numpy(zero_copy_only=False)
        self.values = values = _without_nulls(array)
        marked = BFLOAT16 in (column.metadata or {}).items() and values.dtype == np.float32
        if marked and not (halves := values.view(np.uint16))[::2].any():
            self.values = halves[1::2].copy().view("bfloat16")

    def _remedies(self, kind: pa.DataType) -> Iterable[Remedy]:
        if _is_time(kind):
            yield Remedy("dtype", "for the count of its units", self.name, "int64")
        if types.is_struct(kind) and kind.num_fields and not self.axes:
            yield Remedy("columns", "to choose a member", f"{self.name}.{kind.field(0).name}")
        yield LEAVE_OUT

    def _cast(self, count: int, target: Field) -> Array:
        values, holes = self.values, self.holes
        if values is None:
            values, holes = np.zeros(count, target.dtype), np.ones(count, bool) if count else None
        if values.dtype != target.dtype or holes is not None:
            source, values = values, np.empty(count, target.dtype)
            if (misfit := _native.cast_into(source, values)) is not None:
                problem = f"value {source[misfit]} does not fit {target.dtype}"
                raise self.fault(misfit, problem, self._wider(source[misfit].item()), LEAVE_OUT)
        if holes is not None and self.treatment.fill is not None:
            fill = np.empty(1, target.dtype)
            if _native.cast_into(np.array([self.treatment.fill]), fill) is not None:
                problem = f"the fill {self.treatment.fill} does not fit {target.dtype}"
                raise self.fault(int(holes.argmax()), problem, self._wider(self.treatment.fill))
            values[holes] = fill
        return values

    def _wider(self, value: float) -> Remedy:
        whole = "int32" if abs(value) < 2**31 else "int64" if value < 2**63 else "uint64"
        wider = whole if isinstance(value, int) else "float64"
        return Remedy("dtype", "or another type that holds every value", self.name, wider)


def _without_nulls(array: pa.Array) -> Array:
    if array.null_count:
        array = array.fill_null(pa.scalar(0).cast(array.type))
    result: Array = array.to_numpy(zero_copy_only=False)
    return result


def _is_time(kind: pa.DataType) -> bool:
    return bool(types.is_temporal(kind) and not types.is_interval(kind))


def _is_supported(kind: pa.DataType) -> bool:
    """At its own level, whatever is inside."""
    refused = (types.is_temporal, types.is_decimal, types.is_struct, types.is_map, types.is_union)
    return not any(test(kind) for test in (*refused, types.is_run_end_encoded))


def _is_tensor(kind: pa.DataType) -> bool:
    return bool(types.is_struct(getattr(kind, "storage_type", kind)))


def _parameter(column: pa.Field, name: str) -> Any:
    """pyarrow gives a variable tensor's parameters only as text."""
    found = re.search(rf"{name}\W+?(\[.*?\])", f"{column.type} {column.metadata}")
    return json.loads(found[1]) if found else None
