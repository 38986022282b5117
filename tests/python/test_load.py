"""Loading and exporting: types, shapes, faults and atomicity, through Arrow's formats."""

import signal
import subprocess
import threading
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import DTYPES, eventually, process_status, python, refused, rows_of

import jagfeed
from jagfeed import Field

pytestmark = pytest.mark.usefixtures("small_blocks")
INTS = pa.list_(pa.int32())


def save_ipc(path, table):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


@pytest.fixture
def load(client, tmp_path):
    """Saves one column, named "x", and loads it."""

    def save_and_load(array, **options):
        save_ipc(tmp_path / "a.arrow", pa.table({"x": pa.chunked_array([array])}))
        return client.load("d", tmp_path / "a.arrow", replace=True, **options)

    return save_and_load


def tensors(shape, permutation=None):
    kind = pa.fixed_shape_tensor(pa.int8(), shape, permutation=permutation)
    flat = np.arange(2 * np.prod(shape)).reshape(2, -1).tolist()
    return pa.ExtensionArray.from_storage(kind, pa.array(flat, kind.storage_type))


RAGGED = [[1, 2], [], [3]]
SHAPES = {
    "list": (pa.array(RAGGED, INTS), "int32", (-1,), RAGGED),
    "large list": (pa.array(RAGGED, pa.large_list(pa.uint16())), "uint16", (-1,), RAGGED),
    "list view": (
        pa.ListViewArray.from_arrays([2, 0, 1], [1, 2, 2], [7, 8, 9]),
        *("int64", (-1,), [[9], [7, 8], [8, 9]]),
    ),
    "fixed": (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), "int8", (2,), [[1, 2], [3, 4]]),
    "frames": (pa.array([[[1, 2]], [], [[3, 4]]]), "int64", (-1, 2), [[[1, 2]], [], [[3, 4]]]),
    "images": (pa.array([[[1, 2]], [[3], [4]]]), "int64", (-1, -1), [[[1, 2]], [[3], [4]]]),
    "channels": (
        pa.array([[[1], [2]], [[3, 4], [5, 6]]], pa.list_(INTS, 2)),
        *("int32", (2, -1), [[[1], [2]], [[3, 4], [5, 6]]]),
    ),
    "tensor": (tensors([2, 1]), "int8", (2, 1), [[[0], [1]], [[2], [3]]]),
    "permuted": (
        tensors([2, 3, 4], [2, 0, 1]),
        *("int8", (4, 2, 3), np.arange(48).reshape(2, 2, 3, 4).transpose(0, 3, 1, 2).tolist()),
    ),
    "bool": (pa.array([[True], [False, True]]), "bool", (-1,), [[True], [False, True]]),
    "text": (pa.array(["é", "", "a"]), "uint8", (-1,), [[195, 169], [], [97]]),
    "text view": (pa.array(["a", "b"], pa.string_view()), "uint8", (-1,), [[97], [98]]),
    "dictionary": (
        pa.array(["b", "a", "b"]).dictionary_encode(),
        "uint8",
        (-1,),
        [[98], [97], [98]],
    ),
    "huge": (pa.array([2**64 - 1, 2**53 + 1], pa.uint64()), "uint64", (), [2**64 - 1, 2**53 + 1]),
    "only empty": (pa.array([[], []]), "int64", (-1,), [[], []]),
}


@pytest.mark.parametrize("case", SHAPES)
def test_arrow_types_whole_sliced_and_chunked(client, load, case):
    array, dtype, shape, rows = SHAPES[case]
    ds = load(array)
    assert (ds.schema, rows_of(ds), ds.sealed) == ({"x": Field(dtype, shape)}, {"x": rows}, True)
    pieces = pa.chunked_array([array[1:], array[:0], array[:1], array[1:]])
    expected = {"x": rows[1:] + rows[:1] + rows[1:]}
    assert rows_of(client.load("pieces", pa.table({"x": pieces}))) == expected
    pushed = client.create("pushed", ds.schema)
    pushed.extend(pa.table({"x": pieces[:-1]}))
    pushed.extend({"x": array[-1:]})
    assert rows_of(pushed) == expected


def test_an_empty_file_keeps_its_schema(client, tmp_path):
    pq.write_table(pa.table({"x": pa.array([], INTS)}), tmp_path / "a.parquet")
    ds = client.load("d", tmp_path / "a.parquet")
    assert (len(ds), ds.schema) == (0, {"x": Field("int32", (-1,))})


@pytest.mark.parametrize("seed", range(40))
def test_export_loads_back_equal(client, tmp_path, seed):
    random = np.random.default_rng(seed)
    schema = {
        name: Field(
            random.choice(DTYPES), random.choice([-1, -1, -1, 0, 1, 3, 3], random.integers(4))
        )
        for name in ("a", "b.c", "é")
    }
    ds = client.create("d", schema)

    def row(field):
        shape = [random.integers(4) if size < 0 else size for size in field.shape]
        return random.integers(0, 2 if field.dtype == bool else 120, shape).astype(field.dtype)

    count = random.choice([0, 1, 300])
    ds.extend({name: [row(field) for _ in range(count)] for name, field in schema.items()})
    ds.export(tmp_path / "d.parquet")
    back = client.load("back", tmp_path / "d.parquet")
    assert (back.schema, rows_of(back)) == (schema, rows_of(ds))
    assert all(np.array_equal(back[name].shapes(), ds[name].shapes()) for name in schema)


def test_export_writes_over_nothing_unasked(make, tmp_path):
    ds, path = make(RAGGED), tmp_path / "d.parquet"
    path.write_text("precious")
    with refused(ValueError, "exists already; pass replace="):
        ds.export(path)
    with refused(OSError, "cannot be written"):
        ds.export(tmp_path / "absent" / "d.parquet")
    assert path.read_text() == "precious"
    ds[::-1].export(path, replace=True)
    assert pq.read_table(path).to_pydict() == {"x": RAGGED[::-1]}
    assert [*tmp_path.iterdir()] == [path]


PADDING = [[0]] * 500  # Puts what follows in a later block.
FAULTS = {
    "null row": (pa.array([*PADDING, None]), "row 500: it is null.*fill={'x': 0}", []),
    "null value": (pa.array([*PADDING, [1, None]]), "row 500: it is null.*fill={'x': 0}", [1, 7]),
    "null scalar": (pa.array([1.5, None], pa.float16()), "row 1: it is null", 7),
    "null flag": (pa.array([[True], [None]]), "row 1: it is null", None),
    "null text": (pa.array(["a", None]), "row 1: it is null", []),
    "null pair": (pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), "row 1: it is null", [7, 7]),
    "only nulls": (pa.nulls(2), "row 0: it is null", 7),
    "null entry": (pa.DictionaryArray.from_arrays([0, 1], [5, None]), "row 1: it is null", 7),
}


@pytest.mark.parametrize("case", FAULTS)
def test_nulls_are_refused_or_filled(client, load, case):
    array, message, filled = FAULTS[case]
    with refused(ValueError, f"a.arrow': column 'x': {message}"):
        load(array)
    assert client.datasets() == []
    if filled is None:
        with refused(ValueError, "row 1: the fill 7 does not fit bool; pass dtype={'x': 'int32'}"):
            load(array, fill={"x": 7})
    else:
        assert rows_of(load(array, fill={"x": 7}))["x"][-1] == filled


def test_jagged_rows_are_refused_or_flattened(load):
    array = pa.array([[[1]]] * 500 + [[], [[1, 2], [], [3]]])
    with refused(ValueError, r"column 'x': row 501: it is jagged.* 2 and 0; pass flatten=\['x'\]"):
        load(array)
    assert rows_of(load(array, flatten="x"))["x"][-3:] == [[1], [], [1, 2, 3]]


def test_values_must_fit(load):
    array = pa.array([*PADDING, [], [5, 70000]])
    with refused(ValueError, "row 501: value 70000 does not fit uint16; pass dtype={'x': 'int32'}"):
        load(array, dtype={"x": "uint16"})
    ds = load(array, dtype={"x": "int32"})
    assert (ds.schema, ds[-1]["x"].tolist()) == ({"x": Field("int32", (-1,))}, [5, 70000])


def test_unsupported_columns(client, load):
    with refused(ValueError, r"column 'x': row 0: .* no type for struct.*columns=\['x.a'\]"):
        load(structs := pa.array([{"a": {"b": 1}, "c": None}]))
    assert rows_of(load(structs, columns="x.a.b")) == {"x.a.b": [1]}
    with refused(ValueError, "no type for timestamp.*dtype={'x': 'int64'}"):
        load(times := pa.array([86400], pa.timestamp("s")))
    assert rows_of(load(times, dtype={"x": "int64"})) == {"x": [86400]}
    with refused(ValueError, "no type for map.*; pass columns="):
        load(pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())))
    with refused(ValueError, "column 'x': several columns have this name"):
        client.load("twice", pa.table([[1], [2]], ["x", "x"]))


@pytest.mark.parametrize(
    "option", [{"columns": "y"}, {"dtype": {"y": "int8"}}, {"fill": {"y": 0}}, {"flatten": "y"}]
)
def test_an_option_for_no_column(client, load, option):
    with refused(ValueError, r"column 'y': .*\['x'\]"):
        load(pa.array([1]), **option)
    assert client.datasets() == []


def test_files_widen_the_schema_or_are_refused(client):
    def joined(*arrays, **options):
        tables = [pa.table(a if isinstance(a, dict) else {"x": a}) for a in arrays]
        ds = client.load("d", tables, replace=True, **options)
        return ds.schema["x"], rows_of(ds)["x"]

    assert joined(np.int8([1]), np.uint16([60000])) == (Field("int32"), [1, 60000])
    assert joined([[]], [[[1, 2]]], [[[0.5]]]) == (
        Field("float64", (-1, -1)),
        [[], [[1, 2]], [[0.5]]],
    )
    assert joined([[]], pa.array([[1]], INTS), [[2]]) == (Field("int64", (-1,)), [[], [1], [2]])
    assert joined([None], [1], [2.5], fill={"x": 9.0}) == (Field("float64"), [9, 1, 2.5])
    assert joined([True], [2], dtype={"x": "int8"}) == (Field("int8"), [1, 2])
    with refused(ValueError, "holds text, and earlier rows hold lists of numbers"):
        joined([[1]], ["a"], dtype={"x": "int32"})
    with refused(ValueError, r"holds timestamp\[ns\], and earlier rows hold timestamp\[ms\]"):
        joined(*(pa.array([1], pa.timestamp(unit)) for unit in ("ms", "ns")), dtype={"x": "int64"})
    with refused(ValueError, "row 0: value 9007199254740993 does not fit float64"):
        joined([2**53 + 1], [0.5])
    with refused(ValueError, "holds text, and earlier rows hold lists of numbers"):
        joined([[1]], ["a"])
    with refused(ValueError, "holds numbers, and earlier rows hold lists of nothing"):
        joined([[]], [1])
    with refused(ValueError, "column 'x': row 0: it is null or missing"):
        joined({"x": [1], "y": [1]}, {"y": [1]})
    with refused(ValueError, "column 'x': row 0: earlier rows lack this column; pass fill="):
        joined({"y": [1]}, {"x": [[1]], "y": [1]})
    assert joined({"y": [1]}, {"x": [[1]], "y": [1]}, fill={"x": 0})[1] == [[], [1]]


def test_folders_globs_and_urls(client, tmp_path, monkeypatch):
    for number, name in enumerate(["a/1.parquet", "a/b.parquet/2.parquet", "a/license[3].parquet"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), tmp_path / name)
    for name in ("README.md", "_SUCCESS", ".1.parquet.crc"):
        (tmp_path / "a" / name).touch()

    def loaded(*places, **options):
        return rows_of(client.load("d", places, replace=True, **options))["x"]

    assert loaded(tmp_path / "a") == loaded((tmp_path / "a").as_uri()) == [0, 1, 2]
    assert loaded(f"file://{tmp_path}/a/l*.parquet") == [2]
    assert sorted(loaded(tmp_path / "**/*.parquet")) == loaded(tmp_path / "**/*") == [0, 1, 2]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run:1.pq").symlink_to("a/1.parquet")
    assert loaded("run:1.pq") == [0]
    (broken := tmp_path / "a/broken.parquet").symlink_to("absent")
    for place in ("a", "a/*.parquet"):
        with refused(OSError, "broken.parquet"):
            loaded(place)
    broken.unlink()
    assert loaded(tmp_path / "a/license[3].parquet", tmp_path / "**/[12].parquet") == [2, 0, 1]
    with refused(FileNotFoundError, "no file or folder matches"):
        loaded(tmp_path / "a", tmp_path / "*.npy")
    (tmp_path / "a/1.parquet").rename(tmp_path / "a/1.data")
    with refused(ValueError, "1.data' is not that of a known format; pass format="):
        loaded(tmp_path / "a")
    assert loaded(tmp_path / "a", format="parquet") == [0, 1, 2]
    (tmp_path / "a/1.data").rename(tmp_path / "a/1.json")
    with refused(ValueError, "several formats.*1.json"):
        loaded(tmp_path / "a")


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_file_is_named_or_read(client, tmp_path, seed):
    """It must not crash. Only some damage can be seen without checksums."""
    table, random = pa.table({"x": RAGGED * 9, "y": ["abc"] * 27}), np.random.default_rng(seed)
    path = tmp_path / f"a.{['arrow', 'parquet'][seed % 2]}"
    pq.write_table(table, path) if seed % 2 else save_ipc(path, table)
    data = bytearray(path.read_bytes())
    path.write_bytes(data[: random.integers(len(data) - 1)])
    with refused((ValueError, OSError), path.name):
        client.load("d", path)
    data[random.integers(len(data))] ^= 0x40
    path.write_bytes(data)
    try:
        client.load("d", path)
    except jagfeed.Error:
        assert client.datasets() == []


def test_replace_swaps_only_on_success(client, load):
    old = load(pa.array([1]), keep_open=True)
    old.push({"x": 2})
    with refused(ValueError, "'d' exists already; pass replace="):
        client.load("d", pa.table({"x": [3]}))
    with refused(ValueError, "null"):
        load(pa.array([*PADDING, None]))
    assert rows_of(old) == rows_of(client["d"]) == {"x": [1, 2]}
    new = load(pa.array([4]))
    assert rows_of(new) == rows_of(client["d"]) == {"x": [4]}
    with refused(KeyError, "another dataset now has its name"):
        len(old)
    assert not [thread for thread in threading.enumerate() if thread.name == "jagfeed-read"]


def test_data_that_cannot_be_read_twice(client):
    tables = iter([pa.table({"x": [1]}), pa.table({"x": [0.5]})])
    once = SimpleNamespace(with_format=lambda _: once, iter=lambda batch_size: tables)
    with refused(ValueError, "gave 2 rows and then 0"):
        client.load("d", once)
    assert client.datasets() == []


ENDLESS = """
import sys, jagfeed, pyarrow as pa

class Endless:
    def with_format(self, _):
        return self
    def iter(self, batch_size):
        while True:
            yield pa.table({"x": range(100_000)})

jagfeed.connect(sys.argv[1]).load("d", Endless(), replace=True)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_load_leaves_nothing(standalone, tmp_path, how):
    server = standalone("--draft-timeout", "600" if how == signal.SIGINT else "1")
    client = jagfeed.connect(server.address)
    client.load("d", pa.table({"x": [1]}))
    folder = tmp_path / "jagfeed-data"
    with python(ENDLESS, server.address, stderr=subprocess.DEVNULL) as loading:
        eventually(lambda: any(f.stat().st_size for f in folder.glob(".draft*/0.values")), 30)
        assert client.datasets() == ["d"]
        loading.send_signal(how)
    eventually(lambda: not [*folder.glob(".draft*")])
    assert rows_of(client["d"]) == {"x": [1]}


def test_memory_is_bounded(server, tmp_path):
    """One row group of 800 MB."""
    tokens = pa.FixedSizeListArray.from_arrays(np.zeros(2_500_000, np.int64), 1000)
    pq.write_table(pa.table({"x": pa.chunked_array([tokens] * 40)}), tmp_path / "a.parquet")
    code = """
import sys, jagfeed, pyarrow as pa
pa.set_cpu_count(2)
client = jagfeed.connect(sys.argv[1])
print(len(client.load("big", sys.argv[2], dtype={"x": "uint8"})), flush=True)
client.drop("big")
input()
"""
    with python(code, server.address, tmp_path / "a.parquet", stdin=subprocess.PIPE) as loading:
        assert int(loading.stdout.readline()) == 100_000
        assert process_status(loading.pid, "VmHWM") < 450_000
        loading.communicate("\n")
