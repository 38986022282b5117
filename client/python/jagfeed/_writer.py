import atexit
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from jagfeed import _arguments, _native


class Writer:
    """Gathers single rows, and pushes them to a dataset in bulk. Threads may share it.

    Like a file, it flushes when it is full, at the end of `with`, and when it is discarded.
    """

    _pid = 0  # Whose rows they are. A forked child leaves them alone.

    def __init__(self, dataset: _native.Dataset) -> None:
        self._native = _native.Writer(dataset)
        self._lock = threading.Lock()
        self._pid = os.getpid()
        _living.add(self)
        # Registered anew, so that it runs before any server that has been started is stopped.
        atexit.unregister(_flush_all)
        atexit.register(_flush_all)

    def push(self, row: Mapping[str, Any]) -> None:
        """Copies one row. After an error, the writer has all the rows that came before."""
        if type(row) is not dict:
            row = dict(_arguments.by_field(row))
        with self._lock:
            self._native.push(row)

    def flush(self) -> None:
        """Returns once every row so far is on disk. After an error, it may be called again."""
        with self._lock:
            self._native.flush()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def __del__(self) -> None:
        if self._pid == os.getpid():
            self.flush()


_living: "weakref.WeakSet[Writer]" = weakref.WeakSet()


def _flush_all() -> None:
    for writer in list(_living):
        writer.__del__()
