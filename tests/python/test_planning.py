"""What a loader promises, in every layout and on any number of ranks."""

import concurrent.futures
import itertools
import json
import pickle

import numpy as np
import pytest
from support import ROOT, assert_same, ids, python, refused

from jagfeed import Field, Ragged

WIKI, CODE = "wikipedia_bert_512", "azure_llm_code_2023"
OPENCHAT, SPEECH = "openchat_v1_2048", "librispeech_train_clean_100"


@pytest.fixture
def sized(make):
    """Makes a sealed dataset of these lengths. Row i is full of i + 1, or has no width."""

    def make_sized(lengths, width=1):
        values = np.repeat(np.arange(len(lengths)) + 1, lengths) if width else None
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=int)])
        if width:
            dataset = make(Ragged(values, offsets))
        else:
            dataset = make(Ragged(np.empty((offsets[-1], 0), "int8"), offsets), "int8", (-1, 0))
        dataset.seal()
        return dataset

    return make_sized


def real_lengths(name):
    return np.repeat(*np.loadtxt(ROOT / "bench" / "lengths" / f"{name}.txt", int).T)


def ranks_of(dataset, world, **options):
    return [dataset.batches(rank=rank, world_size=world, **options) for rank in range(world)]


def run(loaders):
    """The rest of a pass, as [step][rank]."""
    return list(zip(*loaders, strict=True))


def rows_in(steps):
    return [row for step in steps for batch in ids(step) for row in batch]


def random_options(rng):
    layout = rng.choice(["padded", "ragged", "packed"])
    options = {"layout": layout, "shuffle": rng.random() < 0.7, "bucket": rng.random() < 0.4}
    options |= {"seed": rng.integers(99), "batch_size": rng.integers(1, 6)}
    if layout == "packed":
        return options | {"pack_length": rng.integers(9, 20)}
    if rng.random() < 0.8:
        options["max_tokens"] = rng.integers(12, 40)
        options["batch_size"] = options["batch_size"] if rng.random() < 0.3 else None
    return options | {"pad_to_multiple_of": rng.integers(1, 5)}


def check_batch(batch, lengths, options):
    rows, x = batch.row_ids, batch["x"]
    assert_same(x[batch.mask("x")], np.repeat(rows + 1, lengths[rows]).astype("int32"))
    assert not x[~batch.mask("x")].any()
    positions = [i for row in rows for i in range(lengths[row])]
    assert batch.position_ids("x")[batch.mask("x")].tolist() == positions
    # Each segment of the flattened batch is one row, or padding.
    bounds = batch.cu_seqlens("x")
    assert (bounds[0], bounds[-1]) == (0, x.size)
    assert all(len(set(part)) <= 1 for part in np.split(x.ravel(), bounds))
    if options["layout"] == "packed":
        assert len(x) <= options["batch_size"]
        assert x.shape[1] == options["pack_length"]
        for pack, segments in zip(x, batch.segment_ids("x"), strict=True):
            assert (np.diff(segments) != 0).tolist() == (np.diff(pack) != 0).tolist()
            assert ((segments == 0) == (pack == 0)).all()
    else:
        assert len(rows) <= (options["batch_size"] or len(rows))
        assert x.size <= options.get("max_tokens", x.size)


@pytest.mark.parametrize("seed", range(300))
def test_every_row_comes_once_in_equal_steps(sized, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(rng.integers(9), 10, rng.integers(60))
    world, options = rng.integers(1, 5), random_options(rng)
    dataset = sized(lengths)
    loaders = ranks_of(dataset, world, **options)
    stats, counts = loaders[0].stats(), {len(loader) for loader in loaders}
    steps = run(loaders)

    assert counts == {len(steps)}
    assert sorted(rows_in(steps)) == list(range(len(lengths)))
    if not options["shuffle"] and not options["bucket"]:
        assert [row for step in steps for row in sorted(rows_in([step]))] == sorted(rows_in(steps))
    empty = sum(not len(batch.row_ids) for step in steps for batch in step)
    assert empty == max(0, len(steps) * world - len(lengths))
    for step in steps:
        for batch in step:
            check_batch(batch, lengths, options)
            assert batch.step_rows == len(rows_in([step]))
            assert batch.step_tokens == lengths[rows_in([step])].sum()

    slots = sum(batch["x"].size for step in steps for batch in step)
    busiest = sum(max(batch.lengths("x").sum() for batch in step) for step in steps)
    assert stats == pytest.approx(
        dict.fromkeys(["batches", "real_tokens", "padding_tokens", "wait_seconds"], 0)
        | {
            "steps": len(steps),
            "rows": len(lengths),
            "tokens": lengths.sum(),
            "real_token_share": lengths.sum() / slots if slots else 1,
            "rank_balance": lengths.sum() / (world * busiest) if busiest else 1,
        }
    )

    kept = run(ranks_of(dataset, world, drop_last=True, **options))
    assert len(steps) - 1 <= len(kept) <= len(steps)
    assert len(set(rows_in(kept))) == len(rows_in(kept))
    assert all(len(batch.row_ids) for step in kept for batch in step)


@pytest.mark.parametrize("seed", range(60))
def test_resume_anywhere(sized, seed):
    rng = np.random.default_rng(seed)
    dataset = sized(rng.integers(10, size=rng.integers(1, 30)))
    world, options = rng.integers(1, 4), random_options(rng) | {"drop_last": seed % 5 == 0}

    def resumed(state, ranks):
        loaders = ranks_of(dataset, ranks, **options)
        for loader in loaders:
            loader.load_state_dict(json.loads(json.dumps(state)))
        return loaders

    def record(loaders, epochs):
        """Each step's epoch and rows, and the state after it."""
        for epoch in epochs:
            for step in zip(*loaders, strict=True):
                (state,) = {json.dumps(loader.state_dict()) for loader in loaders}
                yield epoch, ids(step), json.loads(state)

    unbroken = list(record(ranks_of(dataset, world, **options), range(2)))
    for index, (epoch, _, state) in enumerate(unbroken):
        # The states match too, so resuming from any of those again gives the same.
        assert list(record(resumed(state, world), range(epoch, 2))) == unbroken[index + 1 :]
        if options["drop_last"]:
            continue
        # Two changes of world size in a row.
        seen = [
            row for e, step, _ in unbroken[: index + 1] if e == epoch for b in step for row in b
        ]
        loaders = resumed(state, rng.integers(1, 5))
        seen += rows_in([[next(iter(loader)) for loader in loaders]] if loaders[0].peek() else [])
        last = resumed(loaders[0].state_dict(), rng.integers(1, 5))
        expected = len(last[0]) - last[0].state_dict()["step"]
        rest = run(last)
        assert len(rest) == expected
        assert sorted(seen + rows_in(rest)) == list(range(len(dataset)))


@pytest.mark.parametrize(
    ("lengths", "world", "options", "expected"),
    [
        ([1] * 10, 3, {"batch_size": 3}, [[3, 2, 2], [1, 1, 1]]),
        ([1] * 10, 3, {"max_tokens": 3}, [[3, 3, 1], [1, 1, 1]]),
        ([1], 4, {"max_tokens": 8}, [[1, 0, 0, 0]]),
        ([8, 8, 8], 2, {"max_tokens": 8}, [[1, 1], [1, 0]]),
        ([5, 5, 5, 5], 1, {"max_tokens": 16, "pad_to_multiple_of": 8}, [[2], [2]]),
        ([1, 1, 1], 1, {"max_tokens": 16, "pad_to": 8}, [[2], [1]]),
        ([0] * 5, 1, {"max_tokens": 1, "layout": "ragged", "shuffle": True}, [[5]]),
    ],
)
def test_batch_sizes(sized, lengths, world, options, expected):
    steps = run(ranks_of(sized(lengths), world, **options))
    assert [[len(batch.row_ids) for batch in step] for step in steps] == expected


def test_rows_are_dealt_to_even_the_work(sized):
    (step,) = run(ranks_of(sized([9, 1, 1, 1, 2, 2]), 2, max_tokens=14, layout="ragged"))
    assert ids(step) == [[0], [1, 2, 3, 4, 5]]


@pytest.mark.parametrize("seed", range(20))
def test_passes_of_fixed_steps_carry_on_across_epochs(sized, seed):
    rng = np.random.default_rng(seed)
    dataset = sized(rng.integers(10, size=20))
    options = random_options(rng) | {"rank": 1, "world_size": 2}
    by_epoch = dataset.batches(**options)
    count = int(rng.integers(1, 12))
    stream = itertools.chain.from_iterable(ids(by_epoch) for _ in itertools.count())
    expected = [list(itertools.islice(stream, count)) for _ in range(4)]

    loader = dataset.batches(steps=count, **options)
    for index, batches in enumerate(expected):
        if index % 2:
            loader.set_epoch(index)
        assert (len(loader), ids([loader.peek()])) == (count, batches[:1])
        assert ids(loader) == batches
    fresh = dataset.batches(steps=count, **options)
    iter(fresh)
    fresh.set_epoch(1)
    assert ids(fresh) == expected[1]

    loader.set_epoch(2)
    running = iter(loader)
    next(running)
    for again in (pickle.loads(pickle.dumps(loader)) for _ in range(2)):
        again.set_epoch(2)
        assert [ids(again), ids(again)] == [expected[2][1:], expected[3]]
    del running
    assert ids(loader) == [*expected[2][1:], expected[3][0]]


def test_steps_need_something_to_repeat(sized):
    with refused(ValueError, "an epoch has no batches"):
        sized([1]).batches(2, drop_last=True, steps=5)


@pytest.mark.parametrize(
    ("saved", "changed", "cause"),
    [
        ({"max_tokens": 9, "bucket": True}, {"max_tokens": 8}, "max_tokens=9'.*max_tokens=8'"),
        ({"batch_size": 2, "bucket": True}, {"bucket": False}, "neither bucketing nor best fit"),
        ({"max_tokens": 9, "bucket": True}, {"pad_to_multiple_of": 2}, "pad_to_multiple_of=2"),
        ({"batch_size": 2, "layout": "packed", "pack_length": 5}, {"pack_length": 6}, "length=6"),
        ({"max_tokens": 9}, {"max_tokens": 5, "pad": 7}, None),
        ({"max_tokens": 9}, {"max_tokens": None, "batch_size": 1, "layout": "ragged"}, None),
    ],
)
def test_options_may_change_unless_they_fixed_the_order(sized, saved, changed, cause):
    dataset = sized([1, 2, 3] * 5)
    first = dataset.batches(shuffle=True, **saved)
    seen = next(iter(first)).row_ids.tolist()
    second = dataset.batches(shuffle=True, **saved | changed)
    if cause:
        with refused(ValueError, cause):
            second.load_state_dict(first.state_dict())
    else:
        second.load_state_dict(first.state_dict())
        assert sorted(seen + rows_in([list(second)])) == list(range(15))


def test_budget_may_change_between_epochs(sized):
    dataset = sized([1, 2, 3] * 5)
    first, second = (dataset.batches(max_tokens=n, bucket=True, shuffle=True) for n in (9, 6))
    list(first)
    second.load_state_dict(first.state_dict())
    assert (len(rows_in([list(second)])), second.state_dict()["epoch"]) == (15, 2)


@pytest.fixture
def pairs(client):
    dataset = client.create("pairs", {"a": Field("int8", -1), "b": Field("int8", -1)})
    dataset.extend({"a": [[1], [1], [1, 1, 1], [1]], "b": [[1], [1, 1, 1, 1], [1], [1]]})
    return dataset


def test_longest_named_field_counts(pairs):
    assert ids(pairs.batches(max_tokens=7, length_field="a")) == [[0, 1], [2, 3]]
    assert ids(pairs.batches(max_tokens=7, length_field=["a", "b"])) == [[0], [1], [2, 3]]
    assert pairs.batches(4, length_field="b").peek().step_tokens == 7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give batch_size, max_tokens or both"),
        ({"max_tokens": 9}, "row 1: field 'a' has length 1 and 'b' has 4; say with length_field"),
        (
            {"max_tokens": 3, "length_field": "b"},
            "row 1: its length of 4 does not fit max_tokens 3",
        ),
        ({"max_tokens": 4, "length_field": "b", "pad_to_multiple_of": 3}, "padded to 6"),
        ({"max_tokens": 9, "length_field": "c"}, "length_field: no field 'c'"),
        ({"batch_size": 1, "layout": "packed"}, "needs a pack_length"),
        ({"batch_size": 1, "pack_length": 4}, "needs the packed layout"),
        ({"max_tokens": 9, "layout": "packed", "pack_length": 4}, "needs batch_size"),
        ({"batch_size": 1, "layout": "packed", "pack_length": 4}, "needs fields of one length"),
        ({"batch_size": 1, "layout": "packed", "pack_length": 2}, "row 2: .* pack_length 2"),
        ({"batch_size": 1, "steps": 0}, "steps must be at least 1"),
    ],
)
def test_errors_come_before_the_first_batch(pairs, options, cause):
    with refused(ValueError, cause):
        pairs.batches(**options)


def test_packs_share_fields_and_keep_scalars_by_row(client, stubs, stub):
    dataset = client.create(
        "d", {"x": Field("int8", -1), "y": Field("int8", -1), "n": Field("int8")}
    )
    dataset.extend({"x": [[1, 2], [3], [4, 5]], "y": [[6, 7], [8], [9, 9]], "n": [0, 1, 2]})
    batch = dataset.batch([0, 1, 2], layout="packed", pack_length=4, pad={"y": -100})
    assert batch["x"].tolist() == [[1, 2, 3, 0], [4, 5, 0, 0]]
    assert batch["y"].tolist() == [[6, 7, 8, -100], [9, 9, -100, -100]]
    assert batch["n"].tolist() == [0, 1, 2]
    assert batch.segment_ids("x").tolist() == [[1, 1, 2, 0], [1, 1, 0, 0]]
    assert batch.cu_seqlens("x").tolist() == [0, 2, 3, 4, 6, 8]

    collate = {"layout": "LAYOUT_PACKED", "pack_length": 4}
    request = stubs.GetBatchRequest(view={"dataset": "d"}, rows=[0, 1, 2], collate=collate)
    (reply,) = stub.GetBatch(request)
    assert reply.batch.columns[0].data == batch["x"].tobytes()
    assert reply.batch.cu_seqlens[0].data == batch.cu_seqlens("x").tobytes()


@pytest.mark.parametrize(
    ("histogram", "options", "least"),
    [
        (WIKI, {"batch_size": 32, "layout": "packed", "pack_length": 512}, 0.999),
        (WIKI, {"max_tokens": 16384, "bucket": True}, 0.98),
        (CODE, {"max_tokens": 32768, "bucket": True}, 0.98),
        (SPEECH, {"max_tokens": 20000, "bucket": True}, 0.98),
    ],
)
def test_real_lengths_fill_batches_that_differ_by_epoch(sized, histogram, options, least):
    lengths = real_lengths(histogram)
    lengths = lengths[:: len(lengths) // 500_000 + 1]  # bench/plans.py takes them all.
    dataset = sized(lengths, width=0)
    for seed in range(10):
        loader = dataset.batches(shuffle=True, seed=seed, **options)
        assert loader.stats()["real_token_share"] >= least
        first, second = ids(loader), ids(loader)
        assert pairs_that_meet_again(first, second) < 0.5
        longest = [lengths[batch].max() for batch in first]
        assert len(set(longest)) == 1 or abs(np.corrcoef(longest[1:], longest[:-1])[0, 1]) < 0.2


def pairs_that_meet_again(first, second):
    batch_of = np.empty((2, sum(map(len, first))), int)
    for epoch, batches in enumerate((first, second)):
        batch_of[epoch, np.concatenate(batches)] = np.repeat(
            range(len(batches)), [*map(len, batches)]
        )
    sizes = np.bincount(batch_of[0])
    _, shared = np.unique(batch_of[0] * len(second) + batch_of[1], return_counts=True)
    return (shared * (shared - 1)).sum() / (sizes * (sizes - 1)).sum()


@pytest.mark.parametrize("seed", range(10))
def test_openchat_on_eight_ranks(sized, seed):
    lengths = real_lengths(OPENCHAT)
    options = {"max_tokens": 32768, "layout": "ragged", "shuffle": True, "seed": seed}
    loaders = ranks_of(sized(lengths, width=0), 8, **options)
    steps, later = run(loaders), run(loaders)
    loads = np.array([[batch.lengths("x").sum() for batch in step] for step in steps])
    assert (len(steps), sorted(rows_in(steps))) == (37, list(range(len(lengths))))
    assert loads.max() <= 32768
    assert loads.sum() / (8 * loads.max(axis=1).sum()) >= 0.997
    first, second = ([batch for step in epoch for batch in ids(step)] for epoch in (steps, later))
    assert np.mean([len(set(lengths[batch])) == 1 for batch in first]) < 0.05
    assert pairs_that_meet_again(first, second) < 0.5


def test_bucketed_ranks_get_similar_lengths(sized):
    loaders = ranks_of(
        sized(real_lengths(SPEECH), width=0), 4, batch_size=8, bucket=True, shuffle=True
    )
    widths = np.array([[batch["x"].shape[1] for batch in step] for step in run(loaders)])
    assert widths.sum() / (4 * widths.max(axis=1).sum()) > 0.99


def test_handles_pickle_for_spawned_processes(client, make):
    dataset = make([[i] for i in range(5000)])
    view = dataset.shuffle(np.arange(5000)[::-1])[:3]
    code = """
import pickle, sys
client, dataset, view, column = pickle.loads(bytes.fromhex(input()))
print(client.datasets(), dataset.push({"x": [1]}), len(dataset), view.row_ids(), column[0])
"""
    with python(code, stdin=-1) as child:
        output, _ = child.communicate(pickle.dumps((client, dataset, view, view["x"])).hex())
    assert output == "['made0'] 5000 5001 [4999 4998 4997] [4999]\n"


def test_a_get_does_not_wait_for_ranks_that_wait_for_a_plan(stubs, stub, make):
    lengths = np.random.default_rng(0).integers(1, 512, 8_000_000)
    offsets = np.concatenate([[0], lengths.cumsum()])
    dataset = make(Ragged(np.empty((offsets[-1], 0), "uint8"), offsets), "uint8", (-1, 0))
    epoch = {
        "view": {"dataset": dataset.name},
        "plan": {"batch_size": 1, "shuffle": True},
        "collate": {"layout": "LAYOUT_PACKED", "pack_length": 512},
    }
    ranks = [stub.StreamBatches(stubs.StreamBatchesRequest(epoch=epoch)) for _ in range(32)]
    first = concurrent.futures.ThreadPoolExecutor().submit(next, ranks[0])
    gets = 0
    while not first.done():
        gets += len(dataset[0])
    for rank in ranks:
        rank.cancel()
    assert gets > 20
