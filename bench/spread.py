"""Three replicas, and three shards, beside one server, with each server's link capped alike.

This file is also the program on the trainer's host.
"""

import contextlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hosts
import numpy as np
from harness import WORKLOADS, load, serve, timed
from processes import execute
from report import OUTPUT, Report, Result, Skipped

import jagfeed

RATE = "400mbit"
RANKS = 6
WORKLOAD = WORKLOADS["wiki"]


def rows_a_second(name: str, *shards: str) -> float:
    """Of the second of two shuffled epochs, with a client for each rank."""

    def loader(rank: int) -> jagfeed.Loader:
        parts = [jagfeed.connect(shard, shared_memory=False)[name] for shard in shards]
        view = parts[0] if len(parts) == 1 else jagfeed.concat(parts)
        return view.batches(WORKLOAD.batch_size, shuffle=True, rank=rank, world_size=RANKS)

    def count(loader: jagfeed.Loader) -> int:
        return sum(len(batch["x"]) for batch in loader)

    loaders = [*map(loader, range(RANKS))]
    with ThreadPoolExecutor(RANKS) as pool:
        rows = sum(pool.map(count, loaders))
        return rows / timed(lambda: sum(pool.map(count, loaders)))


def write(folder: str, rows: jagfeed.Ragged) -> None:
    """Each server gets all the rows as "whole", and its own third as "part"."""
    bounds = np.linspace(0, len(rows), 4, dtype=int)
    for n in range(3):
        with serve(f"{folder}/{n}") as server:
            client = jagfeed.connect(server.address)
            part = load(client, rows, "whole")["x"][bounds[n] : bounds[n + 1]]
            assert isinstance(part, jagfeed.Ragged)
            load(client, part, "part")


def run(shrink: int) -> Report:
    yield f"{RANKS} ranks read wiki rows, over links of {RATE}/s. Target: 2.5x"
    if not hosts.available():
        yield Skipped("all", hosts.NEEDS)
        return
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=OUTPUT))
        write(folder, WORKLOAD.shrunk(shrink).draw())
        trainer, servers = stack.enter_context(hosts.star(3))
        for n, host in enumerate(servers):
            host.run(f"tc qdisc add dev wire root tbf rate {RATE} burst 256kb latency 100ms")
            flags = ["--read-only", "--insecure", "--data-dir", f"{folder}/{n}"]
            stack.enter_context(host.serve(*flags))

        def measure(*arguments: str) -> float:
            return float(execute(*trainer.inside, sys.executable, Path(__file__), *arguments))

        addresses = [host.address for host in servers]
        one = measure("whole", addresses[0])
        replicas = measure("whole", ",".join(addresses))
        yield Result("three replicas", replicas, "one server", one, "rows/s")
        yield Result("three shards", measure("part", *addresses), "one server", one, "rows/s")


if __name__ == "__main__":
    print(rows_a_second(*sys.argv[1:]))
