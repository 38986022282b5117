"""Bad input gets an error that names the cause, and changes nothing."""

import numpy as np
import pytest
from support import refused

import jagfeed
from jagfeed import Field, Ragged

SCHEMA = {"x": Field("uint16", (-1,)), "pair": Field("float16", (2,))}
GOOD = {"x": [[1], [2, 3]], "pair": [[0, 0], [1, 1]]}
LOOP = []
LOOP.append(LOOP)


@pytest.fixture
def dataset(client):
    made = client.create("good", SCHEMA)
    made.extend(GOOD)
    before = made.batches(2).state_dict()
    yield made
    assert made.batches(2).state_dict() == before
    assert client.datasets() == ["good"]
    assert made.batch(made.extend(GOOD))["x"].tolist() == [[1, 0], [2, 3]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": [[1], [70000]]}, "'good': field 'x': row 1: value 70000 does not fit uint16"),
        ({"x": np.array([[1], [70000]])}, "'good': field 'x': row 1: value 70000 does not fit"),
        ({"x": Ragged([1, 2, -1], [0, 0, 3])}, "row 1: value -1 does not fit"),
        ({"x": [[1.5], [1]]}, "row 0: value 1.5 does not fit"),
        ({"x": [[2**64], [1]]}, "18446744073709551616 does not fit"),
        ({"pair": [[0, 0], [1e9, 0]]}, "row 1: value 1e\\+09 does not fit float16"),
        ({"x": np.ones((2, 1), complex)}, "complex128.* not supported"),
        ({"x": np.array([["a"], ["b"]])}, "str.* not supported"),
        ({"x": np.ma.masked_equal([[1], [2]], 2)}, "masked"),
        ({"x": ["a", "b"]}, "row 0: .* not str; encode"),
        ({"x": [[1], [None]]}, "row 1: .* not NoneType"),
        ({"x": [1, 2]}, r"row 0: shape \(\) .* another rank"),
        ({"x": np.ones((2, 1, 1))}, r"shape \(1,1\) .* another rank"),
        ({"x": np.int64(1)}, "axis of rows"),
        ({"x": 1}, "a column must be"),
        ({"x": [[[1], [2, 3]], [1]]}, "row 0: its inner lists differ"),
        ({"x": [[1, [2]], [1]]}, "row 0: its inner lists differ"),
        ({"x": [LOOP, [1]]}, "nests too deeply"),
        ({"pair": np.ones((2, 3))}, r"shape \(3,\) does not match the field's \(2,\)"),
        ({"pair": Ragged([1, 2, 3], [0, 2, 3])}, r"row 1: shape \(1,\) .* fixed axis"),
        ({"x": Ragged([1, 2], [0, 3, 2])}, "offsets decrease"),
        ({"x": Ragged([1, 2], [0, -(2**63), 2])}, "offsets decrease"),
        ({"x": Ragged([1, 2], [0, 1, 9])}, "offsets end at 9, but there are 2"),
        ({"x": Ragged([1, 2], [1, 1, 2])}, "offsets must start with 0"),
        ({"x": [[1]]}, "'pair' has 2 rows, but 'x' has 1"),
        ({"y": [1, 2]}, "field 'y': it is not among"),
    ],
)
def test_bad_column(dataset, change, cause):
    with refused(ValueError, cause):
        dataset.extend(GOOD | change)


def test_missing_column(dataset):
    with refused(ValueError, "field 'pair': it is missing"):
        dataset.push({"x": [1]})


def test_fault_at_the_end_of_a_long_push(dataset):
    values = np.ones((1000, 2000), "int32")
    values[-1, -1] = -5
    with refused(ValueError, "row 999: value -5"):
        dataset.extend({"x": values, "pair": np.zeros((1000, 2))})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pad": -1}, "field 'x': pad: value -1 does not fit uint16"),
        ({"pad": 0.5}, "value 0.5 does not fit"),
        ({"pad": 2**64}, "pad is out of range"),
        ({"pad": "0"}, "pad must be a number"),
        ({"pad": {"y": 0}}, "no field 'y' among 'x', 'pair'"),
        ({"pad_to": 1}, r"field 'x': row 1: shape \(2,\) does not fit pad_to 1"),
        ({"pad_to": -1}, "negative"),
        ({"pad_to": (2, 2)}, "2 sizes, for 1 varying"),
        ({"pad_to": {"pair": 4}}, "needs a varying axis"),
        ({"pad_to": 2**40}, "above the limit"),
        ({"pad_to_multiple_of": 2**63 - 1}, "above the limit"),
        ({"pad_to_multiple_of": 0}, "at least 1"),
        ({"pad_side": "middle"}, "'right' or 'left'"),
        ({"layout": "sparse"}, "layout must be"),
    ],
)
def test_bad_padding(dataset, options, cause):
    with refused(ValueError, cause):
        dataset.batches(1, **options)
    with refused(ValueError, cause):
        dataset.batch([0, 1], **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": 2**62}, "batch_size must be 1 to"),
        ({"batch_size": 1.5}, "batch_size must be an integer"),
        ({"seed": -1}, "seed is out of range"),
        ({"rank": 2, "world_size": 2}, "rank 2 is outside"),
        ({"rank": 0, "world_size": 0}, "world_size must be"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 0, "world_size": 2}, "sealed"),
    ],
)
def test_bad_plan(dataset, options, cause):
    with refused(ValueError, cause):
        dataset.batches(**{"batch_size": 1} | options)


def test_launcher_needs_a_rank(dataset, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("WORLD_SIZE", "8")
        with refused(ValueError, "WORLD_SIZE is 8"):
            dataset.batches(1)
        assert len(dataset.batches(1, rank=0, world_size=1)) == 2


def test_rows_out_of_range(dataset):
    for read in (lambda: dataset[2], lambda: dataset[-3], lambda: dataset.batch([0, -1])):
        with refused(IndexError, r"dataset 'good': row -?\d is out of range for 2 rows"):
            read()
    for rows in ([0.5], [True], [[0]], [2**64], np.array([2**63], "uint64")):
        with refused(ValueError, "rows"):
            dataset.batch(rows)


def test_unknown_names(dataset, client):
    with refused(KeyError, "dataset 'nope': it does not exist"):
        client["nope"]
    with refused(KeyError, "dataset 'nope'"):
        client.drop("nope")
    with refused(KeyError, "no field 'nope'"):
        dataset.batch([0]).mask("nope")


@pytest.mark.parametrize(
    "name", ["../x", "a/b", "..", "", "a\0b", "a\nb", "x" * 10**5, "\udc80"], ids=range(8)
)
def test_bad_name(dataset, client, name):
    with refused(ValueError, "name"):
        client.create(name, SCHEMA)


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({}, {}, "1 to 256 fields"),
        ({"": Field("int8")}, {}, "a name must"),
        ({"x": Field("int8", [1] * 9)}, {}, "rank 9"),
        ({"x": Field("int8", (-2,))}, {}, "negative"),
        ({"x": Field("int8", (2**40, 2**40, 0))}, {}, "above the limit"),
        ({"x": "int8"}, {}, "jagfeed.Field"),
        (SCHEMA, {"reserve_rows": -1}, "cannot reserve"),
        (SCHEMA, {"reserve_rows": 2**47}, "out of memory"),
        (SCHEMA, {"reserve_bytes": 2**63 - 1}, "out of memory"),
        (SCHEMA, {"device": "cuda:99"}, "'cuda:99' is not available"),
        (SCHEMA, {"device": "cuda:-1"}, "is not 'cpu', 'cuda' or 'cuda:N'"),
    ],
)
def test_bad_schema(dataset, client, fields, options, cause):
    with refused(ValueError, cause):
        client.create("new", fields, **options)


def test_taken_name(dataset, client):
    with refused(ValueError, "'good': it exists already"):
        client.create("good", SCHEMA)


def test_unsupported_dtype():
    for dtype in ("complex64", "text", None):
        with refused(ValueError, "not supported"):
            Field(dtype)


def test_ragged_layout_refuses_images(make):
    with refused(ValueError, "vary only on their first axis"):
        make([], shape=(-1, -1)).batches(1, layout="ragged")


def test_nobody_listening(tmp_path):
    with refused(ConnectionError, "no jagfeed server answered at .* within 200ms"):
        jagfeed.connect(f"unix:{tmp_path}/socket", timeout=0.2)
