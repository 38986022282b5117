"""Batches through a real server, against the model."""

import model
import numpy as np
import pytest
from support import assert_same, ids

from jagfeed import Field, Ragged


def random_padding(rng, schema):
    """Options as passed, and as they apply to each field."""
    draws = {
        "pad": lambda: int(rng.integers(2)),
        "pad_to": lambda: [None, 5, 7][rng.integers(3)],
        "pad_to_multiple_of": lambda: int(rng.integers(1, 5)),
        "pad_side": lambda: str(rng.choice(["left", "right"])),
    }
    options, by_field = {}, {key: {} for key in schema}
    for option, draw in draws.items():
        if rng.random() < 0.5:
            options[option] = draw()
            values = dict.fromkeys(schema, options[option])
        else:
            chosen = [key for key in schema if -1 in schema[key].shape and rng.random() < 0.7]
            values = options[option] = {key: draw() for key in chosen}
        for key, value in values.items():
            by_field[key][option] = value
    return options, by_field


def check_field(batch, key, field, rows, layout, padding):
    assert_same(batch.lengths(key), np.array([model.length(row) for row in rows], np.int64))
    assert batch.shapes(key).tolist() == [list(row.shape) for row in rows]
    varying = [axis for axis, size in enumerate(field.shape) if size < 0]
    if layout == "ragged":
        assert_same(batch[key], model.joined(field, rows))
        if varying:
            assert batch.cu_seqlens(key).tolist() == np.cumsum([0, *map(len, rows)]).tolist()
            assert batch.position_ids(key).tolist() == [i for r in rows for i in range(len(r))]
        return
    assert_same(batch[key], model.padded(field, rows, **padding))
    blank = padding | {"pad": 0}
    if varying:
        ones = [np.ones(np.take(row.shape, varying), bool) for row in rows]
        assert_same(batch.mask(key), model.padded(Field(bool, [-1] * len(varying)), ones, **blank))
    if varying[:1] == [0]:
        counts = [np.arange(len(row)) for row in rows]
        assert_same(batch.position_ids(key), model.padded(Field("int64", -1), counts, **blank))
        ones = [np.ones(len(row)) for row in rows]
        assert_same(batch.segment_ids(key), model.padded(Field("int32", -1), ones, **blank))


@pytest.mark.parametrize("seed", range(200))
def test_epochs_agree_with_numpy(client, seed):
    rng = np.random.default_rng(seed)
    dataset, table = model.random_dataset(rng, client, "random")
    dataset.seal()
    schema, count = dataset.schema, len(table["f0"])
    can_join = all(-1 not in field.shape[1:] for field in schema.values())
    layout = "ragged" if can_join and rng.random() < 0.5 else "padded"
    options, padding = random_padding(rng, schema)
    size, world = rng.integers(1, 6), rng.integers(1, 4)
    plan = {"shuffle": rng.random() < 0.5, "seed": seed, "drop_last": rng.random() < 0.3}

    loaders = [
        dataset.batches(size, rank=rank, world_size=world, layout=layout, **plan, **options)
        for rank in range(world)
    ]
    steps = list(zip(*loaders, strict=True))
    assert {len(loader) for loader in loaders} == {len(steps)}
    order = [row for step in steps for batch in step for row in batch.row_ids]
    kept = count - count % (size * world) if plan["drop_last"] else count
    assert len(set(order)) == len(order) == kept
    assert plan["shuffle"] or order == list(range(kept))

    chosen = rng.integers(count, size=rng.integers(6)) if count else []
    by_ids = dataset.batch(chosen, layout=layout, **options)
    assert by_ids.row_ids.tolist() == list(chosen)
    for batch in [by_ids, *(batch for step in steps for batch in step)]:
        assert list(batch) == list(schema)
        for key, field in schema.items():
            rows = [table[key][row] for row in batch.row_ids]
            check_field(batch, key, field, rows, layout, padding[key])
    for row in chosen:
        for key, value in dataset[row].items():
            assert_same(value, table[key][row])


def test_empty_rows(make):
    dataset = make([[], [], [7]])
    assert [batch["x"].shape for batch in dataset.batches(2)] == [(2, 0), (1, 1)]
    assert dataset[0]["x"].shape == (0,)
    assert make([[], [[1, 2]]], shape=(-1, 2))[0]["x"].shape == (0, 2)


def test_empty_dataset(make):
    dataset = make([])
    loader = dataset.batches(4, shuffle=True)
    assert (len(dataset), len(loader), list(loader), loader.peek()) == (0, 0, [], None)
    assert dataset.batch([])["x"].shape == (0, 0)


def test_a_rank_with_no_rows_gets_an_empty_batch(make):
    dataset = make([[1, 2]])
    dataset.seal()
    (batch,) = dataset.batches(2, rank=3, world_size=4, pad_to=3)
    assert (batch["x"].shape, batch.step_rows, batch.step_tokens) == ((0, 3), 1, 2)


@pytest.mark.parametrize("elements", [65_537, 1_250_000], ids=["65537 elements", "5 MB"])
def test_long_row(make, elements):
    rows = [np.arange(3, dtype="int32"), np.arange(elements, dtype="int32")]
    dataset = make(rows)
    assert_same(dataset[1]["x"], rows[1])
    (batch,) = dataset.batches(2, pad=-1)
    assert_same(batch["x"], model.padded(Field("int32", -1), rows, pad=-1))


def test_64_mb_batch(make):
    values = np.arange(2**24, dtype="int32")
    (batch,) = make(Ragged(values, np.arange(65) * 2**18)).batches(64)
    assert_same(batch["x"], values.reshape(64, -1))


def test_batch_of_a_million_rows(make):
    rows = np.random.default_rng(0).permutation(10**6)
    dataset = make(Ragged(np.arange(10**6), np.arange(10**6 + 1)), "int64")
    assert_same(dataset.batch(rows)["x"], rows[:, None])


@pytest.mark.parametrize(
    ("dtype", "pad"),
    [("int64", 2**53 + 1), ("uint64", 2**64 - 1), ("bfloat16", -np.inf), ("int8", np.int64(-7))],
)
def test_pad_is_exact(make, dtype, pad):
    assert make([[1], []], dtype).batch([0, 1], pad=pad)["x"].tolist() == [[1], [pad]]


def test_images_pad_on_both_axes(make):
    tall, wide = np.full((3, 1, 3), 1, "uint8"), np.full((1, 2, 3), 2, "uint8")
    dataset = make([tall, wide], "uint8", (-1, -1, 3))
    assert dataset.batch([0, 1])["x"][..., 0].tolist() == [
        [[1, 0], [1, 0], [1, 0]],
        [[2, 2], [0, 0], [0, 0]],
    ]
    assert dataset.batch([0, 1], pad_to=(4, 6))["x"].shape == (2, 4, 6, 3)


def test_batches_belong_to_their_holder(make):
    rows = np.arange(4000 * 500).reshape(4000, 500)
    loader = make(rows, "int64").batches(16, shuffle=True)
    batches = list(loader)
    orphans = [(batch.row_ids, batch["x"]) for batch in loader]
    for batch in loader:
        batch["x"][:] = -1
    del loader
    for row_ids, array in orphans + [(batch.row_ids, batch["x"]) for batch in batches]:
        assert_same(array, rows[row_ids])
        assert array.ctypes.data % 64 == 0


def test_pushes_during_a_stream_join_the_next_epoch(make):
    # Large enough that the server is still reading while the files grow and are remapped.
    rows = np.arange(2000 * 5000, dtype="int32").reshape(2000, 5000)
    dataset = make(rows)
    loader = dataset.batches(100, shuffle=True)
    seen = []
    for batch in loader:
        assert_same(batch["x"], rows[batch.row_ids])
        seen += batch.row_ids.tolist()
        dataset.extend({"x": rows[:200]})
    assert sorted(seen) == list(range(2000))
    assert len(loader) == 60
    assert sorted(np.concatenate(ids(loader))) == list(range(6000))
