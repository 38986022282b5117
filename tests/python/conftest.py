import contextlib
import itertools
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT, Standalone, stock_channel

import jagfeed


@pytest.fixture(autouse=True)
def _one_rank(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)


@pytest.fixture(scope="session")
def server():
    with jagfeed.serve(listen="127.0.0.1:0") as running:
        yield running


@pytest.fixture
def client(server, request):
    """Seeded cases take the two transports in turn."""
    seed = request.node.callspec.params.get("seed", 0) if hasattr(request.node, "callspec") else 0
    connected = jagfeed.connect(server.address, shared_memory=seed % 2 == 0, timeout=10)
    yield connected
    for name in connected.datasets():
        connected.drop(name)


@pytest.fixture
def make(client):
    """Makes a dataset whose field "x" has these rows."""
    numbers = itertools.count()

    def make_dataset(rows, dtype="int32", shape=(-1,)):
        dataset = client.create(f"made{next(numbers)}", {"x": jagfeed.Field(dtype, shape)})
        dataset.extend({"x": rows})
        return dataset

    return make_dataset


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes small files load in many blocks."""
    import jagfeed._files.export
    import jagfeed._files.load  # noqa: F401

    for name, module in sys.modules.items():
        if name.startswith("jagfeed._files") and hasattr(module, "BLOCK_BYTES"):
            monkeypatch.setattr(module, "BLOCK_BYTES", 1024)
    monkeypatch.setattr("jagfeed._files.export._GROUP_BYTES", 1024)


@pytest.fixture
def standalone(tmp_path):
    """Starts `jagfeed-server` with flags, in a directory of the test's own.

    `under` is a command that sets limits, and then becomes the server.
    """
    with contextlib.ExitStack() as stack:
        yield lambda *flags, under=(), **env: stack.enter_context(
            Standalone(tmp_path, flags, env, under)
        )


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    """Stock gRPC stubs, generated as a user would."""
    out = tmp_path_factory.mktemp("stubs")
    protos = sorted(map(str, Path(ROOT, "proto").rglob("*.proto")))
    flags = [f"-I{ROOT / 'proto'}", f"--python_out={out}", f"--grpc_python_out={out}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *protos], check=True)
    jagfeed.__path__.append(str(out / "jagfeed"))
    from jagfeed.v1 import service_pb2, service_pb2_grpc, types_pb2

    messages = vars(types_pb2) | vars(service_pb2)
    return SimpleNamespace(**messages, Stub=service_pb2_grpc.JagfeedServiceStub, folder=out)


@pytest.fixture
def stub(stubs, server, client):
    with stock_channel(server.address) as channel:
        yield stubs.Stub(channel)
