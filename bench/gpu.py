"""Times batches of a dataset in GPU memory, beside PyTorch on the same data there."""

import statistics
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import harness
import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

import jagfeed
from jagfeed._arguments import Array

DEVICE = "cuda:0"
PEER_STEPS = 200  # An epoch of the slowest would take minutes.
MIB = 2**20


class Peers:
    """Each pads some rows. None waits for the GPU: the host knows their lengths."""

    def __init__(self, rows: jagfeed.Ragged) -> None:
        self.host_lengths = np.diff(rows.offsets)
        self.values = torch.as_tensor(rows.values, device=DEVICE)
        self.starts = torch.as_tensor(rows.offsets, device=DEVICE)
        self.lengths = self.starts.diff()
        self.rows = torch.split(self.values, self.host_lengths.tolist())
        self.steps = torch.arange(int(self.host_lengths.max()), device=DEVICE)

    def pad_sequence(self, ids: Array, _: torch.Tensor) -> torch.Tensor:
        rows = [self.rows[i] for i in ids.tolist()]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def gather(self, ids: Array, ids_there: torch.Tensor) -> torch.Tensor:
        steps = self.steps[: self.host_lengths[ids].max()]
        padding = steps >= self.lengths[ids_there][:, None]
        places = (self.starts[ids_there][:, None] + steps).clamp_(max=len(self.values) - 1)
        return self.values[places].masked_fill_(
            padding if self.values.ndim == 1 else padding[..., None], 0
        )

    def jagged(self, ids: Array, ids_there: torch.Tensor) -> torch.Tensor:
        total, longest = int(self.host_lengths[ids].sum()), int(self.host_lengths[ids].max())
        lengths = self.lengths[ids_there]
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        shifts = (self.starts[ids_there] - offsets[:-1]).repeat_interleave(
            lengths, output_size=total
        )
        values = self.values[shifts + torch.arange(total, device=DEVICE)]
        nested = torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)
        return nested.to_padded_tensor(0)


def rows_a_second(epoch: Callable[[], Iterable[torch.Tensor]]) -> float:
    """The median of three, after a warm-up."""
    rates = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        rows = sum(batch.shape[0] for batch in epoch())
        torch.cuda.synchronize()
        rates.append(rows / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def tensors(loader: jagfeed.Loader) -> Iterator[torch.Tensor]:
    return (from_dlpack(batch["x"]) for batch in loader)


def race_peers(dataset: jagfeed.Dataset, rows: jagfeed.Ragged, batch_size: int) -> None:
    peers = Peers(rows)
    order = np.random.default_rng(0).permutation(len(dataset))[: PEER_STEPS * batch_size]
    ids = order.reshape(-1, batch_size)
    ids_there = list(torch.as_tensor(ids, device=DEVICE))
    expected = from_dlpack(dataset.batch(ids[0], device=DEVICE)["x"])
    rates = {}
    for pad in (peers.pad_sequence, peers.gather, peers.jagged):
        if not torch.equal(pad(ids[0], ids_there[0]), expected):
            raise RuntimeError(f"{pad.__name__} and jagfeed give different batches")
        rates[pad.__name__] = rows_a_second(partial(map, pad, ids, ids_there))
    loader = dataset.batches(batch_size, shuffle=True, device=DEVICE)
    if loader.transport != "shared_gpu_memory":
        raise RuntimeError(f"the GPU's memory is not shared: {loader.transport_obstacle}")
    ours = rows_a_second(partial(tensors, loader))
    theirs = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    print(f"  rows/s: jagfeed {ours:,.0f}, {theirs}")
    print(f"  {ours / max(rates.values()):.2f}x the best peer (target: 2x)")


def gpu_seconds(job: Callable[[], object], name: str) -> float:
    """The median time of the job's kernels or copies of this name."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        job()
        torch.cuda.synchronize()
    events = [event for event in profile.events() if name in event.name]
    return float(statistics.median(event.time_range.elapsed_us() for event in events)) / 1e6


def race_copy(dataset: jagfeed.View, rows: jagfeed.Ragged, least_bytes: int) -> None:
    """Bandwidths count the bytes read and written."""
    row_bytes = rows.values.nbytes / len(rows)
    longest = int(np.diff(rows.offsets).max())
    batch_size = -(-least_bytes // (longest * rows.values[0].nbytes))
    loader = dataset.batches(
        batch_size, shuffle=True, drop_last=True, pad_to=longest, steps=10, device=DEVICE
    )
    batch = next(tensors(loader))
    copy = torch.empty_like(batch)
    copying = gpu_seconds(lambda: [copy.copy_(batch) for _ in range(10)], "Memcpy DtoD")
    gathering = gpu_seconds(lambda: sum(1 for _ in tensors(loader)), "GatherKernel")
    ours, theirs = (batch.nbytes + batch_size * row_bytes) / gathering, 2 * batch.nbytes / copying
    whole = rows_a_second(partial(tensors, loader)) * (batch.nbytes / batch_size + row_bytes)
    print(
        f"  {batch.nbytes / MIB:.0f} MiB of {batch.dtype}: the kernel {ours / 1e9:,.0f} GB/s,"
        f" {ours / theirs:.0%} of a copy's {theirs / 1e9:,.0f} (target: 70%);"
        f" the whole loader {whole / 1e9:,.0f}"
    )


def main() -> None:
    if not torch.cuda.is_available():
        print("skipped: there is no GPU")
        return
    print(torch.cuda.get_device_name(DEVICE))
    failures = 0
    with jagfeed.serve() as server:
        client = jagfeed.connect(server.address)
        for name, workload in harness.WORKLOADS.items():
            print(name, flush=True)
            rows = workload.draw()
            dataset = harness.load(client, rows).to(DEVICE)
            wide = dataset.transform(x=jagfeed.col("x").cast(f"{rows.values.dtype.kind}8"))
            for race in (
                partial(race_peers, dataset, rows, workload.batch_size),
                partial(race_copy, dataset, rows, 64 * MIB),
                partial(race_copy, dataset, rows, 256 * MIB),
                partial(race_copy, wide, rows, 64 * MIB),
            ):
                try:
                    race()
                except Exception:  # Time on a GPU is too scarce to lose the other figures.
                    traceback.print_exc()
                    failures += 1
    if failures:
        raise SystemExit(f"{failures} measurements failed")


if __name__ == "__main__":
    main()
