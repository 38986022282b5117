"""What a prefetched batch costs the trainer's thread, and how quickly a busy server gives a row."""

import itertools
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import (
    ENDLESS,
    SEEDS,
    TRANSPORTS,
    WIKI,
    WORKLOADS,
    all_lengths,
    load,
    load_lengths,
    open_by,
    serve,
    timed,
)
from plans import PLANS
from report import Report, Result
from verbs import LOADERS

import jagfeed

BURST = 8  # Batches. Far fewer than are prefetched.
REFILL_SECONDS = 0.005


def next_seconds(batches: Iterator[object], bursts: int) -> list[list[float]]:
    """Each call's time, with that of letting the batch go, burst by burst."""
    times, take = [], partial(next, batches)
    for _ in range(bursts + 1):
        time.sleep(REFILL_SECONDS)
        times.append([timed(take) for _ in range(BURST)])
    return times[1:]


def prefetched(address: str, bursts: int) -> Report:
    ready: queue.Queue[object] = queue.Queue()
    for _ in range((bursts + 1) * BURST):
        ready.put(object())
    baseline = next_seconds(iter(ready.get, None), bursts)
    # After a pause, as after a training step, the CPU's caches are cold.
    measures: dict[str, Callable[[list[list[float]]], float]] = {
        "median": lambda times: float(np.median(times)),
        "mean": lambda times: float(np.mean(times)),
        "after a pause": lambda times: float(np.median(times, axis=0)[0]),
    }
    for sdk, transport in itertools.product(LOADERS, TRANSPORTS):
        loader = LOADERS[sdk](open_by(transport, address), 64, shuffle=True, steps=ENDLESS)
        times = next_seconds(iter(loader), bursts)
        for name, measure in measures.items():
            job = f"{sdk}, {transport}, {name}"
            yield Result(job, measure(times), "queue.Queue.get", measure(baseline))


def get_while_planning(dataset: jagfeed.Dataset, large: jagfeed.Dataset) -> Report:
    def plan() -> None:
        for seed in itertools.islice(SEEDS, 3):
            large.batches(shuffle=True, seed=seed, **PLANS["packed"]).peek()

    rows = np.random.default_rng(0).permutation(len(dataset)).tolist()
    gets = (timed(partial(dataset.__getitem__, row)) for row in itertools.cycle(rows))
    idle = list(itertools.islice(gets, 2000))
    with ThreadPoolExecutor() as pool:
        planning = pool.submit(plan)
        busy = list(itertools.takewhile(lambda _: not planning.done(), gets))
        planning.result()
    for name, percent in (("median", 50), ("99th percentile", 99), ("slowest", 100)):
        ours, theirs = (float(np.percentile(times, percent)) for times in (busy, idle))
        yield Result(name, ours, "with the server idle", theirs)


def run(shrink: int) -> Report:
    with serve() as server:
        client = jagfeed.connect(server.address)
        dataset = load(client, WORKLOADS["wiki"].shrunk(shrink).draw())
        yield "next() on a batch of 64 wiki rows that is ready. Target: under 3 µs in Python"
        yield from prefetched(server.address, 500 // shrink)
        large = load_lengths(client, all_lengths(WIKI)[::shrink], "large")
        yield f"ds[i] while packed plans of {len(large):,} rows are being made"
        yield from get_while_planning(dataset, large)
