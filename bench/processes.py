"""Runs commands, and peers' servers."""

import contextlib
import multiprocessing
import subprocess
from collections.abc import Callable, Iterator


def execute(*command: object) -> str:
    """Returns the last line of output. A failure's is that of the errors."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    last = (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]
    if done.returncode:
        raise ChildProcessError(last)
    return last


@contextlib.contextmanager
def child(server: Callable[..., None], *args: object) -> Iterator[str]:
    """Runs `server(announce, *args)`, and yields the address that it announces."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=server, args=(theirs.send, *args), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()
