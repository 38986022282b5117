"""Times the planning of large epochs, and measures how well batches are filled."""

import collections
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import CODE, WIKI, all_lengths, load_lengths

import jagfeed

PLANS: dict[str, dict[str, Any]] = {
    "fixed": {"batch_size": 64},
    "budget": {"max_tokens": 16384},
    "bucketed": {"max_tokens": 16384, "bucket": True},
    "ragged": {"max_tokens": 16384, "layout": "ragged"},
    "packed": {"batch_size": 32, "layout": "packed", "pack_length": 512},
}
FILLS: list[tuple[str, dict[str, Any]]] = [
    (WIKI, PLANS["packed"]),
    ("openchat_v1_2048", {"max_tokens": 32768, "layout": "ragged", "rank": 0, "world_size": 8}),
    (WIKI, PLANS["bucketed"]),
    (CODE, {"max_tokens": 32768, "bucket": True}),
    ("librispeech_train_clean_100", {"max_tokens": 20000, "bucket": True}),
]
SEEDS = itertools.count(100)  # A new one for each plan, or the server's cache would have it.


def resident_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024


def settle(pid: int) -> None:
    """Waits until the server has stopped planning ahead."""
    before = None
    while (busy := Path(f"/proc/{pid}/stat").read_text().split()[13:15]) != before:
        before = busy
        time.sleep(0.2)


def first_batch(dataset: jagfeed.Dataset, state: dict[str, Any] | None, **options: Any) -> float:
    start = time.perf_counter()
    loader = dataset.batches(shuffle=True, rank=0, world_size=8, **options)
    if state:
        loader.load_state_dict(state)
    next(iter(loader))
    return time.perf_counter() - start


def time_plan(server: jagfeed.Server, dataset: jagfeed.Dataset, name: str) -> None:
    options = PLANS[name]
    settle(server.pid)
    first = first_batch(dataset, None, seed=next(SEEDS), **options)

    loader = dataset.batches(
        shuffle=True, seed=(seed := next(SEEDS)), rank=0, world_size=8, **options
    )
    batches = iter(loader)
    collections.deque(itertools.islice(batches, len(loader) // 2), maxlen=0)
    state = loader.state_dict()
    settle(server.pid)
    start = time.perf_counter()
    for rank in range(1, 8):
        dataset.batches(shuffle=True, seed=seed, rank=rank, world_size=8, **options).peek()
    others = (time.perf_counter() - start) / 7
    collections.deque(batches, maxlen=0)
    start = time.perf_counter()
    next(iter(loader))
    between = time.perf_counter() - start

    # The same rows in a new dataset, for which the server has no plan.
    again = load_lengths(jagfeed.connect(server.address), all_lengths(WIKI), "again")
    settle(server.pid)
    resumed = first_batch(again, state, seed=seed, **options)
    print(
        f"{name:<10}first batch {first * 1e3:7.1f} ms, resumed cold {resumed * 1e3:7.1f} ms,"
        f" another rank {others * 1e3:4.1f} ms, next epoch {between * 1e3:4.1f} ms"
    )


def plan_memory(name: str) -> None:
    """The growth of a fresh server over several cached epochs, once its scratch space is warm."""
    with jagfeed.serve() as server:
        dataset = load_lengths(jagfeed.connect(server.address), all_lengths(WIKI))
        loader = dataset.batches(shuffle=True, **PLANS[name])
        loader.set_epoch(1)
        before = resident_bytes(server.pid)
        for epoch in range(2, 6):
            loader.set_epoch(epoch)
        each = (resident_bytes(server.pid) - before) / 4 / len(dataset)
        print(f"{name:<10}{each:.1f} bytes a row for each cached epoch")


def measure_fill(client: jagfeed.Client, histogram: str, options: dict[str, Any]) -> None:
    dataset = load_lengths(client, all_lengths(histogram))
    stats = [dataset.batches(shuffle=True, seed=seed, **options).stats() for seed in range(10)]
    steps, share, balance = np.array(
        [[each[key] for each in stats] for key in ("steps", "real_token_share", "rank_balance")]
    )
    print(
        f"{histogram} {options}: worst of ten seeds: {steps.max():.0f} steps,"
        f" {share.min():.3%} real tokens, ranks {balance.min():.3%} even"
    )


def main() -> None:
    with jagfeed.serve(listen="127.0.0.1:0") as server:
        client = jagfeed.connect(server.address)
        dataset = load_lengths(client, all_lengths(WIKI))
        print(f"{len(dataset):,} rows, shuffled, on 8 ranks")
        for name in PLANS:
            time_plan(server, dataset, name)
        for histogram, options in FILLS:
            measure_fill(client, histogram, options)
    for name in ("bucketed", "packed"):
        plan_memory(name)


if __name__ == "__main__":
    main()
