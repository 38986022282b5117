"""Time and the server's memory at ten times the rows."""

from dataclasses import replace

from harness import (
    SEEDS,
    TRANSPORTS,
    WORKLOADS,
    Workload,
    drain,
    load,
    open_by,
    race,
    resident_bytes,
    serve,
    timed,
)
from plans import PLANS
from report import Report, Result

import jagfeed


def measure(workload: Workload) -> tuple[dict[str, float], dict[str, int]]:
    """Seconds and bytes, on a fresh server."""
    rows = workload.draw()
    with serve() as server:
        client = jagfeed.connect(server.address)
        times = {"extend": timed(lambda: load(client, rows))}
        for transport in TRANSPORTS:
            times |= time_loaders(open_by(transport, server.address), workload, transport)
        memory = {kind: resident_bytes(server.pid, kind) for kind in ("RssAnon", "RssShmem")}
    return times, memory | {"rows": rows.values.nbytes + rows.offsets.nbytes}


def time_loaders(dataset: jagfeed.Dataset, workload: Workload, transport: str) -> dict[str, float]:
    def padded() -> jagfeed.Loader:
        return dataset.batches(workload.batch_size, shuffle=True, seed=next(SEEDS))

    jobs = {
        "first batch": lambda: next(iter(padded())),
        "padded epoch": lambda: drain(padded()),
        "packed epoch": lambda: drain(
            dataset.batches(shuffle=True, seed=next(SEEDS), **PLANS["packed"])
        ),
    }
    return {f"{name}, {transport}": race(job, rounds=3)[0] for name, job in jobs.items()}


def run(shrink: int) -> Report:
    for name, count in (("sentences", 1_000_000 // shrink), ("wiki", 100_000 // shrink)):
        yield f"{10 * count:,} {name} rows (10x) beside {count:,} (1x). Memory is after the epochs"
        (small_times, small), (times, large) = (
            measure(replace(WORKLOADS[name], rows=rows)) for rows in (count, 10 * count)
        )
        for job, seconds in times.items():
            yield Result(job, seconds, "ten times that at 1x", 10 * small_times[job])
        yield Result(
            "RssAnon at 10x: buffers, plans", large["RssAnon"], "at 1x", small["RssAnon"], "B"
        )
        for size, memory in (("1x", small), ("10x", large)):
            job = f"RssShmem at {size}: data, index"
            yield Result(job, memory["RssShmem"], "the values and offsets", memory["rows"], "B")
