"""Checks and converts Python values for the native module."""

import contextlib
import enum
import numbers
import operator
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import ml_dtypes  # noqa: F401 - teaches NumPy the name "bfloat16"
import numpy as np
import numpy.typing as npt

from jagfeed import _native
from jagfeed.errors import Error, InvalidArgumentError, WrongTypeError

Array: TypeAlias = npt.NDArray[Any]
Choice = TypeVar("Choice", bound=enum.Enum)

INT64 = range(-(2**63), 2**63)
UINT64 = range(2**64)


def wrong_type(what: str, expected: str, value: object) -> WrongTypeError:
    return WrongTypeError(f"{what} must be {expected}, not {reprlib.repr(value)}")


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Says where an error happened, as the server's messages do."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from None


def integer(what: str, value: Any, allowed: range = INT64) -> int:
    try:
        result = operator.index(value)
    except TypeError:
        raise wrong_type(what, "an integer", value) from None
    if result not in allowed:
        raise InvalidArgumentError(f"{what} is out of range: {result}")
    return result


def clamped(what: str, value: Any) -> int:
    """Past 64 bits, a larger index means the same."""
    try:
        return max(INT64.start, min(operator.index(value), INT64.stop - 1))
    except TypeError:
        raise wrong_type(what, "an integer", value) from None


def sizes(what: str, value: Any) -> list[int]:
    return [integer(what, size) for size in one_or_many(value)]


def one_or_many(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0 else [value]


def number(what: str, value: Any) -> int | float:
    if not isinstance(value, int | float) and _native.is_array(value) and array(value).ndim == 0:
        value = array(value).item()
    if isinstance(value, float):
        return value
    if not isinstance(value, int):
        raise wrong_type(what, "a number", value)
    return integer(what, int(value), range(INT64.start, UINT64.stop))


def seconds(what: str, value: object) -> float:
    """None is no limit."""
    if value is None:
        return float("inf")
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise wrong_type(what, "a number of seconds", value)
    return float(value)


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, "a string", value)
    try:
        value.encode()
    except UnicodeError:
        raise InvalidArgumentError(f"{what} is not valid Unicode: {value!r}") from None
    return value


def names(what: str, value: Any) -> list[str]:
    """None, one name or several."""
    if value is None:
        return []
    return [
        text(what, name) for name in ([value] if isinstance(value, str) else one_or_many(value))
    ]


def choice(what: str, value: object, options: type[Choice]) -> Choice:
    if not isinstance(value, str) or value not in options.__members__:
        allowed = " or ".join(map(repr, options.__members__))
        raise InvalidArgumentError(f"{what} must be {allowed}, not {value!r}")
    return options[value]


def array(value: Any) -> Array:
    """A NumPy view of an array of any kind, or a copy of a sequence."""
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        value = _native.numpy_from_dlpack(value)
    try:
        result: Array = np.asanyarray(value)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    if result.dtype == np.float64 and not _native.is_array(value):
        large = abs(result) >= 2**53
        if large.any() and (np.asarray(value, object)[large] != result[large].astype(object)).any():
            raise InvalidArgumentError("NumPy would round these integers; pass an array instead")
    return result


def integers(what: str, values: Any) -> npt.NDArray[np.int64]:
    result = array(values)
    if result.ndim != 1 or (result.size and result.dtype.kind not in "iu"):
        raise wrong_type(what, "a sequence of 64-bit integers", values)
    if result.dtype.kind == "u" and result.size:
        integer(what, result.max())
    return np.require(result, np.int64, ["C_CONTIGUOUS", "ALIGNED"])


def plain_bits(value: object) -> tuple[Array, str]:
    """An array's bits in C order and native byte order, and the name of its dtype."""
    source = array(value)
    name = source.dtype.name
    _native.Field("", name, [])  # Refuses a dtype that jagfeed lacks.
    plain = source.astype(name, order="C", copy=False)
    return plain.view(f"u{plain.itemsize}"), name


def device(value: object) -> _native.Device:
    """From text, or from what prints as that, such as a `torch.device`."""
    return _native.Device.parse(text("device", str(value)))


def by_field(values: object) -> Mapping[str, Any]:
    if not isinstance(values, Mapping):
        raise wrong_type("what is pushed", "a mapping from field names", values)
    return values
