"""Crashes, broken connections, full disks and vanishing clients, against real processes."""

import contextlib
import itertools
import os
import select
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    Standalone,
    assert_same,
    eventually,
    ids,
    process_status,
    python,
    refused,
    scrape,
)

import jagfeed
from jagfeed import Field, Ragged, col
from jagfeed.errors import ResourceExhaustedError

SCHEMA = {"x": Field("int32", (-1,))}
TRANSPORTS = pytest.mark.parametrize("transport", ["grpc", "shared_memory"])


def connect(server, transport="grpc", **options):
    return jagfeed.connect(server.address, shared_memory=transport != "grpc", **options)


def fill(client, rows, name="d"):
    dataset = client.create(name, SCHEMA)
    dataset.extend({"x": rows})
    return dataset


def many_rows(transport):
    """Far more than can be in flight. Sharing sends no values, so it takes more rows."""
    if transport == "grpc":
        return np.arange(2**24, dtype="int32").reshape(2**12, -1)
    return np.arange(2**22, dtype="int32").reshape(-1, 1)


def restart(standalone, server):
    server.kill()
    server.wait()
    return standalone("--listen", server.address)


def numbered_push(number):
    """The rows of a push follow from its number. A few pushes take several messages."""
    rng = np.random.default_rng(number)
    lengths = rng.integers(0, 50, rng.integers(1, 9))
    if rng.random() < 0.03:
        lengths[-1] = 300_000
    offsets = np.cumsum([0, *lengths])
    values = rng.integers(0, 2**31, offsets[-1], "int32")
    return {"x": Ragged(values, offsets), "push": np.full(len(lengths), number)}


def stored_pushes(dataset):
    """Where each push lies, having checked that it is there once, and whole."""
    numbers, rows = dataset["push"][:], dataset["x"][:]
    found, start = {}, 0
    while start < len(numbers):
        number = int(numbers[start])
        assert number not in found
        pushed = numbered_push(number)
        end = start + len(pushed["push"])
        assert_same(numbers[start:end], pushed["push"])
        assert_same(rows.offsets[start : end + 1] - rows.offsets[start], pushed["x"].offsets)
        assert_same(rows.values[rows.offsets[start] : rows.offsets[end]], pushed["x"].values)
        found[number], start = range(start, end), end
    return found


def push_through_kills(folder, seed, kills):
    folder.mkdir()
    rng = np.random.default_rng(seed)
    flags = ["--listen", "unix:" + str(folder / "socket"), "--metrics-listen", ""]
    numbers, acknowledged, unanswered = itertools.count(), {}, []
    progress, done = threading.Semaphore(0), threading.Event()

    def write(dataset, retries):
        while not done.is_set():
            number = next(numbers)
            try:
                acknowledged[number] = dataset.extend(numbered_push(number))
                progress.release()
            except ConnectionError:
                if retries:
                    raise
                unanswered.append(number)
                time.sleep(0.01)

    with ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as stack:
        server = stack.enter_context(Standalone(folder, flags, {}))
        dataset = connect(server, timeout=30).create("d", SCHEMA | {"push": Field("int64")})
        writers = [pool.submit(write, dataset, retries=True) for _ in range(3)]
        writers.append(pool.submit(write, connect(server, timeout=0)["d"], retries=False))
        stack.callback(done.set)
        for _ in range(kills):
            while progress.acquire(blocking=False):
                pass
            for _ in range(rng.integers(1, 10)):
                assert progress.acquire(timeout=30), [w.result() for w in writers if w.done()]
            time.sleep(rng.uniform(0, 0.003))
            server.kill()
            server.communicate()
            server = stack.enter_context(Standalone(folder, flags, {}))
            assert server.address, server.log
        done.set()
        for writer in writers:
            writer.result()
        stored = stored_pushes(dataset)
    assert unanswered
    assert {n: rows for n, rows in stored.items() if n not in unanswered} == acknowledged


def test_200_kills_during_pushes_lose_and_repeat_nothing(tmp_path):
    # Several servers at once, because clients spend most of the time waiting to reconnect.
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(push_through_kills, tmp_path / str(n), n, kills=50) for n in range(4)]
    for run in runs:
        run.result()


class Proxy(contextlib.AbstractContextManager):
    """Forwards TCP to a server. A fault hits the connections of the moment, and no later one."""

    def __init__(self, server):
        host, port = server.address.rsplit(":", 1)
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._pumps, self._closing = [], False
        self._acceptor = threading.Thread(target=self._accept)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        # Once a client has sent these bytes, it hears no more on that connection.
        self.last_words = None
        self._acceptor.start()

    def __exit__(self, *details):
        self._closing = True
        self._acceptor.join()
        self.cut()
        for pump in self._pumps:
            pump.join()
        for end in [self._listener, *(end for link in self.links for end in link.ends)]:
            end.close()

    def cut(self):
        for link in list(self.links):
            self._hang_up(link)

    def black_hole(self):
        for link in list(self.links):
            link.requests = link.replies = False

    def _accept(self):
        while not self._closing:
            if not select.select([self._listener], [], [], 0.05)[0]:
                continue
            near = self._listener.accept()[0]
            try:
                far = socket.create_connection(self._target)
            except ConnectionError:
                near.close()
                continue
            link = SimpleNamespace(ends=(near, far), requests=True, replies=True)
            self.links.append(link)
            for way in ((near, far, "requests"), (far, near, "replies")):
                way[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._pumps.append(threading.Thread(target=self._pump, args=(link, *way)))
                self._pumps[-1].start()

    def _pump(self, link, source, sink, way):
        before = b""
        with contextlib.suppress(OSError):
            while data := source.recv(2**18):
                if way == "requests" and self.last_words and self.last_words in before + data:
                    self.last_words, link.replies = None, False
                if getattr(link, way):
                    sink.sendall(data)
                before = data[-16:]
        if getattr(link, way):
            self._hang_up(link)

    @staticmethod
    def _hang_up(link):
        for end in link.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("then", ["cut", "restart"])
@pytest.mark.parametrize("values", [2, 2**20])
def test_push_whose_reply_is_lost_adds_its_rows_once(standalone, values, then):
    server = standalone()
    direct = fill(connect(server), [[1]])
    rows = np.zeros((3, values), "int32")
    rows[-1, -2:] = np.frombuffer(b"the end.", "int32")
    with ThreadPoolExecutor(1) as pool, Proxy(server) as proxy:
        dataset = connect(proxy, timeout=20)["d"]
        proxy.last_words = b"the end."
        push = pool.submit(dataset.extend, {"x": rows})
        direct.wait(4, timeout=10)
        assert direct.push({"x": [2]}) == 4
        assert not push.done()
        if then == "restart":
            restart(standalone, server)
        proxy.cut()
        assert push.result() == range(1, 4)
    assert len(direct) == 5
    assert_same(direct.batch([1, 2, 3])["x"], rows)


@TRANSPORTS
@pytest.mark.parametrize(("fault", "steps"), [("cut", (1, 40, 80)), ("black_hole", (10,))])
def test_epoch_goes_on_over_a_new_connection(standalone, transport, fault, steps):
    server = standalone("--in-memory")
    rows = many_rows(transport)
    options = {"batch_size": len(rows) // 128, "shuffle": True}
    unbroken = fill(connect(server, transport), rows).batches(**options)
    with Proxy(server) as proxy:
        loader = connect(proxy, transport, timeout=4)["d"].batches(**options)
        for step, (batch, expected) in enumerate(zip(loader, unbroken, strict=True)):
            assert_same(batch.row_ids, expected.row_ids)
            assert_same(batch["x"], rows[batch.row_ids])
            if step in steps:
                getattr(proxy, fault)()
        assert loader.transport == transport
        assert len(proxy.links) > 1


def test_push_goes_on_after_its_connection_falls_silent_halfway(standalone):
    server = standalone("--push-timeout", "1")
    direct = connect(server).create("d", SCHEMA)
    rows = many_rows("grpc")
    rows[len(rows) // 4, :2] = np.frombuffer(b"halfway.", "int32")
    with Proxy(server) as proxy:
        dataset = connect(proxy, timeout=4)["d"]
        proxy.last_words = b"halfway."
        assert dataset.extend({"x": rows}) == range(len(rows))
        assert len(proxy.links) > 1
    assert_same(direct["x"][:].values, rows.ravel())


@TRANSPORTS
@pytest.mark.parametrize("restarts", [False, True])
def test_namesake_is_not_the_dropped_dataset(standalone, transport, restarts):
    server = standalone()
    client = connect(server, transport)
    old = fill(client, [[1], [2], [3]])
    view = old.shuffle(seed=1).filter(col("x")[0] > 1)
    joined = jagfeed.concat([fill(client, [[0]], "other"), old])
    loaders = [source.batches(1) for source in (old, view, joined)]
    for loader in loaders:
        list(loader)
    started = old.batches(1)
    next(iter(started))
    cursor = started.state_dict()

    client.drop("d")
    new = fill(client, [[7], [0], [9]])
    if restarts:
        restart(standalone, server)
    uses = [
        lambda: len(old),
        lambda: old[0],
        lambda: old["x"][:],
        lambda: old.push({"x": [4]}),
        lambda: old.wait(1, timeout=5),
        lambda: old.to("cpu"),
        old.seal,
        lambda: view[0],
        view.row_ids,
        lambda: joined.batch([1]),
        *(loader.peek for loader in loaders),
        *(lambda loader=loader: list(loader) for loader in loaders),
        lambda: started.load_state_dict(cursor),
    ]
    for use in uses:
        with refused(KeyError, "'d'"):
            use()
    with refused(ValueError, "other data"):
        new.batches(1).load_state_dict(cursor)

    assert not new.sealed
    assert [batch["x"].tolist() for batch in new.batches(3)] == [[[7], [0], [9]]]
    assert sorted(new.shuffle(seed=1).filter(col("x")[0] > 1).row_ids()) == [0, 2]


@TRANSPORTS
def test_broken_epoch_does_not_resume_in_a_namesake(standalone, transport):
    server = standalone()
    client = connect(server, transport)
    rows = many_rows(transport)
    running = iter(fill(client, rows).batches(len(rows) // 128))
    next(running)
    client.drop("d")
    fill(client, ~rows)
    restart(standalone, server)
    with refused(KeyError, "'d'"):
        for batch in running:
            assert_same(batch["x"], rows[batch.row_ids])


def test_retried_push_does_not_land_in_a_namesake(standalone):
    server = standalone()
    client = connect(server)
    old = client.create("d", SCHEMA)
    with ThreadPoolExecutor(1) as pool, Proxy(server) as proxy:
        dataset = connect(proxy, timeout=20)["d"]
        proxy.last_words = b"the end."
        push = pool.submit(dataset.push, {"x": np.frombuffer(b"the end.", "int32")})
        old.wait(1, timeout=10)
        client.drop("d")
        new = client.create("d", SCHEMA)
        proxy.cut()
        with refused(KeyError, "'d'"):
            push.result()
    assert len(new) == 0


@pytest.fixture
def small_disk(tmp_path):
    """8 MiB, mounted where only one process has it, and reached through that process."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to mount a tmpfs")
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "disk"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"cannot mount a tmpfs: {holder.stderr.read().strip()}")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def test_full_disk_refuses_pushes_until_there_is_room(standalone, small_disk):
    flags = ["--data-dir", small_disk / "data"]
    server = standalone(*flags)
    client = connect(server)
    rows = np.arange(2**18, dtype="int32").reshape(4, -1)  # 1 MiB.
    dataset = fill(client, rows)

    def check_reads():
        for transport in ("grpc", "shared_memory"):
            (batch,) = connect(server, transport)["d"].batches(100)
            assert_same(batch["x"], rows)

    # A reservation or a push that fails gives back the room that it took.
    for reservation in ({"reserve_rows": 2**40}, {"reserve_bytes": 2**40}):
        with pytest.raises(ResourceExhaustedError, match="'second'"):
            client.create("second", SCHEMA, **reservation)
    with pytest.raises(ResourceExhaustedError, match="'d'"):
        dataset.extend({"x": np.tile(rows, (10, 1))})
    fill(client, np.tile(rows, (5, 1)), "second")
    client.drop("second")

    ballast = small_disk / "ballast"
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(8 << 20))
    for _ in range(2):
        for columns in ({"x": rows}, {"x": rows[:1]}):
            with pytest.raises(ResourceExhaustedError, match="'d'"):
                dataset.extend(columns)
        with pytest.raises(ResourceExhaustedError, match="'new'"):
            client.create("new", SCHEMA)
        assert client.datasets() == ["d"]
        check_reads()
        server.kill()
        server.wait()
        server = standalone(*flags, "--listen", server.address)
        assert server.address, server.log

    ballast.unlink()
    check_reads()
    assert dataset.extend({"x": ~rows}) == range(4, 8)
    assert_same(dataset.batch(range(8))["x"], np.concatenate([rows, ~rows]))
    assert len(fill(client, rows, "new")) == 4


def test_newer_format_is_refused_by_name_and_left_alone(standalone, tmp_path):
    server = standalone()
    client = connect(server)
    for name in ("newer", "current"):
        fill(client, [[1, 2]], name)
    folder = tmp_path / "jagfeed-data" / "newer.jagfeed"
    _, rest = (folder / "manifest").read_text().split("\n", 1)
    (folder / "manifest").write_text(f"jagfeed format 99\n{rest}")
    files = {file: file.read_bytes() for file in folder.iterdir()}

    restart(standalone, server)
    with refused(ValueError, "'newer'.*version 99"):
        client["newer"]
    with refused(ValueError, "'newer'"):
        client.create("newer", SCHEMA)
    assert client["current"][0]["x"].tolist() == [1, 2]
    assert {file: file.read_bytes() for file in folder.iterdir()} == files


def test_restart_reads_no_values(standalone):
    def cost(server):
        """Bytes that it has read, and bytes that it has touched through mappings."""
        assert len(connect(server)["d"]) > 0
        read = int(Path(f"/proc/{server.pid}/io").read_text().split()[1])
        return np.array([read, process_status(server.pid, "VmHWM") << 10])

    server = standalone()
    dataset = fill(connect(server), [[1]])
    server = restart(standalone, server)
    small = cost(server)
    dataset.extend({"x": np.ones((2**21, 16), "int32")})  # 128 MiB, and 16 each of index and sums.
    server = restart(standalone, server)
    assert (cost(server) - small < 8 << 20).all()

    # The measure does see values being read.
    ids(dataset.batches(2**14))
    assert (cost(server) - small).max() > 100 << 20


# Stops in the middle of streams of every kind, and of pushes that wait for one another.
UNRELIABLE_CLIENT = """
import sys, threading, grpc, jagfeed
address, folder = sys.argv[1:]
jagfeed.__path__.append(folder + "/jagfeed")
from jagfeed.v1 import service_pb2 as pb, service_pb2_grpc

def half_a_push():
    column = {"name": "x", "dtype": "D_TYPE_INT32", "data": bytes(2**20)}
    yield pb.PushRequest(dataset="pushed", columns=[column | {"shape": [4, 2**18]}])
    yield from [pb.PushRequest(columns=[column])] * 2
    threading.Event().wait()

stub = service_pb2_grpc.JagfeedServiceStub(
    grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)])
)
epoch = {"view": {"dataset": "d"}, "plan": {"batch_size": 2**15}}
calls = [stub.StreamBatches(pb.StreamBatchesRequest(epoch=epoch)) for _ in range(4)]
clients = [jagfeed.connect(address, shared_memory=shared) for shared in (False, True)]
passes = [iter(client["d"].batches(2**15)) for client in clients * 2]
for stream in calls + passes:
    next(stream)
del stream
calls += [stub.Push.future(half_a_push()) for _ in range(4)]
print(flush=True)
input()
passes.clear()
for call in calls:
    call.cancel()
input()
"""


def contents(entries, read):
    """Of those entries in /proc that are still there."""
    for entry in entries:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield read(entry)


@pytest.mark.parametrize("fate", ["killed", "stalled", "abandoned"])
def test_lost_clients_leave_nothing_behind(standalone, stubs, tmp_path, fate):
    # With a fixed threshold glibc returns large blocks at once, so that a leak stands out.
    server = standalone("--log-level", "error", MALLOC_MMAP_THRESHOLD_="16384")
    client = connect(server)
    assert client.datasets() == []
    proc = Path(f"/proc/{server.pid}")

    def descriptors():
        return set(contents(proc.glob("fd/*"), os.readlink))

    def threads():
        """Less two of gRPC's pools, which grow to a bound and do not shrink."""
        names = contents(proc.glob("task/*/comm"), Path.read_text)
        return sum(not name.startswith(("default-exec", "grpc_global_tim")) for name in names)

    idle_descriptors, idle_threads, memory = descriptors(), threads(), []
    fill(client, np.ones((2**21, 8), "int32"))
    for _ in range(4):
        pushed = client.create("pushed", SCHEMA)
        values = tmp_path / "jagfeed-data" / "pushed.jagfeed" / "0.values"
        with python(UNRELIABLE_CLIENT, server.address, stubs.folder, stdin=-1) as program:
            try:
                assert program.stdout.readline()
                eventually(lambda values=values: values.stat().st_size > 0)
                assert scrape(server)["jagfeed_open_streams"] == 8
                if fate == "abandoned":
                    print(file=program.stdin, flush=True)
                else:
                    if fate == "stalled":
                        program.send_signal(signal.SIGSTOP)
                        assert len(client["d"].batch(range(1000)).row_ids) == 1000
                    program.kill()
                eventually(lambda: scrape(server)["jagfeed_open_streams"] == 0)
                assert pushed.push({"x": [1]}) == 0
            finally:
                program.kill()
        client.drop("pushed")
        memory.append(process_status(server.pid, "RssAnon"))

    # Whatever is left of a call would keep its dataset's files open and mapped.
    client.drop("d")
    eventually(lambda: ".jagfeed" not in (proc / "maps").read_text())
    eventually(lambda: descriptors() <= idle_descriptors, 20)  # An unused ticket lasts ten.
    eventually(lambda: threads() <= idle_threads + 2)
    # The first round fills the pool of buffers. Each has tens of MiB in messages.
    assert process_status(server.pid, "RssAnon") - memory[0] < 16 << 10, memory
