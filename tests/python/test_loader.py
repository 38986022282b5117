"""Epochs, cursors, and what a loader does when things go wrong."""

import itertools
import json
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, eventually, ids, python, refused, scrape

import jagfeed

ROWS = [[i] * (i % 4) for i in range(23)]
VALUES = np.arange(2**25, dtype="int32")
STEPS = 128


@pytest.fixture(params=["grpc", "shared_memory"])
def large(request):
    """Far more than all the buffers between a server and a trainer can hold."""
    shared = request.param == "shared_memory"
    rows = VALUES.reshape(2**23 if shared else 2**11, -1)  # Sharing sends no values.

    def batches(server, timeout=60, **options):
        client = jagfeed.connect(server.address, shared_memory=shared, timeout=timeout)
        dataset = client.create("large", {"x": jagfeed.Field("int32", (-1,))})
        dataset.extend({"x": rows})
        return dataset.batches(len(rows) // STEPS, **options)

    return SimpleNamespace(rows=rows, batches=batches, transport=request.param)


def test_each_for_starts_the_next_epoch(make):
    dataset = make(ROWS)
    loader = dataset.batches(5, shuffle=True)
    epochs = [ids(loader) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert ids(dataset.batches(5, shuffle=True, seed=1)) not in epochs

    loader.set_epoch(1)
    assert ids([loader.peek(), loader.peek()]) == epochs[1][:1] * 2
    running = iter(loader)
    assert ids([next(running), loader.peek()]) == epochs[1][:2]
    del running
    assert ids([loader.peek()]) == epochs[2][:1]
    assert ids(loader) == epochs[2]


def test_only_the_latest_pass_moves_the_cursor(make):
    loader = make(ROWS).batches(5)
    iter(loader)  # One that gives no batch does not count.
    old = iter(loader)
    next(old)
    new = iter(loader)
    next(new)
    assert len(list(old)) == 4
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (1, 5)


@pytest.mark.parametrize("calls_set_epoch", [False, True])
@pytest.mark.parametrize("taken", range(7))
def test_resume_equals_the_unbroken_run(make, taken, calls_set_epoch):
    dataset = make(ROWS)
    unbroken = dataset.batches(5, shuffle=True, seed=2**64 - 1)
    ids(unbroken)
    running = iter(unbroken)
    ids(itertools.islice(running, taken))  # The sixth finds the end of the epoch.
    state = json.loads(json.dumps(unbroken.state_dict()))
    expected = [ids(running if taken < 6 else unbroken), ids(unbroken)]

    resumed = dataset.batches(5, shuffle=True, seed=2**64 - 1)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    if calls_set_epoch:
        resumed.set_epoch(state["epoch"])
    assert [ids(resumed), ids(resumed)] == expected


def test_cursor_follows_the_data_and_not_the_dataset(make):
    first = make(ROWS).batches(5, shuffle=True)
    running = iter(first)
    next(running)
    state = first.state_dict()

    grown = make([*ROWS, [99]]).batches(5, shuffle=True)
    grown.load_state_dict(state)
    assert ids(grown) == ids(running)
    assert sum(map(len, ids(grown))) == 24

    for other in (ROWS[:-1], [*ROWS[:-1], [7]]):
        with refused(ValueError, "other data"):
            make(other).batches(5, shuffle=True).load_state_dict(state)
    with refused(ValueError, "seed 0, not 3"):
        make(ROWS).batches(5, shuffle=True, seed=3).load_state_dict(state)
    with refused(ValueError, "'position' is missing"):
        grown.load_state_dict({"epoch": 1})


def test_epoch_goes_on_after_the_server_is_killed(standalone, large):
    server = standalone()
    seen = []
    loader = large.batches(server, shuffle=True)
    for batch in loader:
        assert_same(batch["x"], large.rows[batch.row_ids])
        seen.append(batch.row_ids)
        if len(seen) == 10:
            server.kill()
            server.wait()
            server = standalone("--listen", server.address)
    assert_same(np.sort(np.concatenate(seen)), np.arange(len(large.rows)))
    assert loader.transport == large.transport
    assert scrape(server)["jagfeed_sent_rows_total"] > 0


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_lost_server_never_looks_like_the_end(standalone, large, fate):
    server = standalone("--in-memory")
    running = iter(large.batches(server, timeout=0.3))
    next(running)
    server.send_signal(fate)
    if fate == signal.SIGTERM:
        assert server.wait() == 0
    for _ in range(2):
        with refused(ConnectionError, "within 300ms"):
            list(running)


def test_trainer_that_pauses_keeps_its_stream(standalone, large):
    server = standalone("--in-memory")
    running = iter(large.batches(server, timeout=1))
    next(running)
    jagfeed.connect(server.address).drop("large")  # So that it could not be opened again.
    time.sleep(4)  # Long enough for several pings.
    assert len(list(running)) == STEPS - 1


def test_wait_keeps_to_its_timeout_without_a_server(standalone):
    server = standalone("--in-memory")
    dataset = jagfeed.connect(server.address).create("d", {"x": jagfeed.Field("int8")})
    server.kill()
    server.wait()
    with refused(TimeoutError, "out of reach"):
        dataset.wait(1, timeout=0.1)


def test_daemon_thread_in_a_call_does_not_spoil_the_exit(server, make):
    code = """
import sys, threading, time, jagfeed
dataset = jagfeed.connect(sys.argv[1])["made0"]
def feed():
    while True:
        list(dataset.batches(8))
threading.Thread(target=feed, daemon=True).start()
time.sleep(0.1)
"""
    make(ROWS)
    for _ in range(3):
        with python(code, server.address) as program:
            assert program.wait() == 0


def test_abandoned_epoch_ends_its_stream(server, client, large):
    loader = large.batches(server)
    for _ in loader:
        assert scrape(server)["jagfeed_open_streams"] == 1
        break
    eventually(lambda: scrape(server)["jagfeed_open_streams"] == 0)


def test_finished_steps_end_their_stream(server, client, large):
    running = iter(large.batches(server, steps=2))
    assert len(list(running)) == 2
    eventually(lambda: scrape(server)["jagfeed_open_streams"] == 0)


def test_prefetch_needs_no_gil(standalone, large):
    # Holding the GIL, this waits for the server to have sent something.
    code = """
import ctypes, sys, jagfeed
client = jagfeed.connect(sys.argv[1], shared_memory=sys.argv[2] != "grpc")
running = iter(client["large"].batches(16))
print(flush=True)
ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
"""
    server = standalone("--in-memory")
    large.batches(server)
    with python(code, server.address, large.transport, stdin=-1) as trainer:
        trainer.stdout.readline()
        eventually(lambda: scrape(server)["jagfeed_sent_bytes_total"] > 4 << 20)
    assert trainer.returncode == 0


@pytest.mark.parametrize("wait", ["len(dataset)", "list(running)", "dataset.wait(10**9)"])
def test_ctrl_c_interrupts(standalone, large, wait):
    code = f"""
import os, signal, sys, jagfeed
signal.signal(signal.SIGINT, signal.default_int_handler)
dataset = jagfeed.connect(sys.argv[1], shared_memory={large.transport != "grpc"})["large"]
running = iter(dataset.batches(len(dataset) // {STEPS}))
os.kill(int(sys.argv[2]), signal.SIGSTOP)
try:
    print(flush=True)
    while True:
        {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    server = standalone("--in-memory")
    large.batches(server)
    with python(code, server.address, str(server.pid)) as trainer:
        trainer.stdout.readline()
        time.sleep(0.2)
        trainer.send_signal(signal.SIGINT)
        assert trainer.communicate(timeout=10)[0] == "interrupted\n"


def test_forked_child_is_refused_and_harms_nothing():
    code = """
import os, sys, jagfeed
server = jagfeed.serve()
dataset = jagfeed.connect(server.address).create("d", {"x": jagfeed.Field("int8")})
dataset.extend({"x": [1, 2, 3]})
running = iter(dataset.batches(1))
if os.fork() == 0:
    for use in (dataset.__len__, running.__next__, lambda: jagfeed.connect(server.address)):
        try:
            use()
        except jagfeed.Error as error:
            print("spawn" in str(error))
    sys.exit()
print(os.wait()[1], len(list(running)), len(dataset))
"""
    with python(code) as program:
        assert program.communicate(timeout=20)[0].split() == ["True"] * 3 + ["0", "3", "3"]
