"""Loaders go on through proxies, moves and servers that are stuck."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from support import SERVER, ids, python, refused, scrape

import jagfeed
from jagfeed import Field

ROWS = np.arange(1500 * 10_000, dtype=np.int32).reshape(1500, -1)


def filled(server):
    dataset = jagfeed.connect(server.address).create("d", {"x": Field("int32", (-1,))})
    dataset.extend({"x": ROWS})
    dataset.seal()
    return server


HAPROXY = shutil.which("haproxy")
PROXY = """
global
    stats socket {folder}/admin level admin
listen feed
    mode http
    timeout connect 5s
    timeout client 60s
    timeout server {idle}
    bind {folder}/proxy proto h2
    server only {server} proto h2
"""


@pytest.fixture
def proxied(tmp_path):
    """Puts HAProxy before a server. It resets a stream after `idle`, or on request."""
    if not HAPROXY:
        pytest.skip("needs haproxy")

    def start(server, idle="60s"):
        folder = Path(tempfile.mkdtemp(dir=tmp_path, prefix=""))
        (folder / "config").write_text(
            PROXY.format(folder=folder, server=server.address, idle=idle)
        )
        proxy = stack.enter_context(subprocess.Popen([HAPROXY, "-db", "-f", folder / "config"]))
        stack.callback(proxy.kill)

        def reset_streams():
            with socket.socket(socket.AF_UNIX) as admin:
                admin.connect(str(folder / "admin"))
                admin.sendall(b"shutdown sessions server feed/only\n")
                assert admin.recv(100) == b"\n"

        return SimpleNamespace(address=f"unix:{folder}/proxy", reset_streams=reset_streams)

    with contextlib.ExitStack() as stack:
        yield start


def test_an_epoch_goes_on_after_a_proxy_resets_its_stream(standalone, proxied):
    proxy = proxied(server := filled(standalone("--in-memory")))
    dataset = jagfeed.connect(proxy.address, shared_memory=False, timeout=10)["d"]
    taken = []
    for batch in dataset.batches(10, shuffle=True):
        assert np.array_equal(batch["x"], ROWS[batch.row_ids])
        taken.append(batch.row_ids.tolist())
        if len(taken) in (1, 70):
            proxy.reset_streams()
    assert scrape(server)['jagfeed_rpcs_total{code="CANCELLED",method="StreamRows"}'] == 2
    assert taken == ids(jagfeed.connect(server.address)["d"].batches(10, shuffle=True))


def test_work_that_outlasts_a_proxys_patience_is_not_thrown_away(standalone, proxied):
    proxy = proxied(server := filled(standalone("--in-memory")), idle="500ms")
    dataset = jagfeed.connect(proxy.address, timeout=30)["d"]
    for rows in (10**7 * 2**n for n in range(10)):
        assert jagfeed.mix([dataset], rows=rows).batches(100).stats()["rows"] == rows
        if scrape(server).get('jagfeed_rpcs_total{code="CANCELLED",method="PlanEpoch"}', 0) > 1:
            return
    pytest.fail("the proxy never reset a call")


def test_an_epoch_over_shards_outlasts_resets_a_pause_and_a_replacement(standalone, proxied):
    servers = [standalone("--in-memory") for _ in range(2)]
    proxies = [proxied(server, idle="2s") for server in servers]
    shards = [jagfeed.connect(proxy.address, timeout=4) for proxy in proxies]

    def load(version):
        values = pa.FixedSizeListArray.from_arrays(np.full(2 * 10**7, version, np.uint8), 10**5)
        return jagfeed.load_shards(shards, "w", [pa.table({"x": values})] * 2, replace=True)

    epoch = iter(jagfeed.concat(load(1)).batches(1, shuffle=True))
    next(epoch)
    proxies[1].reset_streams()
    time.sleep(3)
    load(2)
    time.sleep(3)
    assert [batch["x"].max() for batch in epoch] == [1] * 399


class Stuck:
    """Relays to a server. Once it is stuck, it passes on everything but the server's data."""

    def __init__(self, server):
        self.stuck = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._upstream = tuple(server.address.split(":"))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            client, server = self._listener.accept()[0], socket.create_connection(self._upstream)
            for relay, ends in [
                (self._requests, (client, server)),
                (self._replies, (server, client)),
            ]:
                threading.Thread(target=relay, args=ends, daemon=True).start()

    def _requests(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def _replies(self, source, sink):
        of_calls = (0, 1, 3)  # The types of HTTP/2's DATA, HEADERS and RST_STREAM frames.
        with contextlib.suppress(OSError), source.makefile("rb") as frames:
            while len(header := frames.read(9)) == 9:
                payload = frames.read(int.from_bytes(header[:3], "big"))
                if not self.stuck or header[3] not in of_calls:
                    sink.sendall(header + payload)


@pytest.mark.parametrize("taken", [0, 1])
def test_a_replica_that_answers_only_pings_is_left(standalone, taken):
    first, second = (filled(standalone("--in-memory")) for _ in range(2))
    relay = Stuck(first)
    options = {"batch_size": 5, "shuffle": True, "rank": 0, "world_size": 2}
    client = jagfeed.connect([relay.address, second.address], shared_memory=False, timeout=4)
    loader = client["d"].batches(**options)
    relay.stuck = taken == 0
    epoch = iter(loader)
    batches = [next(epoch)]
    relay.stuck = True
    batches += epoch
    assert ids(batches) == ids(jagfeed.connect(first.address)["d"].batches(**options))
    assert scrape(second)["jagfeed_sent_rows_total"] > 0


def test_a_lone_server_that_answers_only_pings_is_an_error(standalone):
    relay = Stuck(filled(standalone("--in-memory")))
    dataset = jagfeed.connect(relay.address, timeout=0)["d"]
    relay.stuck = True
    with refused(ConnectionError, "keeps the connection, but sends no data"):
        dataset[0]


def test_a_long_plan_is_not_taken_for_a_stuck_replica(standalone):
    servers = [filled(standalone("--in-memory")) for _ in range(2)]
    dataset = jagfeed.connect([server.address for server in servers], timeout=0)["d"]
    for rows in (10**7 * 2**n for n in range(10)):
        start = time.monotonic()
        assert jagfeed.mix([dataset], rows=rows).batches(100).stats()["rows"] == rows
        if time.monotonic() - start > 2.5:  # That is longer than a silent stream is given.
            break


MOVES = """
import subprocess, sys, time, jagfeed

def serve(host):
    command = [sys.argv[1], "--listen", f"{host}:7455", "--metrics-listen", ""]
    server = subprocess.Popen(command, stdout=subprocess.PIPE)
    server.stdout.readline()
    open("/etc/hosts", "w").write(f"{host} feed.test\\n")
    return server

server = serve("127.0.0.2")
dataset = jagfeed.connect("feed.test:7455", timeout=20).create("d", {"x": jagfeed.Field("int8")})
server.kill()
if sys.argv[2] == "absent":
    open("/etc/hosts", "w").close()
    try:
        dataset.wait(1, timeout=12)
    except TimeoutError:
        pass
server.wait()
server = serve("127.0.0.3")
try:
    dataset.wait(0, timeout=8)
    print("found")
finally:
    server.kill()
"""


@pytest.mark.parametrize("name", ["kept", "absent"])
def test_a_server_is_found_at_its_new_address(tmp_path, name):
    """gRPC by itself would wait 30 seconds, or longer if the name was absent for a while."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "-mn", "true"]).returncode != 0:
        pytest.skip("needs root, and namespaces")
    (tmp_path / "hosts").touch()
    set_up = 'ip link set lo up && mount --bind hosts /etc/hosts && exec "$@"'
    command = [
        "unshare",
        "-mn",
        "sh",
        "-c",
        set_up,
        "sh",
        sys.executable,
        "-c",
        MOVES,
        SERVER,
        name,
    ]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "found\n"


POOL = """
import multiprocessing, sys, jagfeed
client = jagfeed.connect(sys.argv[1])
dataset = client["d"]
things = [client, dataset, dataset[:2], dataset["x"], dataset.batches(1)]
if sys.argv[2] == "spawn":
    client.drop("d")
    del things[0]
with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
    for thing in things:
        try:
            pool.map(list, [thing])
        except jagfeed.Error as error:
            print(error)
"""


@pytest.mark.parametrize(
    ("method", "count", "cause"), [("fork", 5, "forked"), ("spawn", 4, "does not exist")]
)
def test_a_pool_gets_an_error_and_not_a_hang(standalone, method, count, cause):
    with python(POOL, filled(standalone("--in-memory")).address, method) as process:
        errors = process.communicate(timeout=60)[0].splitlines()
    assert [cause in error for error in errors] == [True] * count
