"""Pushing rows: in bulk to memory and to disk, and one at a time."""

import itertools
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from feeders import Announce, arrow_rows
from harness import WORKLOADS, race, serve
from processes import child
from pyarrow import flight
from report import OUTPUT, Report, Result

import jagfeed

# Few, because both sides keep all that they get.
ROUNDS = 5
NAMES = map(str, itertools.count())


class Keeper(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.tables: list[object] = []

    def do_put(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        self.tables.append(reader.read_all())


def flight_service(announce: Announce) -> None:
    server = Keeper()
    announce(f"grpc://127.0.0.1:{server.port}")
    server.serve()


def race_extend(
    rows: jagfeed.Ragged, data_dir: str | None, peer: Callable[[], None]
) -> list[float]:
    """Bytes of values a second, ours and the peer's."""
    with serve(data_dir) as server:
        client = jagfeed.connect(server.address)
        field = jagfeed.Field(rows.values.dtype, (-1, *rows.values.shape[1:]))
        empty = [client.create(next(NAMES), {"x": field}) for _ in range(ROUNDS + 1)]
        # A virtual machine's first touch of a page can cost more than all the rest, and it is
        # chance which side gets such pages. So each is preceded by touching and freeing enough.
        touch = partial(np.ones, 3 * rows.values.nbytes, "uint8")
        _, ours, _, theirs = race(
            touch, lambda: empty.pop().extend({"x": rows}), touch, peer, rounds=ROUNDS
        )
    return [rows.values.nbytes / seconds for seconds in (ours, theirs)]


def to_memory(name: str, rows: jagfeed.Ragged) -> Result:
    table = arrow_rows(rows.values, rows.offsets)
    per_message = max(1, 2**20 * len(rows) // rows.values.nbytes)

    def do_put() -> None:
        writer, _ = client.do_put(flight.FlightDescriptor.for_path(name), table.schema)
        with writer:
            for first in range(0, len(rows), per_message):
                writer.write_batch(table.slice(first, per_message))

    with child(flight_service) as address, flight.connect(address) as client:
        ours, theirs = race_extend(rows, None, do_put)
    return Result(f"{name}, in memory", ours, "Flight's DoPut", theirs, "B/s")


def to_disk(name: str, rows: jagfeed.Ragged) -> Result:
    def write() -> None:
        with Path(folder, next(NAMES)).open("wb") as file:
            file.writelines([rows.values.data, rows.offsets.data])
            file.flush()
            os.fsync(file.fileno())

    with tempfile.TemporaryDirectory(dir=OUTPUT) as folder:  # /tmp may not be on a disk.
        ours, theirs = race_extend(rows, f"{folder}/data", write)
    return Result(f"{name}, on disk", ours, "a plain write and fsync", theirs, "B/s")


def one_at_a_time(client: jagfeed.Client, job: str, rows: list[Any]) -> Result:
    fields = {"tokens": jagfeed.Field("int32", (-1,)), "label": jagfeed.Field("int64")}
    dataset = client.create(next(NAMES), fields)
    few = rows[::200]

    def buffered() -> None:
        with dataset.writer() as writer:
            for label, tokens in enumerate(rows):
                writer.push({"tokens": tokens, "label": label})

    def unbuffered() -> None:
        for label, tokens in enumerate(few):
            dataset.push({"tokens": tokens, "label": label})

    ours, theirs = race(buffered, unbuffered, rounds=ROUNDS)
    assert len(dataset) == (ROUNDS + 1) * (len(rows) + len(few))
    return Result(job, len(rows) / ours, "ds.push, a call a row", len(few) / theirs, "rows/s")


def run(shrink: int) -> Report:
    yield "One extend. Targets: 1x in memory, and 0.7x on disk"
    for name, workload in WORKLOADS.items():
        rows = workload.shrunk(2 * shrink).draw()
        yield to_memory(name, rows)
        yield to_disk(name, rows)
    yield "Single rows through ds.writer(), in memory. Target: 300k rows/s"
    with serve() as server:
        client = jagfeed.connect(server.address)
        for name in ("sentences", "wiki"):
            rows = WORKLOADS[name].shrunk(5 * shrink).draw()
            yield one_at_a_time(client, f"{name}, as arrays", list(rows))
            yield one_at_a_time(client, f"{name}, as lists", rows.tolist())
