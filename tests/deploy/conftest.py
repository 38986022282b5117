"""Run these with `./dev deploy`. They start third-party clusters, and take fixed ports."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))

from deployed import DEPLOY, run
from support import Standalone


@pytest.fixture(scope="session", autouse=True)
def _isolated():
    if "JAGFEED_ISOLATED" not in os.environ:
        pytest.skip("needs tests/deploy/isolated, where only loopback can be reached")


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    """As docs/deployment.md makes them."""
    folder = tmp_path_factory.mktemp("made") / "secrets"
    run(DEPLOY / "make-secrets", folder, "localhost", "*.jagfeed.ml.svc", "*.ml.svc")
    return folder


@pytest.fixture
def name_host(tmp_path):
    """Gives a loopback address a name."""
    hosts = tmp_path / "hosts"
    hosts.write_text(Path("/etc/hosts").read_text() + "\n")
    run("mount", "--bind", hosts, "/etc/hosts")
    yield lambda name, address: hosts.write_text(f"{hosts.read_text()}{address} {name}\n")
    run("umount", "--lazy", "/etc/hosts")


@pytest.fixture
def standalone(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*flags, **env):
            server = stack.enter_context(Standalone(tmp_path, flags, env))
            assert server.address, server.log
            return server

        yield start


@pytest.fixture(scope="module")
def background():
    """Starts a program that is killed after the module's tests."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen([*map(str, command)], **options))
            stack.callback(process.kill)
            return process

        yield start
