"""What the benchmarks share."""

import collections
import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt

import jagfeed

SENTENCES = "ud_ewt_dev_test"
WIKI = "wikipedia_bert_512"
CODE = "azure_llm_code_2023"
SPEECH = "librispeech_train_clean_100"
CHAT = "openchat_v1_2048"

TRANSPORTS = ("shared_memory", "grpc")
ENDLESS = 2**30  # Steps, for a stream that is timed by the clock.
SEEDS = itertools.count(100)  # A new one for each plan, or the server's cache would have it.


def all_lengths(histogram: str) -> npt.NDArray[np.int64]:
    """In order of length."""
    length, count = np.loadtxt(Path(__file__).with_name("lengths") / f"{histogram}.txt", int).T
    return np.repeat(length, count)


def draw_lengths(histogram: str, rows: int) -> npt.NDArray[np.int64]:
    return np.random.default_rng(0).choice(all_lengths(histogram), rows)


def draw_rows(
    histogram: str, rows: int, dtype: str = "int32", cell: tuple[int, ...] = ()
) -> jagfeed.Ragged:
    offsets = np.concatenate([[0], draw_lengths(histogram, rows).cumsum()])
    values = np.random.default_rng(0).integers(1, 50000, (offsets[-1], *cell), "int32")
    return jagfeed.Ragged(values.astype(dtype, copy=False), offsets)


@dataclass(frozen=True)
class Workload:
    histogram: str
    rows: int
    batch_size: int
    dtype: str = "int32"
    cell: tuple[int, ...] = ()  # The shape of a token.

    def draw(self) -> jagfeed.Ragged:
        return draw_rows(self.histogram, self.rows, self.dtype, self.cell)

    def shrunk(self, by: int) -> "Workload":
        return replace(self, rows=self.rows // by)


WORKLOADS = {
    "sentences": Workload(SENTENCES, 1_000_000, 256),
    "wiki": Workload(WIKI, 300_000, 64),
    "code": Workload(CODE, 40_000, 8),
    "speech": Workload(SPEECH, 1_600, 16, "float32", (80,)),
}


def serve(data_dir: str | None = None) -> jagfeed.Server:
    """On loopback TCP, as the remote peers are."""
    return jagfeed.serve(data_dir, listen="127.0.0.1:0")


def open_by(transport: str, address: str, name: str = "bench") -> jagfeed.Dataset:
    """Opens a dataset, and makes sure that its loaders do not fall back to another transport."""
    dataset = jagfeed.connect(address, shared_memory=transport == "shared_memory")[name]
    if (used := dataset.batches(1).transport) != transport:
        raise RuntimeError(f"the transport is {used}, not {transport}")
    return dataset


def load(client: jagfeed.Client, rows: jagfeed.Ragged, name: str = "bench") -> jagfeed.Dataset:
    """A sealed dataset with one field, "x". It takes the place of any of that name."""
    if name in client:
        client.drop(name)
    field = jagfeed.Field(rows.values.dtype, (-1, *rows.values.shape[1:]))
    dataset = client.create(name, {"x": field})
    dataset.extend({"x": rows})
    dataset.seal()
    return dataset


def load_lengths(
    client: jagfeed.Client, lengths: npt.NDArray[np.int64], name: str = "bench"
) -> jagfeed.Dataset:
    """Rows of no width, for work that reads no values."""
    offsets = np.concatenate([[0], lengths.cumsum()])
    return load(client, jagfeed.Ragged(np.empty((offsets[-1], 0), "uint8"), offsets), name)


def resident_bytes(pid: int, kind: str) -> int:
    """`kind` is "RssAnon" or "RssShmem"."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(kind)) * 1024


def drain(items: Iterable[object]) -> None:
    collections.deque(items, maxlen=0)


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def race(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's median seconds. They take turns, after one round of warm-up."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, times in zip(jobs, seconds, strict=True):
            times.append(timed(job))
    return [statistics.median(times[1:]) for times in seconds]
