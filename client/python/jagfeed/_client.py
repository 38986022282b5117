from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from jagfeed import _arguments, _native
from jagfeed._dataset import Dataset
from jagfeed._field import Field


class Client:
    """A connection to a server. Threads may share it, and spawned processes get it by pickle."""

    def __init__(self, native: _native.Client, address: str, options: dict[str, Any]) -> None:
        self._native = native
        self._options = options
        self.address = address

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(connect, **self._options), (self.address,)

    def __repr__(self) -> str:
        return f"<Client of {self.address}>"

    def create(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        device: str = "cpu",
        reserve_rows: int = 0,
        reserve_bytes: int = 0,
    ) -> Dataset:
        """Makes an empty dataset.

        `device="cuda:N"` keeps its values on that GPU of the server's too, as `Dataset.to` does.
        The reservations set space aside now, so that a lack of it shows at once. They are
        not limits.
        """
        if not isinstance(fields, Mapping) or not all(
            isinstance(field, Field) for field in fields.values()
        ):
            raise _arguments.wrong_type("fields", "a mapping from names to jagfeed.Field", fields)
        schema = [
            _native.Field(_arguments.text("a field's name", key), field.dtype.name, field.shape)
            for key, field in fields.items()
        ]
        return Dataset(
            self,
            self._native.create(
                _name(name),
                schema,
                _arguments.device(device),
                _arguments.integer("reserve_rows", reserve_rows),
                _arguments.integer("reserve_bytes", reserve_bytes),
            ),
        )

    def __getitem__(self, name: str) -> Dataset:
        return Dataset(self, self._native.open(_name(name)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.datasets())

    def datasets(self) -> list[str]:
        """The names, sorted."""
        return self._native.datasets()

    def drop(self, name: str) -> None:
        """Deletes a dataset. Epochs that are already streaming run to their end."""
        self._native.drop(_name(name))


def connect(address: str, *, shared_memory: bool = True, timeout: float | None = 60) -> Client:
    """Connects to "HOST:PORT" or "unix:PATH".

    Args:
        shared_memory: On the server's host, loaders read values straight from its memory.
        timeout: Seconds to wait for the server, now and whenever the connection is lost.
    """
    native = _native.Client.connect(
        _arguments.text("address", address),
        _arguments.seconds("timeout", timeout),
        bool(shared_memory),
    )
    return Client(native, address, {"shared_memory": shared_memory, "timeout": timeout})


def _name(name: object) -> str:
    return _arguments.text("a dataset's name", name)
