"""Each format's own ways, and real files."""

import gzip
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ROOT, refused, rows_of, shared_file

import jagfeed
from jagfeed import Field

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def lines(client, tmp_path):
    def save_and_load(text, name="a.jsonl", **options):
        with pa.output_stream(tmp_path / name) as stream:
            stream.write(text.encode() if isinstance(text, str) else text)
        return client.load("d", tmp_path / name, replace=True, **options)

    return save_and_load


ROWS = [{"ids": [*range(n % 7)], "text": f"é{n}\u2028", "w": n / 4} for n in range(300)]
ROWS[150]["ids"] = [*range(5000)]  # Longer than a block.
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "joined files": "".join("\ufeff" + line + "\n" for line in CLEAN.split("\n")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" * 3000 + CLEAN.replace("\n", "\n \r\n\n"),
    "no final newline": CLEAN[:-1],
    "escaped and reordered": "\n".join(
        json.dumps(dict(reversed(row.items())) if n % 2 else row) for n, row in enumerate(ROWS)
    ),
}


@pytest.mark.parametrize(
    ("how", "suffix"),
    [(how, "jsonl") for how in SAVED]
    + [("crlf", f"json.{z}") for z in ("gz", "bz2", "zst", "lz4")],
)
def test_json_lines_as_people_save_it(lines, how, suffix):
    ds = lines(SAVED[how], f"a.{suffix}")
    assert [*ds.schema.items()] == [
        ("ids", Field("int64", (-1,))),
        ("text", Field("uint8", (-1,))),
        ("w", Field("float64")),
    ]
    assert rows_of(ds) == {
        "ids": [row["ids"] for row in ROWS],
        "text": [[*row["text"].encode()] for row in ROWS],
        "w": [row["w"] for row in ROWS],
    }


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    ("first", "last", "field"),
    [
        ([], [0.5], Field("float64", (-1,))),
        ([1], [0.5], Field("float64", (-1,))),
        ([], [[1, 2]], Field("int64", (-1, 2))),
        (1, 2**53 + 1, Field("int64")),
        ([2**53 + 1], [2**64 - 1], Field("uint64", (-1,))),
        (1e300, 2**60, Field("float64")),
        (1, float("-inf"), Field("float64")),
    ],
)
def test_json_types_settle_in_any_block(lines, first, last, field, repeats):
    values = [first] * repeats + [last] + [first] * repeats
    ds = lines("\n".join(json.dumps({"x": value}) for value in values))
    assert (ds.schema, rows_of(ds)) == ({"x": field}, {"x": values})


def test_json_text_that_looks_like_a_time_stays_text(lines):
    assert {bytes(row["x"]) for row in lines('{"x": "2020-01-01"}\n' * 300)} == {b"2020-01-01"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": [1, 2', "row 500 .line 502.: it is not one whole JSON object"),
        ("[1]", "row 500 .line 502.: each line must be a JSON object"),
        ('{"x": [1], "x": [2]}', "row 500 .line 502.: key 'x' appears twice"),
        ('{"x": [null]}', "column 'x': row 500 .line 502.: it is null"),
        ("{}", "column 'x': row 500 .line 502.: it is null or missing"),
        ('{"x": ["1"]}', "column 'x': row 500 .line 502.: no one type holds"),
        ('{"x": [true]}', "column 'x': row 500 .line 502.: no one type holds"),
        (f'{{"x": [{2**64}]}}', f"column 'x': row 500 .line 502.: no one type holds .{2**64}"),
        (f'{{"x": [0.5, {2**53 + 1}]}}', "column 'x': row 500 .line 502.: no one type holds"),
        ('{"x": [1e999]}', "row 500 .line 502.: 1e999 does not fit float64"),
        ('{"x": [1], "y": 2}', "column 'y': row .* pass fill={'y': 0}"),
        (b'{"x": "\xe9"}', "row 500 .line 502.: it is not UTF-8"),
    ],
)
def test_json_faults_are_placed(lines, line, message):
    line = line.encode() if isinstance(line, str) else line
    with refused(ValueError, f"a.jsonl': {message}"):
        lines(b"\n" + b'{"x": [1]}\n' * 500 + line + b'\n{"x": [1]}')


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "no rows and no columns"),
        (b"{}", "it has no columns"),
        (CLEAN.encode("utf-16"), "line 1.: it is not UTF-8"),
        (json.dumps(ROWS, indent=1), "line 1.: it is not one whole JSON object"),
    ],
)
def test_files_that_are_not_json_lines(lines, saved, message):
    with refused(ValueError, message):
        lines(saved)


def test_json_columns_that_are_not_chosen_may_hold_anything(lines):
    rows = [{"x": n, "junk": [n, "a", {}][n % 3], "meta": {"y": -n}} for n in range(300)]
    text = "\n".join(map(json.dumps, rows))
    assert rows_of(lines(text, columns="x")) == {"x": [*range(300)]}
    assert rows_of(lines(text, columns="meta.y")) == {"meta.y": [*range(0, -300, -1)]}


def test_a_compressed_file_that_is_cut_short(client, tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(CLEAN.encode())[:-20])
    with refused(OSError, "a.jsonl.gz.*Truncated"):
        client.load("d", tmp_path / "a.jsonl.gz")


BLOCK = np.arange(3000).reshape(500, 3, 2)


@pytest.mark.parametrize(
    "array", [BLOCK, BLOCK.astype(">f4"), np.asfortranarray(BLOCK), BLOCK[:, 0, 0] > 9, BLOCK[:0]]
)
def test_numpy(client, tmp_path, array):
    field = Field(array.dtype.name, array.shape[1:])
    np.save(tmp_path / "a.npy", array)
    ds = client.load("npy", tmp_path / "a.npy")
    assert (ds.schema, rows_of(ds)) == ({"values": field}, {"values": array.tolist()})
    np.savez_compressed(tmp_path / "a.npz", x=array, y=array[::-1])
    ds = client.load("npz", tmp_path / "a.npz")
    assert rows_of(ds) == {"x": array.tolist(), "y": array[::-1].tolist()}


def test_numpy_records_and_text(client, tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, "é", b"\0a")], "i2, U2, S3"))
    assert rows_of(client.load("d", tmp_path / "a.npy")) == {
        "f0": [1],
        "f1": [[195, 169]],
        "f2": [[0, 97]],
    }


def test_numpy_faults(client, tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=[1, 2], y=[1], z=np.array([[1], []], object), c=[1j, 2j])
    for columns, message in [
        (["x", "y"], "differ in their counts of rows: {'x': 2, 'y': 1}; pass columns="),
        (None, "column 'z': it holds pickled objects"),
        ("c", "column 'c': row 0: jagfeed has no type for complex128"),
    ]:
        with refused(ValueError, message):
            client.load("d", path, columns=columns)
    assert rows_of(client.load("x", path, columns="x")) == {"x": [1, 2]}
    np.save(path := tmp_path / "a.npy", BLOCK)
    for data, message in [(path.read_bytes() * 2, "more data"), (path.read_bytes()[:-1], "short")]:
        path.write_bytes(data)
        with refused(ValueError, message):
            client.load("d", path)


def save_megatron(prefix, documents, code, dtype, modes=b""):
    sequences = [np.array(sequence, dtype) for document in documents for sequence in document]
    lengths = np.int32([len(sequence) for sequence in sequences])
    offsets = (np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize
    firsts = np.cumsum([0, *map(len, documents)])
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(sequences), len(firsts))
    prefix.with_suffix(".idx").write_bytes(b"".join([header, lengths, offsets, firsts, modes]))
    prefix.with_suffix(".bin").write_bytes(b"".join(sequences))


@pytest.mark.parametrize(("code", "dtype"), [(8, "uint16"), (4, "int32"), (7, "float32")])
def test_megatron(client, tmp_path, code, dtype):
    documents = [[[1, 2], [3]], [], [[]], [[4] * 2000]] + [[[n]] for n in range(600)]
    save_megatron(tmp_path / "text", documents, code, dtype)
    expected = {"tokens": [[token for part in parts for token in part] for parts in documents]}
    for name in ("text", "text.bin", "text.idx", "text.*", "."):
        ds = client.load("d", tmp_path / name, replace=True)
        assert (ds.schema, rows_of(ds)) == ({"tokens": Field(dtype, (-1,))}, expected)


def test_megatron_modes_and_faults(client, tmp_path):
    save_megatron(prefix := tmp_path / "a", [[[1], [2]], [[3]]], 1, "uint8", b"\0\1\0")
    assert rows_of(client.load("a", prefix)) == {"tokens": [[1, 2], [3]], "modes": [[0, 1], [0]]}
    index = (tmp_path / "a.idx").read_bytes()
    for name, data, message in [
        ("a.bin", b"12", "it has 2 bytes, and its .idx calls for another size"),
        ("a.bin", b"1234", "it has 4 bytes"),
        ("a.idx", index[:-5], "damaged or cut short"),
        ("a.idx", index[:34] + b"\2" + index[35:], "damaged or cut short"),
        ("a.idx", b"TNTIDX", "not a Megatron index"),
    ]:
        (tmp_path / name).write_bytes(data)
        with refused(ValueError, message):
            client.load("d", prefix)
    (tmp_path / "a.idx").unlink()
    with refused(ValueError, "a.idx' is missing"):
        client.load("d", tmp_path / "a.bin")


def test_hugging_face(client, tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(
        ids=datasets.List(datasets.Value("int32")),
        label=datasets.ClassLabel(names=["no", "yes"]),
        frames=datasets.Array2D((None, 2), "float32"),
    )
    rows = [{"ids": [n] * (n % 3), "label": n % 2, "frames": [[n, 0]]} for n in range(2500)]
    source = datasets.Dataset.from_list(rows, features).shuffle(seed=1).select(range(2200))
    source.save_to_disk(tmp_path / "saved", num_shards=3)
    for given in (source, source.with_format("numpy"), tmp_path / "saved"):
        ds = client.load("d", given, replace=True)
        assert rows_of(ds) == source.to_dict()
        assert ds.schema["frames"] == Field("float32", (-1, 2))
    streamed = source.to_iterable_dataset().map(lambda row: {"ids": [7]})
    assert rows_of(client.load("s", streamed, columns="ids")) == {"ids": [[7]] * 2200}
    (splits := datasets.DatasetDict(train=source)).save_to_disk(tmp_path / "splits")
    for given in (splits, tmp_path / "splits"):
        with refused(ValueError, "several splits; load one of .*train"):
            client.load("e", given)
    with refused(ValueError, "would not run the dataset's transform"):
        client.load("e", source.with_transform(dict))


def as_stored(value):
    if isinstance(value, list):
        return [*map(as_stored, value)]
    if isinstance(value, str | bytes):
        return [*(value.encode() if isinstance(value, str) else value)]
    return "nan" if value != value else value


def is_dense(value):
    """Whether it is a number, or a rectangle of them."""
    try:
        return np.array(value).dtype.kind in "biufU"
    except ValueError:
        return False


REAL = sorted(
    str(path.relative_to(ROOT.parent / "shared/data"))
    for suffix in ("parquet", "arrow_file", "stream")
    for path in ROOT.parent.glob(f"shared/data/formats/**/*.{suffix}")
)


@pytest.mark.parametrize("name", REAL or ["formats"])
def test_real_files_load_right_or_name_the_row(client, name):
    path = shared_file(name)
    opener = {".parquet": pq.ParquetFile, ".stream": pa.ipc.open_stream}.get(path.suffix)
    reader = (opener or pa.ipc.open_file)(path)
    table = reader.read() if opener is pq.ParquetFile else reader.read_all()
    for column in table.schema:
        rows = as_stored(table[column.name].to_pylist())
        bad = [row for row, value in enumerate(rows) if not is_dense(value)]
        if any(word in str(column.type) for word in ("struct", "map")):
            bad = range(len(rows))
        if not bad:
            ds = client.load("d", path, columns=column.name, replace=True)
            assert as_stored(rows_of(ds)[column.name]) == rows
            continue
        place = f"{path.name}': column '{column.name}': row ({'|'.join(map(str, bad))}): .*; pass "
        with refused(ValueError, place):
            client.load("e", path, columns=column.name)


@pytest.mark.parametrize("path", sorted(ROOT.parent.glob("shared/data/formats/**/*.json.gz")))
def test_real_json_that_is_not_in_lines(client, path):
    with pytest.raises(jagfeed.Error, match=f"{path.name}': .*row 0"):
        client.load("d", path)
