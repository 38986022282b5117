"""An epoch of shuffled, zero-padded NumPy batches, beside the fastest peer.

The consumer reads every byte, and an epoch counts only if its row count and checksum match the
dataset's. Each feeder runs in a process of its own: one warm-up epoch, then the median of three.
GB/s leaves out padding, and CPU time is that of the consumer's process.
"""

import functools
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from feeders import LOCAL, REMOTE
from harness import CHAT, SENTENCES, WIKI, WORKLOADS, Workload
from processes import execute
from report import OUTPUT, Report, Result, Skipped

HERE = Path(__file__).parent
# Other lengths, dtypes and batch sizes, to show up any tuning to the usual four.
FURTHER = {
    "chat": Workload(CHAT, 60_000, 32, "uint16"),
    "wiki-int64": Workload(WIKI, 100_000, 512, "int64"),
    "bytes": Workload(SENTENCES, 200_000, 32, "uint8"),
    "embeddings": Workload(SENTENCES, 40_000, 128, "float16", (256,)),
}
# The peers whose packages would conflict with jagfeed's environment, and where they go.
ENVIRONMENTS = {
    "tf.data": "tensorflow",
    "tf.data-service": "tensorflow",
    "grain": "grain",
    "reverb": "reverb",
}
# These would take minutes on all the rows, so their rates are from no more than this many.
MOST_ROWS = {"grain": 300_000, "reverb": 10_000}


@functools.cache
def install(environment: str) -> str | None:
    """Makes the environment unless it is up to date. Returns why it could not."""
    folder, wanted = OUTPUT / environment, HERE / f"requirements-{environment}.txt"
    installed = folder / wanted.name
    if installed.exists() and installed.read_text() == wanted.read_text():
        return None
    print(f"==> Installing {wanted.name} into {folder}", file=sys.stderr)
    try:
        execute(sys.executable, "-m", "venv", "--clear", folder)
        execute(folder / "bin/pip", "install", "--disable-pip-version-check", "-r", wanted)
    except ChildProcessError as error:
        return f"it did not install: {error}"
    installed.write_text(wanted.read_text())
    return None


def measure(feeder: str, workload: Workload, scratch: Path) -> dict[str, float]:
    python = Path(sys.executable)
    if environment := ENVIRONMENTS.get(feeder):
        if problem := install(environment):
            raise ChildProcessError(problem)
        python = OUTPUT / environment / "bin/python"
    workload = replace(workload, rows=min(workload.rows, MOST_ROWS.get(feeder, workload.rows)))
    if not (folder := scratch / str(workload.rows)).exists():
        folder.mkdir()
        rows = workload.draw()
        np.save(folder / "values.npy", rows.values)
        np.save(folder / "offsets.npy", rows.offsets)
    output = execute(python, HERE / "feeders.py", feeder, folder, workload.batch_size)
    return dict(json.loads(output))


def compare(feeders: list[str], workload: Workload, scratch: Path) -> Report:
    ours, figures = feeders[0], {}
    for feeder in feeders:
        try:
            figures[feeder] = measure(feeder, workload, scratch)
        except ChildProcessError as error:
            if feeder == ours:
                raise
            yield Skipped(feeder, str(error))
    rates = {feeder: details.pop("rows/s") for feeder, details in figures.items()}
    best = max(rates.keys() - {ours}, key=rates.__getitem__)
    for feeder, rate in rates.items():
        yield Result(feeder, rate, best, rates[best], "rows/s", figures[feeder])


def run(shrink: int) -> Report:
    # Even on tiny inputs, starting the peers takes many seconds a workload.
    workloads = WORKLOADS | FURTHER if shrink == 1 else {"wiki": WORKLOADS["wiki"].shrunk(shrink)}
    for name, workload in workloads.items():
        yield (
            f"{name}: {workload.rows:,} rows of {workload.dtype}{[-1, *workload.cell]}"
            f" with the lengths of {workload.histogram}, {workload.batch_size} a batch"
        )
        # In memory, so that no write-back runs beside a feeder.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            for feeders in (LOCAL, REMOTE):
                yield from compare(list(feeders), workload, Path(scratch))
