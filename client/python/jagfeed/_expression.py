from collections.abc import Iterable, Sequence
from typing import NoReturn

import numpy as np
import numpy.typing as npt

from jagfeed import _arguments, _native
from jagfeed._field import dtype_name
from jagfeed._slicing import Sliceable
from jagfeed.errors import WrongTypeError


class Expression(Sliceable["Expression"]):
    """What the server computes from each row, for `filter` or `transform`.

    Start one with `col` or `length`. Indexing it slices each row by that row's own shape.
    """

    # Makes NumPy's scalars leave their operators to this class.
    __array_ufunc__ = None

    def __init__(self, native: _native.Expression) -> None:
        native.check_size()
        self._native = native

    def _sliced(self, subscript: list[_native.Index]) -> "Expression":
        return Expression(self._native.slice(subscript))

    def cast(self, dtype: npt.DTypeLike) -> "Expression":
        """A value that does not fit is an error when its row is read."""
        return Expression(self._native.cast(dtype_name(dtype)))

    def prepend(self, values: float | Iterable[float]) -> "Expression":
        """Puts values before each row, on its first axis."""
        return Expression(self._native.prepend(_numbers(values)))

    def append(self, values: float | Iterable[float]) -> "Expression":
        """Puts values after each row, on its first axis."""
        return Expression(self._native.append(_numbers(values)))

    def scale(self, factor: float) -> "Expression":
        """Multiplies, and keeps the dtype. An integer that overflows is an error."""
        return self._compute(_native.Arithmetic.multiply, factor)

    def shift(self, offset: float) -> "Expression":
        """Adds, and keeps the dtype. An integer that overflows is an error."""
        return self._compute(_native.Arithmetic.add, offset)

    def random_crop(self, size: int | Sequence[int], seed: int = 0) -> "Expression":
        """At most `size` on the leading axes, at a place fixed by the seed, epoch and row id.

        Fields of the same shape are cropped alike.
        """
        seed = _arguments.integer("seed", seed, _arguments.UINT64)
        return Expression(self._native.random_crop(_arguments.sizes("size", size), seed))

    def isin(self, values: Iterable[float]) -> "Expression":
        return Expression(self._native.is_in(_numbers(values)))

    __mul__ = __rmul__ = scale
    __add__ = __radd__ = shift

    def __sub__(self, offset: float) -> "Expression":
        return self._compute(_native.Arithmetic.subtract, offset)

    def __neg__(self) -> "Expression":
        return self.scale(-1)

    def __rsub__(self, value: float) -> "Expression":
        return self._compute(_native.Arithmetic.subtract_from, value)

    def __truediv__(self, divisor: float) -> "Expression":
        return self._compute(_native.Arithmetic.divide, divisor)

    def _compute(self, kind: _native.Arithmetic, operand: object) -> "Expression":
        return Expression(self._native.compute(kind, _arguments.number("an operand", operand)))

    def _compare(self, comparison: _native.Comparison, other: object) -> "Expression":
        return Expression(self._native.compare(comparison, to_native(other)))

    def __eq__(self, other: object) -> "Expression":  # type: ignore[override]
        return self._compare(_native.Comparison.eq, other)

    def __ne__(self, other: object) -> "Expression":  # type: ignore[override]
        return self._compare(_native.Comparison.ne, other)

    def __lt__(self, other: "Expression | float") -> "Expression":
        return self._compare(_native.Comparison.lt, other)

    def __le__(self, other: "Expression | float") -> "Expression":
        return self._compare(_native.Comparison.le, other)

    def __gt__(self, other: "Expression | float") -> "Expression":
        return self._compare(_native.Comparison.gt, other)

    def __ge__(self, other: "Expression | float") -> "Expression":
        return self._compare(_native.Comparison.ge, other)

    def __and__(self, other: "Expression") -> "Expression":
        """The right side is evaluated only for rows that the left leaves undecided."""
        return Expression(self._native.both(to_native(other)))

    def __or__(self, other: "Expression") -> "Expression":
        return Expression(self._native.either(to_native(other)))

    def __invert__(self) -> "Expression":
        return Expression(self._native.negate())

    def __bool__(self) -> NoReturn:
        raise WrongTypeError(
            "an expression has no truth value until the server evaluates it: use &, | and ~ for"
            " and, or and not, put each comparison in parentheses, and split a < b < c in two"
        )

    # Without this, Python would iterate by indexing, for ever.
    def __iter__(self) -> NoReturn:
        raise WrongTypeError("an expression cannot be iterated; to test membership, use isin")

    def __contains__(self, value: object) -> NoReturn:
        self.__iter__()

    # As in `length("x") < 5 & col("keep")`, where & binds first.
    def __rand__(self, other: object) -> NoReturn:
        self.__bool__()

    __ror__ = __rand__


def col(field: str) -> Expression:
    """A field of each row."""
    return Expression(_native.Expression.column(_arguments.text("a field's name", field)))


def row_id() -> Expression:
    """Each row's id. As a field, it tells where a chunk came from."""
    return Expression(_native.Expression.row_id())


def length(of: str | Expression) -> Expression:
    """The size of each row's first axis."""
    return Expression((of if isinstance(of, Expression) else col(of))._native.length())


def to_native(value: object) -> _native.Expression:
    if isinstance(value, Expression):
        return value._native
    if callable(value):
        raise WrongTypeError(
            "the server runs no Python: build an expression with col and length, or give the"
            " function to view.rows()"
        )
    constant = _native.Expression.constant(_arguments.number("a constant", value))
    return constant.cast("bool") if isinstance(value, bool | np.bool_) else constant


def _numbers(values: object) -> list[float]:
    return [_arguments.number("a value", value) for value in _arguments.one_or_many(values)]
