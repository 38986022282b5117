"""What a careful user would write in NumPy. Peers' environments import it, and lack jagfeed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def shuffled(rows: int, size: int) -> Iterator[Array]:
    order = np.random.default_rng().permutation(rows)
    return (order[i : i + size] for i in range(0, rows, size))


def pad(values: Array, starts: Array, ends: Array) -> Array:
    """Pads by one masked gather for short rows and by a copy per row for long ones."""
    lengths = ends - starts
    longest = lengths.max()
    out = np.zeros((len(lengths), longest, *values.shape[1:]), values.dtype)
    if out[0].nbytes < 512:
        steps = np.arange(longest)
        mask = steps < lengths[:, None]
        out[mask] = values[(starts[:, None] + steps)[mask]]
    else:
        for row, start, end in zip(out, starts.tolist(), ends.tolist(), strict=True):
            row[: end - start] = values[start:end]
    return out


def join(values: Array, starts: Array, ends: Array) -> Array:
    bounds = zip(starts.tolist(), ends.tolist(), strict=True)
    return np.concatenate([values[start:end] for start, end in bounds])


def pack(values: Array, starts: Array, ends: Array, packs: int, length: int) -> Iterator[Array]:
    """Each row joins the last pack if it fits, which is less work than best fit."""
    out, last, used = np.zeros((packs, length), values.dtype), 0, 0
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        if used + end - start > length:
            last, used = last + 1, 0
        if last == packs:
            yield out
            out, last = np.zeros_like(out), 0
        out[last, used : used + end - start] = values[start:end]
        used += end - start
    yield out


def checksum(array: Array) -> int:
    """Reads every byte. Neither order nor zero padding changes it."""
    return int(np.bitwise_xor.reduce(array.reshape(-1).view(f"u{array.itemsize}")))
