from collections.abc import Iterator, Mapping
from typing import Any

import torch.distributed as dist

import jagfeed
from jagfeed._options import ComparedWorld
from jagfeed.errors import FailedPreconditionError


class GroupLoader:
    """Keeps a `jagfeed.Loader` in step with a process group, which may be made after this is."""

    def __init__(
        self, view: jagfeed.View, options: dict[str, Any], group: dist.ProcessGroup | None
    ) -> None:
        self._view = view
        self._options = options
        self._group = group
        self._loader: jagfeed.Loader | None = None
        self._opened_with: tuple[dict[str, Any], int | None] | None = None
        self._snapshot_rows: int | None = None  # That the ranks agreed on, of a dataset itself.

    @property
    def is_open(self) -> bool:
        return self._loader is not None

    @property
    def loader(self) -> jagfeed.Loader:
        wanted = (self._place(), self._snapshot_rows)
        if self._loader is None or wanted != self._opened_with:
            view = self._view
            if self._snapshot_rows is not None and isinstance(view, jagfeed.Dataset):
                view = view.snapshot(self._snapshot_rows)
            loader = view.batches(**self._options | wanted[0])
            if self._loader is not None:
                _carry_over(self._loader.state_dict(), loader)
            self._loader, self._opened_with = loader, wanted
        return self._loader

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._snapshot_rows = None  # The state may be from a later one.
        self.loader.load_state_dict(state)

    def begin(self) -> Iterator[jagfeed.Batch]:
        """Starts the next pass. Every rank must call it."""
        batches = iter(self.loader)
        if self._place().get("world_size", 1) == 1:
            return batches
        if isinstance(self._view, jagfeed.Dataset):
            rows = min(self._gather(len(self._view)))
            if rows != self._snapshot_rows:
                self._snapshot_rows = rows
                batches = iter(self.loader)
        self._compare(self.loader.state_dict())
        return batches

    def _place(self) -> dict[str, Any]:
        """The options that the group gives, unless the caller shares the data in another way."""
        if not dist.is_available() or not dist.is_initialized():
            return {}
        size, rank = dist.get_world_size(self._group), self._options.get("rank")
        if self._options.get("world_size") not in (None, size):
            return {}
        return {
            "rank": dist.get_rank(self._group) if rank is None else rank,
            "world_size": ComparedWorld(size),
        }

    def _gather(self, value: object) -> list[Any]:
        values: list[Any] = [None] * dist.get_world_size(self._group)
        dist.all_gather_object(values, value, self._group)
        return values

    def _compare(self, state: dict[str, Any]) -> None:
        own = ("rank", "device")
        options = {key: repr(value) for key, value in self._options.items() if key not in own}
        first, *others = self._gather(state | options)
        for rank, other in enumerate(others, start=1):
            if keys := [key for key in first | other if first.get(key) != other.get(key)]:
                details = (f"{key} is {first.get(key)} and {other.get(key)}" for key in keys)
                raise FailedPreconditionError(
                    f"ranks 0 and {rank} would not read the same batches: {'; '.join(details)}"
                )


def _carry_over(state: dict[str, Any], loader: jagfeed.Loader) -> None:
    # Before its first step, a pass may have been given a later snapshot than the new loader's.
    if state["position"] == 0:
        state |= {key: loader.state_dict()[key] for key in ("snapshot_rows", "fingerprint")}
    loader.load_state_dict(state)
