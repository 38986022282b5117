from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from jagfeed._files.paths import File
from jagfeed._files.source import BLOCK_BYTES, Block, Chosen, Part, is_needed, rows_per_block


def read(file: File, chosen: Chosen) -> Iterator[Part]:
    """A part is a row group, or several small ones."""
    handle = file.open()  # The parts share it, and the last of them closes it.
    footer = pq.ParquetFile(handle)
    metadata, schema = footer.metadata, footer.schema_arrow
    needed = [name for name in schema.names if is_needed(name, chosen)]
    unread = [name for name in schema.names if name not in needed]
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    row_weight = file.size / max(1, sum(group.num_rows for group in groups))

    def part(indexes: list[int], rows: int) -> Iterator[Block]:
        # Without these settings, a whole row group is read at once, however large.
        reader = pq.ParquetFile(
            handle,
            metadata=metadata,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        for batch in reader.iter_batches(rows, indexes, needed if unread else None):
            yield Block(pa.Table.from_batches([batch]), len(batch) * row_weight, unread)

    yield [Block(pa.Table.from_batches([], schema), 0)]
    indexes: list[int] = []
    rows = nbytes = 0
    for index, group in enumerate(groups):
        indexes.append(index)
        rows += group.num_rows
        nbytes += _decoded_bytes(group, needed)
        if nbytes >= BLOCK_BYTES or index == len(groups) - 1:
            # A little larger than a block, so that no sliver is left over.
            yield part(indexes, rows_per_block(rows, nbytes / 2))
            indexes, rows, nbytes = [], 0, 0


def _decoded_bytes(group: pq.RowGroupMetaData, needed: list[str]) -> int:
    """A guess, since a dictionary hides how long its strings are."""
    widths = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 256}
    return sum(
        max(column.total_uncompressed_size, column.num_values * widths.get(column.physical_type, 8))
        for column in map(group.column, range(group.num_columns))
        if any(is_needed(name, [column.path_in_schema]) for name in needed)
    )
