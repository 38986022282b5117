"""Writes a Ray Data dataset to one or more shards, in parallel."""

import contextlib
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.block import Block, BlockAccessor
from ray.data.extensions import ArrowTensorType, ArrowTensorTypeV2, ArrowVariableShapedTensorType

from jagfeed import _arguments, _drafts
from jagfeed._client import Client, connect
from jagfeed._dataset import Dataset
from jagfeed._field import Field
from jagfeed._files.cells import VARIABLE_TENSOR, Cells
from jagfeed._files.choice import Choice
from jagfeed._files.faults import FaultError
from jagfeed._files.inference import Form
from jagfeed._files.source import Block as FileBlock
from jagfeed.errors import DataLossError, InvalidArgumentError

__all__ = ["write"]

_SAMPLE_ROWS = 1024
_RAY_TENSORS = (ArrowTensorType, ArrowTensorTypeV2, ArrowVariableShapedTensorType)


def write(
    data: ray.data.Dataset,
    name: str,
    shards: Sequence[Client | str],
    *,
    fields: Mapping[str, Field] | None = None,
    replace: bool = False,
    concurrency: int | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
) -> list[Dataset]:
    """Makes a sealed dataset of this name on each shard. A failure leaves one whole set or none.

    Each row is stored once, even if Ray runs a task again. The order of the rows is not kept.

    Args:
        shards: Clients or addresses. Ray's workers connect with the same token and files.
        fields: The columns to take, and how to store them. Default: all, as the first rows have
            them, for which the start of the pipeline runs twice.
        replace: Swaps it for any dataset of this name, on success.
        concurrency, ray_remote_args: As for `ray.data.Dataset.write_datasink`.
    """
    if isinstance(shards, str | Client) or not shards:
        raise _arguments.wrong_type("shards", "a list of clients or addresses", shards)
    clients = [shard if isinstance(shard, Client) else connect(shard) for shard in shards]
    _drafts.check_shards(clients)
    if fields is None:
        fields = _infer(data)
    with _drafts.on_each(clients, name, fields, replace=replace) as drafts:
        sink = _Sink(drafts)
        options = dict(ray_remote_args or {})
        data.write_datasink(sink, concurrency=concurrency, ray_remote_args=options)
        for draft in drafts:
            draft.seal()
        if (stored := sum(map(len, drafts))) != sink.acknowledged:
            raise DataLossError(
                f"dataset {name!r}: the tasks wrote {sink.acknowledged} rows, but the shards hold "
                f"{stored}, as when a task is retried too late to be recognised; use larger blocks"
            )
    return drafts


class _Sink(ray.data.Datasink[int]):
    """A task is one push, named by its index.

    With several, a retry whose rows came in another order would repeat some and lose others.
    """

    def __init__(self, drafts: list[Dataset]) -> None:
        # Unpickling connects, and a task needs only one shard.
        self._drafts = [pickle.dumps(draft) for draft in drafts]
        self.acknowledged = 0

    def get_name(self) -> str:
        return "Jagfeed"

    def write(self, blocks: Iterable[Block], ctx: Any) -> int:
        tables = [BlockAccessor.for_block(block).to_arrow() for block in blocks]
        if not (tables := [_with_plain_tensors(table) for table in tables if len(table)]):
            return 0
        draft: Dataset = pickle.loads(self._drafts[ctx.task_idx % len(self._drafts)])
        fields = draft.schema
        with _explained():
            cells = _take_apart(pa.concat_tables(tables, promote_options="permissive"), [*fields])
            columns = {key: cells[key].to_column(field) for key, field in fields.items()}
        return len(draft.extend(columns, push_id=f"task-{ctx.task_idx}"))

    def on_write_complete(self, write_result: Any) -> None:
        self.acknowledged = sum(write_result.write_returns)


def _infer(data: ray.data.Dataset) -> dict[str, Field]:
    """Not from the schema that Ray gives a sink, which is that of any map fused before it."""
    sample = list(data.limit(_SAMPLE_ROWS).iter_batches(batch_size=None, batch_format="pyarrow"))
    if not (tables := [_with_plain_tensors(table) for table in sample if len(table)]):
        raise InvalidArgumentError("there are no rows to infer the fields from; pass fields=")
    fields = {}
    with _explained():
        table = pa.concat_tables(tables, promote_options="permissive")
        for name, cells in _take_apart(table, []).items():
            (form := Form()).widen(cells)
            fields[name] = form.field(cells)
    return fields


def _take_apart(table: pa.Table, columns: list[str]) -> dict[str, Cells]:
    return Choice(columns, None, None, None).take_apart(FileBlock(table, 0))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Without the row and the remedies, which are those of a file and its load."""
    try:
        yield
    except FaultError as fault:
        raise InvalidArgumentError(
            f"column {fault.column!r}: {fault.problem}; change it in Ray, or pass other fields="
        ) from None


def _with_plain_tensors(table: pa.Table) -> pa.Table:
    """Ray calls a column's shape fixed in each block whose rows happen to agree.

    So all of its tensors become Arrow's, of variable shape.
    """
    for index, column in enumerate(table.schema):
        if not isinstance(column.type, _RAY_TENSORS):
            continue
        storage = pa.concat_arrays([chunk.storage for chunk in table.column(index).chunks])
        if isinstance(column.type, ArrowVariableShapedTensorType):
            values, sizes = storage.field("data"), storage.field("shape").flatten()
        else:
            values, sizes = storage, pa.array(np.tile(column.type.shape, len(table)))
        shapes = pa.FixedSizeListArray.from_arrays(sizes, len(column.type.shape))
        values = values.cast(pa.large_list(values.type.value_type))
        tensors = pa.StructArray.from_arrays([values, shapes], ["data", "shape"])
        marked = pa.field(column.name, tensors.type, metadata={"jagfeed.kind": VARIABLE_TENSOR})
        table = table.set_column(index, marked, tensors)
    return table
