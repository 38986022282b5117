import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from jagfeed import _arguments, _native
from jagfeed.errors import FailedPreconditionError


class Writer:
    """Gathers single rows, and pushes them to a dataset in bulk. Threads may share it.

    Like a file, it flushes when it is full, at the end of `with`, and when it is discarded.
    """

    _pid = 0  # Of the process that the rows belong to.
    _owed = False  # Whether there are rows that nobody has tried to flush.

    def __init__(self, dataset: _native.Dataset) -> None:
        self._native = _native.Writer(dataset)
        self._lock = threading.RLock()  # A signal handler may flush.
        self._pid = os.getpid()
        _living.add(self)
        # Registered anew, so that it runs before any server that has been started is stopped.
        atexit.unregister(_settle_all)
        atexit.register(_settle_all)

    def push(self, row: Mapping[str, Any]) -> None:
        """Copies one row. After an error, the writer has all the rows that came before."""
        if type(row) is not dict:
            row = dict(_arguments.by_field(row))
        with self._own_lock():
            self._native.push(row)
            self._owed = True

    def flush(self) -> None:
        """Returns once every row so far is on disk. After an error, it may be called again."""
        with self._own_lock():
            self._owed = False
            self._native.flush()

    def _own_lock(self) -> "threading.RLock":
        if self._pid != os.getpid():
            raise FailedPreconditionError("a forked process cannot use its parent's writer")
        return self._lock

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def __del__(self) -> None:
        if self._owed and self._pid == os.getpid():
            self.flush()


_living: "weakref.WeakSet[Writer]" = weakref.WeakSet()


def _settle_all() -> None:
    with contextlib.ExitStack() as stack:  # One that fails does not stop the others.
        for writer in _living:
            stack.callback(writer.__del__)
