"""A stream over a link with 20 ms of round trip, beside one plain TCP connection over it.

The link joins two network namespaces that are made for the purpose and lead nowhere else. This
file is also the program at each end.
"""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import hosts
from harness import ENDLESS, WORKLOADS, load, open_by, timed
from processes import execute
from report import Report, Result, Skipped

import jagfeed

ONE_WAY_MS = 10
SERVER, TRAINER = "192.0.2.1", "192.0.2.2"
ADDRESS, PLAIN_ADDRESS = f"{SERVER}:7455", (SERVER, 7457)
WORKLOAD = WORKLOADS["wiki"]
MIB = 2**20
QUEUE = 10_000  # Packets: more than are ever in flight.


def send(shrink: int) -> None:
    load(jagfeed.connect(ADDRESS), WORKLOAD.shrunk(shrink).draw())
    with socket.create_server(PLAIN_ADDRESS) as listener, contextlib.suppress(ConnectionError):
        print("ready", flush=True)
        connection, _ = listener.accept()
        connection.sendall(connection.recv(1))  # For the round trip's time.
        block = bytes(MIB)
        while True:
            connection.sendall(block)


def steady_rate(sizes: Iterator[int], seconds: float) -> float:
    """Bytes a second, over the later of two stretches: windows grow in the earlier."""
    for length in (seconds / 2, seconds):
        start, total = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < length:
            total += next(sizes)
    return total / elapsed


def receive(shrink: int) -> None:
    seconds, buffer = max(6 / shrink, 0.5), bytearray(MIB)
    with socket.create_connection(PLAIN_ADDRESS, timeout=30) as plain:
        round_trip = timed(lambda: (plain.send(b"?"), plain.recv(1)))
        theirs = steady_rate(iter(lambda: plain.recv_into(buffer), 0), seconds)
    loader = open_by("grpc", ADDRESS).batches(WORKLOAD.batch_size, shuffle=True, steps=ENDLESS)
    ours = steady_rate((batch.step_tokens * batch["x"].itemsize for batch in loader), seconds)
    print(json.dumps([ours, theirs, round_trip]))


def spawn(
    stack: contextlib.ExitStack, command: list[str], stdout: int, stdin: int | None = None
) -> subprocess.Popen[bytes]:
    """It runs until the stack is closed."""
    process = subprocess.Popen(command, stdin=stdin, stdout=stdout)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def start_wirefilter(stack: contextlib.ExitStack, ends: list[hosts.Host]) -> None:
    """A ring with a wirefilter each way, because one for both ways deadlocks under load."""
    ring = []
    for end in ends:
        end.run("ip tuntap add wire mode tap")
        end.run(f"ip link set wire txqueuelen {QUEUE}")
        ring += [[*end.inside, "vde_plug", "tap://wire"], ["wirefilter", "-d", str(ONE_WAY_MS)]]
    # O_DIRECT gives one packet to a read, without which wirefilter loses its place. The last
    # pipe is plain, so that it has room for all the acknowledgements and the ring cannot jam.
    pipes = [*(os.pipe2(os.O_DIRECT | os.O_CLOEXEC) for _ in ring[1:]), os.pipe()]
    for i, command in enumerate(ring):
        stdin, stdout = pipes[i - 1][0], pipes[i][1]
        fcntl.fcntl(stdout, fcntl.F_SETPIPE_SZ, MIB)
        spawn(stack, command, stdout, stdin)
        os.close(stdin)
        os.close(stdout)


def join(stack: contextlib.ExitStack, ends: list[hosts.Host]) -> str | None:
    """Gives each an interface, `wire`. Returns what delays it, or None if nothing can."""
    try:
        ends[0].run(f"ip link add wire type veth peer wire netns {ends[1].namespace}")
        for end in ends:
            end.run(f"tc qdisc add dev wire root netem delay {ONE_WAY_MS}ms limit {QUEUE}")
        return "netem"
    except ChildProcessError:
        if not all(map(shutil.which, ("vde_plug", "wirefilter"))):
            return None
    ends[0].run("ip link delete wire")
    start_wirefilter(stack, ends)
    return "wirefilter"


def measure(shrink: int) -> Result | Skipped:
    if not hosts.available():
        return Skipped("grpc", hosts.NEEDS)
    with contextlib.ExitStack() as stack:
        ends = [stack.enter_context(hosts.namespace(ip, ip)) for ip in (SERVER, TRAINER)]
        if not (delayer := join(stack, ends)):
            return Skipped("grpc", "the kernel has no netem; install vde-wirefilter and vdeplug")
        for end in ends:
            end.run(f"ip address add {end.ip}/24 dev wire")
            end.run("ip link set wire up")
        stack.enter_context(ends[0].serve("--in-memory", "--insecure"))
        server, trainer = (end.inside for end in ends)
        this = [sys.executable, __file__]
        sender = spawn(stack, [*server, *this, "send", str(shrink)], stdout=subprocess.PIPE)
        assert sender.stdout is not None
        sender.stdout.readline()
        output = execute(*trainer, *this, "receive", shrink)
    ours, theirs, round_trip = json.loads(output)
    details = {"ms of round trip": round_trip * 1e3}
    return Result(f"grpc, through {delayer}", ours, "one TCP connection", theirs, "B/s", details)


def run(shrink: int) -> Report:
    yield "The values of wiki rows, without padding. Target: 0.7x"
    yield measure(shrink)


if __name__ == "__main__":
    {"send": send, "receive": receive}[sys.argv[1]](int(sys.argv[2]))
