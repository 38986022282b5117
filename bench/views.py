"""Times slices, filters, row iteration and explicit orders over loopback TCP."""

import collections
import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from harness import CODE, SENTENCES, WIKI, draw_lengths, draw_rows, load, load_lengths, race

import jagfeed


def compare(job: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    our_time, their_time = race(ours, theirs)
    print(
        f"{job:<46}{our_time * 1e3:9.2f} ms   {peer:<22}{their_time * 1e3:9.2f} ms"
        f"{their_time / our_time:8.2f}x"
    )


def contiguous_slice(client: jagfeed.Client, histogram: str, rows: int, batch_size: int) -> None:
    dataset = load(client, draw_rows(histogram, rows))
    loader = dataset.batches(batch_size, layout="ragged")
    compare(
        f"[:] of {rows:,} {histogram}",
        lambda: dataset["x"][:],
        "ragged batches in order",
        lambda: collections.deque(loader, maxlen=0),
    )


def strided_slice(client: jagfeed.Client, histogram: str, step: int) -> None:
    rows = draw_rows(histogram, 100_000)
    column = load(client, rows)["x"]

    def by_hand() -> jagfeed.Ragged:
        values, bounds = rows.values, itertools.pairwise(rows.offsets.tolist())
        parts = [values[start:end][::step] for start, end in bounds]
        return jagfeed.Ragged(np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    result = column[:, ::step]
    assert isinstance(result, jagfeed.Ragged)
    assert np.array_equal(result.values, by_hand().values)
    compare(
        f"[:, ::{step}] of 100,000 {histogram}", lambda: column[:, ::step], "NumPy loop", by_hand
    )


def length_filter(client: jagfeed.Client, rows: int) -> None:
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
        compare(job, partial(ours, bound), "mask and flatnonzero", partial(theirs, bound))


def row_iteration(client: jagfeed.Client, histogram: str) -> None:
    view = load(client, draw_rows(histogram, 2000))
    compare(
        f"rows() of 2,000 {histogram}",
        lambda: list(view.rows()),
        "one call a row",
        lambda: [view[i] for i in range(2000)],
    )


def explicit_order(client: jagfeed.Client, rows: int) -> None:
    dataset = load_lengths(client, np.zeros(rows, np.int64))
    order = np.random.default_rng(0).permutation(rows)
    start = time.perf_counter()
    view = dataset.shuffle(order)
    made = time.perf_counter() - start
    assert np.array_equal(view.row_ids(), order)
    (get,) = race(lambda: view[rows // 2])
    print(f"shuffle by {rows:,} given positions: {made:.2f} s, then {get * 1e3:.2f} ms for a row")


def main() -> None:
    with jagfeed.serve(listen="127.0.0.1:0") as server:
        client = jagfeed.connect(server.address)
        contiguous_slice(client, SENTENCES, 1_000_000, 256)
        contiguous_slice(client, WIKI, 300_000, 64)
        contiguous_slice(client, CODE, 40_000, 8)
        for histogram, step in itertools.product((SENTENCES, WIKI), (-1, 2)):
            strided_slice(client, histogram, step)
        length_filter(client, 10_000_000)
        row_iteration(client, SENTENCES)
        row_iteration(client, CODE)
        explicit_order(client, 50_000_000)


if __name__ == "__main__":
    main()
