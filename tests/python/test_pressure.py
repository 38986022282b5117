"""Under pressure the server queues or refuses, and recovers by itself."""

import contextlib
import itertools
import os
import resource
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from support import (
    eventually,
    is_busy,
    is_healthy,
    numbered,
    plans_made,
    process_status,
    refused,
    short_rows,
    stock_channel,
)

import jagfeed
from jagfeed import Field, length

BUCKETED = {"max_tokens": 4096, "bucket": True, "shuffle": True}


def descriptors(count):
    return ["prlimit", f"--nofile={count}"]


@pytest.fixture(autouse=True)
def _room_for_many_clients():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@pytest.fixture
def limited():
    """Gives a command that puts a server under `ulimit -n 4096`, 100 threads and 1 GiB."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    limits = {"memory": ("memory.limit_in_bytes", 1 << 30), "pids": ("pids.max", 100)}
    if os.geteuid() != 0 or not limits.keys() <= own.keys():
        pytest.skip("needs root, and version 1 of cgroups")
    groups = [Path(tempfile.mkdtemp(dir=f"/sys/fs/cgroup/{kind}{own[kind]}")) for kind in limits]
    for group, (name, limit) in zip(groups, limits.values(), strict=True):
        (group / name).write_text(str(limit))

    joins = " && ".join(f"echo $$ > {group}/cgroup.procs" for group in groups)
    yield [*descriptors(4096), "sh", "-c", f'{joins} && exec "$@"', "sh"]
    for group in groups:
        group.rmdir()


def test_plans_give_way_to_the_next(standalone):
    """A plan takes 12 MB to make, and 4 MB to keep."""
    server = standalone("--in-memory", "--working-memory", "15MB")
    dataset = short_rows(jagfeed.connect(server.address), "d", 10**6)

    def rank_reads(rank):
        loader = dataset.batches(**BUCKETED, rank=rank, world_size=2)
        return [sum(len(batch.row_ids) for batch in loader) for _ in range(5)]

    with ThreadPoolExecutor(2) as pool:
        assert np.sum([*pool.map(rank_reads, range(2))], axis=0).tolist() == [10**6] * 5
    with refused(ValueError, "planning 2000000 rows takes .* see --working-memory"):
        jagfeed.concat([dataset, dataset]).batches(**BUCKETED)


def test_a_plan_waits_for_memory_that_another_job_holds(standalone):
    server = standalone("--in-memory", "--working-memory", "15MB")
    dataset = short_rows(jagfeed.connect(server.address, shared_memory=False), "d", 10**6)
    running = iter(dataset.batches(**BUCKETED))
    next(running)
    small = dataset[:1000].batches(**BUCKETED)
    steps = len(small)
    impatient = jagfeed.connect(server.address, timeout=0.3)["d"]
    with refused(ValueError, "had no room .* out of memory.*--working-memory"):
        len(impatient.batches(**BUCKETED, seed=1))
    # Nothing was evicted for a plan that could not fit anyway.
    plans = plans_made(server)
    assert (len(small), plans_made(server)) == (steps, plans)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(lambda: len(dataset.batches(**BUCKETED, seed=2)))
        time.sleep(0.3)
        assert not waiting.done()
        del running
        assert waiting.result() > 0


@pytest.mark.parametrize("megabytes", [11, 12, 12.5, 13, 13.5])
def test_a_plan_either_fits_or_is_refused_at_once(standalone, megabytes):
    server = standalone("--in-memory", "--working-memory", str(int(megabytes * 10**6)))
    dataset = short_rows(jagfeed.connect(server.address, timeout=None), "d", 10**6)
    expected = refused(ValueError, "planning 1000000 rows takes")
    with expected if megabytes < 13 else contextlib.nullcontext():
        assert len(dataset.batches(**BUCKETED)) > 0


def test_small_views_do_not_push_out_a_plan(standalone):
    server = standalone("--in-memory")
    dataset = short_rows(jagfeed.connect(server.address), "d", 2 * 10**6)
    steps = len(dataset.batches(**BUCKETED))
    for row in range(3000):
        dataset[row : row + 1]
    assert len(dataset.batches(**BUCKETED)) == steps
    assert plans_made(server) == 1


@pytest.mark.parametrize("world_size", [2, 3])
@pytest.mark.parametrize("taken", [0, 5])
def test_resuming_makes_one_plan(standalone, world_size, taken):
    servers = [standalone("--in-memory") for _ in range(2)]
    before, after = (short_rows(jagfeed.connect(each.address), "d", 50_000) for each in servers)
    first = before.batches(**BUCKETED, rank=0, world_size=2)
    first.set_epoch(3)
    list(itertools.islice(first, taken))

    def resume(rank):
        loader = after.batches(**BUCKETED, rank=rank, world_size=world_size)
        loader.load_state_dict(first.state_dict())
        return sum(len(batch.row_ids) for batch in loader)

    with ThreadPoolExecutor(world_size) as pool:
        assert sum(pool.map(resume, range(world_size))) == 50_000 - first.state_dict()["position"]
    assert plans_made(servers[1]) == 1


def test_any_rank_makes_its_server_plan_ahead(standalone):
    server = standalone("--in-memory")
    dataset = short_rows(jagfeed.connect(server.address), "d", 200_000)
    loaders = [dataset.batches(**BUCKETED, rank=rank, world_size=4) for rank in (1, 3)]
    epochs = [*map(iter, loaders)]
    eventually(lambda: plans_made(server) == 2)
    for loader, epoch in zip(loaders, epochs, strict=True):
        list(epoch)
        len(loader)
    assert plans_made(server) == 2


def endless(*operations):
    mix = {"weights": [1], "rows": 2**33}
    return {"parts": [{"dataset": "d"}], "mix": mix, "operations": operations}


LONG_CALLS = {
    "stats": (
        "PlanEpoch",
        {"epoch": {"view": endless(), "plan": {"batch_size": 4}}, "with_stats": True},
    ),
    "chunk": ("DescribeView", {"view": endless({"chunk": {"length": 2}})}),
    "filter": (
        "DescribeView",
        {
            "view": endless(
                {"range": {"end": 2**30}}, {"filter": {"operands": [{"row_id": {}}], "is_in": {}}}
            )
        },
    ),
    "plan": (
        "PlanEpoch",
        {
            "epoch": {
                "view": endless({"range": {"end": 10**8}}),
                "plan": {"batch_size": 4, "bucket": True},
            }
        },
    ),
    "step": (
        "StreamBatches",
        {"epoch": {"view": endless(), "plan": {"batch_size": 2**14, "world_size": 2**19}}},
    ),
}


@pytest.mark.parametrize("case", LONG_CALLS)
def test_work_stops_with_its_last_caller(standalone, stubs, case):
    server = standalone("--in-memory", "--working-memory", "4GiB")
    short_rows(jagfeed.connect(server.address), "d", 1000)
    method, fields = LONG_CALLS[case]
    with stock_channel(server.address) as channel:
        call = getattr(stubs.Stub(channel), method)
        start = getattr(call, "future", call)
        calls = [start(getattr(stubs, f"{method}Request")(**fields)) for _ in range(2)]
        assert is_busy(server.pid)
        calls[0].cancel()
        assert is_busy(server.pid)
        assert not calls[1].done()
        calls[1].cancel()
        time.sleep(1)
        assert not is_busy(server.pid)

        again = start(getattr(stubs, f"{method}Request")(**fields))
        assert is_busy(server.pid)
        server.terminate()
        assert server.wait(timeout=3) == 0
        assert again.exception() is not None


def test_a_failed_scan_is_not_repeated(standalone):
    server = standalone("--in-memory")
    dataset = short_rows(jagfeed.connect(server.address), "d", 1000)
    late = jagfeed.concat(
        [jagfeed.mix([dataset], rows=10**8), dataset.transform(x=jagfeed.col("x")[:0])]
    )

    def ticks_to_fail():
        with open(f"/proc/{server.pid}/stat") as before, open(f"/proc/{server.pid}/stat") as after:
            start = sum(map(int, before.read().split()[13:15]))
            with refused(IndexError, "out of range"):
                late.filter(jagfeed.col("x")[0] > length("x"))
            return sum(map(int, after.read().split()[13:15])) - start

    assert ticks_to_fail() > 10 * ticks_to_fail()


def test_a_thousand_ranks_start_at_once(limited, standalone):
    server = standalone(under=limited)
    short_rows(jagfeed.connect(server.address), "d", 5 * 10**6)
    everyone = threading.Barrier(1024)

    def rank_starts(rank):
        dataset = jagfeed.connect(server.address, shared_memory=rank % 2 == 0)["d"]
        everyone.wait()
        epoch = iter(
            dataset.batches(
                4, layout="packed", pack_length=512, shuffle=True, rank=rank, world_size=1024
            )
        )
        rows = next(epoch).row_ids
        everyone.wait()
        return rows

    with ThreadPoolExecutor(1024) as pool:
        rows = np.concatenate([*pool.map(rank_starts, range(1024))])
    assert len(set(rows)) == len(rows) > 1024 * 4 * 50
    assert server.poll() is None


def test_pushers_wait_their_turn_in_little_memory(limited, standalone):
    server = standalone(under=limited)
    dataset = jagfeed.connect(server.address).create("d", {"x": Field("uint8", (1 << 20,))})
    block = np.ones((8, 1 << 20), np.uint8)

    def push(_):
        ids = jagfeed.connect(server.address)["d"].extend({"x": block})
        return ids.start, process_status(server.pid, "RssAnon")

    with ThreadPoolExecutor(200) as pool:
        starts, memory = zip(*pool.map(push, range(200)), strict=True)
    assert sorted(starts) == [*range(0, len(dataset), 8)] == [*range(0, 1600, 8)]
    assert max(memory) < 300 << 10


def test_uploads_beyond_the_queue_are_refused_as_transient(limited, standalone, stubs):
    server = standalone("--in-memory", under=limited)
    jagfeed.connect(server.address).create("d", {"x": Field("int8")})
    release = threading.Event()

    def stalls():
        yield stubs.PushRequest(dataset="d", push_id="x" * (2 << 20))
        release.wait()

    with stock_channel(server.address) as channel:
        calls = []
        while not any(call.done() for call in calls):
            assert len(calls) < 200
            calls.append(stubs.Stub(channel).Push.future(stalls()))
            time.sleep(0.02)
        release.set()
        refusal = next(
            call for call in calls if call.done() and "wait their turn" in call.details()
        )
        assert "grpc-retry-pushback-ms" in dict(refusal.trailing_metadata())


def test_long_work_leaves_threads_for_what_is_cached(standalone, stubs):
    server = standalone("--in-memory")
    dataset = short_rows(jagfeed.connect(server.address), "d", 1000)
    epoch = iter(dataset.batches(1))
    with stock_channel(server.address) as channel:
        calls = []
        for size in range(1, 40):
            epoch_of = {"view": endless(), "plan": {"batch_size": size}}
            request = stubs.PlanEpochRequest(epoch=epoch_of, with_stats=True)
            calls.append(stubs.Stub(channel).PlanEpoch.future(request))
        time.sleep(1)
        assert len(dataset[0]["x"]) > 0
        assert len([*epoch]) == len(dataset) == 1000
        assert not any(call.done() for call in calls)
    assert len(dataset.shuffle()) == 1000  # What waited goes on once they have gone.


def test_stalled_pushes_hold_up_only_their_own_dataset(standalone, stubs):
    server = standalone("--in-memory")
    client = jagfeed.connect(server.address)
    for name in ("slow", "stuck"):
        client.create(name, {"x": Field("int8")})
    release = threading.Event()

    def stalls(name):
        yield stubs.PushRequest(dataset=name)
        release.wait()

    with stock_channel(server.address) as channel:
        calls = [stubs.Stub(channel).Push.future(stalls("slow")) for _ in range(100)]
        time.sleep(0.5)
        assert len(other := numbered(client, "other", [1, 2])) == 2
        # Two such datasets take all the threads for pushes, and none of those for other calls.
        calls += [stubs.Stub(channel).Push.future(stalls("stuck")) for _ in range(20)]
        time.sleep(0.5)
        assert len(other.select([0] * 5000)) == 5000
        client.drop("other")
        assert not any(call.done() for call in calls)
        release.set()


def test_calls_with_no_token_are_refused_before_they_are_received(standalone, tmp_path):
    (tmp_path / "rw").write_text("secret")
    server = standalone("--in-memory", "--token-file", "rw")
    before, request = process_status(server.pid, "VmHWM"), bytes(100 << 20)
    with stock_channel(server.address) as channel:
        for method in ("DescribeView", "GetBatch", "Push"):
            with pytest.raises(grpc.RpcError, match="needs a token"):
                channel.unary_unary(f"/jagfeed.v1.JagfeedService/{method}")(request)
    assert process_status(server.pid, "VmHWM") - before < 40 << 10


@pytest.mark.parametrize("seal", [True, False])
def test_idle_datasets_take_no_descriptors(standalone, seal):
    server = standalone("--log-level", "warning", under=descriptors(128))
    client = jagfeed.connect(server.address)
    for n in range(300):
        numbered(client, f"d{n}", [n], seal)
    server.kill()
    server.wait()
    server = standalone("--log-level", "warning", under=descriptors(128))
    client = jagfeed.connect(server.address)
    for n in range(300):
        loader = client[f"d{n}"].batches(1)
        assert [batch["y"][0] for batch in loader] == [n]
        assert loader.transport == "shared_memory"


def test_datasets_in_memory_leave_descriptors_for_connections(standalone):
    server = standalone("--in-memory", under=descriptors(256))
    client = jagfeed.connect(server.address)
    with refused(ValueError, "ulimit -n"):
        for n in range(100):
            numbered(client, f"d{n}", [n])
    assert all(jagfeed.connect(server.address, timeout=5)["d0"][0]["y"] == 0 for _ in range(5))


@pytest.mark.parametrize("greeting", [b"", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"])
def test_a_flood_of_connections_passes(standalone, greeting):
    server = standalone(under=descriptors(256))
    client = jagfeed.connect(server.address)
    host, port = server.address.split(":")
    with contextlib.ExitStack() as flood:
        for _ in range(400):
            with contextlib.suppress(ConnectionError):
                flood.enter_context(socket.create_connection((host, port))).send(greeting)
        assert len(numbered(client, "during", [1])) == 1  # Files have descriptors of their own.
    assert jagfeed.connect(server.address, timeout=10).datasets() == ["during"]
    assert is_healthy(server)


def test_it_accepts_again_after_having_no_descriptor_at_all(standalone):
    server = standalone("--in-memory")
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with refused(ConnectionError, "no jagfeed server"):
        jagfeed.connect(server.address, timeout=0.5)
    assert not is_busy(server.pid) or not is_busy(server.pid)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert jagfeed.connect(server.address, timeout=10).datasets() == []
