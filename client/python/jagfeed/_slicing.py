from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from jagfeed import _arguments, _native

Result = TypeVar("Result")


class Sliceable(ABC, Generic[Result]):
    """The three spellings of a slice. On a varying axis, each row uses its own length."""

    @abstractmethod
    def _sliced(self, subscript: list[_native.Index]) -> Result: ...

    def __getitem__(self, key: Any) -> Result:
        """NumPy's basic indexing, or its text, such as `"10:2:-2, ..., None, -1"`."""
        if isinstance(key, str):
            return self._sliced(_native.parse_subscript(_arguments.text("a subscript", key)))
        entries = key if isinstance(key, tuple) else (key,)
        return self._sliced([index(entry) for entry in entries])

    def slice(self, begin: int | Sequence[int], size: int | Sequence[int] = -1) -> Result:
        """`size` steps from `begin` on each axis; -1 reaches the end. An overrun is an error.

        A scalar or a short list is for the leading axes, and the others are taken whole.
        """
        return self._sliced(
            _native.begin_size_subscript(
                _arguments.sizes("begin", begin), _arguments.sizes("size", size)
            )
        )

    def strided_slice(
        self,
        begin: Sequence[int],
        end: Sequence[int],
        strides: Sequence[int] | None = None,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Result:
        """As TensorFlow's `strided_slice`."""
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        return self._sliced(
            _native.strided_subscript(
                _arguments.sizes("begin", begin),
                _arguments.sizes("end", end),
                [] if strides is None else _arguments.sizes("strides", strides),
                *(_arguments.integer("a mask", mask) for mask in masks),
            )
        )


def index(entry: object) -> _native.Index:
    if entry is None:
        return _native.Index.new_axis()
    if entry is Ellipsis:
        return _native.Index.ellipsis()
    if isinstance(entry, slice):
        step = _bound(entry.step)
        return _native.Index.range(
            _bound(entry.start), _bound(entry.stop), 1 if step is None else step
        )
    if isinstance(entry, bool | np.bool_ | list) or np.ndim(entry) > 0:  # type: ignore[arg-type]
        raise _arguments.wrong_type("an index", "an integer, a slice, ... or None", entry)
    return _native.Index.at(_arguments.clamped("an index", entry))


def _bound(value: object) -> int | None:
    return None if value is None else _arguments.clamped("each part of a slice", value)
