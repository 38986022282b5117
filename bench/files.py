"""Loading files, beside pyarrow reading the same file into memory and doing nothing with it."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq
from harness import WORKLOADS, race, serve
from report import OUTPUT, Report, Result

import jagfeed


def read_ipc(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def saved(rows: jagfeed.Ragged, folder: Path) -> Iterator[tuple[Path, Callable[[Path], object]]]:
    """Each file, and pyarrow's reader for it. The text has a quarter of the rows."""
    tokens = pa.ListArray.from_arrays(rows.offsets, rows.values)
    table = pa.table({"tokens": tokens, "label": np.arange(len(rows))})
    pq.write_table(table, folder / "a.parquet", row_group_size=max(1, len(rows) // 16))
    yield folder / "a.parquet", pq.read_table
    with pa.ipc.new_file(folder / "a.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    yield folder / "a.arrow", read_ipc
    text = "\n".join(map(json.dumps, table[: len(rows) // 4].to_pylist())).encode()
    for name in ("a.jsonl", "a.jsonl.zst"):
        with pa.output_stream(folder / name) as stream:
            stream.write(text)
        yield folder / name, pj.read_json


def run(shrink: int) -> Report:
    yield "Target: 0.7x"
    # /tmp may not be on a disk.
    with (
        tempfile.TemporaryDirectory(dir=OUTPUT) as folder,
        serve() as in_memory,
        serve(f"{folder}/data") as on_disk,
    ):
        for name in ("sentences", "wiki"):
            workload = WORKLOADS[name].shrunk(shrink)
            for path, read in saved(workload.draw(), Path(folder)):
                clients = [jagfeed.connect(server.address) for server in (in_memory, on_disk)]
                loads = [partial(c.load, "d", path, replace=True, progress=False) for c in clients]
                *ours, theirs = race(*loads, partial(read, path), rounds=5)
                rows = len(clients[0]["d"])
                for place, seconds in zip(("memory", "disk"), ours, strict=True):
                    job = f"{name}, {path.name[1:]}, to {place}"
                    yield Result(job, rows / seconds, "pyarrow's read", rows / theirs, "rows/s")
