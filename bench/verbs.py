"""Each verb through C++, Python and the PyTorch adapter, beside NumPy on data in its own process.

The NumPy side makes no round trip, so it is the floor for verbs that make one for little work.
Each figure is a median of seven. Batches are taken but not read.
"""

import itertools
from collections.abc import Callable
from typing import Any

import by_hand
import numpy as np
from by_hand import Array
from harness import SEEDS, TRANSPORTS, WIKI, drain, draw_rows, load, open_by, race, serve
from processes import execute
from report import BUILD, Report, Result, Skipped

import jagfeed
import jagfeed.torch

PROGRAM = BUILD / "release/bench/verbs"
# verbs.cc has the same.
BATCH, PACKS, PACK_LENGTH, HEAD, SHORT, END = 64, 32, 512, 16, 200, 2
LOADERS: dict[str, Callable[..., Any]] = {
    "Python": jagfeed.View.batches,
    "PyTorch": jagfeed.torch.DataLoader,
}
Jobs = dict[str, Callable[[], object]]


def numpy_jobs(rows: jagfeed.Ragged) -> Jobs:
    values, starts, ends = rows.values, rows.offsets[:-1], rows.offsets[1:]
    lengths, rng = ends - starts, np.random.default_rng(0)
    spread = np.arange(BATCH) * (len(rows) // BATCH)

    def padded(ids: Array) -> Array:
        return by_hand.pad(values, starts[ids], ends[ids])

    def ragged(ids: Array) -> Array:
        return by_hand.join(values, starts[ids], ends[ids])

    def transformed(ids: Array) -> Array:
        kept = np.minimum(lengths[ids], SHORT)
        out = np.zeros((len(ids), kept.max() + 1), np.int64)
        out[:, :-1] = by_hand.pad(values, starts[ids], starts[ids] + kept)
        out[np.arange(len(ids)), kept] = END
        return out

    def heads() -> Array:
        places = starts[:, None] + np.arange(HEAD)
        return np.asarray(values[places[places < ends[:, None]]])

    def packed() -> None:
        order = rng.permutation(len(rows))
        drain(by_hand.pack(values, starts[order], ends[order], PACKS, PACK_LENGTH))

    def epoch(collate: Callable[[Array], Array]) -> None:
        drain(map(collate, by_hand.shuffled(len(rows), BATCH)))

    return {
        "push": lambda: (values.copy(), rows.offsets.copy()),
        "get": lambda: values[starts[len(rows) // 2] : ends[len(rows) // 2]].copy(),
        "batch": lambda: padded(spread),
        "shuffle": lambda: rng.permutation(len(rows)),
        "slice": heads,
        "filter": lambda: np.flatnonzero(lengths <= SHORT),
        "transform": lambda: epoch(transformed),
        "padded": lambda: epoch(padded),
        "ragged": lambda: epoch(ragged),
        "packed": packed,
        "resume": lambda: padded(rng.permutation(len(rows))[len(rows) // 2 :][:BATCH]),
    }


def call_jobs(client: jagfeed.Client, dataset: jagfeed.Dataset, rows: jagfeed.Ragged) -> Jobs:
    spread = np.arange(BATCH) * (len(rows) // BATCH)
    # A view that is one row shorter each time, or the server would answer from its cache.
    ends = itertools.count(len(rows), -1)
    return {
        "push": lambda: load(client, rows, "pushed"),
        "get": lambda: dataset[len(rows) // 2],
        "batch": lambda: dataset.batch(spread),
        "shuffle": lambda: dataset.shuffle(seed=next(SEEDS)).row_ids(),
        "slice": lambda: dataset["x"][:, :HEAD],
        "filter": lambda: dataset[: next(ends)].filter(jagfeed.length("x") <= SHORT),
    }


def loader_jobs(dataset: jagfeed.Dataset, make: Callable[..., Any]) -> Jobs:
    def epoch(view: jagfeed.View, size: int, **options: Any) -> None:
        drain(make(view, size, shuffle=True, seed=next(SEEDS), **options))

    halfway = make(dataset, BATCH, shuffle=True)
    drain(itertools.islice(halfway, len(halfway) // 2))
    state = halfway.state_dict()

    def resume() -> object:
        loader = make(dataset, BATCH, shuffle=True)
        loader.load_state_dict(state)
        return next(iter(loader))

    transformed = dataset.transform(x=jagfeed.col("x")[:SHORT].append(END).cast("int64"))
    return {
        "transform": lambda: epoch(transformed, BATCH),
        "padded": lambda: epoch(dataset, BATCH),
        "ragged": lambda: epoch(dataset, BATCH, layout="ragged"),
        "packed": lambda: epoch(dataset, PACKS, layout="packed", pack_length=PACK_LENGTH),
        "resume": resume,
    }


def compare(rows: jagfeed.Ragged, address: str) -> Report:
    client = jagfeed.connect(address)
    calls = call_jobs(client, load(client, rows), rows)
    loaders = {
        (sdk, transport): loader_jobs(open_by(transport, address), make)
        for sdk, make in LOADERS.items()
        for transport in TRANSPORTS
    }
    for verb, numpy_job in numpy_jobs(rows).items():
        times = {}
        for transport in TRANSPORTS[:1] if verb in calls else TRANSPORTS:
            by = "" if verb in calls else f", {transport}"
            if PROGRAM.exists():
                times[f"C++{by}"] = float(execute(PROGRAM, address, transport, verb))
            for sdk in ("Python",) if verb in calls else LOADERS:
                (times[sdk + by],) = race((calls | loaders[sdk, transport])[verb])
        (baseline,) = race(numpy_job)
        for how, seconds in times.items():
            yield Result(f"{verb}, {how}", seconds, "NumPy by hand", baseline)
    if not PROGRAM.exists():
        yield Skipped("C++", f"{PROGRAM} has not been built")


def run(shrink: int) -> Report:
    for count in (1_000, 300_000 // shrink):
        yield f"{count:,} wiki rows: one call, or an epoch, or from a cursor to its first batch"
        with serve() as server:
            yield from compare(draw_rows(WIKI, count), server.address)
