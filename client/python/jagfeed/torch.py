"""Feeds PyTorch: a plain loop, DDP, Lightning or Accelerate."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

import jagfeed
from jagfeed._options import ComparedWorld
from jagfeed.errors import FailedPreconditionError

__all__ = ["Batch", "DataLoader"]


class Batch(dict[str, Any]):
    """Maps each field's name to a tensor, and has the members of a `jagfeed.Batch`.

    A real `dict`, because frameworks take batches apart and put them together again.
    """

    _source: jagfeed.Batch
    _device = torch.device("cpu")

    @classmethod
    def wrap(cls, source: jagfeed.Batch) -> "Batch":
        """Shares the batch's memory."""
        batch = cls({field: torch.from_dlpack(source.dlpack(field)) for field in source})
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
        self._options = {"batch_size": batch_size} | options
        self._place: dict[str, int] = {}
        self._group = group
        ranked = options.get("rank") is not None or options.get("world_size") is not None
        if not ranked and dist.is_available() and dist.is_initialized():
            size = ComparedWorld(dist.get_world_size(group))
            self._place = {"rank": dist.get_rank(group), "world_size": size}
        self._several = self._place.get("world_size", 1) > 1
        self._snapshot_rows = self._agree_on_snapshot()
        self._loader = self._open(self._snapshot_rows)
        self._compare_ranks()
        self.sampler = _Sampler(self)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        batches = iter(self._loader)
        if (rows := self._agree_on_snapshot()) != self._snapshot_rows:
            self._reopen(rows, self.state_dict())
            batches = iter(self._loader)
        self._compare_ranks()
        return map(self._prepare, self.sampler.watch(batches))

    @property
    def steps(self) -> int | None:
        """The length of every pass, if it was given."""
        return self._options.get("steps")

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def stats(self) -> dict[str, float]:
        return self._loader.stats()

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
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
        first, *others = self._gather(self.state_dict() | options)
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


class _Sampler:
    """Where Lightning, like many DDP loops, calls `set_epoch`.

    Lightning stops after `len` batches without asking for another, and may then save the
    state or read the next length. So under it, a pass ends as its last batch is taken.
    """

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._in_lightning = False
        self._length: int | None = None  # Of the pass that was begun last.
        self._taken = 0
        self._unused = False

    def set_epoch(self, epoch: int) -> None:
        self._in_lightning = not sys.modules.keys().isdisjoint({"lightning", "pytorch_lightning"})
        self._loader.set_epoch(epoch)
        # When Lightning reads the length again, it makes a new iterator before it comes here.
        stale = self._in_lightning and not self._unused and self._length is not None
        if stale and len(self._loader) != self._length:
            raise FailedPreconditionError(
                f"this epoch has {len(self._loader)} steps, and Lightning still expects"
                f" {self._length}: give its Trainer reload_dataloaders_every_n_epochs=1, or give"
                " the loader steps=. Outside Lightning, call the loader's own set_epoch"
            )

    def watch(self, batches: Iterator[jagfeed.Batch]) -> Iterator[jagfeed.Batch]:
        self._length, self._taken = len(self._loader), self._loader.state_dict()["step"]
        self._unused = True
        return map(partial(self._count, batches), batches)

    def _count(self, batches: Iterator[jagfeed.Batch], batch: jagfeed.Batch) -> jagfeed.Batch:
        self._taken += 1
        self._unused = False
        if self._in_lightning and self._taken == self._length:
            next(batches, None)
        return batch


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
