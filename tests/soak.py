"""A mixed soak of an on-disk server: readers, writers, drops and cancellations at once.

    python tests/soak.py --seconds 300

Every row follows from its key, so every batch is checked. Exits with 1 unless every check held,
every role made progress, and the server's memory, threads and descriptors stayed level.
"""

import argparse
import collections
import contextlib
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import jagfeed
from jagfeed import Field, Ragged, col, length

SCHEMA = {"key": Field("int64"), "tokens": Field("int32", (-1,))}
# One is sealed, and large enough that a stream of it is cancelled in flight. The others are
# written to, and are dropped and created again in turn, which also bounds the disk in use.
SEALED, SEALED_ROWS = "sealed", 200_000
CHURNED = [f"churned{i}" for i in range(4)]
LONGEST = 256
PROCESSES = 4

# How far a figure may rise from the middle third of the run to the last: a share, plus an amount.
LEVEL = {"RssAnon MiB": (0.1, 16), "threads": (0.1, 8), "descriptors": (0.1, 16)}
# How far it may be, once the clients have gone, above where it was before they came.
IDLE = {"threads": 2, "descriptors": 0}
# These threads are not counted. Their pools grow to a bound, and do not shrink.
GRPC_POOLS = ("default-exec", "grpc_global_tim")


def check(holds, what):
    if not holds:
        raise AssertionError(what)


def tokens_of(keys):
    lengths = keys % (LONGEST + 1)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    values = np.repeat(keys % 2**30 - offsets[:-1], lengths) + np.arange(offsets[-1])
    return Ragged(values.astype("int32"), offsets)


def new_rows(rng, count):
    keys = rng.integers(0, 2**62, count)
    return {"key": keys, "tokens": tokens_of(keys)}


def check_batch(batch):
    expected, mask = tokens_of(batch["key"]), batch.mask("tokens")
    check(np.array_equal(batch.lengths("tokens"), np.diff(expected.offsets)), "wrong lengths")
    check(np.array_equal(batch["tokens"][mask], expected.values), "wrong values")
    check((batch["tokens"][~mask] == -1).all(), "wrong padding")


def random_loader(rng, view):
    options = [
        {"batch_size": 64},
        {"batch_size": 128, "bucket": True},
        {"max_tokens": 16384, "layout": "ragged"},
        {"batch_size": 8, "layout": "packed", "pack_length": 4 * LONGEST},
    ][rng.integers(4)]
    return view.batches(**options, shuffle=True, seed=int(rng.integers(4)), pad=-1)


def read(client, name, rng):
    """A whole epoch of a few thousand rows."""
    dataset = client[name]
    start = int(rng.integers(max(len(dataset) - 2000, 1)))
    view = dataset[start : start + 2000]
    if rng.random() < 0.3:
        view = view.filter((length("tokens") > 10) & (col("key") > 2**60))
    loader, seen = random_loader(rng, view), []
    for batch in loader:
        check_batch(batch)
        seen += batch.row_ids.tolist()
    check(sorted(seen) == view.row_ids().tolist(), "an epoch lost or repeated rows")
    return f"rows read by {loader.transport}" if seen else None, len(seen)


def cancel(client, name, rng):
    loader = client[name].batches(64, shuffle=True, seed=int(rng.integers(2**32)), pad=-1)
    for batch in itertools.islice(loader, rng.integers(3)):
        check_batch(batch)
    return "epochs cancelled", 1


def write(client, name, rng):
    dataset = client[name]
    rows = new_rows(rng, 4000 if rng.random() < 0.05 else rng.integers(1, 100))
    batch = dataset.batch(dataset.extend(rows), pad=-1)
    check(np.array_equal(batch["key"], rows["key"]), "a push is not where it was said to be")
    check_batch(batch)
    time.sleep(0.02)
    return "rows written", len(rows["key"])


def recreate(client, name, rng):
    time.sleep(1)
    old = client[name]
    client.drop(name)
    client.create(name, SCHEMA).extend(new_rows(rng, 1000))
    try:
        old[0]
    except KeyError:
        return "datasets dropped", 1
    raise AssertionError("a handle outlived its dataset")


ROLES = [read] * 64 + [write] * 8 + [cancel] * 4 + [recreate]
PROGRESS = [
    "rows read by grpc",
    "rows read by shared_memory",
    "rows written",
    "epochs cancelled",
    "datasets dropped",
]


def play(number, address, start, seconds, stop):
    """Repeats one role. Returns counts by what was done and the third of the run, and faults."""
    role, rng, counts = ROLES[number], np.random.default_rng(number), collections.Counter()
    try:
        client = jagfeed.connect(address, shared_memory=number // PROCESSES % 2 == 0)
        names = CHURNED if role in (write, recreate) else [*CHURNED, SEALED, SEALED]
        for name in itertools.cycle(rng.permutation(names).tolist()):
            if stop.is_set() or time.monotonic() > start + seconds:
                break
            try:
                what, count = role(client, name, rng)
            except jagfeed.errors.NotFoundError:
                if name == SEALED or role is recreate:
                    raise
                what, count = "calls that met a drop", 1
            counts[what, min(int(3 * (time.monotonic() - start) / seconds), 2)] += count
        check(any(what in PROGRESS for what, _ in counts), "it made no progress")
    except Exception:
        stop.set()
        return counts, [f"{role.__name__} {number}: {traceback.format_exc()}"]
    return counts, []


def play_share(process, *arguments):
    numbers, stop = range(process, len(ROLES), PROCESSES), threading.Event()
    with ThreadPoolExecutor(len(numbers)) as pool:
        return list(pool.map(lambda number: play(number, *arguments, stop), numbers))


def contents(entries, read):
    """Of those entries in /proc that are still there."""
    for entry in entries:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield read(entry)


def descriptors(pid):
    """Less the source of random ids, which a thread keeps open for as long as it lives."""
    names = contents(Path(f"/proc/{pid}").glob("fd/*"), os.readlink)
    return collections.Counter(name for name in names if name != "/dev/urandom")


def measure(pid):
    threads = contents(Path(f"/proc/{pid}").glob("task/*/comm"), Path.read_text)
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return {
        "RssAnon MiB": int(status["RssAnon"].split()[0]) / 1024,
        "threads": sum(not name.startswith(GRPC_POOLS) for name in threads),
        "descriptors": descriptors(pid).total(),
    }


def settle(pid, before):
    """The server's figures once it is back at rest, which takes until unused tickets expire."""
    for _ in range(100):
        now = measure(pid)
        if all(now[name] <= before[name] + slack for name, slack in IDLE.items()):
            break
        time.sleep(0.2)
    return now


def soak(server, seconds):
    """Prints the figures, and returns what went wrong."""
    client, rng = jagfeed.connect(server.address), np.random.default_rng(len(ROLES))
    for name in (SEALED, *CHURNED):
        dataset = client.create(name, SCHEMA)
        for _ in range(SEALED_ROWS // 1000 if name == SEALED else 1):
            dataset.extend(new_rows(rng, 1000))
    client[SEALED].seal()
    held = descriptors(server.pid)
    before, start, thirds = measure(server.pid), time.monotonic(), ([], [], [])

    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool:
        arguments = server.address, start, seconds
        shares = [pool.submit(play_share, process, *arguments) for process in range(PROCESSES)]
        while (elapsed := time.monotonic() - start) < seconds:
            thirds[int(3 * elapsed / seconds)].append(measure(server.pid))
            time.sleep(0.1)
        try:
            results = [result for share in shares for result in share.result(timeout=120)]
        finally:
            if not all(share.done() for share in shares):
                for child in multiprocessing.active_children():
                    child.kill()
    idle = settle(server.pid, before)
    new = list((descriptors(server.pid) - held).elements())
    counts = sum((counted for counted, _ in results), collections.Counter())
    faults = [fault for _, found in results for fault in found]

    print(f"{'':28}{'first third':>14}{'middle':>14}{'last':>14}{'before':>10}{'idle':>10}")
    for what in [*PROGRESS, "calls that met a drop"]:
        print(f"{what:28}" + "".join(f"{counts[what, third]:14,}" for third in range(3)))
        if what in PROGRESS and not counts[what, 2]:
            faults.append(f"no {what} in the last third")
    for name, (share, amount) in LEVEL.items():
        medians = [statistics.median(sample[name] for sample in third) for third in thirds]
        columns = "".join(f"{median:14.0f}" for median in medians)
        print(f"{name:28}{columns}{before[name]:10.0f}{idle[name]:10.0f}")
        most = medians[1] * (1 + share) + amount
        if medians[2] > most:
            faults.append(f"{name} rose from {medians[1]:.0f} to {medians[2]:.0f}")
        if idle[name] > (before[name] + IDLE[name] if name in IDLE else most):
            faults.append(f"{name} stayed at {idle[name]:.0f} when idle")
    if idle["descriptors"] > before["descriptors"]:
        faults.append(f"descriptors opened since the start: {new}")

    for name in client.datasets():
        for batch in client[name].batches(1024, pad=-1):
            check_batch(batch)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=300)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, jagfeed.serve(folder, "127.0.0.1:0") as server:
        faults = soak(server, seconds)
    print(*faults, "FAILED" if faults else "passed", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
