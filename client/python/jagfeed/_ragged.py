from collections.abc import Iterator
from typing import Any

import numpy as np

from jagfeed import _arguments, _native
from jagfeed._arguments import Array
from jagfeed.errors import InvalidArgumentError, OutOfRangeError


class Ragged:
    """Rows of different lengths, end to end: row i is `values[offsets[i]:offsets[i + 1]]`.

    The offsets start at 0, never decrease, and end at `len(values)`. If rows vary on any axis
    but their first, `values` is flat, and `shapes[i]` is the shape of row i. Else it is None.
    """

    __slots__ = ("offsets", "shapes", "values")

    def __init__(self, values: Any, offsets: Any, shapes: Any = None) -> None:
        self.values = _arguments.array(values)
        self.offsets = _arguments.integers("offsets", offsets)
        self.shapes = None if shapes is None else _arguments.array(shapes)

    def __len__(self) -> int:
        return max(len(self.offsets) - 1, 0)

    def __getitem__(self, row: int) -> Array:
        row = _arguments.integer("a row", row)
        if not -len(self) <= row < len(self):
            raise OutOfRangeError(f"row {row} is out of range for {len(self)} rows")
        row %= len(self)
        values = self.values[self.offsets[row] : self.offsets[row + 1]]
        return values if self.shapes is None else values.reshape(self.shapes[row])

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]

    def __repr__(self) -> str:
        return f"<Ragged of {len(self)} rows, values {self.values.dtype}{self.values.shape}>"


def to_native(ragged: Ragged) -> _native.Ragged:
    shapes = ragged.shapes
    if shapes is None:
        return _native.Ragged.from_offsets(ragged.values, ragged.offsets)
    if shapes.ndim != 2 or not np.array_equal(offsets_of(shapes.prod(axis=1)), ragged.offsets):
        raise InvalidArgumentError("offsets do not match shapes, which must be [rows, rank]")
    sizes = _arguments.integers("shapes", shapes.reshape(-1))
    return _native.Ragged.from_shapes(ragged.values, len(shapes), shapes.shape[1], sizes)


def from_native(native: _native.Ragged) -> Array | Ragged:
    """An array if no axis varies."""
    values, shape = native.flat_values(), native.shape
    if -1 not in shape:
        return values.reshape(shape)
    shapes = native.row_shapes()
    if -1 in shape[2:]:
        return Ragged(values, offsets_of(shapes.prod(axis=1)), shapes)
    offsets = offsets_of(shapes[:, 0])
    return Ragged(values.reshape(offsets[-1], *shape[2:]), offsets)


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
