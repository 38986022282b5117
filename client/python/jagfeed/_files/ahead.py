import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class ReadAhead:
    """Runs iterables on threads of their own, which stop at the end of `with`."""

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._threads: set[threading.Thread] = set()

    def __call__(self, items: Iterable[T], depth: int) -> Iterator[T]:
        """Starts at once, and keeps `depth` items ready. An error comes in its turn."""
        ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(depth)
        thread = threading.Thread(target=self._run, args=(items, ready), name="jagfeed-read")
        self._threads.add(thread)
        thread.start()
        return self._take(ready)

    def __enter__(self) -> "ReadAhead":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        while threads := [thread for thread in self._threads.copy() if thread.is_alive()]:
            threads[0].join()

    def _run(self, items: Iterable[Any], ready: "queue.Queue[Any]") -> None:
        try:
            if all(self._put(ready, (item,)) for item in items):
                self._put(ready, None)
        except BaseException as error:
            self._put(ready, error)
        self._threads.discard(threading.current_thread())

    def _put(self, ready: "queue.Queue[Any]", item: object) -> bool:
        while not self._stop.is_set():
            try:
                ready.put(item, timeout=0.05)
            except queue.Full:
                continue
            return True
        return False

    @staticmethod
    def _take(ready: "queue.Queue[tuple[T] | BaseException | None]") -> Iterator[T]:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]
