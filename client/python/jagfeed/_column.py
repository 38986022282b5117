from collections.abc import Iterator
from operator import getitem, itemgetter
from typing import Any

import numpy as np

from jagfeed import _native, _pickling
from jagfeed._arguments import Array
from jagfeed._field import Field
from jagfeed._ragged import Ragged, from_native
from jagfeed._rows import each_row
from jagfeed._slicing import Sliceable


class Column(Sliceable[Array | Ragged]):
    """One field of a view, as a tensor `[rows, ...row shape]` that stays on the server.

    A slice is an array, or a `Ragged` if an axis still varies. Only its bytes are sent.
    """

    def __init__(self, owner: object, view: _native.View, name: str, field: Field) -> None:
        self._owner = owner
        self._view = view
        self._field = field
        self.name = name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._field.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """With -1 on each axis that varies."""
        return (len(self), *self._field.shape)

    def shapes(self) -> Array:
        """int64 `[rows, rank]`: each row's shape. No values are read."""
        return self._view.shapes(self.name)

    def __len__(self) -> int:
        return self._view.size()

    def __iter__(self) -> Iterator[Array]:
        return map(itemgetter(self.name), each_row(self._view.fields([self.name])))

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self, getitem, self._owner, self.name)

    def __repr__(self) -> str:
        return f"<Column {self.name!r} of {self._view.name!r}, {self._field}>"

    def _sliced(self, subscript: list[_native.Index]) -> Array | Ragged:
        return from_native(self._view.slice(self.name, subscript))
