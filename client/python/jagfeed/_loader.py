from collections.abc import Iterator, Mapping
from typing import Any

from jagfeed import _arguments, _native
from jagfeed._batch import Batch
from jagfeed._chain import Chain
from jagfeed.errors import InvalidArgumentError

# The state's plain members. Its 64-bit ones are hexadecimal text, because many
# JSON readers round large integers.
_PLAIN = ("epoch", "position", "plan_version", "snapshot_rows", "shuffle")
_HEXADECIMAL = ("fingerprint", "seed")


class Loader(Chain[Batch]):
    """One rank's batches of a view. Each `for` over it runs the next epoch."""

    def __init__(self, native: _native.Loader, view: object, world_size: int) -> None:
        self._native = native
        self._view = view
        self._ranks = world_size

    def _layers(self) -> list[object]:
        return [self, self._view]

    def _world_size(self) -> int:
        return self._ranks

    def __iter__(self) -> Iterator[Batch]:
        return _Pass(self._native.begin())

    def __len__(self) -> int:
        """The steps in the whole of the current or coming epoch. Equal on all ranks."""
        return self._native.steps()

    def __repr__(self) -> str:
        cursor = self._native.cursor()
        return f"<Loader at epoch {cursor.epoch}, {cursor.position} rows consumed>"

    def peek(self) -> Batch | None:
        """The batch that comes next, or None at the end of an epoch. Moves nothing."""
        batch = self._native.peek()
        return None if batch is None else Batch(batch)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` run this epoch, from a loaded cursor if that is in it."""
        self._native.set_epoch(_arguments.integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The cursor: small, JSON-serialisable, and equal on all ranks.

        It counts the batches that you took, not those that were prefetched.
        """
        cursor = self._native.cursor()
        state = {key: getattr(cursor, key) for key in _PLAIN}
        return state | {key: f"{getattr(cursor, key):x}" for key in _HEXADECIMAL}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `for` go on from a cursor, at any batch size or world size."""
        cursor = _native.Cursor()
        try:
            for key in _PLAIN:
                setattr(cursor, key, state[key])
            for key in _HEXADECIMAL:
                setattr(cursor, key, int(state[key], 16))
        except (LookupError, TypeError, ValueError):
            raise InvalidArgumentError(
                f"this is not a loader's state: {key!r} is missing or malformed"
            ) from None
        self._native.resume(cursor)


class _Pass:
    """Not a generator: after an exception, that would look like the end of the epoch."""

    __slots__ = ("_next",)

    def __init__(self, native: _native.Pass) -> None:
        self._next = native.next

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        batch = self._next()
        if batch is None:
            raise StopIteration
        return Batch(batch)
