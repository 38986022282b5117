"""Closures over rows or batches, run in this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from jagfeed import _arguments
from jagfeed.errors import FailedPreconditionError, NotFoundError

Item = TypeVar("Item")
Changed = TypeVar("Changed")


class Chain(ABC, Generic[Item]):
    """Something that can be iterated again, and extended by closures."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item]: ...

    @abstractmethod
    def _layers(self) -> list[object]:
        """Where `exec` looks, from the top down."""

    def _world_size(self) -> int:
        return 1

    def __bool__(self) -> bool:
        return True

    def transform(self, function: Callable[[Item], Changed]) -> "Chain[Changed]":
        """Yields `function(item)` for each item."""
        return _Transformed(self, function)

    def filter(self, function: Callable[[Item], object]) -> "Chain[Item]":
        """Yields the items for which `function(item)` is true."""
        if self._world_size() > 1:
            raise FailedPreconditionError(
                "dropping batches would leave ranks with unequal steps, and hang the job; filter"
                " the view with an expression, or select its rows, before making the loader"
            )
        return _Filtered(self, function)

    def exec(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a method on the first layer that has it: the closures, then their source."""
        for layer in self._layers():
            if callable(method := getattr(layer, name, None)):
                return method(*args, **kwargs)
        raise NotFoundError(f"no layer of this chain has a method {name!r}")


class _Link(Chain[Any]):
    def __init__(self, source: Chain[Any], function: Callable[[Any], Any]) -> None:
        if not callable(function):
            raise _arguments.wrong_type("a closure", "callable", function)
        self._source = source
        self._function = function

    def _layers(self) -> list[object]:
        return [self._function, *self._source._layers()]

    def _world_size(self) -> int:
        return self._source._world_size()

    def _call(self, item: object) -> Any:
        try:
            return self._function(item)
        except StopIteration as stop:  # It would pass for the end of the epoch.
            raise RuntimeError("a closure raised StopIteration") from stop


class _Transformed(_Link):
    def __iter__(self) -> Iterator[Any]:
        return map(self._call, self._source)

    def __len__(self) -> int:
        return len(self._source)  # type: ignore[arg-type]


class _Filtered(_Link):
    def __iter__(self) -> Iterator[Any]:
        return filter(self._call, self._source)
