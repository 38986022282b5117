"""Files that changed while the server was stopped."""

import shutil

import numpy as np
import pytest
from support import assert_same, refused

import jagfeed
from jagfeed import Field, col, length

SCHEMA = {"x": Field("int16", (-1,)), "image": Field("uint8", (-1, -1)), "n": Field("int8")}
COLUMNS = {
    "x": [[1, 2], [], [3, 4, 5]],
    "image": [[[1, 2]], [[3], [4]], [[5]]],
    "n": [7, 8, 9],
}
FILES = [
    "manifest",
    "commits",
    "checksums",
    "0.values",
    "0.index",
    "1.values",
    "1.index",
    "2.values",
]
READS = [
    lambda ds: [{key: value.tolist() for key, value in row.items()} for row in ds],
    lambda ds: ds.batch([2, 1, 0])["image"].tolist(),
    lambda ds: ds["x"][:, ::-1].tolist(),
    lambda ds: ds["image"].shapes().tolist(),
    lambda ds: ds.filter((length("x") > 1) & (col("n") < 9)).row_ids().tolist(),
    lambda ds: ds.batches(1).state_dict()["fingerprint"],
]


def outcome(read, client, name):
    try:
        return read(client[name])
    except jagfeed.errors.DataLossError as error:
        assert name in str(error)  # noqa: PT017 - either outcome may be right
        return None
    except jagfeed.errors.FailedPreconditionError as error:
        assert "format version" in str(error)  # noqa: PT017
        return None


@pytest.mark.parametrize("file", FILES)
def test_damage_to_any_byte_is_never_served(tmp_path, file):
    def fill(client, name):
        client.create(name, SCHEMA).extend(COLUMNS)
        return tmp_path / f"{name}.jagfeed" / file

    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        whole = fill(client, "whole")
        expected = [read(client["whole"]) for read in READS]
        paths = [fill(client, f"byte{at}") for at in range(whole.stat().st_size)]
    rng = np.random.default_rng(0)
    for at, path in enumerate(paths):
        content = bytearray(path.read_bytes())
        content[at] ^= 1 << rng.integers(8)
        path.write_bytes(content)

    with jagfeed.serve(tmp_path) as server:
        for shared_memory in (True, False):
            client = jagfeed.connect(server.address, shared_memory=shared_memory)
            assert [read(client["whole"]) for read in READS] == expected
            for at in range(len(paths)):
                results = [outcome(read, client, f"byte{at}") for read in READS]
                assert all(
                    got in (None, right) for got, right in zip(results, expected, strict=True)
                )
                # The count in the commit log's header can be done without.
                assert results[0] is None or (file == "commits" and at < 48)


def test_other_rows_are_served_and_later_pushes_are_guarded_too(tmp_path):
    def flip(at):
        with (tmp_path / "d.jagfeed" / "0.values").open("r+b") as values:
            values.seek(at)
            values.write(b"\xff")

    with jagfeed.serve(tmp_path) as server:
        jagfeed.connect(server.address).create("d", SCHEMA).extend(COLUMNS)
    flip(0)
    with jagfeed.serve(tmp_path) as server:
        dataset = jagfeed.connect(server.address)["d"]
        dataset.extend(COLUMNS)
        assert_same(dataset[2]["x"], np.int16([3, 4, 5]))
    flip(14)
    with jagfeed.serve(tmp_path) as server:
        dataset = jagfeed.connect(server.address)["d"]
        assert dataset[1:5]["n"][:].tolist() == [8, 9, 7, 8]
        for row in (0, 5):
            with refused(OSError, f"dataset 'd': .*stored row {row} is damaged"):
                dataset[row]


def test_a_copy_made_during_pushes_opens_whole(tmp_path):
    live, copy = tmp_path / "live" / "d.jagfeed", tmp_path / "copy" / "d.jagfeed"
    copy.mkdir(parents=True)
    with jagfeed.serve(live.parent) as server:
        dataset = jagfeed.connect(server.address).create("d", SCHEMA)
        for file in sorted(live.iterdir(), key=lambda path: path.name != "commits"):
            dataset.extend(COLUMNS)
            shutil.copy(file, copy)
    with jagfeed.serve(copy.parent) as server:
        assert jagfeed.connect(server.address)["d"]["x"][:].tolist() == COLUMNS["x"]
