"""The planning of large epochs, and how well batches are filled."""

import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
from by_hand import Array
from harness import (
    CHAT,
    CODE,
    SEEDS,
    SPEECH,
    WIKI,
    all_lengths,
    drain,
    load_lengths,
    resident_bytes,
    serve,
    timed,
)
from report import Report, Result

import jagfeed

RANKS = 8
PLANS: dict[str, dict[str, Any]] = {
    "fixed": {"batch_size": 64},
    "budget": {"max_tokens": 16384},
    "bucketed": {"max_tokens": 16384, "bucket": True},
    "ragged": {"max_tokens": 16384, "layout": "ragged"},
    "packed": {"batch_size": 32, "layout": "packed", "pack_length": 512},
}
FILLS: dict[str, tuple[str, dict[str, Any]]] = {
    "wiki, packed to 512": (WIKI, PLANS["packed"]),
    "wiki, bucketed to 16,384": (WIKI, PLANS["bucketed"]),
    "code, bucketed to 32,768": (CODE, {"max_tokens": 32768, "bucket": True}),
    "speech, bucketed to 20,000": (SPEECH, {"max_tokens": 20000, "bucket": True}),
    f"chat, ragged to 32,768 on {RANKS} ranks": (
        CHAT,
        {"max_tokens": 32768, "layout": "ragged", "rank": 0, "world_size": RANKS},
    ),
}


def settle(pid: int) -> None:
    """Waits until the server has stopped planning ahead."""
    before = None
    while (busy := Path(f"/proc/{pid}/stat").read_text().split()[13:15]) != before:
        before = busy
        time.sleep(0.1)


def time_plan(server: jagfeed.Server, lengths: Array, options: dict[str, Any]) -> dict[str, float]:
    client = jagfeed.connect(server.address)
    dataset = load_lengths(client, lengths)

    def make(seed: int, rank: int = 0) -> jagfeed.Loader:
        return dataset.batches(shuffle=True, seed=seed, rank=rank, world_size=RANKS, **options)

    def resume() -> object:
        resumed = make(seed)
        resumed.load_state_dict(state)
        return next(iter(resumed))

    settle(server.pid)
    times = {"first batch": timed(lambda: next(iter(make(next(SEEDS)))))}

    loader = make(seed := next(SEEDS))
    batches = iter(loader)
    drain(itertools.islice(batches, len(loader) // 2))
    state = loader.state_dict()
    settle(server.pid)
    others = timed(lambda: [make(seed, rank).peek() for rank in range(1, RANKS)])
    times["another rank"] = others / (RANKS - 1)
    drain(batches)
    times["next epoch"] = timed(lambda: next(iter(loader)))

    # The same rows in a new dataset, for which the server has no plan.
    dataset = load_lengths(client, lengths, "again")
    settle(server.pid)
    return times | {"cold resume": timed(resume)}


def plan_memory(lengths: Array, name: str) -> Result:
    """The growth of a fresh server over several cached epochs, once its scratch space is warm."""
    with serve() as server:
        dataset = load_lengths(jagfeed.connect(server.address), lengths)
        loader = dataset.batches(shuffle=True, **PLANS[name])
        loader.set_epoch(1)
        before = resident_bytes(server.pid, "RssAnon")
        for epoch in range(2, 6):
            loader.set_epoch(epoch)
        each = (resident_bytes(server.pid, "RssAnon") - before) / 4 / len(dataset)
    return Result(name, each, "an order in int64", np.int64().nbytes, "B")


def measure_fill(client: jagfeed.Client, name: str, shrink: int) -> Result:
    histogram, options = FILLS[name]
    dataset = load_lengths(client, all_lengths(histogram)[::shrink])
    stats = [dataset.batches(shuffle=True, seed=seed, **options).stats() for seed in range(10)]
    steps, share, balance = np.array(
        [[each[key] for each in stats] for key in ("steps", "real_token_share", "rank_balance")]
    )
    plain = dataset.batches(64, shuffle=True).stats()["real_token_share"]
    details = {"steps": steps.max(), "rank balance": balance.min()}
    return Result(name, share.min(), "64 random rows, padded", plain, "%", details)


def run(shrink: int) -> Report:
    lengths = all_lengths(WIKI)[::shrink]
    with serve() as server:
        yield f"The time to a batch of {len(lengths):,} wiki rows, shuffled, on {RANKS} ranks"
        shuffle = timed(lambda: np.random.default_rng().permutation(len(lengths)))
        for name, options in PLANS.items():
            for moment, seconds in time_plan(server, lengths, options).items():
                yield Result(f"{name}, {moment}", seconds, "NumPy's permutation alone", shuffle)
        yield "Real tokens in the batches, at the worst of ten seeds"
        for name in FILLS:
            yield measure_fill(jagfeed.connect(server.address), name, shrink)
    yield "The server's memory for each row of a cached epoch"
    for name in ("bucketed", "packed"):
        yield plan_memory(lengths, name)
