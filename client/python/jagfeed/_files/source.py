"""What a format's reader gives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

BLOCK_BYTES = 8 << 20  # About as much is read, converted and pushed at a time.


@dataclass(frozen=True)
class Block:
    table: pa.Table
    weight: float  # Its share of the source's.
    unread: Sequence[str] = ()  # Columns that were not chosen, and so are not in the table.
    line_of: Callable[[int], int] | None = None  # For text: where each row is.


# Parts are taken in order, and then read on several threads, each part on one.
Part: TypeAlias = Iterable[Block]
Chosen: TypeAlias = Sequence[str]  # Columns, or members such as "meta.score". None means all.


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    weight: float  # For the progress bar. 0 if it is not known.
    read: Callable[[Chosen], Iterator[Part]]  # From the start, each time.


def is_needed(column: str, chosen: Chosen) -> bool:
    return not chosen or any(f"{name}.".startswith(f"{column}.") for name in chosen)


def rows_per_block(rows: int, nbytes: float) -> int:
    return max(1, int(rows * BLOCK_BYTES / max(nbytes, rows, 1)))
