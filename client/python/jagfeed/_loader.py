import inspect
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from jagfeed import _arguments, _native, _pickling
from jagfeed._batch import Batch
from jagfeed._chain import Chain
from jagfeed.errors import InvalidArgumentError

if TYPE_CHECKING:
    from jagfeed._view import View

_STATS = ("steps", "rows", "tokens", "real_token_share", "rank_balance")
_USAGE = ("batches", "real_tokens", "padding_tokens", "wait_seconds")
# These are saved as hexadecimal text, because many JSON readers round large integers.
_HEXADECIMAL = ("fingerprint", "seed")


class Loader(Chain[Batch]):
    """One rank's batches of a view.

    Each `for` over it runs the next pass: an epoch or, with `steps=`, that many steps.
    """

    def __init__(self, native: _native.Loader, view: "View", options: dict[str, Any]) -> None:
        self._native = native
        self._view = view
        self._options = options

    def _layers(self) -> list[object]:
        return [self, self._view]

    def _world_size(self) -> int:
        return int(self._options["world_size"] or 1)

    def __iter__(self) -> Iterator[Batch]:
        return _Pass(self._native.begin())

    def __len__(self) -> int:
        """The steps in the whole of the current or coming pass. Equal on all ranks."""
        return self._native.steps()

    def __repr__(self) -> str:
        cursor = self._native.state().cursor
        parameters = inspect.signature(self._view.batches).parameters
        options = ", ".join(
            f"{key}={value!r}"
            for key, value in self._options.items()
            if repr(value) != repr(parameters[key].default)
        )
        place = f"epoch {cursor.epoch}, row {cursor.position:,}"
        return f"<Loader of {self._view.name!r} ({options}) at {place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self, _resumed, self._view, self._options, self.state_dict())

    @property
    def transport(self) -> str:
        """How values arrive: "grpc", "shared_memory" or "shared_gpu_memory"."""
        return self._native.route().transport.name

    @property
    def transport_obstacle(self) -> str | None:
        """Why a better transport failed, if one was tried."""
        return self._native.route().obstacle or None

    def peek(self) -> Batch | None:
        """The batch that comes next, or None at the end of a pass. Moves nothing."""
        batch = self._native.peek()
        return None if batch is None else Batch(batch)

    def stats(self) -> dict[str, float]:
        """The current or coming epoch's totals over all ranks, from its plan alone.

        `real_token_share` is real tokens over those in the batches. `rank_balance` is tokens
        over what there would be if every rank had as many as each step's busiest.

        `batches`, `real_tokens`, `padding_tokens` and `wait_seconds` are of what this loader has
        given so far. The last is how long the trainer waited for data.
        """
        owners = dict.fromkeys(_STATS, self._native.stats()) | dict.fromkeys(
            _USAGE, self._native.usage()
        )
        return {key: getattr(owner, key) for key, owner in owners.items()}

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` run this pass, from a loaded cursor if that is in it."""
        self._native.set_epoch(_arguments.integer("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The cursor: small, JSON-serialisable, and equal on all ranks.

        It counts the batches that you took, not those that were prefetched.
        """
        state = {key: getattr(owner, key) for key, owner in _members(self._native.state()).items()}
        return state | {key: f"{state[key]:x}" for key in _HEXADECIMAL}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `for` go on from a cursor, at any world size."""
        native = _native.State()
        for key, owner in _members(native).items():
            try:
                setattr(owner, key, int(state[key], 16) if key in _HEXADECIMAL else state[key])
            except (LookupError, TypeError, ValueError):
                raise InvalidArgumentError(
                    f"this is not a loader's state: {key!r} is missing or malformed"
                ) from None
        self._native.resume(native)


def _members(state: _native.State) -> dict[str, object]:
    """Each key of a saved state, and the object that has it."""
    of_cursor = ("epoch", "position", "plan_version", "shuffle", "seed", "order_options")
    return (
        dict.fromkeys((*of_cursor, "world_size"), state.cursor)
        | dict.fromkeys(("snapshot_rows", "fingerprint"), state.cursor.data)
        | dict.fromkeys(("passes", "step"), state)
    )


def _resumed(view: "View", options: dict[str, Any], state: dict[str, Any]) -> Loader:
    loader = view.batches(**options)
    loader.load_state_dict(state)
    return loader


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
