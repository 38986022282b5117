"""Slices through a real server, against TensorFlow's cases and NumPy."""

import json

import model
import numpy as np
import pytest
from support import assert_same, refused, scrape, shared_file, stock_slice

import jagfeed
from jagfeed import Field, Ragged, col

MASKS = [f"{name}_mask" for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
EXTREMES = [2**63 - 1, -(2**63), 2**63 - 2, 1 - 2**63, 2**32, 10**30, -(10**30)]


@pytest.mark.parametrize("file", ["tfjs.jsonl", "tensorflow.jsonl"])
def test_published_cases(make, stubs, stub, file):
    cases = [json.loads(line) for line in shared_file(f"slices/{file}").read_text().splitlines()]
    assert len(cases) > 40
    for case in cases:
        tensor = np.resize(np.array(case["values"] or 0, float), case["shape"])
        arguments = {key: case[key] for key in ("begin", "end", "strides", *MASKS)}
        one_row = make([tensor], "float64", [-1] * tensor.ndim)
        ways = [lambda d=one_row, a=arguments: d.transform(x=col("x").strided_slice(**a))[0]["x"]]
        if tensor.ndim:
            dense = make(tensor, "float64", tensor.shape[1:])
            ways += [
                lambda d=dense, a=arguments: d["x"].strided_slice(**a),
                lambda d=dense, a=arguments: stock_slice(stubs, stub, d.name, strided=a),
            ]
        for way in ways:
            if "error" in case:
                with pytest.raises(Exception, match=r"ellipsis|too many indices|out of range"):
                    way()
                continue
            result = way()
            assert list(result.shape) == case["out_shape"], case["name"]
            assert case["out_values"] in (None, result.ravel().tolist()), case["name"]


def as_text(key):
    def spell(entry):
        if isinstance(entry, slice):
            parts = (entry.start, entry.stop, entry.step)
            return ":".join("" if part is None else str(part) for part in parts)
        return "..." if entry is ... else str(entry)

    return ", ".join(map(spell, key))


@pytest.mark.parametrize("seed", range(60))
def test_dense_fields_agree_with_numpy(make, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([0, 1, 2, 3, 5, 70], rng.integers(1, 5), p=[0.03, 0.17, 0.2, 0.2, 0.3, 0.1])
    field = Field(rng.choice(["uint8", "bfloat16", "int32", "float64"]), shape)
    tensor = model.random_row(rng, field)
    column = make(tensor, field.dtype, shape[1:])["x"]
    for _ in range(20):
        key = model.random_subscript(rng, len(shape))
        try:
            expected = np.asarray(tensor[key])
        except IndexError:
            with refused(IndexError, "out of range"):
                column[key]
        else:
            assert_same(column[key], expected)
            assert_same(column[as_text(key)], expected)


@pytest.mark.parametrize("seed", range(60))
def test_ragged_fields_agree_with_numpy_row_by_row(make, seed):
    rng = np.random.default_rng(seed)
    field = Field("int16", rng.permutation([-1, *rng.choice([-1, 2, 3], rng.integers(3))]))
    rows = [model.random_row(rng, field, longest=7) for _ in range(rng.integers(1, 9))]
    column = make(rows, field.dtype, field.shape)["x"]
    for _ in range(20):
        chosen, key = model.random_range(rng), model.random_subscript(rng, len(field.shape))
        try:
            np.empty([9 if size < 0 else size for size in field.shape])[key]
            expected = [np.asarray(row[key]) for row in rows[chosen]]
        except IndexError:
            with refused(IndexError, "out of range"):
                column[(chosen, *key)]
            continue
        result = column[(chosen, *key)]
        assert len(result) == len(expected)
        for position, row in enumerate(expected):
            assert_same(np.asarray(result[position]), row)
            assert_same(column[(range(len(rows))[chosen][position], *key)], row)


@pytest.mark.parametrize("seed", range(10))
def test_masks_combine_by_precedence(make, seed):
    rng = np.random.default_rng(seed)
    tensor = np.arange(3 * 4 * 3 * 4).reshape(3, 4, 3, 4)
    column = make(tensor, "int64", tensor.shape[1:])["x"]
    for _ in range(30):
        begin, end = rng.integers(-3, 3, (2, 4)).tolist()
        masks = [*rng.integers(16, size=2), 1 << rng.integers(5), *rng.integers(16, size=2)]
        strides = [1 + i % 2 if masks[4] >> i & 1 else rng.choice([-2, -1, 1, 2]) for i in range(4)]
        key = []
        for i in range(4):
            no_begin, no_end, ellipsis, new_axis, shrink = (mask >> i & 1 for mask in masks)
            ranged = slice(None if no_begin else begin[i], None if no_end else end[i], strides[i])
            key.append(... if ellipsis else None if new_axis else begin[i] if shrink else ranged)
        assert_same(column.strided_slice(begin, end, strides, *masks), np.array(tensor[tuple(key)]))


def test_each_row_uses_its_own_length(make):
    tokens = make([[1, 2, 3], [4]])["x"]
    assert tokens[:, -2:].tolist() == [[2, 3], [4]]
    assert_same(tokens[:, -1], np.int32([3, 4]))
    assert_same(tokens[None, 0, 1:], np.int32([[2, 3]]))
    assert_same(tokens[:1, 1], np.int32([2]))
    with refused(IndexError, "field 'x': row 1: index 1 is out of range for an axis of size 1"):
        tokens[:, 1]
    with refused(ValueError, "new axis cannot come before the rows"):
        tokens[None]


def test_ranges_clamp_and_never_overflow(make):
    row = [0, 1, 2, 3]
    dense, ragged = make(row, shape=())["x"], make([row])["x"]
    assert dense["-3:-5:-1"].tolist() == ragged["[0, -3:-5:-1]"].tolist() == [1, 0]
    for text in ("4:", "3:1", "-9::-1"):
        assert dense[text].tolist() == ragged[f"0, {text}"].tolist() == []
    for begin in [None, 1, *EXTREMES]:
        for end in [None, 2, *EXTREMES]:
            for step in [1, -1, *EXTREMES]:
                key = slice(begin, end, step)
                assert dense[key].tolist() == ragged[0, key].tolist() == row[key]
    for place in EXTREMES:
        with refused(IndexError, "out of range"):
            ragged[0, place]


def test_begin_and_size(make):
    grid = np.arange(24, dtype="int32").reshape(2, 3, 4)
    column = make(grid, shape=(3, 4))["x"]
    assert_same(column.slice(1, 1), grid[1:2])
    assert_same(column.slice([0, 1], [-1, 2, 3]), grid[:, 1:3, :3])
    assert_same(column.slice([2], [0]), grid[2:])
    ragged = make([[1, 2, 3], [4, 5]])["x"]
    assert_same(ragged.slice([0, 1], [2, 1]), np.int32([[2], [5]]))
    assert ragged.slice([0, 2], [-1, -1]).tolist() == [[3], []]
    with refused(IndexError, "row 1: begin 1 and size 2 overrun an axis of size 2"):
        ragged.slice([0, 1], [2, 2])


@pytest.mark.parametrize(
    ("read", "builtin", "cause"),
    [
        (lambda x: x.slice(-1, 1), ValueError, "begin is negative"),
        (lambda x: x.slice(0, -2), ValueError, "size is negative"),
        (lambda x: x.slice([0, 1], [1, 2]), IndexError, "overrun"),
        (lambda x: x.slice(3, -1), IndexError, "overrun"),
        (lambda x: x.slice(2**63 - 1, 2**63 - 1), IndexError, "overrun"),
        (lambda x: x.slice([0, 0, 0], 1), IndexError, "too many indices"),
        (lambda x: x[::0], ValueError, "stride may not be 0"),
        (lambda x: x[..., 0, ...], ValueError, "one ellipsis"),
        (lambda x: x[[0, 1]], TypeError, "an index must be"),
        (lambda x: x[True], TypeError, "an index must be"),
        (lambda x: x[0.5:], TypeError, "must be an integer"),
        (lambda x: x["1:2:3:4"], ValueError, "'1:2:3:4' is not"),
        (lambda x: x["0,,1"], ValueError, "'' is not"),
        (lambda x: x[(None,) * 33], ValueError, "32 entries"),
        (lambda x: x.strided_slice([0], [1], [0]), ValueError, "stride may not be 0"),
        (lambda x: x.strided_slice([0], [1, 1], [1]), ValueError, "differ in length"),
        (lambda x: x.strided_slice([2], [3], [1], shrink_axis_mask=1), IndexError, "index 2"),
        (lambda x: x.strided_slice([0], [1], [-1], shrink_axis_mask=1), ValueError, "positive"),
    ],
)
def test_bad_slice(make, read, builtin, cause):
    with refused(builtin, cause):
        read(make([[1, 2], [3, 4]], shape=(2,))["x"])


def test_rows_that_vary_on_later_axes_push_back(make):
    images = [np.arange(6).reshape(2, 3), np.arange(4).reshape(4, 1), np.zeros((0, 2), int)]
    whole = make(images, "int64", (-1, -1))["x"][:]
    assert whole.shapes.tolist() == [[2, 3], [4, 1], [0, 2]]
    assert make(whole, "int64", (-1, -1))["x"][:].tolist() == [image.tolist() for image in images]
    with refused(ValueError, "offsets do not match shapes"):
        make(Ragged(whole.values, [0, 5, 10, 10], whole.shapes), "int64", (-1, -1))


def test_only_the_selected_bytes_cross_the_wire(server, make):
    rows = np.arange(20_000 * 500, dtype="uint16").reshape(20_000, 500)
    dataset = make(rows, "uint16")
    widened = dataset.transform(x=col("x").cast("int64")[:99].append(2))

    def sent_for(read):
        before = scrape(server)["jagfeed_sent_bytes_total"]
        return read(), (scrape(server)["jagfeed_sent_bytes_total"] - before) / len(rows)

    last, per_row = sent_for(lambda: dataset["x"][:, -1])
    assert_same(last, rows[:, -1])
    assert per_row < 2.1
    shapes, per_row = sent_for(widened["x"].shapes)
    assert (shapes.tolist(), widened["x"].shape) == ([[100]] * len(rows), (len(rows), -1))
    assert per_row < 8.1
    batches, per_row = sent_for(lambda: list(widened.batches(1000)))
    assert_same(batches[1]["x"], np.insert(rows[1000:2000, :99].astype("int64"), 99, 2, axis=1))
    assert per_row < 100 * 2 + 8 + 8.1


def test_slices_larger_than_a_message(make, stubs, stub):
    rows = np.arange(3 * 10**6, dtype="int32").reshape(3, -1)
    for tensor in (rows, rows.reshape(-1, 30)):
        dataset = make(tensor)
        assert_same(dataset["x"][::-1, ::-1].values, rows.ravel()[::-1])
        theirs = stock_slice(stubs, stub, dataset.name, text="::-1, ::-1")
        assert isinstance(theirs, jagfeed.Ragged)
        assert_same(theirs.values, rows.ravel()[::-1])
        assert_same(theirs.offsets, np.arange(len(tensor) + 1) * tensor.shape[1])
