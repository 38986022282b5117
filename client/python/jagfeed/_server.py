import atexit
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile

from jagfeed import _native
from jagfeed.errors import Error

_READY = re.compile(r"metrics on (\S+), listening on (.+)\n")


class Server:
    """A `jagfeed-server` child process, made by `serve`. As a context manager, it stops."""

    address: str
    metrics_address: str
    pid: int

    def __init__(self, data_dir: str | os.PathLike[str] | None, listen: str | None) -> None:
        folder = None if listen else _socket_folder()
        command = [
            _executable(),
            *(["--in-memory"] if data_dir is None else ["--data-dir", os.fspath(data_dir)]),
            *["--listen", listen or f"unix:{folder}/socket"],
            *["--metrics-listen", "127.0.0.1:0"],
            *["--log-level", "warning"],
            *["--parent-pid", str(os.getpid())],
        ]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Settings meant for a standalone server must not contradict ours.
                env={k: v for k, v in os.environ.items() if not k.startswith("JAGFEED_")},
                # Ctrl-C is for the program, which may go on using its server.
                start_new_session=True,
            )
            # Not tied to this object, which `connect(serve().address)` drops at once.
            self._stop = functools.partial(_stop, process, folder, os.getpid())
            atexit.register(self._stop)
            assert process.stdout is not None
            with process.stdout:
                ready = _READY.fullmatch(process.stdout.readline())
            if ready is None:
                self.stop()
                log.seek(0)
                raise Error(f"jagfeed-server did not start: {log.read().strip()}")
        self.metrics_address, self.address = ready.groups()
        self.pid = process.pid

    def stop(self) -> None:
        """Stops the server and waits for it."""
        self._stop()
        atexit.unregister(self._stop)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Server on {self.address}, pid {self.pid}>"


def serve(data_dir: str | os.PathLike[str] | None = None, listen: str | None = None) -> Server:
    """Starts a server that runs until it is stopped or this process ends.

    Args:
        data_dir: Where datasets are kept. Default: in memory only.
        listen: "HOST:PORT" on loopback, with 0 for any port, or "unix:PATH". Default: a
            socket that only this user can reach.
    """
    return Server(data_dir, listen)


def main() -> None:
    """The `jagfeed-server` command."""
    os.execv(_executable(), ["jagfeed-server", *sys.argv[1:]])


def _socket_folder() -> str:
    """A new private folder. A socket's path has about 100 bytes, and becomes part of an address."""
    suits = re.fullmatch(r"[\w./-]{1,70}", tempfile.gettempdir(), re.ASCII)
    return tempfile.mkdtemp(prefix="jagfeed-serve-", dir=None if suits else "/tmp")


def _executable() -> str:
    # It lies in the package, to share the extension's libraries.
    return os.path.join(os.path.dirname(_native.__file__), "jagfeed-server")


def _stop(process: "subprocess.Popen[str]", folder: str | None, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's server alone.
        return
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout=10)
    process.kill()
    process.wait()
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
