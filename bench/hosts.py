"""Network namespaces that stand for a trainer's host and its servers', and lead nowhere else."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from processes import execute

from jagfeed._server import _executable

NEEDS = "network namespaces need root and iproute2"


def available() -> bool:
    return os.geteuid() == 0 and shutil.which("ip") is not None


@dataclass(frozen=True)
class Host:
    namespace: str
    ip: str = ""

    @property
    def address(self) -> str:
        return f"{self.ip}:7455"

    @property
    def inside(self) -> list[str]:
        """What comes before a command that is to run there."""
        return ["ip", "netns", "exec", self.namespace]

    def run(self, command: str) -> None:
        execute(*self.inside, *command.split())

    @contextlib.contextmanager
    def serve(self, *flags: object) -> Iterator[subprocess.Popen[bytes]]:
        flags = (*flags, "--listen", self.address, "--log-level", "error")
        command = [*self.inside, _executable(), *map(str, flags)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                if not (server.stdout and server.stdout.readline()):
                    raise ChildProcessError("a server did not start")
                yield server
            finally:
                server.kill()


@contextlib.contextmanager
def namespace(name: str, ip: str = "") -> Iterator[Host]:
    host = Host(f"jagfeed-{os.getpid()}-{name}", ip)
    execute("ip", "netns", "add", host.namespace)
    try:
        host.run("ip link set lo up")
        yield host
    finally:
        execute("ip", "netns", "delete", host.namespace)


@contextlib.contextmanager
def star(count: int) -> Iterator[tuple[Host, list[Host]]]:
    """A trainer, with a link of its own to each server. A server's end is called `wire`."""
    with contextlib.ExitStack() as stack:
        trainer, servers = stack.enter_context(namespace("trainer")), []
        for n in range(count):
            server = stack.enter_context(namespace(f"server{n}", f"192.0.2.{4 * n + 1}"))
            trainer.run(f"ip link add to{n} type veth peer wire netns {server.namespace}")
            trainer.run(f"ip address add 192.0.2.{4 * n + 2}/30 dev to{n}")
            trainer.run(f"ip link set to{n} up")
            server.run(f"ip address add {server.ip}/30 dev wire")
            server.run("ip link set wire up")
            servers.append(server)
        yield trainer, servers
