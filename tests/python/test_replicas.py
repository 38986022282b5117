"""Read-only servers, and clients that have several to choose from."""

import shutil
import signal

import numpy as np
import pytest
from support import eventually, ids, is_healthy, refused, rows_of, scrape, stock_channel

import jagfeed
from jagfeed import Field

ROWS = np.arange(2000 * 10_000, dtype=np.int32).reshape(2000, -1)


def write(client, rows, name="d"):
    with client.draft(name, {"x": Field("int32", (-1,))}, replace=True) as draft:
        draft.extend({"x": rows})
        draft.seal()


@pytest.fixture
def writer(standalone):
    return jagfeed.connect(standalone().address)


def connect(*servers, timeout=10):
    addresses = [server.address for server in servers]
    return jagfeed.connect(addresses, shared_memory=False, timeout=timeout)


def files_in(folder):
    return {path: path.stat()[:7] + path.stat()[8:] for path in folder.rglob("*")}


def test_a_read_only_server_writes_nothing(standalone, tmp_path):
    with jagfeed.serve(folder := tmp_path / "jagfeed-data") as server:
        write(jagfeed.connect(server.address), [[1]])
    for leftover in ("gone.jagfeed-tmp", ".draft-e.jagfeed"):
        (folder / leftover).mkdir()
    with (folder / "d.jagfeed/commits").open("ab") as commits:
        commits.write(b"torn")
    (folder / "d.jagfeed/0.values").chmod(0o660)
    before = files_in(folder)
    client = jagfeed.connect(standalone("--read-only").address)
    assert client.datasets() == ["d"]
    assert [batch["x"].tolist() for batch in client["d"].batches(1)] == [[[1]]]
    for change in (client["d"].seal, lambda: client.drop("d"), lambda: write(client, [])):
        with refused(PermissionError, "read-only"):
            change()
    assert files_in(folder) == before
    assert "absent" in standalone("--read-only", "--data-dir", "absent").log


def test_stock_clients_cannot_write_to_it(writer, standalone, stubs):
    write(writer, [[1]])
    with (
        stock_channel(standalone("--read-only").address) as channel,
        pytest.raises(Exception, match="this server is read-only"),
    ):
        stubs.Stub(channel).DropDataset(stubs.DropDatasetRequest(name="d"))


def test_it_follows_the_volume(writer, standalone):
    client = jagfeed.connect(standalone("--read-only").address)

    def now():
        try:
            return rows_of(client["d"])["x"]
        except jagfeed.Error as error:
            return str(error)

    ds = writer.create("d", {"x": Field("int32", (-1,))})
    ds.push({"x": [1]})
    eventually(lambda: "only once it is sealed" in now())
    ds.seal()
    eventually(lambda: now() == [[1]])
    old = client["d"]
    write(writer, [[2]])
    eventually(lambda: now() == [[2]])
    for use in (len, rows_of):
        with refused(KeyError, "other rows under that name"):
            use(old)
    writer.drop("d")
    eventually(lambda: client.datasets() == [])


def test_ranks_spread_over_replicas(writer, standalone):
    write(writer, ROWS[:60, :1])
    replicas = [standalone("--read-only") for _ in range(3)]
    for rank in range(6):
        list(connect(*replicas)["d"].batches(5, rank=rank, world_size=6))
    assert [scrape(replica)["jagfeed_sent_rows_total"] for replica in replicas] == [20] * 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_loader_moves_on_to_a_replica_with_the_same_rows(writer, standalone, how):
    """The others have no such dataset, other rows, and the same rows loaded apart."""
    write(writer, ROWS)
    replicas = [standalone("--read-only"), *(standalone("--in-memory") for _ in range(3))]
    options = {"batch_size": 4, "shuffle": True, "rank": 0, "world_size": 2}
    ds = connect(*replicas, timeout=4)["d"]
    write(connect(replicas[2]), ROWS[::-1])
    write(connect(replicas[3]), ROWS)
    epoch = iter(ds.batches(**options))
    batches = [next(epoch)]
    replicas[0].send_signal(how)
    batches += epoch
    assert ids(batches) == ids(writer["d"].batches(**options))
    assert all(np.array_equal(batch["x"], ROWS[batch.row_ids]) for batch in batches)
    sent = [scrape(replica)["jagfeed_sent_rows_total"] > 0 for replica in replicas[1:]]
    assert sent == [False, False, True]


def test_other_rows_are_never_a_way_out(writer, standalone):
    write(writer, ROWS)
    replicas = [standalone("--read-only"), standalone("--in-memory")]
    loader = connect(*replicas, timeout=1)["d"].batches(4)
    write(connect(replicas[1]), ROWS[::-1])
    replicas[0].kill()
    with refused(ConnectionError, "one replica said .*other rows under that name"):
        list(loader)


def test_a_copy_that_is_not_yet_sealed_is_passed_over(writer, standalone, tmp_path):
    ds = writer.create("d", {"x": Field("int8")})
    ds.extend({"x": [1, 2]})
    shutil.copytree(tmp_path / "jagfeed-data", tmp_path / "copy")
    ds.seal()
    client = connect(standalone("--read-only", "--data-dir", "copy"), standalone("--read-only"))
    assert ids(client["d"].batches(1, rank=0, world_size=2)) == [[0]]


def test_a_damaged_copy_is_passed_over(writer, standalone, tmp_path):
    write(writer, ROWS[:50])
    shutil.copytree(tmp_path / "jagfeed-data", tmp_path / "copy")
    with (tmp_path / "copy/d.jagfeed/0.values").open("r+b") as values:
        values.seek(ROWS[:30].nbytes)
        values.write(b"\xff\xff")
    client = connect(standalone("--read-only", "--data-dir", "copy"), standalone("--read-only"))
    for batch in client["d"].batches(5, rank=0, world_size=2):
        assert np.array_equal(batch["x"], ROWS[batch.row_ids])


def test_a_mistake_does_not_wait_for_a_lost_replica(writer, standalone):
    writer.create("open", {"x": Field("int8")})
    lost = standalone("--read-only")
    client = jagfeed.connect([writer.address, lost.address], timeout=None)
    lost.kill()
    with refused(KeyError, "does not exist"):
        client["absent"]
    with refused(ValueError, "sealed to be read from replicas"):
        client["open"]
    with refused(PermissionError, "connect to one server"):
        client.create("e", {"x": Field("int8")})


def test_check_health(standalone):
    server = standalone("--in-memory")
    assert is_healthy(server)
    server.send_signal(signal.SIGSTOP)
    assert not is_healthy(server)
    server.kill()
    server.wait()
    assert not is_healthy(server)
