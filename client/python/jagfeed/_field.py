from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from jagfeed import _arguments, _native
from jagfeed._text import escape_controls


@dataclass(frozen=True, init=False)
class Field:
    """A column's dtype and the shape of its rows, with -1 on each axis that varies."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __init__(self, dtype: npt.DTypeLike, shape: int | Iterable[int] = ()) -> None:
        name = dtype_name(dtype)
        object.__setattr__(self, "dtype", np.dtype(name))
        object.__setattr__(self, "shape", tuple(_arguments.sizes("each axis of a shape", shape)))

    def __repr__(self) -> str:
        return f"Field({self.dtype.name!r}, {self.shape})"


def describe_fields(fields: Mapping[str, Any]) -> str:
    """Of anything with a dtype and a shape."""
    return escape_controls(
        ", ".join(f"{name}: {field.dtype} {field.shape}" for name, field in fields.items())
    )


def dtype_name(dtype: npt.DTypeLike) -> str:
    try:
        name = "None" if dtype is None else np.dtype(dtype).name
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    return _native.Field("", name, []).dtype
