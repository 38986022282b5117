"""The forms that `extend` takes."""

import array
import ctypes
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support import DTYPES, assert_same, refused

from jagfeed import Field, Ragged

GRID = np.arange(24, dtype="int32").reshape(4, 3, 2)


class DlpackOnly:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


def read_only(source):
    return np.frombuffer(source.tobytes(), source.dtype).reshape(source.shape)


def unaligned(source):
    return np.frombuffer(b"." + source.tobytes(), source.dtype, offset=1).reshape(source.shape)


FORMS = {
    "plain": lambda a: a,
    "lists": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "reversed strides": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "big-endian": lambda a: a.astype(">i4"),
    "big-endian fortran floats": lambda a: np.asfortranarray(a, ">f8"),
    "bfloat16": lambda a: a.astype(ml_dtypes.bfloat16),
    "read-only": read_only,
    "unaligned": unaligned,
    "memoryview": memoryview,
    "dlpack": DlpackOnly,
    "dlpack fortran": lambda a: DlpackOnly(np.asfortranarray(a)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_rows(make, form):
    for column in (
        form(GRID),
        [form(row) for row in GRID],
        Ragged(form(GRID.reshape(12, 2)), [0, 3, 6, 9, 12]),
    ):
        assert_same(make(column, shape=(-1, 2)).batch(range(4))["x"], GRID)


def test_other_kinds_of_rows(make):
    rows = [b"\x01\xff", bytearray(b"\x02"), range(3), (np.int8(4), True), array.array("q", [5])]
    expected = [[1, 255], [2], [0, 1, 2], [4, 1], [5]]
    for column in (rows, iter(rows), np.fromiter(rows, object)):
        dataset = make(column)
        assert [dataset[i]["x"].tolist() for i in range(5)] == expected


def test_buffers_without_strides(make):
    row = (ctypes.c_int64 * 2)(1, 2)
    assert make([row])[0]["x"].tolist() == make(row, shape=())["x"][:].tolist() == [1, 2]
    for moment in (np.datetime64("2020-01-01"), np.timedelta64(1, "s")):
        with refused(ValueError, "not supported"):
            make([moment], "int64", ())


def test_large_integers_stay_exact_beside_floats_and_empty_rows(make):
    dataset = make([[], [2**53 + 1, 1.0, 2**64 - 1]], "uint64")
    assert dataset[-1]["x"].tolist() == [2**53 + 1, 1, 2**64 - 1]
    with refused(ValueError, "would round"):
        Ragged([2**53 + 1, 1.0], [0, 2])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
def test_values_convert_only_if_they_fit(make, source, target):
    edges = [sign * 2**bits + by for sign in (1, -1) for bits in range(65) for by in (-1, 0, 1)]
    if "float" in source:
        values = np.array([*edges, 0.1, -1.5, 1e300, 1e-300, np.inf, np.nan], float).astype(source)
    else:
        values = np.array([edge % 2**64 for edge in edges], np.uint64).astype(source)
    converted = values.astype(target)
    if "float" in source and "float" in target:
        fits = np.isinf(converted) == np.isinf(values)
    else:
        fits = np.equal(values.astype(object), converted.astype(object))

    dataset = make([values[fits]], target)
    assert dataset[0]["x"].astype(float).tobytes() == converted[fits].astype(float).tobytes()
    for misfit in values[~fits][::12]:
        with refused(ValueError, f"does not fit {target}"):
            dataset.extend({"x": np.array([[misfit]], source)})


def test_ids_are_positions(client):
    dataset = client.create(
        "chat", {"tokens": Field("int32", (-1,)), "label": Field("int64")}, reserve_rows=2
    )
    assert dataset.push({"tokens": [5, 6], "label": 1}) == 0
    assert dataset.extend({"label": [2, 3], "tokens": [[], [7]]}) == range(1, 3)
    assert dataset.extend({"label": [], "tokens": []}) == range(3, 3)
    assert {key: value.tolist() for key, value in client["chat"][2].items()} == {
        "tokens": [7],
        "label": 3,
    }


def test_concurrent_pushes_do_not_interleave(make):
    dataset = make([])
    # Each takes several messages.
    columns = [np.full((3, 300_000), writer, "int32") for writer in range(8)]
    with ThreadPoolExecutor(8) as pool:
        ranges = list(pool.map(lambda column: dataset.extend({"x": column}), columns))
    for rows, column in zip(ranges, columns, strict=True):
        assert_same(dataset.batch(rows)["x"], column)


def test_wait(make):
    dataset = make([[1]])
    with refused(TimeoutError, "has 1 of 2 rows"):
        dataset.wait(2, timeout=0.05)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(dataset.wait, 2)
        dataset.push({"x": [2]})
        waiting.result(timeout=10)
    dataset.seal()
    with refused(ValueError, "is sealed"):
        dataset.wait(3)


def test_ragged_is_a_sequence_of_rows():
    ragged = Ragged([1, 2, 3], [0, 2, 2, 3])
    assert (len(ragged), ragged.tolist(), ragged[-1].tolist()) == (3, [[1, 2], [], [3]], [3])
    with refused(IndexError, "row 3"):
        ragged[3]
