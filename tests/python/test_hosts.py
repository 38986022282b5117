"""Replicas and shards on hosts of their own, which are network namespaces."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, eventually

import jagfeed
from jagfeed import Field

sys.path.append(str(ROOT / "bench"))
import hosts

pytestmark = [
    pytest.mark.skipif(not hosts.available(), reason=hosts.NEEDS),
    pytest.mark.timeout(300),
]
RANDOM = np.random.default_rng(0)
# The ballast makes an epoch far longer than what is prefetched.
ROWS = {
    "input_ids": [RANDOM.integers(50, size=n) for n in RANDOM.integers(1, 30, 1500)],
    "ballast": np.zeros((1500, 50_000), np.uint8),
}


def write(folder, name, rows=slice(None)):
    with jagfeed.serve(folder) as server:
        fields = {"input_ids": Field("uint16", -1), "ballast": Field("uint8", 50_000)}
        ds = jagfeed.connect(server.address).create(name, fields)
        ds.extend({key: column[rows] for key, column in ROWS.items()})
        ds.seal()


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


def test_a_job_outlasts_one_replica_killed_and_one_cut_off(stack, tmp_path):
    """They share a volume and one DNS name, which their certificate is for."""
    write(tmp_path / "data", "tokens")
    trainer, replicas = stack.enter_context(hosts.star(3))
    issue = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    issue += " -subj /CN=feed.test -keyout server.key -out server.crt"
    subprocess.run(issue.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "token").write_text("secret")
    lines = ["127.0.0.1 localhost", *(f"{host.ip} feed.test" for host in replicas)]
    (tmp_path / "hosts").write_text("\n".join(lines) + "\n")
    os.mkfifo(tmp_path / "broken")
    flags = ["--read-only", "--data-dir", tmp_path / "data", "--token-file", tmp_path / "token"]
    flags += ["--tls-cert", tmp_path / "server.crt", "--tls-key", tmp_path / "server.key"]
    flags += ["--metrics-listen", "0.0.0.0:7456", "--metrics-public"]
    servers = [stack.enter_context(host.serve(*flags)) for host in replicas]

    # The mount is private to the command, as `ip netns exec` gives it a mount namespace too.
    command = [*trainer.inside, "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"']
    command += [tmp_path / "hosts", sys.executable, "-m", "torch.distributed.run"]
    command += ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", "29400"]
    command += [Path(__file__).with_name("jobs") / "with_replicas.py", "feed.test:7455", tmp_path]
    job = stack.enter_context(
        subprocess.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    )
    stack.callback(job.terminate)
    eventually(lambda: (tmp_path / "ready").exists() or job.poll() is not None, seconds=200)
    assert job.poll() is None
    servers[0].kill()
    replicas[1].run("ip link set wire down")
    (tmp_path / "broken").write_bytes(b"")
    assert job.wait() == 0


COMPARE = """
import sys, numpy, jagfeed
clients = [*map(jagfeed.connect, sys.argv[1:])]
views = clients[0]["whole"], jagfeed.concat(client["part"] for client in clients)
options = dict(max_tokens=300, bucket=True, shuffle=True, length_field="input_ids")
loaders = [view.batches(**options, rank=1, world_size=2) for view in views]
for ours, theirs in zip(*loaders, strict=True):
    assert all(numpy.array_equal(ours[key], theirs[key]) for key in ours)
    assert loaders[0].state_dict() == loaders[1].state_dict()
print(loaders[1].state_dict()["epoch"], loaders[1].stats()["batches"] > 10)
"""


def test_three_shards_match_one_server(stack, tmp_path):
    trainer, shards = stack.enter_context(hosts.star(3))
    write(tmp_path / "0", "whole")
    for n, host in enumerate(shards):
        write(tmp_path / f"{n}", "part", slice(500 * n, 500 * n + 500))
        stack.enter_context(host.serve("--insecure", "--data-dir", tmp_path / f"{n}"))
    command = [*trainer.inside, sys.executable, "-c", COMPARE, *(host.address for host in shards)]
    assert subprocess.check_output(command, text=True) == "1 True\n"
