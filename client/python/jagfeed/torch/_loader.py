import inspect
import itertools
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

import jagfeed
from jagfeed import _pickling
from jagfeed.torch._batch import Batch, mover
from jagfeed.torch._ranks import GroupLoader

_LIGHTNING = ("lightning.", "lightning_fabric.", "lightning_utilities.", "pytorch_lightning.")


class DataLoader:
    """This rank's batches of a view, as tensors.

    It is not a `torch.utils.data.DataLoader`, so frameworks do not shard it a second time.
    Ranks start each pass together: they compare their data, options and cursors, and raise if
    those differ.

    Args:
        view: A view or a dataset. On an open dataset, ranks agree on each epoch's rows.
        group: The data-parallel group. Default: all processes, once there is a process group.
        device: Where batches go. They are made on a GPU, unless there is a `transform`; what
            that returns is sent there through pinned memory.
        transform: Turns each batch into other contents, on the host. See `jagfeed.hf`.
        options: Those of `View.batches`.
    """

    batch_sampler = None  # Lightning reads it from whatever has a sampler.

    def __init__(
        self,
        view: jagfeed.View,
        batch_size: int | None = None,
        *,
        group: dist.ProcessGroup | None = None,
        device: torch.device | str | None = None,
        transform: Callable[[Batch], Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        inspect.signature(view.batches).bind(**options)  # It is called only at first use.
        self.steps: int | None = options.get("steps")
        self._make = partial(
            DataLoader, view, batch_size, group=group, device=device, transform=transform, **options
        )
        self._transform = transform
        self._move = None
        options = {"batch_size": batch_size} | options
        if device is not None and torch.device(device).type == "cuda" and transform is None:
            options["device"] = torch.empty(0, device=device).device  # With its index.
        elif device is not None:
            self._move = mover(torch.device(device))
        self._ranks = GroupLoader(view, options, group)
        # The latest pass, until it is used. Weak, so that leaving a loop stops its prefetch.
        self._unused: weakref.ref[_Pass] | None = None
        # While the caller holds a batch that it has fetched ahead: the state before that.
        self._state_before_held: dict[str, Any] | None = None

    def __len__(self) -> int:
        # Lightning reads the length once, even before it loads a checkpoint, and would cut a
        # longer epoch short. Given none, it runs each to its end.
        if self.steps is None and _lightning_callers(depth=1):
            raise TypeError("epochs may differ in length; for a fixed one, pass steps=")
        return len(self._ranks.loader)

    def __iter__(self) -> Iterator[Batch]:
        if self._unused is not None and self._state_before_held is not None:
            self.load_state_dict(self._state_before_held)
        running = _Pass(self, self._ranks.begin())
        self._unused, self._state_before_held = weakref.ref(running), None
        return running

    def __repr__(self) -> str:
        # Opening it would wait for the other ranks.
        source = self._ranks.loader if self._ranks.is_open else self._make.args[0]
        return f"<DataLoader of {source!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.state_dict() if self._ranks.is_open else None
        return _pickling.reduce(self, _resumed, self._make, state)

    @property
    def sampler(self) -> "DataLoader":
        """Where Lightning, like many DDP loops, calls `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        # Lightning makes its iterator first.
        if self._unused is not None and (running := self._unused()) is not None:
            running.restart(epoch)
        else:
            self._ranks.loader.set_epoch(epoch)
            self._unused = self._state_before_held = None

    @property
    def transport(self) -> str:
        return self._ranks.loader.transport

    def peek(self) -> Batch | None:
        source = self._ranks.loader.peek()
        return None if source is None else self._prepare(source)

    def stats(self) -> dict[str, float]:
        return self._ranks.loader.stats()

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state_before_held or self._ranks.loader.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._ranks.load_state_dict(state)
        self._unused = self._state_before_held = None

    __setstate__ = load_state_dict  # For pickles that version 0.1.0 made.

    def _prepare(self, source: jagfeed.Batch) -> Batch:
        batch = Batch.wrap(source)
        if self._transform is not None:
            batch = batch.replace(self._transform(batch))
        return batch if self._move is None else self._move(batch)


class _Pass:
    """With no length, Lightning stays a batch ahead. It *holds* one that it has not trained on."""

    def __init__(self, owner: DataLoader, batches: Iterator[jagfeed.Batch]) -> None:
        self._owner = owner
        self._batches = batches
        self._number = owner._ranks.loader.state_dict()["passes"]
        self._reads_ahead: bool | None = None
        self._held: Batch | None = None

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        owner = self._owner
        if self._reads_ahead is None:
            self._reads_ahead = "__iter__" in _lightning_callers(depth=5)
        if self._held is not None or not self._reads_ahead:
            owner._unused = None
        if not self._reads_ahead:
            return owner._prepare(next(self._batches))
        owner._state_before_held = None
        state = owner.state_dict()
        self._held = owner._prepare(next(self._batches))
        owner._state_before_held = state
        return self._held

    def restart(self, epoch: int) -> None:
        """Turns a pass that is still unused into that of another epoch."""
        if epoch == self._number:
            return
        loader = self._owner._ranks.loader
        loader.set_epoch(epoch)
        self._batches, self._number = iter(loader), epoch
        held, self._held = self._held, None
        if held is not None and (first := next(self, None)) is not None:
            vars(held).update(vars(first))
            self._held = held


def _resumed(make: Callable[[], DataLoader], state: dict[str, Any] | None) -> DataLoader:
    loader = make()
    if state is not None:
        loader.load_state_dict(state)
    return loader


def _lightning_callers(depth: int) -> set[str]:
    """The names of Lightning's functions among the nearest callers of this one's caller."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return {
        frame.f_code.co_name
        for frame in itertools.islice(frames, 2, 2 + depth)
        if frame.f_globals.get("__name__", "").startswith(_LIGHTNING)
    }
