import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from jagfeed import _arguments, _native
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed._tls import Tls


class Client:
    """A connection to a server. Threads may share it, and spawned processes get it by pickle."""

    def __init__(self, native: _native.Client, address: str, options: dict[str, Any]) -> None:
        self._native = native
        self._options = options
        self._exporters: list[_native.Exporter] = []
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

    def serve_metrics(self, address: str = "127.0.0.1:0") -> str:
        """Serves this trainer's own metrics while the client lives. Returns their HOST:PORT."""
        exporter = self._native.serve_metrics(_arguments.text("address", address))
        self._exporters.append(exporter)
        return f"{address.rpartition(':')[0]}:{exporter.port}"

    def drop(self, name: str) -> None:
        """Deletes a dataset. Epochs that are already streaming run to their end."""
        self._native.drop(_name(name))


def connect(
    address: str,
    *,
    shared_memory: bool = True,
    token: str | os.PathLike[str] | None = None,
    tls: Tls | bool | None = None,
    timeout: float | None = 60,
) -> Client:
    """Connects to "HOST:PORT" or "unix:PATH".

    Args:
        shared_memory: On the server's host, loaders read values straight from its memory.
        token: The token itself or, as a `Path`, a file that holds it and may be renewed.
        tls: True, False or a `Tls`. By default it is on if a token would otherwise cross
            the network in the clear.
        timeout: Seconds to wait for the server, now and whenever the connection is lost.
    """
    if not isinstance(token, str | os.PathLike | None):  # Its value stays out of the message.
        raise _arguments.wrong_type("token", "text or a path", type(token))
    if not isinstance(tls, Tls | bool | None):
        raise _arguments.wrong_type("tls", "a bool or a jagfeed.Tls", tls)
    secured = Tls() if tls is True else tls
    native = _native.Client.connect(
        _arguments.text("address", address),
        _arguments.seconds("timeout", timeout),
        bool(shared_memory),
        token.strip().encode(errors="backslashreplace").decode() if isinstance(token, str) else "",
        os.fspath(token) if isinstance(token, os.PathLike) else "",
        secured._to_native() if secured else None,
        tls is False,
    )
    options = {"shared_memory": shared_memory, "token": token, "tls": tls, "timeout": timeout}
    return Client(native, address, options)


def _name(name: object) -> str:
    return _arguments.text("a dataset's name", name)
