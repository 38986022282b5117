from collections.abc import Iterator
from typing import Any

from jagfeed import _arguments
from jagfeed._arguments import Array
from jagfeed.errors import OutOfRangeError


class Ragged:
    """Rows of different lengths, end to end: row i is `values[offsets[i]:offsets[i + 1]]`.

    The offsets start at 0, never decrease, and end at `len(values)`.
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values = _arguments.array(values)
        self.offsets = _arguments.integers("offsets", offsets)

    def __len__(self) -> int:
        return max(len(self.offsets) - 1, 0)

    def __getitem__(self, row: int) -> Array:
        row = _arguments.integer("a row", row)
        if not -len(self) <= row < len(self):
            raise OutOfRangeError(f"row {row} is out of range for {len(self)} rows")
        row %= len(self)
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]

    def __repr__(self) -> str:
        return f"<Ragged of {len(self)} rows, values {self.values.dtype}{self.values.shape}>"
