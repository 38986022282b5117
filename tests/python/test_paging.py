"""A dataset that is larger than the server's memory."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
from support import ANY_PORTS, ROOT, SERVER, assert_same

import jagfeed
from jagfeed import Field

sys.path.append(str(ROOT / "bench"))
import paging

ROWS, LENGTH = 12_000, 4096  # 197 MB.


@pytest.fixture
def dataset(tmp_path):
    with jagfeed.serve(tmp_path) as server:
        fields = {"x": Field("int32", -1), "id": Field("int64")}
        ds = jagfeed.connect(server.address).create("big", fields)
        ids = np.arange(ROWS, dtype=np.int32)
        ds.extend({"x": np.repeat(ids[:, None], LENGTH, axis=1), "id": ids})
        ds.seal()
    paging.evict(tmp_path)
    with contextlib.ExitStack() as stack:
        try:
            inside = stack.enter_context(paging.limited(160 << 20))
        except OSError as error:
            pytest.skip(f"needs a memory cgroup of its own: {error}")
        command = [*inside, SERVER, "--read-only", "--data-dir", tmp_path]
        server = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, env=ANY_PORTS)
        )
        stack.callback(server.kill)
        yield jagfeed.connect(server.stdout.readline().split()[-1].decode(), timeout=5)["big"]


def test_every_kind_of_read_is_right(dataset):
    loader = dataset.batches(32, shuffle=True)
    assert loader.transport == "grpc"
    seen = []
    for batch in loader:
        assert (batch["x"] == batch.row_ids[:, None]).all()
        seen += batch["id"].tolist()
    assert sorted(seen) == [*range(ROWS)]

    assert dataset["x"][::-500, -1:].tolist() == [[n] for n in range(ROWS - 1, 0, -500)]
    chunks = jagfeed.concat([dataset, dataset]).chunk(LENGTH // 2)
    assert_same(chunks.batch([3, 2 * ROWS + 9])["x"][:, 0], np.int32([1, 4]))
    assert dataset[:10].batches(2).transport == "shared_memory"
