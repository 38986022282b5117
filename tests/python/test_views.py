"""Shuffles, filters and transforms, alone and in chains."""

import functools
import operator

import model
import numpy as np
import pytest
from support import assert_same, ids, refused, scrape

import jagfeed
from jagfeed import Field, col, length

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def random_transform(rng, field):
    """An expression on "x", and the same as a function of a row."""
    x, rank = col("x"), len(field.shape)
    kind = rng.integers(6)
    if kind < 2 and rank:
        values = rng.integers(100, size=rng.integers(1, 3)).tolist()

        def extend(row):
            added = np.empty((len(values), *row.shape[1:]), row.dtype)
            added.T[...] = values
            return np.concatenate([added, row] if kind else [row, added])

        return x.prepend(values) if kind else x.append(values), extend
    if kind == 2:
        dtype = rng.choice(["int32", "int64", "float32", "float64"])
        return x.cast(dtype), lambda row: row.astype(dtype)
    if kind == 3:
        return x * 2 - 1, lambda row: np.asarray(row * 2 - 1)
    key = model.random_subscript(rng, rank, new_axes=rank < 4)
    return x[key], lambda row: np.asarray(row[key])


def random_condition(rng, depth=0):
    """An expression, and the same as a function of a row."""
    kind = rng.integers(6 if depth < 2 else 3)
    compare, bound = rng.choice(COMPARISONS), int(rng.integers(6))
    if kind == 0:
        return compare(length("x"), bound), lambda row: compare(model.length(row["x"]), bound)
    if kind == 1:
        return compare(col("n"), length("x")), lambda r: compare(r["n"], model.length(r["x"]))
    if kind == 2:
        return col("n").isin(range(bound)), lambda row: row["n"] < bound
    (a, is_a), (b, is_b) = (random_condition(rng, depth + 1) for _ in range(2))
    if kind == 3:
        return ~a, lambda row: not is_a(row)
    if kind == 4:
        return a & b, lambda row: is_a(row) and is_b(row)
    return a | b, lambda row: is_a(row) or is_b(row)


def random_operation(rng, dataset, view, rows):
    """Applies one to a view, and to a list of its rows."""
    kind = rng.integers(9)
    if kind == 0:
        seed = rng.integers(9)
        # The order depends on the seed and the row count alone.
        order = dataset[: len(rows)].shuffle(seed=seed).row_ids()
        return view.shuffle(seed=seed), [rows[i] for i in order]
    if kind == 1:
        order = rng.permutation(len(rows))
        return view.shuffle(order), [rows[i] for i in order]
    if kind == 2 and rows:
        chosen = rng.integers(len(rows), size=len(rows))
        return view.select(chosen), [rows[i] for i in chosen]
    if kind == 3:
        key = model.random_range(rng)
        return view[key], rows[key]
    if kind == 4:
        condition, holds = random_condition(rng)
        return view.filter(condition), [row for row in rows if holds(row)]
    expression, function = random_transform(rng, view.schema["x"])
    try:
        function(np.zeros([9 if size < 0 else size for size in view.schema["x"].shape], int))
        changed = [row | {"x": function(row["x"])} for row in rows]
    except IndexError:
        with refused(IndexError, "out of range"):
            view.transform(x=expression)
        return view, rows
    return view.transform(x=expression), changed


@pytest.mark.parametrize("seed", range(200))
def test_chains_of_views_agree_with_lists(client, seed):
    rng = np.random.default_rng(seed)
    field = Field("int16", rng.choice([-1, -1, 3], rng.integers(1, 4)))
    rows = [
        {"id": i, "x": model.random_row(rng, field, longest=8), "n": int(rng.integers(6))}
        for i in range(20)
    ]
    view = dataset = client.create("d", {"x": field, "n": Field("uint8")})
    dataset.extend({key: [row[key] for row in rows] for key in ("x", "n")})
    for _ in range(rng.integers(1, 9)):
        view, rows = random_operation(rng, dataset, view, rows)

    expected = [row["x"] for row in rows]
    assert view.row_ids().tolist() == [row["id"] for row in rows]
    assert view["x"].shapes().tolist() == [list(x.shape) for x in expected]
    for ways in zip(expected, view["x"][:], view["x"], strict=True):
        assert_same(np.asarray(ways[1]), ways[0])
        assert_same(ways[2], ways[0])
    for batch, first in zip(view.batches(7, pad=-1), range(0, len(rows), 7), strict=True):
        assert_same(batch["x"], model.padded(view.schema["x"], expected[first : first + 7], -1))


def test_shuffles_compose_and_pair_siblings(make):
    numbers = make(np.arange(5000), shape=())
    texts = make([[i, i] for i in range(5000)])
    first, second = (numbers.shuffle(seed=seed).row_ids() for seed in (1, 2))
    assert sorted(first) == list(range(5000)) != first.tolist() != second.tolist()
    twice = numbers.shuffle(seed=1).shuffle(seed=2)
    assert_same(twice.row_ids(), first[second])
    assert_same(texts.shuffle(twice.row_ids())["x"][:, 0], twice["x"][:])
    assert numbers.row_ids().tolist() == list(range(5000))


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ([0, 1, 1], "repeats 1; .* use select"),
        ([0, 1, 3], "cannot hold 3"),
        ([0, 1, -1], "cannot hold -1"),
        ([0, 1], "cannot have 2 entries"),
        (7, "pass seed="),
    ],
)
def test_bad_permutation(make, order, cause):
    with refused(ValueError, cause):
        make([[1], [2], [3]]).shuffle(order)


def test_long_order_is_sent_once_and_survives_a_restart(standalone):
    server = standalone()
    dataset = jagfeed.connect(server.address).create("d", {"x": Field("int32")})
    dataset.extend({"x": np.arange(500_000)})
    order = np.random.default_rng(0).permutation(500_000)
    view = dataset.shuffle(order).filter(col("x") >= 10)[5:]
    for _ in range(2):
        assert view[0]["x"] == order[order >= 10][5]
        assert_same(view.row_ids(), order[order >= 10][5:])
        assert_same(np.concatenate(ids(view.batches(10**5))), order[order >= 10][5:])
        assert scrape(server)['jagfeed_rpcs_total{code="OK",method="PutPositions"}'] == 1
        server.kill()
        server.wait()
        server = standalone("--listen", server.address)


def test_a_views_rows_are_fixed(make):
    dataset = make([[1], [2, 3]])
    views = [dataset[:], dataset.shuffle(), dataset.fields("x"), dataset.filter(length("x") > 0)]
    loaders = [view.batches(9) for view in views]
    dataset.push({"x": [4]})
    assert [len(view["x"][:]) for view in views] == [2] * 4
    assert [len(loader.peek().row_ids) for loader in loaders] == [2] * 4


def test_ranks_need_a_seal_or_explicit_bounds(make):
    dataset = make([[1]] * 6)
    ranks = {"batch_size": 1, "rank": 0, "world_size": 2}
    early, bounded = dataset.shuffle(), dataset[1:5].shuffle().batches(**ranks)
    for view in (early, dataset[1:], dataset[:-1], dataset[:7]):
        with refused(ValueError, "ranks must agree"):
            view.batches(**ranks)
    dataset.push({"x": [2]})
    assert dataset[1:5].shuffle().batches(**ranks).state_dict() == bounded.state_dict()
    dataset.seal()
    assert len(dataset.shuffle().batches(**ranks)) == 4
    with refused(ValueError, "sealed before the view is made"):
        early.batches(**ranks)


def test_cursor_knows_its_view(make):
    dataset = make([[1] * (i % 4) for i in range(20)])
    loader = dataset.filter(length("x") > 0).batches(4, shuffle=True)
    running = iter(loader)
    next(running)
    state = loader.state_dict()
    dataset.push({"x": [9]})

    resumed = dataset.filter(length("x") > 0).batches(4, shuffle=True)
    resumed.load_state_dict(state)
    assert ids(resumed) == ids(running)
    for other in (dataset.filter(length("x") > 1), dataset.select([20])):
        with refused(ValueError, "other data"):
            other.batches(4, shuffle=True).load_state_dict(state)


def test_filters_and_plans_see_transformed_lengths(make):
    view = make([[1, 2, 3, 4], [5]]).transform(x=col("x")[:2].append(0), n=length("x"))
    assert view.filter(length("x") == 3)["n"][:].tolist() == [4]
    (batch,) = view.batches(2, pad_to=3)
    assert (batch["x"].tolist(), batch.step_tokens) == ([[1, 2, 0], [5, 0, 0]], 5)


def test_derived_fields_see_the_originals(make):
    view = make([[1, 2, 3]]).transform(x=col("x")[:-1], y=col("x")[1:], one=1)
    assert {key: value.tolist() for key, value in view.fields("y", "one", "x")[0].items()} == {
        "y": [2, 3],
        "one": 1,
        "x": [1, 2],
    }


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_float_arithmetic_rounds_as_numpy_does(make, dtype):
    pixels = np.arange(256, dtype="uint8")
    view = make([pixels], "uint8").transform(x=(col("x").cast(dtype) / 255 - 0.45).scale(3.3))
    one = np.dtype(dtype).type
    assert_same(view[0]["x"], (pixels.astype(dtype) / one(255) - one(0.45)) * one(3.3))


def test_subtraction_works_on_unsigned_fields(make):
    assert make([[0, 3, 255]], "uint8").transform(x=255 - col("x"))[0]["x"].tolist() == [
        255,
        252,
        0,
    ]
    assert make([2**64 - 1], "uint64", ()).transform(x=col("x") - (2**63 + 1))[0]["x"] == 2**63 - 2


def test_batches_before_a_bad_value_still_come(make):
    batches = iter(make(range(1000), shape=()).transform(x=col("x").cast("uint8")).batches(10))
    assert len([next(batches) for _ in range(25)]) == 25
    with refused(ValueError, "row 256"):
        next(batches)


def test_cursor_cannot_add_rows_to_a_view(make):
    dataset = make([[1], [2]])
    early = dataset.fields("x").batches(1)
    dataset.push({"x": [3]})
    with refused(ValueError, "other data"):
        early.load_state_dict(dataset.fields("x").batches(1).state_dict())


def test_values_that_do_not_fit_name_their_row(make):
    dataset = make([[1] * 3000, [], [2, 300]], "uint16")
    for expression, cause in [
        (col("x").cast("uint8"), "row 2: value 300 does not fit uint8"),
        (col("x") - 2, r"row 0: value 1 - 2 does not fit uint16"),
        (col("x").cast("int64").append(-100).cast("uint32"), "row 0: value -100"),
    ]:
        with refused(ValueError, f"field 'y': {cause}"):
            list(dataset.transform(y=expression).batches(3))
    assert dataset.transform(x=col("x").cast("uint8")[:1])["x"][:].tolist() == [[1], [], [2]]


def test_comparisons_are_exact(make):
    large = make([2**53, 2**53 + 1, 2**64 - 1], "uint64", ())
    assert large.filter(col("x") > float(2**53)).row_ids().tolist() == [1, 2]
    assert large.filter(col("x") > -1).row_ids().tolist() == [0, 1, 2]
    assert large.filter(col("x").isin([-1, 0.5, 2**53 + 1])).row_ids().tolist() == [1]
    assert len(make([2048], "float16", ()).filter(col("x") == 2049)) == 1  # As in NumPy.
    floats = make([0.1, np.nan, 2], "float32", ())
    assert floats.filter(col("x") == 0.1).row_ids().tolist() == [0]
    assert floats.filter(np.float64(0.1) != col("x")).row_ids().tolist() == [1, 2]
    assert floats.filter(col("x").isin([np.nan, 2, 0.1])).row_ids().tolist() == [0, 2]


def test_conditions_guard_one_another(make):
    dataset = make([[], [7], [8]])
    assert dataset.filter((length("x") > 0) & (col("x")[0] == 7)).row_ids().tolist() == [1]
    with refused(IndexError, "row 0: index 0 is out of range"):
        dataset.filter(col("x")[0] == 7)
    many = functools.reduce(operator.or_, [length("x") == n for n in range(1, 200)])
    assert len(dataset.filter(many)) == 2


def test_filter_on_enough_rows_for_several_threads(make):
    values = np.random.default_rng(0).integers(100, size=10**6)
    view = make(values, shape=())[::-1].filter(col("x") < 30)
    assert_same(view.row_ids(), np.flatnonzero(values < 30)[::-1])


def test_random_crop_is_fixed_by_seed_epoch_and_row(make):
    dataset = make([range(10)] * 700 + [[1, 2]])
    crop = col("x").random_crop(4, seed=5)
    view = dataset.transform(x=crop, y=(col("x") + 1).random_crop(4, seed=5))

    def starts(loader):
        batches = list(loader)
        assert all((b["y"] - b["x"] == b.mask("x")).all() for b in batches)
        return np.concatenate([b["x"][:, 0] for b in batches])[np.argsort(np.hstack(ids(batches)))]

    loader = view.batches(64)
    first, second = starts(loader), starts(loader)
    assert np.bincount(first[:700]).min() > 60
    assert set(first) == set(range(7))
    assert 0.05 < (first == second).mean() < 0.25
    assert view[3]["x"].tolist() == list(range(first[3], first[3] + 4))
    assert view[-1]["x"].tolist() == [1, 2]
    other = view.shuffle(seed=1).batches(9, shuffle=True)
    other.set_epoch(1)
    assert_same(starts(other), second)
    assert (dataset.transform(x=col("x").random_crop(4))["x"][:, 0] != first).any()


@pytest.mark.parametrize(
    ("make_view", "builtin", "cause"),
    [
        (lambda d: d.filter(length("x") > 0 and length("x") < 5), TypeError, "use &"),
        (lambda d: d.filter(0 < length("x") < 5), TypeError, "split a < b < c"),
        (lambda d: d.filter(length("x") < 5 & length("x")), TypeError, "parentheses"),
        (lambda d: d.filter(1 in col("x")), TypeError, "isin"),
        (lambda d: d.filter(lambda row: True), TypeError, "runs no Python"),
        (lambda d: d.filter(col("x") == 1), ValueError, r"not shape \(-1,\)"),
        (lambda d: d.filter(length("x")), ValueError, "must be bool, not int64"),
        (lambda d: d.filter(length("x") == "a"), TypeError, "must be a number"),
        (lambda d: d.filter(col("y") == 1), KeyError, "no field 'y' among 'x'"),
        (lambda d: d.transform(x=col("x").append(0.5)), ValueError, "0.5 does not fit int32"),
        (lambda d: d.transform(x=col("x") / 2), ValueError, "cast int32 values to a float"),
        (lambda d: d.transform(x=length("x").append(1)), ValueError, "a scalar has no axis"),
        (lambda d: d.transform(x=col("x").random_crop((1, 1))), IndexError, "too many"),
        (lambda d: d.transform(x=col("x")[(None,) * 8]), ValueError, "rank 9"),
        (lambda d: functools.reduce(operator.add, [1] * 99, col("x")), ValueError, "64 deep"),
        (lambda d: d.filter(col("x").random_crop(1)[0] > 0), ValueError, "each epoch"),
        (lambda d: d.fields(), ValueError, "1 to 256 fields"),
        (lambda d: d.fields("x", "x"), ValueError, "twice"),
        (lambda d: d.select([1]), IndexError, "row 1 is out of range"),
        (lambda d: d[::0], ValueError, "stride may not be 0"),
        (lambda d: d["y"], KeyError, "no field 'y'"),
    ],
)
def test_bad_view(make, make_view, builtin, cause):
    with refused(builtin, cause):
        make_view(make([[1]]))


def test_work_cannot_double_with_each_transform(make):
    view = make([True], "bool", ())
    for _ in range(9):
        view = view.transform(x=col("x") & col("x"))
    with refused(ValueError, "may have 1024 parts"):
        view.transform(x=col("x") & col("x"))
