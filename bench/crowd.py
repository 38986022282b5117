"""Many streams at once, each in a process of its own that reads every byte, beside one stream."""

import multiprocessing
import time
from typing import Any

import numpy as np
from by_hand import Array, checksum
from harness import ENDLESS, TRANSPORTS, WORKLOADS, load, open_by, serve
from report import Report, Result

import jagfeed

STREAMS = 64
WORKLOAD = WORKLOADS["wiki"]


def consume(transport: str, address: str, stream: int, counts: Any) -> None:
    dataset = open_by(transport, address)
    loader = dataset.batches(WORKLOAD.batch_size, shuffle=True, seed=stream, steps=ENDLESS)
    counts[stream] = 1
    while not counts[-1]:  # Busy streams would slow the start of the others.
        time.sleep(0.05)
    for batch in loader:
        checksum(batch["x"])
        counts[stream] += len(batch["x"])


def rates(transport: str, address: str, streams: int, seconds: float) -> Array:
    """Each stream's rows a second, all over the same stretch of time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jagfeed"])
    counts = context.RawArray("q", streams + 1)  # The rows of each, and then the signal to go.
    processes = [
        context.Process(target=consume, args=(transport, address, stream, counts), daemon=True)
        for stream in range(streams)
    ]

    def sample_after(wait: float) -> tuple[Array, float]:
        time.sleep(wait)
        sample = np.array(counts[:streams]), time.perf_counter()
        if not all(process.is_alive() for process in processes):
            raise ChildProcessError("a stream failed")
        return sample

    for process in processes:
        process.start()
    try:
        while not sample_after(0.1)[0].all():
            pass
        counts[-1] = 1
        before, start = sample_after(seconds / 2)  # Once all are under way.
        after, end = sample_after(seconds)
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
    return np.asarray((after - before) / (end - start))


def run(shrink: int) -> Report:
    seconds = max(8 / shrink, 0.3)
    yield f"{STREAMS} streams of wiki rows. Target: 0.8x in all, evenly shared"
    with serve() as server:
        load(jagfeed.connect(server.address), WORKLOAD.shrunk(shrink).draw())
        for transport in TRANSPORTS:
            (alone,) = rates(transport, server.address, 1, seconds)
            each = rates(transport, server.address, STREAMS, seconds)
            yield Result(f"{transport}, all together", each.sum(), "one stream", alone, "rows/s")
            yield Result(
                f"{transport}, the slowest", each.min(), "the fastest", each.max(), "rows/s"
            )
