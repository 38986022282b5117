from collections.abc import Iterator
from typing import TypeAlias

from jagfeed import _native
from jagfeed._arguments import Array
from jagfeed._chain import Chain

Row: TypeAlias = dict[str, Array]


class Rows(Chain[Row]):
    """A view's rows one at a time, fetched in bulk."""

    def __init__(self, view: object, native: _native.View) -> None:
        self._view = view
        self._native = native

    def __iter__(self) -> Iterator[Row]:
        return each_row(self._native)

    def __len__(self) -> int:
        return self._native.size()

    def _layers(self) -> list[object]:
        return [self, self._view]


def each_row(view: _native.View) -> Iterator[Row]:
    # The stream packs small batches together, so batches of one are bulk.
    plan = _native.PlanOptions()
    plan.batch_size = 1
    batches = view.batches(plan, _native.CollateOptions(), 0).begin()
    return map(_native.Batch.only_row, iter(batches.next, None))
