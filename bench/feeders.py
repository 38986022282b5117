"""Times one feeder of shuffled, zero-padded batches. Usage: feeders.py FEEDER FOLDER BATCH_SIZE

Each feeder yields a function that runs an epoch. Peers are written as a careful user would
write them; make one faster if you can. Each imports its own packages, as no environment has all.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from by_hand import Array, checksum, pad, shuffled
from processes import child

EPOCHS = 4  # The first is a warm-up.
Epoch = Callable[[], Iterable[Array]]
Announce = Callable[[str], None]


class Work:
    """The rows that were saved in a folder."""

    def __init__(self, folder: Path, batch_size: int) -> None:
        self.folder = folder
        self.batch_size = batch_size
        self.values: Array = np.load(folder / "values.npy")
        self.offsets: Array = np.load(folder / "offsets.npy")

    def __reduce__(self) -> tuple[Any, ...]:
        return Work, (self.folder, self.batch_size)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def rows(self) -> list[Array]:
        return np.split(self.values, self.offsets[1:-1])


def jagfeed_loader(work: Work, transport: str) -> Iterator[Epoch]:
    import harness

    import jagfeed

    with harness.serve() as server:
        harness.load(jagfeed.connect(server.address), jagfeed.Ragged(work.values, work.offsets))
        loader = harness.open_by(transport, server.address).batches(work.batch_size, shuffle=True)
        yield lambda: (batch["x"] for batch in loader)


def numpy_by_hand(work: Work) -> Iterator[Epoch]:
    yield lambda: (
        pad(work.values, work.offsets[ids], work.offsets[ids + 1])
        for ids in shuffled(len(work), work.batch_size)
    )


def torch_loader(work: Work, workers: int) -> Iterator[Epoch]:
    import torch

    rows: Any = torch.split(torch.from_numpy(work.values), np.diff(work.offsets).tolist())
    loader = torch.utils.data.DataLoader(
        rows,
        batch_size=work.batch_size,
        shuffle=True,
        collate_fn=partial(torch.nn.utils.rnn.pad_sequence, batch_first=True),
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    yield lambda: (batch.numpy() for batch in loader)


def grain_dataset(work: Work) -> Iterator[Epoch]:
    """Grain shuffles and batches row ids, and NumPy pads. Threads would only fight for the GIL."""
    import grain

    def gather(rows: list[int]) -> Array:
        ids = np.array(rows)
        return pad(work.values, work.offsets[ids], work.offsets[ids + 1])

    ids, seeds = grain.MapDataset.range(len(work)), iter(range(EPOCHS))
    unthreaded = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    yield (
        lambda: (
            ids.shuffle(next(seeds))
            .batch(work.batch_size, batch_fn=gather)
            .to_iter_dataset(unthreaded)
        )
    )


def tf_decode(work: Work, record: Any) -> Any:
    import tensorflow as tf

    return tf.reshape(tf.io.decode_raw(record, work.values.dtype), (-1, *work.values.shape[1:]))


def tf_service(announce: Announce) -> None:
    import tensorflow as tf

    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.split("://")[1]
    worker = service.WorkerServer(service.WorkerConfig(dispatcher_address=address))
    announce(dispatcher.target)
    worker.join()


def tf_data(work: Work, remote: bool) -> Iterator[Epoch]:
    import tensorflow as tf

    path = work.folder / "rows.tfrecord"
    if not path.exists():
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in work.rows():
                writer.write(row.tobytes())
    data = (
        tf.data.TFRecordDataset(str(path))
        .map(lambda record: tf_decode(work, record))
        .cache()
        .shuffle(len(work))
        .padded_batch(work.batch_size)
        .repeat()
    )
    with contextlib.ExitStack() as stack:
        if remote:
            target = stack.enter_context(child(tf_service))
            distribute = tf.data.experimental.service.distribute
            data = data.apply(distribute("parallel_epochs", target, compression=None))
        batches = data.prefetch(2).as_numpy_iterator()
        steps = -(-len(work) // work.batch_size)
        yield lambda: (next(batches) for _ in range(steps))


def reverb_service(announce: Announce, work: Work) -> None:
    """An epoch without repeats empties a table, so each has its own. They share the rows."""
    import reverb

    tables = [
        reverb.Table(
            name=str(epoch),
            sampler=reverb.selectors.Uniform(),
            remover=reverb.selectors.Fifo(),
            max_size=len(work),
            rate_limiter=reverb.rate_limiters.MinSize(1),
            max_times_sampled=1,
        )
        for epoch in range(EPOCHS)
    ]
    server = reverb.Server(tables)
    with server.localhost_client().trajectory_writer(num_keep_alive_refs=1) as writer:
        for row in work.rows():
            # As bytes, because a column has one shape.
            writer.append({"x": np.array(row.tobytes(), object)})
            for table in tables:
                writer.create_item(table.name, 1.0, writer.history["x"][-1])
    announce(f"localhost:{server.port}")
    server.wait()


def reverb_dataset(work: Work) -> Iterator[Epoch]:
    import reverb
    import tensorflow as tf

    def batches(address: str, table: str) -> Any:
        in_flight = max(3 * work.batch_size, 256)
        samples = reverb.TrajectoryDataset(
            address, table, tf.string, tf.TensorShape([]), in_flight, max_samples=len(work)
        )
        rows = samples.map(lambda sample: tf_decode(work, sample.data))
        return rows.padded_batch(work.batch_size).prefetch(2)

    with child(reverb_service, work) as address:
        epochs = [batches(address, str(epoch)) for epoch in range(EPOCHS)]
        yield lambda: epochs.pop().as_numpy_iterator()


def arrow_rows(values: Array, offsets: Array) -> Any:
    """A record batch that has each row's bytes, made without copying them."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(offsets * values[0].nbytes), pa.py_buffer(values)]
    return pa.record_batch(
        {"rows": pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)}
    )


def flight_service(announce: Announce, work: Work) -> None:
    from pyarrow import flight

    rows = arrow_rows(work.values, work.offsets)
    batch_bytes = work.values.nbytes // len(work) * work.batch_size
    per_message = work.batch_size * max(1, 2**20 // batch_bytes)

    class Server(flight.FlightServerBase):  # type: ignore[misc]
        def do_get(self, context: Any, ticket: Any) -> Any:
            messages = map(rows.take, shuffled(len(work), per_message))
            return flight.GeneratorStream(rows.schema, messages)

    server = Server("grpc://127.0.0.1:0")
    announce(f"grpc://127.0.0.1:{server.port}")
    server.serve()


def arrow_flight(work: Work) -> Iterator[Epoch]:
    """The server gathers in Arrow's C++ and sends no padding; the client pads."""
    from pyarrow import flight

    def epoch() -> Iterator[Array]:
        for chunk in client.do_get(flight.Ticket(b"")):
            _, offsets, data = chunk.data.column(0).buffers()
            count = chunk.data.num_rows
            offsets = np.frombuffer(offsets, np.int64, count + 1)
            values = np.frombuffer(data, np.uint8, offsets[-1]).view(work.values.dtype)
            values = values.reshape(-1, *work.values.shape[1:])
            offsets = offsets // work.values[0].nbytes
            for first in range(0, count, work.batch_size):
                bounds = offsets[first : first + work.batch_size + 1]
                yield pad(values, bounds[:-1], bounds[1:])

    with child(flight_service, work) as address:
        client = flight.connect(address)
        yield epoch


# In each, jagfeed comes first.
LOCAL: dict[str, Callable[[Work], Iterator[Epoch]]] = {
    "jagfeed-local": partial(jagfeed_loader, transport="shared_memory"),
    "numpy-by-hand": numpy_by_hand,
    "torch": partial(torch_loader, workers=0),
    "torch-2-workers": partial(torch_loader, workers=2),
    "tf.data": partial(tf_data, remote=False),
    "grain": grain_dataset,
}
REMOTE: dict[str, Callable[[Work], Iterator[Epoch]]] = {
    "jagfeed-tcp": partial(jagfeed_loader, transport="grpc"),
    "arrow-flight": arrow_flight,
    "tf.data-service": partial(tf_data, remote=True),
    "reverb": reverb_dataset,
}


def measure(feeder: str, work: Work) -> dict[str, float]:
    expected = (len(work), checksum(work.values))
    walls, cpus = [], []
    with contextlib.contextmanager((LOCAL | REMOTE)[feeder])(work) as epoch:
        for _ in range(EPOCHS):
            rows = total = 0
            wall, cpu = time.perf_counter(), time.process_time()
            for batch in epoch():
                rows += len(batch)
                total ^= checksum(batch)
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
            if (rows, total) != expected:
                raise SystemExit(f"wrong data: rows and checksum {rows, total}, not {expected}")
    wall, cpu = statistics.median(walls[1:]), statistics.median(cpus[1:])
    gigabytes = work.values.nbytes / 1e9
    return {"rows/s": len(work) / wall, "GB/s": gigabytes / wall, "CPU s/GB": cpu / gigabytes}


if __name__ == "__main__":
    feeder, folder, batch_size = sys.argv[1:]
    print(json.dumps(measure(feeder, Work(Path(folder), int(batch_size)))))
