"""What the Python tests share."""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import grpc
import numpy as np
import pytest

import jagfeed

ROOT = Path(__file__).resolve().parents[2]
SERVER = jagfeed._server._executable()
ANY_PORTS = {"JAGFEED_LISTEN": "127.0.0.1:0", "JAGFEED_METRICS_LISTEN": "127.0.0.1:0"}
DTYPES = ["bool", "float16", "bfloat16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def shared_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


@contextlib.contextmanager
def refused(builtin, match):
    """Expects an error that is both jagfeed's and the builtin."""
    with pytest.raises(builtin, match=match) as caught:
        yield
    assert isinstance(caught.value, jagfeed.Error)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def rows_of(view):
    """Each field's rows, as lists."""
    return {name: view[name][:].tolist() for name in view.schema}


def ids(batches):
    return [batch.row_ids.tolist() for batch in batches]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def stock_channel(address, *options):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), *options])


def join_pieces(stubs, pieces):
    """The column that a stock client received."""
    dtype = stubs.DType.Name(pieces[0].dtype).removeprefix("D_TYPE_").lower()
    values = np.frombuffer(b"".join(piece.data for piece in pieces), dtype)
    if -1 not in pieces[0].shape:
        return values.reshape(pieces[0].shape)
    return jagfeed.Ragged(values, np.cumsum([0, *(n for piece in pieces for n in piece.extents)]))


def stock_slice(stubs, stub, dataset, **subscript):
    request = stubs.SliceRequest(view={"dataset": dataset}, field="x", subscript=subscript)
    return join_pieces(stubs, [reply.piece for reply in stub.Slice(request)])


def fetch(place):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{place}") as reply:
        return reply.read().decode()


def scrape(server):
    lines = fetch(f"{server.metrics_address}/metrics").splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def plans_made(server):
    return scrape(server)["jagfeed_plan_duration_seconds_count"]


def is_healthy(server):
    check = [SERVER, "--check-health", "--listen", server.address]
    return subprocess.run(check, capture_output=True).returncode == 0


def is_busy(pid):
    def ticks():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    before = ticks()
    time.sleep(0.3)
    return ticks() - before > 1


def numbered(client, name, numbers, seal=True):
    """A dataset in which each row's fields follow from its number "y"."""
    dataset = client.create(name, {"x": jagfeed.Field("int32", (-1,)), "y": jagfeed.Field("int64")})
    add_numbered(dataset, numbers)
    if seal:
        dataset.seal()
    return dataset


def add_numbered(dataset, numbers):
    dataset.extend({"x": [[n] * (1 + n % 5) for n in numbers], "y": np.array(numbers, np.int64)})


def numbers_in(batches):
    """The numbers of a `numbered` dataset's rows, each checked against its other field."""
    numbers = []
    for batch in batches:
        for n, row, length in zip(batch["y"].tolist(), batch["x"], batch.lengths("x"), strict=True):
            assert row[:length].tolist() == [n] * (1 + n % 5)
            numbers.append(n)
    return numbers


def short_rows(client, name, rows):
    """A sealed dataset with many rows in little memory."""
    offsets = np.r_[0, np.random.default_rng(0).integers(1, 17, rows).cumsum()]
    dataset = client.create(name, {"x": jagfeed.Field("uint8", (-1,))})
    dataset.extend({"x": jagfeed.Ragged(np.ones(offsets[-1], np.uint8), offsets)})
    dataset.seal()
    return dataset


def process_status(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


class Standalone(subprocess.Popen):
    """The real executable. If it failed to start, `address` is None and `log` says why."""

    def __init__(self, folder, flags, env, under=()):
        super().__init__(
            [*under, SERVER, *flags],
            cwd=folder,
            env=os.environ | ANY_PORTS | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        if (ready := self.stdout.readline()).startswith("{"):
            vars(self).update(json.loads(ready))
        elif words := ready.replace(",", "").split():
            self.metrics_address, self.address = words[2], words[5]
        else:
            self.address, self.log = None, self.communicate()[1]

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)
