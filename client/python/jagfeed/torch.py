"""Feeds PyTorch: a plain loop, DDP, Lightning or Accelerate."""

import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.dlpack import from_dlpack

import jagfeed
from jagfeed._options import ComparedWorld
from jagfeed.errors import FailedPreconditionError

__all__ = ["Batch", "DataLoader"]

_LIGHTNING = ("lightning.", "lightning_fabric.", "lightning_utilities.", "pytorch_lightning.")


class Batch(dict[str, Any]):
    """Maps each field's name to a tensor, and has the members of a `jagfeed.Batch`.

    A real `dict`, because frameworks take batches apart and put them together again.
    """

    _source: jagfeed.Batch
    _device = torch.device("cpu")

    @classmethod
    def wrap(cls, source: jagfeed.Batch) -> "Batch":
        """Shares the batch's memory."""
        batch = cls({field: from_dlpack(source.dlpack(field)) for field in source})
        batch._source = source
        return batch

    def replace(self, values: Mapping[str, Any]) -> "Batch":
        """A batch of the same rows, with other contents."""
        batch = Batch(values)
        vars(batch).update(vars(self))
        return batch

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        batch = self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))
        batch._device = torch.device(device)
        return batch

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Batch":
        return self.replace({k: change(v) if torch.is_tensor(v) else v for k, v in self.items()})

    @property
    def row_ids(self) -> torch.Tensor:
        """On the host, like `lengths` and `shapes`."""
        return torch.from_numpy(self._source.row_ids)

    @property
    def step_rows(self) -> int:
        return self._source.step_rows

    @property
    def step_tokens(self) -> int:
        return self._source.step_tokens

    @property
    def layout(self) -> str:
        return self._source.layout

    def lengths(self, field: str) -> torch.Tensor:
        return torch.from_numpy(self._source.lengths(field))

    def shapes(self, field: str) -> torch.Tensor:
        return torch.from_numpy(self._source.shapes(field))

    def mask(self, field: str) -> torch.Tensor:
        """On the batch's device, like the three below."""
        return torch.as_tensor(self._source.mask(field), device=self._device)

    def position_ids(self, field: str) -> torch.Tensor:
        return torch.as_tensor(self._source.position_ids(field), device=self._device)

    def segment_ids(self, field: str) -> torch.Tensor:
        return torch.as_tensor(self._source.segment_ids(field), device=self._device)

    def cu_seqlens(self, field: str) -> torch.Tensor:
        return torch.as_tensor(self._source.cu_seqlens(field), device=self._device)


class DataLoader:
    """This rank's batches of a view, as tensors.

    It is not a `torch.utils.data.DataLoader`, so frameworks do not shard it a second time.
    Every rank must make it, and start each pass, together: they then compare their data,
    options and cursors, and raise if those differ.

    Args:
        view: A view or a dataset. On an open dataset, ranks agree on each epoch's rows.
        group: The data-parallel group. Default: all processes, if there is a process group.
        device: Where batches go. To a GPU, they go through pinned memory on a side stream.
        transform: Turns each batch into other contents, on the host. See `jagfeed.hf`.
        options: Those of `View.batches`. `rank` and `world_size` take the place of a group.
    """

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
        self._view = view
        self._transform = transform
        self._move = None if device is None else _mover(torch.device(device))
        self._options: dict[str, Any] = {"batch_size": batch_size} | options
        self._place: dict[str, Any] = {}
        self._group = group
        ranked = options.get("rank") is not None or options.get("world_size") is not None
        if not ranked and dist.is_available() and dist.is_initialized():
            size = ComparedWorld(dist.get_world_size(group))
            self._place = {"rank": dist.get_rank(group), "world_size": size}
        self._caller_reads_ahead = False
        self._pass: Callable[[], _Pass | None] = lambda: None  # Weak, so a break stops it.
        self._several = self._place.get("world_size", 1) > 1
        self._snapshot_rows = self._agree_on_snapshot()
        self._loader = self._open(self._snapshot_rows)
        self._compare_ranks()

    def __len__(self) -> int:
        # Lightning reads the length once, even before it loads a checkpoint, and would cut a
        # longer epoch short. Given none, it runs each to its end, and stays one batch ahead.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if self.steps is None and caller.startswith(_LIGHTNING):
            self._caller_reads_ahead = True
            raise TypeError("epochs may differ in length; for a fixed one, pass steps=")
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        if (last := self._pass()) is not None and last.unused and last.state_before_held:
            self._loader.load_state_dict(last.state_before_held)
        batches = iter(self._loader)
        if (rows := self._agree_on_snapshot()) != self._snapshot_rows:
            self._reopen(rows, self._loader.state_dict())
            batches = iter(self._loader)
        self._compare_ranks()
        running = _Pass(self, batches)
        self._pass = weakref.ref(running)
        return running

    @property
    def sampler(self) -> "DataLoader":
        """Where Lightning, like many DDP loops, calls `set_epoch`."""
        return self

    @property
    def steps(self) -> int | None:
        """The length of every pass, if it was given."""
        return self._options.get("steps")

    def set_epoch(self, epoch: int) -> None:
        # Lightning makes its iterator first.
        running = self._pass()
        if running is not None and running.unused:
            running.restart(epoch)
        else:
            self._loader.set_epoch(epoch)
            self._pass = lambda: None

    def stats(self) -> dict[str, float]:
        return self._loader.stats()

    def state_dict(self) -> dict[str, Any]:
        running = self._pass()
        return (running and running.state_before_held) or self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._pass = lambda: None
        # The state may be from a later snapshot than the one that the ranks agreed on.
        self._reopen(None if self._snapshot_rows is None else len(self._view), state)

    def _open(self, rows: int | None) -> jagfeed.Loader:
        view = self._view
        if rows is not None and isinstance(view, jagfeed.Dataset):
            view = view.snapshot(rows)
        return view.batches(**self._options | self._place)

    def _reopen(self, rows: int | None, state: Mapping[str, Any]) -> None:
        loader = self._loader if rows == self._snapshot_rows else self._open(rows)
        loader.load_state_dict(state)
        self._loader, self._snapshot_rows = loader, rows

    def _gather(self, value: object) -> list[Any]:
        values: list[Any] = [None] * self._place["world_size"]
        dist.all_gather_object(values, value, self._group)
        return values

    def _agree_on_snapshot(self) -> int | None:
        if not self._several:
            return None
        is_dataset = isinstance(self._view, jagfeed.Dataset)
        counts = self._gather(len(self._view) if is_dataset else None)
        return None if None in counts else int(min(counts))

    def _compare_ranks(self) -> None:
        if not self._several:
            return
        options = {key: repr(value) for key, value in self._options.items()}
        first, *others = self._gather(self._loader.state_dict() | options)
        for rank, other in enumerate(others, start=1):
            if keys := [key for key in first | other if first.get(key) != other.get(key)]:
                details = (f"{key} is {first.get(key)} and {other.get(key)}" for key in keys)
                raise FailedPreconditionError(
                    f"ranks 0 and {rank} would not read the same batches: {'; '.join(details)}"
                )

    def _prepare(self, source: jagfeed.Batch) -> Batch:
        batch = Batch.wrap(source)
        if self._transform is not None:
            batch = batch.replace(self._transform(batch))
        return batch if self._move is None else self._move(batch)


class _Pass:
    """A caller that reads ahead *holds* the latest batch: it has not trained on it yet."""

    def __init__(self, owner: DataLoader, batches: Iterator[jagfeed.Batch]) -> None:
        self._owner = owner
        self._batches = batches
        self._number = owner._loader.state_dict()["passes"]
        self._held: Batch | None = None
        self.state_before_held: dict[str, Any] | None = None
        self.unused = True

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        owner = self._owner
        if not owner._caller_reads_ahead:
            self.unused = False
            return owner._prepare(next(self._batches))
        state = owner._loader.state_dict()
        self.unused, self.state_before_held = self._held is None, None
        self._held = owner._prepare(next(self._batches))
        self.state_before_held = state
        return self._held

    def restart(self, epoch: int) -> None:
        """Turns a pass that is still unused into that of another epoch."""
        if epoch == self._number:
            return
        self._owner._loader.set_epoch(epoch)
        self._batches, self._number = iter(self._owner._loader), epoch
        held, self._held = self._held, None
        if held is not None and (first := next(self, None)) is not None:
            held.update(first)
            vars(held).update(vars(first))
            self._held = held


def _mover(device: torch.device) -> Callable[[Batch], Batch]:
    if device.type != "cuda":
        return lambda batch: batch.to(device)
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def move(batch: Batch) -> Batch:
        # The copy runs while the GPU is still at work on earlier steps.
        with torch.cuda.stream(side):
            moved = batch._map(torch.Tensor.pin_memory).to(device, non_blocking=True)
        current = torch.cuda.current_stream(device)
        current.wait_stream(side)
        for tensor in filter(torch.is_tensor, moved.values()):
            tensor.record_stream(current)
        return moved

    return move
