"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt

import jagfeed

SENTENCES = "ud_ewt_dev_test"
WIKI = "wikipedia_bert_512"
CODE = "azure_llm_code_2023"


def draw_lengths(histogram: str, rows: int) -> npt.NDArray[np.int64]:
    length, count = np.loadtxt(Path(__file__).with_name("lengths") / f"{histogram}.txt", int).T
    drawn: npt.NDArray[np.int64] = np.random.default_rng(0).choice(np.repeat(length, count), rows)
    return drawn


def draw_rows(histogram: str, rows: int, dtype: str = "int32") -> jagfeed.Ragged:
    offsets = np.concatenate([[0], draw_lengths(histogram, rows).cumsum()])
    values = np.random.default_rng(0).integers(1, 100, offsets[-1], "uint8").astype(dtype)
    return jagfeed.Ragged(values, offsets)


def load(client: jagfeed.Client, rows: jagfeed.Ragged) -> jagfeed.Dataset:
    """A sealed dataset with one field, "x". It takes the place of the last one."""
    if "bench" in client:
        client.drop("bench")
    field = jagfeed.Field(rows.values.dtype, (-1, *rows.values.shape[1:]))
    dataset = client.create("bench", {"x": field})
    dataset.extend({"x": rows})
    dataset.seal()
    return dataset


def race(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's median seconds. They take turns, after one round of warm-up."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, times in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in seconds]
