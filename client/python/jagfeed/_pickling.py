"""Unpickling that cannot hang a pool of processes."""

import multiprocessing
from collections.abc import Callable
from typing import Any, NoReturn

from jagfeed.errors import Error


def reduce(obj: object, restore: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    """The value of `obj.__reduce__`, if `restore(*arguments)` makes it again from a server."""
    return _restore, (type(obj), restore, arguments)


def _restore(cls: type, restore: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A pool's worker dies if it cannot unpickle its task, and the pool then waits for ever.

    So in a worker a failure gives an object that raises the error when it is used.
    """
    try:
        return restore(*arguments)
    except Error as error:
        if multiprocessing.parent_process() is None:
            raise
        failure = error

    def fail(*_: object) -> NoReturn:
        raise failure

    return object.__new__(type(cls.__name__, (cls,), {"__getattribute__": fail}))
