"""Trainers on the server's host, which read its memory."""

import contextlib
import mmap
import os
import socket
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, eventually, process_status, python, refused, scrape, stock_channel

import jagfeed

ROWS = np.arange(2**24, dtype="int32").reshape(2**10, -1)  # 64 MiB.
KEPT = pytest.mark.parametrize("flags", [["--in-memory"], []])


def fill(server, rows=ROWS, **options):
    client = jagfeed.connect(server.address, **options)
    dataset = client.create("d", {"x": jagfeed.Field("int32", (-1,))})
    dataset.extend({"x": rows})
    return dataset


def read(batches):
    return np.concatenate([batch["x"] for batch in batches])


def shared_files(pid="self"):
    return [
        line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "0.values" in line
    ]


@KEPT
def test_values_do_not_cross_the_connection(standalone, flags):
    before = os.listdir("/dev/shm")
    server = standalone(*flags)
    loader = fill(server).batches(16)
    assert loader.transport == "shared_memory"
    assert_same(read(loader), ROWS)
    assert scrape(server)["jagfeed_sent_bytes_total"] < ROWS.nbytes / 100
    assert os.listdir("/dev/shm") == before


def test_it_can_be_declined(standalone):
    assert fill(standalone(), [[1]], shared_memory=False).batches(1).transport == "grpc"


def test_a_socket_out_of_reach_means_grpc_until_the_next_server(standalone, tmp_path):
    server = standalone("--share-socket", "memory")
    (tmp_path / "memory").unlink()
    loader = fill(server).batches(16)
    for _ in range(2):
        assert_same(read(loader), ROWS)
        assert loader.transport == "grpc"
        assert "cannot connect to" in loader.transport_obstacle
    assert not [name for name in scrape(server) if "ShareMemory" in name]

    for _ in range(2):  # The second finds the socket of the first.
        server.kill()
        server.wait()
        server = standalone("--listen", server.address, "--share-socket", "memory")
        assert_same(read(loader), ROWS)
        assert loader.transport == "shared_memory"
    assert "another server holds" in standalone("--in-memory", "--share-socket", "memory").log


@KEPT
def test_each_epoch_sees_new_rows(standalone, flags):
    dataset = fill(standalone(*flags), ROWS[:1])
    loader = dataset.batches(16)
    for end in (2, 300, len(ROWS)):
        assert_same(read(loader), ROWS[: len(dataset)])
        dataset.extend({"x": ROWS[len(dataset) : end]})
    assert_same(read(loader), ROWS)
    assert loader.transport == "shared_memory"


@KEPT
def test_a_drop_and_the_servers_death_take_no_memory_away(standalone, flags):
    server = standalone(*flags)
    running = iter(fill(server, timeout=0.1).batches(16))
    first = next(running)
    jagfeed.connect(server.address).drop("d")
    eventually(lambda: scrape(server)["jagfeed_open_streams"] == 0)
    server.kill()
    server.wait()
    assert_same(read([first, *(next(running) for _ in range(63))]), ROWS)


def test_memory_is_mapped_once_and_only_while_a_loader_lives(standalone):
    before = shared_files()
    dataset = fill(standalone("--in-memory"))
    loaders = [dataset.batches(16), dataset.shuffle().batches(8)]
    batches = [list(loader) for loader in loaders * 2]
    assert len(set(shared_files()) - set(before)) == 1
    del loaders
    assert set(shared_files()) <= set(before)
    assert_same(read(batches[0]), ROWS)


def test_eight_trainers_share_one_copy(standalone):
    code = """
import sys, jagfeed
loader = jagfeed.connect(sys.argv[1])["d"].batches(4)
print(sum(len(batch["x"]) for batch in loader), flush=True)
sys.stdin.read()
"""
    server = standalone("--in-memory")
    fill(server, np.tile(ROWS, (2, 1)))
    with contextlib.ExitStack() as stack:
        trainers = [stack.enter_context(python(code, server.address, stdin=-1)) for _ in range(8)]
        for trainer in trainers:
            assert trainer.stdout.readline() == "2048\n"
            assert process_status(trainer.pid, "RssShmem") >= 128 << 10
            assert process_status(trainer.pid, "RssAnon") < 64 << 10
        assert len({shared_files(trainer.pid)[0].split()[4] for trainer in trainers}) == 1


@pytest.fixture
def redeem(stubs, standalone, flags, tmp_path):
    """A function that gives a new ticket, and one that trades it for descriptors."""
    server = standalone("--share-socket", "memory", *flags)
    fill(server, [[7]])

    def trade(ticket):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect(str(tmp_path / "memory"))
            connection.send(ticket.encode())
            return socket.recv_fds(connection, 64, 1)[1]

    with stock_channel(server.address) as channel:
        stub = stubs.Stub(channel)
        asked = stubs.StreamRowsRequest(batch={"view": {"dataset": "d"}, "rows": [0]}, sharing={})
        (data,) = (reply.data for reply in stub.StreamRows(iter([asked])))
        header = stubs.RowsHeader.FromString(data[8 : 8 + int.from_bytes(data[:8], "little")])
        request = stubs.ShareMemoryRequest(region=header.codings[0].regions[0])
        yield lambda: stub.ShareMemory(request).ticket, trade


@KEPT
def test_a_ticket_is_needed_and_is_good_once(redeem):
    issue, trade = redeem
    ticket = issue()
    assert trade("0" * 32) == []
    (descriptor,) = trade(ticket)
    assert os.read(descriptor, 8) == np.int32(7).tobytes()
    os.close(descriptor)
    assert trade(ticket) == []


@KEPT
def test_a_descriptor_cannot_alter_the_data(redeem):
    issue, trade = redeem
    (descriptor,) = trade(issue())
    with pytest.raises(PermissionError):
        mmap.mmap(descriptor, 4)
    with pytest.raises(OSError, match="Bad file"):
        os.pwrite(descriptor, b"x", 0)
    with pytest.raises(OSError, match="Invalid argument"):
        os.ftruncate(descriptor, 0)
    if os.geteuid() != 0:
        pytest.skip("becoming another user needs root")
    code = f"""
import os
os.setgid(65534), os.setuid(65534)
path = "/proc/self/fd/{descriptor}"
for attempt in (lambda: os.open(path, os.O_RDWR), lambda: os.fchmod({descriptor}, 0o666)):
    try:
        attempt()
    except PermissionError:
        print("refused")
"""
    with python(code, pass_fds=[descriptor]) as other_user:
        assert other_user.stdout.read().split() == ["refused"] * 2
    os.close(descriptor)


@pytest.mark.parametrize("layout", ["padded", "ragged", "packed"])
def test_large_batches_and_slices_are_those_of_grpc(standalone, layout):
    server = standalone("--in-memory")
    lengths = np.random.default_rng(0).integers(3000, size=4000)
    fill(server, jagfeed.Ragged(ROWS.ravel()[: lengths.sum()], np.cumsum([0, *lengths])))
    x = jagfeed.col("x")
    options = {"layout": layout, "pad": -1} | ({"pack_length": 4096} if layout == "packed" else {})
    results, sent = [], []
    for shared_memory in (True, False):
        dataset = jagfeed.connect(server.address, shared_memory=shared_memory)["d"]
        view = dataset.shuffle().transform(x=x[::-1].append(2).cast("int64"), y=x.prepend(1), n=7)
        batch = view.batch(range(len(view)), **options)
        results.append([*batch.values(), dataset["x"][:, 1:].values])
        sent.append(scrape(server)["jagfeed_sent_bytes_total"])
        with refused(ValueError, r"row \d+: value 65536 does not fit uint16"):
            dataset.transform(x=x.cast("uint16"))["x"][:]
    for shared, received in zip(*results, strict=True):
        assert_same(shared, received)
    assert sent[0] < sent[1] / 20
