import copy
from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import jagfeed
from jagfeed.errors import FailedPreconditionError


class Batch(UserDict[str, Any]):
    """Maps each field's name to a tensor, and has the members of a `jagfeed.Batch`.

    It is not a `dict`, which DDP would take apart and put together without them.
    """

    _rows: jagfeed.Batch | None = None
    _device = torch.device("cpu")

    @classmethod
    def wrap(cls, source: jagfeed.Batch) -> "Batch":
        """Shares the batch's memory."""
        batch = cls()
        batch.data = {field: from_dlpack(source.dlpack(field)) for field in source}
        batch._rows = source
        batch._device = next(iter(batch.values())).device
        return batch

    def replace(self, values: Mapping[str, Any]) -> "Batch":
        """A batch of the same rows, with other contents."""
        batch = Batch()
        vars(batch).update(vars(self), data=dict(values))
        return batch

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        batch = self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))
        batch._device = torch.device(device)
        return batch

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Batch":
        return self.replace({k: change(v) if torch.is_tensor(v) else v for k, v in self.items()})

    def __deepcopy__(self, memo: dict[int, Any]) -> "Batch":
        return self.replace(copy.deepcopy(self.data, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.data,)

    @property
    def _source(self) -> jagfeed.Batch:
        if self._rows is None:
            raise FailedPreconditionError(
                "this batch was pickled or rebuilt, and has only its contents; put what you need"
                " among them with the loader's transform="
            )
        return self._rows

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
        return from_dlpack(self._source.mask(field)).to(self._device)

    def position_ids(self, field: str) -> torch.Tensor:
        return from_dlpack(self._source.position_ids(field)).to(self._device)

    def segment_ids(self, field: str) -> torch.Tensor:
        return from_dlpack(self._source.segment_ids(field)).to(self._device)

    def cu_seqlens(self, field: str) -> torch.Tensor:
        return from_dlpack(self._source.cu_seqlens(field)).to(self._device)


def mover(device: torch.device) -> Callable[[Batch], Batch]:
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
