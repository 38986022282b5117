"""One dataset's drafts on several shards."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence

from jagfeed._client import Client
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed.errors import Error, InvalidArgumentError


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
    """As `Client.draft`, and none of them is dropped for being idle."""
    drafts: list[Dataset] = []
    try:
        with contextlib.ExitStack() as stack:
            for client in shards:
                draft = client.draft(name, fields, replace=replace, device=device)
                drafts.append(stack.enter_context(draft))
            with _kept_alive(drafts):
                yield drafts
    except BaseException:
        # They are published one by one. Missing parts are better than old and new ones mixed.
        for part in drafts if len(shards) > 1 else []:
            part._discard()
        raise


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
