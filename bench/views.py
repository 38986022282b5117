"""Slices, filters, row iteration and explicit orders, over loopback TCP."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from harness import (
    WIKI,
    WORKLOADS,
    Workload,
    drain,
    draw_lengths,
    draw_rows,
    load,
    load_lengths,
    race,
    serve,
    timed,
)
from report import Report, Result

import jagfeed


def compare(
    job: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]
) -> Result:
    our_time, their_time = race(ours, theirs)
    return Result(job, our_time, peer, their_time)


def contiguous_slice(client: jagfeed.Client, name: str, workload: Workload) -> Result:
    dataset = load(client, workload.draw())
    loader = dataset.batches(workload.batch_size, layout="ragged")
    job = f"[:] of {workload.rows:,} {name} rows"
    return compare(job, lambda: dataset["x"][:], "ragged batches in order", lambda: drain(loader))


def strided_slice(client: jagfeed.Client, name: str, count: int, step: int) -> Result:
    rows = draw_rows(WORKLOADS[name].histogram, count)
    column = load(client, rows)["x"]

    def by_hand() -> jagfeed.Ragged:
        values, bounds = rows.values, itertools.pairwise(rows.offsets.tolist())
        parts = [values[start:end][::step] for start, end in bounds]
        return jagfeed.Ragged(np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    result = column[:, ::step]
    assert isinstance(result, jagfeed.Ragged)
    assert np.array_equal(result.values, by_hand().values)
    job = f"[:, ::{step}] of {count:,} {name} rows"
    return compare(job, lambda: column[:, ::step], "a NumPy loop", by_hand)


def length_filter(client: jagfeed.Client, rows: int) -> Report:
    lengths = draw_lengths(WIKI, rows)
    dataset = load_lengths(client, lengths)
    # A view that is one row shorter each time, or the server would answer from its cache.
    ends = itertools.count(rows, -1)

    def ours(bound: int) -> jagfeed.View:
        return dataset[: next(ends)].filter(jagfeed.length("x") <= bound)

    def theirs(bound: int) -> object:
        return np.flatnonzero(lengths <= bound)

    assert np.array_equal(ours(200).row_ids(), np.flatnonzero(lengths <= 200))
    for bound in (32, 200, 500):
        job = f"length filter on {rows:,}, keeping {np.mean(lengths <= bound):.0%}"
        yield compare(job, partial(ours, bound), "mask and flatnonzero", partial(theirs, bound))


def row_iteration(client: jagfeed.Client, name: str, rows: int) -> Result:
    view = load(client, draw_rows(WORKLOADS[name].histogram, rows))
    return compare(
        f"rows() of {rows:,} {name} rows",
        lambda: list(view.rows()),
        "one call a row",
        lambda: [view[i] for i in range(rows)],
    )


def explicit_order(client: jagfeed.Client, rows: int) -> Report:
    lengths = np.ones(rows, np.int64)
    dataset = load_lengths(client, lengths)
    order = np.random.default_rng(0).permutation(rows)
    start = time.perf_counter()
    view = dataset.shuffle(order)
    made = time.perf_counter() - start
    assert np.array_equal(view.row_ids(), order)
    reordered = timed(lambda: lengths[order])
    yield Result(f"shuffle by {rows:,} given positions", made, "NumPy's lengths[order]", reordered)
    middle = rows // 2
    yield compare("a row of that", lambda: view[middle], "of the dataset", lambda: dataset[middle])


def run(shrink: int) -> Report:
    yield "The two sides take turns, and each figure is the median of seven"
    with serve() as server:
        client = jagfeed.connect(server.address, shared_memory=False)
        for name in ("sentences", "wiki", "code"):
            yield contiguous_slice(client, name, WORKLOADS[name].shrunk(shrink))
        for name, step in itertools.product(("sentences", "wiki"), (-1, 2)):
            yield strided_slice(client, name, 100_000 // shrink, step)
        yield from length_filter(client, 10_000_000 // shrink)
        for name in ("sentences", "code"):
            yield row_iteration(client, name, 2000 // shrink)
        yield from explicit_order(client, 50_000_000 // shrink)
