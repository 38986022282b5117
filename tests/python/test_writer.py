"""Single rows, pushed in bulk."""

import contextlib
import threading

import model
import numpy as np
import pytest
from support import assert_same, python, refused

import jagfeed
from jagfeed import Field

SCHEMA = {"x": Field("uint8", (-1,)), "n": Field("int64")}


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_those_that_were_written(client, seed):
    rng = np.random.default_rng(seed)
    schema = model.random_schema(rng)
    dataset = client.create("d", schema)
    rows = [{key: model.random_row(rng, f) for key, f in schema.items()} for _ in range(30)]
    with dataset.writer() as writer:
        for count, row in enumerate(rows, start=1):
            writer.push(row)
            if rng.random() < 0.2:
                writer.flush()
                assert len(dataset) == count
    for stored, row in zip(dataset, rows, strict=True):
        for key in schema:
            assert_same(stored[key], row[key])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": [1, 300], "n": 0}, "dataset 'd': field 'x': value 300 does not fit uint8"),
        ({"x": [1, 2], "n": 0.5}, "field 'n': value 0.5 does not fit"),
        ({"x": [1, 2], "n": [1]}, "field 'n': shape"),
        ({"x": [1, 2]}, "field 'n': it is missing"),
        ({"x": [1], "n": 0, "y": 0}, "no field 'y'"),
    ],
)
def test_a_bad_row_is_refused_alone(client, row, message):
    dataset = client.create("d", SCHEMA)
    with dataset.writer() as writer:
        for n in range(2):
            writer.push({"x": [n], "n": n})
            with refused(ValueError, message):
                writer.push(row)
    assert [(row["x"].tolist(), row["n"]) for row in dataset] == [([0], 0), ([1], 1)]


def test_it_holds_little_and_copies_what_it_is_given(client):
    dataset = client.create("d", SCHEMA)
    reused = np.zeros(2**20, "uint8")
    with dataset.writer() as writer:
        for n in range(20):
            reused[:] = n
            writer.push({"x": reused, "n": n})
            assert len(dataset) > n - 5
    assert dataset["x"][:, 0].tolist() == list(range(20))


def test_a_failed_flush_loses_nothing(standalone):
    server = standalone()
    dataset = jagfeed.connect(server.address, timeout=0.2).create("d", SCHEMA)
    writer = dataset.writer()
    writer.push({"x": [1], "n": 1})
    server.kill()
    server.wait()
    with refused(ConnectionError, "no jagfeed server"):
        writer.flush()
    standalone("--listen", server.address)
    for _ in range(20):  # Until it has reconnected.
        with contextlib.suppress(ConnectionError):
            writer.flush()
    assert dataset["n"][:].tolist() == [1]


def test_threads_share_one(client):
    dataset = client.create("d", SCHEMA)

    def write(first):
        for n in range(first, 400, 4):
            writer.push({"x": bytes(100_000), "n": n})

    with dataset.writer() as writer:
        threads = [threading.Thread(target=write, args=(first,)) for first in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert sorted(dataset["n"][:]) == list(range(400))


def test_one_that_is_forgotten_flushes_before_its_server_stops(tmp_path):
    code = """
import sys, jagfeed
dataset = jagfeed.connect(jagfeed.serve(sys.argv[1]).address).create("d", {"n": jagfeed.Field("int8")})
dataset.writer().push({"n": 1})
kept = dataset.writer()
kept.push({"n": 2})
"""
    with python(code, tmp_path) as program:
        assert program.wait() == 0
    with jagfeed.serve(tmp_path) as server:
        assert jagfeed.connect(server.address)["d"]["n"][:].tolist() == [1, 2]


def test_a_row_past_the_limit_is_refused_alone(client):
    dataset = client.create("d", {"x": Field("uint8", (-1, -1))})
    with dataset.writer() as writer:
        writer.push({"x": [[1]]})
        with refused(ValueError, "above the limit"):
            writer.push({"x": np.empty((0, 2**40), "uint8")})
    assert len(dataset) == 1


def test_forks_signals_and_other_writers_failures_lose_no_rows(tmp_path):
    code = """
import os, signal, sys, jagfeed
client = jagfeed.connect(jagfeed.serve(sys.argv[1]).address)
writers = [client.create(name, {"n": jagfeed.Field("int64")}).writer() for name in "abcde"]
if os.fork() == 0:
    try:
        writers[0].push({"n": 0})
    except jagfeed.Error:
        os._exit(7)
    os._exit(0)
print(os.waitstatus_to_exitcode(os.wait()[1]))
signal.signal(signal.SIGALRM, lambda *_: writers[0].flush())
signal.setitimer(signal.ITIMER_REAL, 0.01)
for n in range(100_000):
    writers[0].push({"n": n})
for writer in writers[1:]:
    writer.push({"n": 1})
client["c"].seal()
"""
    with python(code, tmp_path, stderr=-1) as program:
        printed, errors = program.communicate(timeout=30)
    assert printed == "7\n"
    assert "it is sealed" in errors
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        assert [len(client[name]) for name in "abcde"] == [100_000, 1, 0, 1, 1]
