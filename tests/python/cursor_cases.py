"""Loaders of every plan over views of every operation, for which a release saved cursors.

To save those of a new release, run this file with it: `python cursor_cases.py > FIXTURE.json`.
"""

import itertools
import json

import jagfeed
from jagfeed import Field, col, length, row_id

ROWS = 120
PLANS = {
    "fixed": {"batch_size": 4},
    "fixed, drop_last": {"batch_size": 7, "drop_last": True},
    "steps": {"batch_size": 16, "steps": 9},
    "budget": {"max_tokens": 60},
    "bucket": {"batch_size": 4, "bucket": True},
    "bucket, budget": {"batch_size": 6, "max_tokens": 70, "bucket": True, "drop_last": True},
    "bucket, padding": {"max_tokens": 90, "bucket": True, "pad_to": 24, "pad_to_multiple_of": 8},
    "bucket, multiple": {"max_tokens": 90, "bucket": True, "pad_to_multiple_of": 4},
    "bucket, length_field": {"max_tokens": 60, "bucket": True, "length_field": ["y", "x"]},
    "ragged": {"max_tokens": 50, "layout": "ragged"},
    "ragged, rows": {"batch_size": 5, "max_tokens": 50, "layout": "ragged"},
    "packed": {"batch_size": 2, "layout": "packed", "pack_length": 32},
}
x, y, z = col("x"), col("y"), col("z")
VIEWS = {
    "dataset": lambda d: d,
    "snapshot": lambda d: d.snapshot(100)[:90],
    "shuffle": lambda d: d.shuffle().shuffle(seed=2**64 - 1),
    "permutation": lambda d: d.shuffle([*range(ROWS)][::-1]),
    "select": lambda d: d.select([5, 5, 0, *range(60)]),
    "long select": lambda d: d.select([n * 7 % ROWS for n in range(5000)])[:90],
    "ranges": lambda d: d[0:110][::-1][-100:][:-3:2][:],
    "fields": lambda d: d.fields("y", "x"),
    "comparisons": lambda d: d.filter((y != 3) & (y >= -1) & ((y < 4.5) | (y > 5) | ~(y == 0))),
    "length": lambda d: d.filter(length("x") <= 15),
    "isin": lambda d: d.filter(y.isin([0, 1, 2, -3, 2**63]) | z.isin([0.5, -0.0])),
    "slices": lambda d: d.transform(x=x[::-2], first=x[0], more=x[..., None][-1, 0]),
    "affixes": lambda d: d.transform(x=x.prepend([1, 0]).append(-2)),
    "arithmetic": lambda d: d.transform(z=(1 - (z.scale(-0.5).shift(3) - 2) / 4), y=-y),
    "cast": lambda d: d.transform(x=x.cast("int64"), z=z.cast("bfloat16")),
    "constants": lambda d: d.transform(zero=0, half=0.5, größe=row_id()),
    "crop": lambda d: d.transform(x=x.random_crop(9).random_crop(6, seed=7)),
    "chunk": lambda d: d.chunk(8).chunk(5, "x"),
    "windows": lambda d: d.fields("x").windows(20).windows(16, overlap=3),
    "concat": lambda d: jagfeed.concat([d[:30].shuffle(), d, d.filter(y > 2)]).shuffle(seed=1),
    "mix": lambda d: jagfeed.mix([d[:50], d[50:], d], [1, 2.5, 0]),
    "mix by tokens": lambda d: jagfeed.mix(
        [d[:50], jagfeed.concat([d, d])], by="tokens", rows=99, seed=3, length_field="x"
    ),
}
# A stock client may spell an operation in ways that the SDKs do not.
STOCK_OPERATIONS = [
    {"shuffle": {}},
    {"range": {"end": 100, "step": 1}},
    {
        "transform": {
            "fields": [
                {"name": "x", "value": {"operands": [{"column": "x"}], "slice": {"text": ":5"}}}
            ]
        }
    },
]


def make_dataset(client):
    schema = {"x": Field("int16", (-1,)), "y": Field("int64"), "z": Field("float32")}
    dataset = client.create("cursors", schema)
    rows = [[n % 11] * (1 + n * n % 19) for n in range(ROWS)]
    dataset.extend({"x": rows, "y": [n % 7 for n in range(ROWS)], "z": [0.5] * ROWS})
    dataset.seal()
    return dataset


def cases():
    """Each case's name, its view and its loader's options."""
    for name, plan in PLANS.items():
        for shuffle in (False, True):
            yield f"{name}, shuffle={shuffle}", VIEWS["dataset"], plan | {"shuffle": shuffle}
    for (name, view), plan in zip(VIEWS.items(), itertools.cycle(["fixed", "bucket", "packed"])):
        yield name, view, PLANS[plan] | {"shuffle": True}


def rest(loader):
    """The row ids of what is left of the pass."""
    return [batch.row_ids.tolist() for batch in loader]


def save(dataset, view, options):
    """A cursor two steps into the second pass on two ranks, and rank 0's rest on three."""
    loader = view(dataset).batches(**options, seed=5, rank=1, world_size=2)
    loader.set_epoch(1)
    assert len([*itertools.islice(loader, 2)]) == 2
    resumed = view(dataset).batches(**options, seed=5, rank=0, world_size=3)
    resumed.load_state_dict(state := loader.state_dict())
    return {"state": state, "rest": rest(resumed)}


if __name__ == "__main__":
    with jagfeed.serve() as server:
        dataset = make_dataset(jagfeed.connect(server.address))
        lines = (f"{json.dumps(n)}: {json.dumps(save(dataset, *case))}" for n, *case in cases())
        print("{\n" + ",\n".join(lines) + "\n}")
