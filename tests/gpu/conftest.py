"""GPUs from Python, with the server in a process of its own.

These tests need only pytest, NumPy and PyTorch, so that they run in the GPU bundle. With
JAGFEED_SIMULATION set to the build's tests folder, they use the simulated CUDA there instead.
"""

import importlib.util
import os
import sys

import pytest

if SIMULATION := os.environ.get("JAGFEED_SIMULATION"):
    spec = importlib.util.spec_from_file_location(
        "jagfeed._native", os.path.abspath(f"{SIMULATION}/libsimulated_native.so")
    )
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

import jagfeed


@pytest.fixture
def server(monkeypatch):
    if SIMULATION:
        monkeypatch.setattr("jagfeed._server._executable", lambda: f"{SIMULATION}/simulated_server")
    with jagfeed.serve() as running:
        yield running


@pytest.fixture
def client(server):
    connected = jagfeed.connect(server.address, timeout=1)
    try:
        connected.create("probe", {"x": jagfeed.Field("int8")}, device="cuda:0")
    except jagfeed.errors.FailedPreconditionError as error:
        if SIMULATION:
            raise
        pytest.skip(str(error).partition(": ")[2])
    return connected


@pytest.fixture
def torch(client):
    if SIMULATION:
        pytest.skip("PyTorch needs a real GPU")
    import jagfeed.torch  # noqa: F401

    return sys.modules["torch"]
