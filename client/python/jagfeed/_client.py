import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy.typing as npt

from jagfeed import _arguments, _native, _pickling
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed._tls import Tls
from jagfeed.errors import AlreadyExistsError


class Client:
    """A connection to a server. Threads may share it, and spawned processes get it by pickle."""

    def __init__(self, native: _native.Client, address: str, options: dict[str, Any]) -> None:
        self._native = native
        self._options = options
        self._exporters: list[_native.Exporter] = []
        self.address = address

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self, partial(connect, **self._options), self.address)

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
        return self._create(name, fields, device, reserve_rows, reserve_bytes)

    @contextlib.contextmanager
    def draft(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        replace: bool = False,
        device: object = "cpu",
    ) -> Iterator[Dataset]:
        """A dataset to fill within `with`, which gets its name only if the block ends well.

        Until then it is not listed and cannot be read. With `replace`, it then takes the place
        of any dataset that has the name.
        """
        dataset = self._create(name, fields, device, draft=True, replace=bool(replace))
        try:
            yield dataset
        except BaseException:
            dataset._discard()
            raise
        try:
            dataset._dataset.publish()
        except AlreadyExistsError:  # After any other error, it may have been published.
            dataset._discard()
            raise

    def load(
        self,
        name: str,
        source: Any,
        *,
        columns: str | Sequence[str] | None = None,
        dtype: Mapping[str, npt.DTypeLike] | None = None,
        fill: Mapping[str, float] | None = None,
        flatten: str | Sequence[str] | None = None,
        format: str | None = None,
        replace: bool = False,
        keep_open: bool = False,
        device: object = "cpu",
        progress: bool | None = None,
    ) -> Dataset:
        """Makes a sealed dataset from files, whole or not at all. Its schema is inferred.

        Args:
            source: A file, folder, glob or URL; a Hugging Face dataset; an Arrow table or a
                data frame; or a list of those, whose rows are joined in order.
            columns: Only these, which may be members such as "meta.score".
            dtype: For each of these columns, the type to store. Every value must fit.
            fill: For each of these columns, what a null number becomes. A null list is empty.
            flatten: Columns in which each row's inner lists are joined into one.
            format: "parquet", "arrow", "jsonl", "npy", "npz" or "megatron". Default: by suffix.
            replace: Swaps it for any dataset of this name, on success.
            keep_open: Leaves it unsealed.
            progress: Whether to show a bar. Default: in a terminal or a notebook.
        """
        options = {key: value for key, value in locals().items() if key != "self"}
        return load_shards([self], **options)[0]

    def _create(
        self,
        name: str,
        fields: Mapping[str, Field],
        device: object,
        reserve_rows: int = 0,
        reserve_bytes: int = 0,
        draft: bool = False,
        replace: bool = False,
        part: _native.ShardPart | None = None,
    ) -> Dataset:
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
                draft,
                replace,
                part,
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
    address: str | Sequence[str] | None = None,
    *,
    shared_memory: bool = True,
    token: str | os.PathLike[str] | None = None,
    tls: Tls | bool | None = None,
    timeout: float | None = 60,
) -> Client:
    """Connects to "HOST:PORT" or "unix:PATH".

    The default is JAGFEED_ADDRESS or, without that, the private socket of this user's server.

    A list of addresses, several with commas between, or a name that resolves to several read-only
    servers, are replicas. Ranks spread over them, and move to another if theirs fails.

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
    if address is None:
        address = _native.Client.default_address()
    address = ",".join(_arguments.names("address", address))
    secured = Tls() if tls is True else tls
    native = _native.Client.connect(
        address,
        _arguments.seconds("timeout", timeout),
        bool(shared_memory),
        token.strip().encode(errors="backslashreplace").decode() if isinstance(token, str) else "",
        os.fspath(token) if isinstance(token, os.PathLike) else "",
        secured._to_native() if secured else None,
        tls is False,
    )
    options = {"shared_memory": shared_memory, "token": token, "tls": tls, "timeout": timeout}
    return Client(native, address, options)


def load_shards(shards: Sequence[Client], name: str, source: Any, **options: Any) -> list[Dataset]:
    """As `Client.load`, but each server gets the next share of the rows, to within a few MiB.

    `jagfeed.concat` of the parts, in this order, has the rows in theirs. It refuses any other list.
    """
    from jagfeed._files.load import Load

    if not isinstance(shards, Sequence) or not all(isinstance(each, Client) for each in shards):
        raise _arguments.wrong_type("shards", "a list of clients", shards)
    return Load(shards, _name(name), **options).run(source)


def _name(name: object) -> str:
    return _arguments.text("a dataset's name", name)
