"""Chunks, windows, and views of several datasets."""

import collections

import model
import numpy as np
import pytest
from support import assert_same, ids, refused

import jagfeed
from jagfeed import Field, col, length, row_id


def documents(rng, client, name="d"):
    """Each token is 100 times its row's number, plus its position."""
    lists = [[100 * row + i for i in range(rng.integers(12))] for row in range(1, 10)]
    dataset = client.create(name, {"x": Field("int16", -1)})
    dataset.extend({"x": lists})
    return dataset, lists


@pytest.mark.parametrize("seed", range(100))
def test_cutting_agrees_with_lists(client, seed):
    rng = np.random.default_rng(seed)
    view, lists = documents(rng, client)
    joined = False
    for kind in rng.integers(6, size=rng.integers(1, 5)):
        size = int(rng.integers(1, 9))
        if kind == 0:
            view = view.chunk(size)
            lists = [row[i : i + size] for row in lists for i in range(0, len(row) or 1, size)]
        elif kind < 3 and not joined:
            overlap, tokens = int(rng.integers(size)), [token for row in lists for token in row]
            view, joined = view.windows(size, overlap), True
            starts = range(0, max(len(tokens) - overlap, bool(tokens)), size - overlap)
            # Pieces of one document may be joined again, so each is marked with its row.
            marked = [token + 1000j * index for index, row in enumerate(lists) for token in row]
            lists = [marked[start : start + size] for start in starts]
        elif kind == 3:
            key = model.random_range(rng)
            view, lists = view.transform(x=col("x").cast("int64")[key]), [r[key] for r in lists]
        elif kind == 4:
            order = rng.permutation(len(lists))
            view, lists = view.shuffle(order), [lists[i] for i in order]
        else:
            view, lists = jagfeed.concat([view[1:], view]), lists[1:] + lists

    assert view["x"][:].tolist() == [[token.real for token in row] for row in lists]
    for layout in ({}, {"layout": "ragged"}, {"layout": "packed", "pack_length": 12}):
        batch = view.batch(range(len(lists)), pad_side="left", **layout)
        positions = []
        for row in lists:
            for i, token in enumerate(row):
                positions.append(positions[-1] + 1 if i and token.imag == row[i - 1].imag else 0)
        assert batch.position_ids("x")[batch.mask("x")].tolist() == positions


def test_chunk_keeps_fields_aligned_and_repeats_the_rest(client):
    fields = {"x": Field("int8", -1), "frames": Field("int8", (-1, 2)), "text": Field("int8", -1)}
    dataset = client.create("d", fields)
    frames = np.arange(12).reshape(6, 2)
    dataset.extend({"x": [range(5), [9]], "frames": [frames[:5], frames[5:]], "text": [[7], []]})
    chunks = dataset.transform(source=row_id()).chunk(2, ["x", "frames"])
    assert chunks["x"][:].tolist() == [[0, 1], [2, 3], [4], [9]]
    assert_same(chunks["frames"][:].values, frames.astype("int8"))
    assert chunks["text"][:].tolist() == [[7], [7], [7], []]
    assert (chunks["source"][:].tolist(), chunks.row_ids().tolist()) == ([0, 0, 0, 1], [0, 1, 2, 3])
    with refused(ValueError, "row 0: field 'x' has length 5 and 'text' has 1"):
        dataset.chunk(2)


def test_windows_keep_documents_as_segments(make):
    view = make([[1, 2], [], [3, 4, 5, 6]]).transform(x=col("x").append(0)).windows(5)
    batch = view.batch([0, 1])
    assert batch["x"].tolist() == [[1, 2, 0, 0, 3], [4, 5, 6, 0, 0]]
    assert batch.segment_ids("x").tolist() == [[1, 1, 1, 2, 3], [1, 1, 1, 1, 0]]
    assert batch.cu_seqlens("x").tolist() == [0, 3, 4, 5, 9, 10]
    assert len(view.filter(length("x") == 5)) == 1
    started = view.transform(x=col("x").prepend(9)).batch([0])
    assert started.position_ids("x").tolist() == [[0, 1, 2, 3, 0, 0]]


def test_concat_is_one_dataset_of_all_the_rows(make):
    rows = [[i] * (i % 5) for i in range(40)]
    whole = make(rows).batches(max_tokens=12, shuffle=True, bucket=True)
    parts = [make(rows[:7]), make([]), make(rows[7:])]
    joined = jagfeed.concat(parts).batches(max_tokens=12, shuffle=True, bucket=True)
    assert joined.state_dict()["fingerprint"] == whole.state_dict()["fingerprint"]
    for ours, theirs in zip(joined, whole, strict=True):
        assert_same(ours.row_ids, theirs.row_ids)
        assert_same(ours["x"], theirs["x"])

    running = iter(joined)
    next(running)
    parts[0].push({"x": [1]})
    grown = jagfeed.concat(parts).batches(max_tokens=12, shuffle=True, bucket=True)
    grown.load_state_dict(joined.state_dict())
    assert ids(grown) == ids(running)


@pytest.mark.parametrize("shuffle", [False, True])
def test_mix_holds_its_proportions_and_uses_all_before_repeating(make, shuffle):
    small, large = make([[0]] * 7), make([[1]] * 100)
    loader = jagfeed.mix([small, large], weights=[1, 3], rows=40).batches(8, shuffle=shuffle)
    uses = collections.Counter()
    for _ in range(8):
        batches = list(loader)
        sources = np.concatenate([batch["x"][:, 0] for batch in batches])
        assert (len(sources), sources.sum()) == (40, 30)
        assert shuffle or {batch["x"].sum() for batch in batches} == {6}
        uses.update(np.concatenate(ids(batches)).tolist())
        for part in (range(7), range(7, 107)):
            assert np.ptp([uses[row] for row in part]) <= 1


def test_mix_carries_remainders_and_starves_no_row(make):
    parts = [make([[0]] * 20), make([[1]] * 20)]
    loader = jagfeed.mix(parts, [1, 2], rows=4).batches(4)
    assert sum(batch["x"].sum() for _ in range(30) for batch in loader) == 80

    nested = jagfeed.mix([jagfeed.mix(parts, rows=20), parts[0]], rows=20)
    for loader in (nested.batches(20), jagfeed.mix(parts).batches(16, drop_last=True)):
        seen = {row for _ in range(40) for batch in ids(loader) for row in batch}
        assert seen == set(range(40))


def test_mix_refuses_at_once_a_row_that_a_later_epoch_would_draw(make):
    parts = [make([[1]] * 99 + [[1] * 50]), make([[1]])]
    for options in ({"max_tokens": 10}, {"batch_size": 1, "pad_to": 10}):
        with refused(ValueError, "row 99: .* does not fit"):
            jagfeed.mix(parts, rows=2)[::-1].batches(**options)
        assert len(jagfeed.mix(parts, [0, 1], rows=1).batches(**options)) == 1


def test_mix_by_tokens(make):
    parts = [make([[0] * 2] * 50), make([[1] * 18] * 50)]
    (batch,) = jagfeed.mix(parts, by="tokens").batches(100, layout="ragged")
    assert batch["x"].mean() == 0.5


@pytest.mark.parametrize(
    ("make_view", "cause"),
    [
        (lambda d: d.chunk(0), "at least 1"),
        (lambda d: d.windows(4, overlap=4), "cannot overlap by 4"),
        (lambda d: d.windows(2**62), "above the limit"),
        (lambda d: d.transform(n=1).windows(4), r"field 'n' has shape \(\).* fields\(\)"),
        (lambda d: jagfeed.concat([]), "a list of datasets or views"),
        (lambda d: jagfeed.concat([d, d.transform(x=col("x").cast("int8"))]), "int8.* in part 1"),
        (lambda d: jagfeed.concat([d, d.transform(y=1)]), "part 1 does not"),
        (lambda d: jagfeed.mix([d, d], [1]), "1 weights for 2 parts"),
        (lambda d: jagfeed.mix([d, d], [1, -1]), "weight -1"),
        (lambda d: jagfeed.mix([d, d], [0, 0]), "add up to 0"),
        (lambda d: jagfeed.mix([d, d[:0]]), "part 1 has a weight, and no rows"),
        (lambda d: jagfeed.mix([d], rows=0), "cannot have 0 rows"),
        (lambda d: jagfeed.mix([d], by="bytes"), "'rows' or 'tokens'"),
    ],
)
def test_bad_cut_or_mix(make, make_view, cause):
    with refused(ValueError, cause):
        make_view(make([[1, 2]]))
