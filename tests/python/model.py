"""Random datasets, and what their batches should be, in plain NumPy."""

import numpy as np
from support import DTYPES

from jagfeed import Field, Ragged


def random_schema(rng):
    return {
        f"f{i}": Field(rng.choice(DTYPES), rng.choice([-1, -1, -1, 0, 1, 2, 3], rng.integers(4)))
        for i in range(rng.integers(1, 4))
    }


def random_row(rng, field, longest=5):
    shape = [rng.integers(longest + 1) if size < 0 else size for size in field.shape]
    return np.asarray(rng.integers(2 if field.dtype == bool else 100, size=shape), field.dtype)


def spell(rng, field, rows):
    """The rows in one of the forms that `extend` takes."""
    form = rng.integers(4)
    if form == 0 and rows and all(row.shape == rows[0].shape for row in rows):
        return np.stack(rows)
    if form == 1 and rows and field.shape and all(r.shape[1:] == rows[0].shape[1:] for r in rows):
        return Ragged(np.concatenate(rows), np.cumsum([0, *map(len, rows)]))
    if form == 2 and all(row.size for row in rows):
        return [row.tolist() for row in rows]
    return rows


def random_dataset(rng, client, name, schema=None, longest=5):
    """A dataset filled by several pushes, and its rows by field."""
    schema = schema or random_schema(rng)
    dataset = client.create(name, schema)
    table = {key: [] for key in schema}
    for count in rng.integers(12, size=rng.integers(4)):
        new = {
            key: [random_row(rng, f, longest) for _ in range(count)] for key, f in schema.items()
        }
        dataset.extend({key: spell(rng, schema[key], rows) for key, rows in new.items()})
        for key, rows in new.items():
            table[key] += rows
    return dataset, table


def padded(field, rows, pad=0, pad_to=None, pad_to_multiple_of=1, pad_side="right"):
    sizes = list(field.shape)
    for axis in np.flatnonzero(np.less(sizes, 0)):
        size = max([pad_to or 0, *(row.shape[axis] for row in rows)])
        sizes[axis] = -(-size // pad_to_multiple_of) * pad_to_multiple_of
    out = np.full([len(rows), *sizes], pad, field.dtype)
    for i, row in enumerate(rows):
        starts = np.subtract(sizes, row.shape) * (pad_side == "left")
        out[(i, *(slice(a, a + n) for a, n in zip(starts, row.shape, strict=True)))] = row
    return out


def joined(field, rows):
    """The ragged layout."""
    if -1 not in field.shape:
        return padded(field, rows)
    return np.concatenate([np.zeros((0, *field.shape[1:]), field.dtype), *rows])


def length(row):
    return len(row) if row.ndim else 1


def random_range(rng):
    begin, end = (None if rng.random() < 0.6 else int(rng.integers(-8, 9)) for _ in range(2))
    return slice(begin, end, [None, None, 1, -1, 2, -2, 3][rng.integers(7)])


def random_subscript(rng, rank, new_axes=True):
    key = [
        int(rng.integers(-3, 3)) if rng.random() < 0.2 else random_range(rng)
        for _ in range(rng.integers(rank + 1))
    ]
    for extra in [..., None, None] if new_axes else [...]:
        if rng.random() < 0.25:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)
