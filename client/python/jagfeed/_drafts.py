"""One dataset's drafts on several shards, which are published as one set."""

import contextlib
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence

from jagfeed import _native
from jagfeed._client import Client
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed.errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)

_UNFINISHED = (
    "Not every shard has published its part. Readers get the new set if any shard has, and "
    "otherwise the old one"
)


def check_shards(shards: Sequence[Client]) -> None:
    if not shards or len({client.address for client in shards}) < len(shards):
        raise InvalidArgumentError(f"there must be a shard, and none named twice, among {shards}")


@contextlib.contextmanager
def on_each(
    shards: Sequence[Client],
    name: str,
    fields: Mapping[str, Field],
    *,
    replace: bool,
    device: object = "cpu",
) -> Iterator[list[Dataset]]:
    """As `Client.draft`, and none of the drafts is dropped for being idle.

    Servers cannot publish at the same moment. So every draft that replaces a dataset is first
    staged beside it, and the first of those to be published decides: until then readers get the old
    set, and from then on `concat` finds the rest of the new one among the staged parts.
    """
    if len(shards) == 1:
        only = shards[0].draft(name, fields, replace=replace, device=device)
        with only as draft, _kept_alive([draft]):
            yield [draft]
        return

    load_id, drafts = secrets.token_hex(16), []
    try:
        for index, client in enumerate(shards):
            part = _native.ShardPart(load_id, index, len(shards))
            drafts.append(
                client._create(name, fields, device, draft=True, replace=replace, part=part)
            )
        with _kept_alive(drafts):
            yield drafts
            _finish_earlier_swap(shards, name)
            staged = [draft for draft in drafts if name in draft._clients[0].datasets()]
            for draft in staged:
                draft._dataset.stage()
            for draft in drafts:  # These replace nothing, so they can still be taken back.
                if not any(draft is other for other in staged):
                    draft._dataset.publish()
    except BaseException:
        for draft in drafts:
            draft._discard()
        raise
    _publish_all(staged)


def _publish_all(staged: list[Dataset]) -> None:
    failures = []
    for draft in staged:
        try:
            draft._dataset.publish()
        except KeyboardInterrupt:
            warnings.warn(f"interrupted while publishing. {_UNFINISHED}", stacklevel=1)
            raise
        except Error as error:
            failures.append(error)
    if failures:
        raise type(failures[0])(f"{failures[0]}. {_UNFINISHED}")


def _finish_earlier_swap(shards: Sequence[Client], name: str) -> None:
    """Publishes the parts that an earlier load left staged, if readers now depend on them."""
    current = []
    for client in shards:
        with contextlib.suppress(NotFoundError, DataLossError, FailedPreconditionError):
            current.append(client[name]._dataset)
    loads = [part.load_id if (part := each.describe().part) else None for each in current]
    for dataset in current:
        old, successor = dataset.describe().part, dataset.successor()
        new = successor.describe().part if successor else None
        old_set_is_whole = old is not None and loads.count(old.load_id) == old.count
        if successor and new and new.load_id in loads and not old_set_is_whole:
            successor.publish()


@contextlib.contextmanager
def _kept_alive(drafts: list[Dataset]) -> Iterator[None]:
    done = threading.Event()

    def touch() -> None:
        while not done.wait(1):
            for draft in drafts:
                with contextlib.suppress(Error):  # The next push reports it.
                    draft._dataset.describe(seconds=1)

    thread = threading.Thread(target=touch, name="jagfeed-drafts")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
