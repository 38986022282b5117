"""The narrowest fields that hold every block so far."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from jagfeed._field import Field
from jagfeed._files.cells import Cells
from jagfeed._files.faults import LEAVE_OUT


@dataclass
class Form:
    """What is known of a column. Until a value is seen, it may have more axes."""

    dtype: np.dtype[Any] | None = None
    meaning: str = "nothing"
    shape: tuple[int | None, ...] = ()

    def widen(self, cells: Cells) -> None:
        dtype = None if cells.values is None else cells.values.dtype
        meaning = "nothing" if dtype is None else cells.meaning
        if dtype == np.bool_ and cells.treatment.dtype is None:
            meaning = "booleans"
        seen = Form(dtype, meaning, tuple(axis.agreed for axis in cells.axes))
        if self._conflicts(seen) or seen._conflicts(self):
            problem = f"it holds {seen}, and earlier rows hold {self}"
            raise cells.fault(0, problem, LEAVE_OUT)
        self.shape = tuple(map(_wider_size, zip_longest(self.shape, seen.shape)))
        if dtype is not None:
            self.meaning = meaning
            self.dtype = dtype if self.dtype is None else _wider_dtype(self.dtype, dtype)

    def field(self, cells: Cells) -> Field:
        """With no values at all, it takes the type of the fill, or int64."""
        dtypes = (cells.treatment.dtype, self.dtype, np.array(cells.treatment.fill or 0).dtype)
        shape = [-1 if size is None else size for size in self.shape]
        return Field(next(dtype for dtype in dtypes if dtype is not None), shape)

    def _conflicts(self, other: "Form") -> bool:
        if self.dtype is None:
            return False
        if other.dtype is None or len(self.shape) != len(other.shape):
            return len(self.shape) < len(other.shape)
        return self.meaning != other.meaning

    def __str__(self) -> str:
        return "lists of " * (len(self.shape) - (self.meaning == "text")) + self.meaning


def _wider_size(sizes: tuple[int | None, int | None]) -> int | None:
    known = set(sizes) - {None}
    return -1 if len(known) > 1 else next(iter(known), None)


def _wider_dtype(first: np.dtype[Any], second: np.dtype[Any]) -> np.dtype[Any]:
    """Each value is checked later, for those that even this cannot hold."""
    if first == second:
        return first
    if {first.kind, second.kind} == {"i", "u"} and np.uint64 in (first, second):
        return np.dtype(np.uint64)  # NumPy would choose float64.
    first, second = (np.dtype("float32") if t.name == "bfloat16" else t for t in (first, second))
    return np.promote_types(first, second)
