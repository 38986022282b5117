"""Arrow IPC files and streams, and tables that are in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from jagfeed._files.paths import File
from jagfeed._files.source import BLOCK_BYTES, Block, Chosen, Part, Source, rows_per_block
from jagfeed.errors import InvalidArgumentError


def read(file: File, chosen: Chosen) -> Iterator[Part]:
    batches: Iterable[tuple[pa.RecordBatch, float]]
    with file.open() as handle:
        try:  # Both kinds go by the suffix .arrow.
            reader = pa.ipc.open_file(handle)
            count = reader.num_record_batches
            batches = ((reader.get_batch(index), file.size / count) for index in range(count))
        except pa.ArrowInvalid:
            handle.seek(0)
            reader = pa.ipc.open_stream(handle)
            batches = _with_bytes_read(reader, handle)
        yield [Block(pa.Table.from_batches([], reader.schema), 0)]
        yield from map(_validated, _regrouped(batches))


def table_source(data: Any) -> Source:
    table = pa.table(data)  # A stream could not be read again.

    def parts(chosen: Chosen) -> Iterator[Part]:
        yield [Block(table.slice(0, 0), 0)]
        yield from _regrouped((batch, len(batch)) for batch in table.to_batches())

    return Source("the table", len(table), parts)


def hugging_face_source(dataset: Any) -> Source:
    if isinstance(dataset, Mapping):
        raise InvalidArgumentError(f"the dataset has several splits; load one of {list(dataset)}")
    if getattr(dataset, "format", {}).get("type") == "custom":
        raise InvalidArgumentError("a load would not run the dataset's transform; use its map")

    def batches() -> Iterator[tuple[pa.RecordBatch, float]]:
        # Unlike its table, this has the order of any shuffle, and leaves out what was filtered.
        for table in dataset.with_format("arrow").iter(batch_size=1000):
            yield from ((batch, len(batch)) for batch in table.combine_chunks().to_batches())

    rows = getattr(dataset, "num_rows", 0)
    return Source("the Hugging Face dataset", rows, lambda _: _regrouped(batches()))


def _with_bytes_read(
    reader: Iterable[pa.RecordBatch], handle: pa.NativeFile
) -> Iterator[tuple[pa.RecordBatch, float]]:
    position = 0
    for batch in reader:
        yield batch, -position + (position := handle.tell())


def _validated(part: Part) -> Part:
    """Arrow trusts a file's offsets, and would crash on damaged ones."""
    for block in part:
        block.table.validate(full=True)
        yield block


def _regrouped(batches: Iterable[tuple[pa.RecordBatch, float]]) -> Iterator[Part]:
    """Splits large batches and joins small ones. Each comes with its weight."""
    held: list[pa.RecordBatch] = []
    nbytes, weight = 0, 0.0
    for batch, its_weight in batches:
        if held and (nbytes >= BLOCK_BYTES / 2 or batch.schema != held[0].schema):
            yield _blocks(pa.Table.from_batches(held), nbytes, weight)
            held, nbytes, weight = [], 0, 0
        held.append(batch)
        nbytes += batch.nbytes
        weight += its_weight
    if held:
        yield _blocks(pa.Table.from_batches(held), nbytes, weight)


def _blocks(table: pa.Table, nbytes: int, weight: float) -> Part:
    step = rows_per_block(len(table), nbytes)
    for start in range(0, len(table), step):
        rows = table.slice(start, step)
        yield Block(rows, weight * len(rows) / len(table))
