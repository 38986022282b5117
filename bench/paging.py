"""A shuffled epoch of a dataset four times the server's memory limit.

The baseline gathers the same rows from a plain mapping of the same file, under the same limit.
This file is also that program.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import serve
from processes import execute
from report import OUTPUT, Report, Result, Skipped

import jagfeed
from jagfeed._server import _executable

LIMIT = 512 << 20
ROW = 256  # Of int32.
BATCH = 64
MOST_SECONDS = 120


@contextlib.contextmanager
def limited(limit: int) -> Iterator[list[str]]:
    """Gives what comes before a command that is to run in a new cgroup, below this process's."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        parent, setting = f"memory/{groups['memory']}", "memory.limit_in_bytes"
    else:
        parent, setting = groups[""], "memory.max"
    group = Path(f"/sys/fs/cgroup/{parent}/jagfeed-{os.getpid()}")
    group.mkdir()
    try:
        (group / setting).write_text(str(limit))
        yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]
    finally:
        group.rmdir()


def evict(folder: Path) -> None:
    """Pages that are cached already would count against another cgroup."""
    for path in folder.glob("*.jagfeed/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def gather(path: str, seconds: float) -> float:
    values = np.memmap(path, np.int32, "r").reshape(-1, ROW)
    order = np.random.default_rng(0).permutation(len(values))
    start, rows = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds and rows < len(order):
        rows += len(values[order[rows : rows + BATCH]])
    return rows / elapsed


def epoch(inside: list[str], folder: Path) -> float:
    flags = ["--read-only", "--data-dir", str(folder), "--listen", "127.0.0.1:0"]
    command = [*inside, _executable(), *flags, "--metrics-listen", "", "--log-level", "error"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            dataset = jagfeed.connect(server.stdout.readline().split()[-1])["big"]
            start, rows = time.perf_counter(), 0
            for batch in dataset.batches(BATCH, shuffle=True):
                assert np.array_equal(batch["x"][:, -1], batch.row_ids)
                rows += len(batch.row_ids)
                if time.perf_counter() - start > MOST_SECONDS:
                    raise TimeoutError(f"only {rows:,} rows came in {MOST_SECONDS} s")
            assert rows == len(dataset)
            return rows / (time.perf_counter() - start)
        finally:
            server.kill()


def run(shrink: int) -> Report:
    limit = max(LIMIT // shrink, 128 << 20)
    yield f"Rows of 1 KiB, with {limit >> 20} MiB of memory. Target: 10x"
    with contextlib.ExitStack() as stack:
        try:
            inside = stack.enter_context(limited(limit))
        except OSError as error:
            yield Skipped("jagfeed", f"it needs a cgroup of its own: {error}")
            return
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=OUTPUT)))
        with serve(str(folder)) as server:
            dataset = jagfeed.connect(server.address).create("big", {"x": jagfeed.Field("i4", -1)})
            for ids in np.arange(limit // ROW, dtype=np.int32).reshape(-1, 1 << 16):
                dataset.extend({"x": np.repeat(ids[:, None], ROW, axis=1)})
            dataset.seal()
        evict(folder)
        ours = epoch(inside, folder)
        evict(folder)
        values = folder / "big.jagfeed/0.values"
        theirs = float(execute(*inside, sys.executable, __file__, values, max(15 / shrink, 1)))
    yield Result("jagfeed, with checksums", ours, "a plain mapped gather", theirs, "rows/s")


if __name__ == "__main__":
    print(gather(sys.argv[1], float(sys.argv[2])))
