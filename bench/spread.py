"""Three replicas, and three shards, beside one server, with each server's link capped alike.

This file is also the program on the trainer's host.
"""

import contextlib
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hosts
import numpy as np
from harness import WIKI, WORKLOADS, all_lengths, drain, load, load_lengths, serve, timed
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


def cpu_seconds(pids: list[int]) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().split() for pid in pids)
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def costs(shrink: int) -> Report:
    yield "What three shards cost, over loopback"
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serve()) for _ in range(3)]
        clients = [jagfeed.connect(server.address, shared_memory=False) for server in servers]
        rows = WORKLOADS["code"].shrunk(shrink).draw()
        parts = [load(client, rows) for client in clients]
        rates = []
        for view in (jagfeed.concat(parts), parts[0]):
            before, epochs = cpu_seconds([server.pid for server in servers]), 3
            for _ in range(epochs):
                drain(view.batches(8, shuffle=True))
            seconds = cpu_seconds([server.pid for server in servers]) - before
            rates.append(epochs * rows.values.nbytes * len(view) / len(rows) / max(seconds, 0.01))
        yield Result(
            "code rows, for a second of server CPU", rates[0], "one server", rates[1], "B/s"
        )

        lengths = np.array_split(all_lengths(WIKI)[::shrink], 3)
        parts = [load_lengths(client, part) for client, part in zip(clients, lengths, strict=True)]
        first, later = (timed(lambda: jagfeed.concat(parts)) for _ in range(2))
        yield Result(
            f"the first concat of {sum(map(len, parts)):,} rows", first, "a later one", later
        )


def run(shrink: int) -> Report:
    yield from costs(shrink)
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
