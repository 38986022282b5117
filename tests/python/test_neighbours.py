"""In one process with packages that carry their own gRPC, Protobuf or Abseil."""

import importlib.util
import subprocess
import sys

import pytest

# Each imports its package, and defines a function that makes it work.
JAGFEED = """
import jagfeed

def use_jagfeed():
    with jagfeed.serve(listen="127.0.0.1:0") as server:
        client = jagfeed.connect(server.address, shared_memory=False)
        dataset = client.create("d", {"x": jagfeed.Field("int32", (-1,))})
        dataset.extend({"x": [[1, 2], [3]]})
        assert [b["x"].tolist() for b in dataset.batches(batch_size=2)] == [[[1, 2], [3, 0]]]
"""
NEIGHBOURS = {
    "grpc": """
import concurrent.futures, grpc

def use_neighbour():
    server = grpc.server(concurrent.futures.ThreadPoolExecutor())
    methods = {"Twice": grpc.unary_unary_rpc_method_handler(lambda request, _: request * 2)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        assert channel.unary_unary("/Echo/Twice")(b"ab") == b"abab"
    server.stop(None).wait()
""",
    "google.protobuf": """
from google.protobuf import struct_pb2

def use_neighbour():
    sent = struct_pb2.Value(string_value="ab").SerializeToString()
    assert struct_pb2.Value.FromString(sent).string_value == "ab"
""",
    "grpc_tools": """
import pathlib, grpc_tools.protoc

def use_neighbour():
    pathlib.Path("a.proto").write_text('syntax = "proto3"; message Greeting {}')
    assert grpc_tools.protoc.main(["protoc", "-I.", "--python_out=.", "a.proto"]) == 0
    assert "Greeting" in pathlib.Path("a_pb2.py").read_text()
""",
    "pyarrow": """
import pyarrow as pa, pyarrow.flight as flight

class Server(flight.FlightServerBase):
    def do_get(self, context, ticket):
        return flight.RecordBatchStream(pa.table({"x": [1, 2]}))

def use_neighbour():
    with Server("grpc://127.0.0.1:0") as server:
        with flight.connect(("127.0.0.1", server.port)) as client:
            assert client.do_get(flight.Ticket(b"")).read_all().to_pydict() == {"x": [1, 2]}
""",
    "torch": """
import torch

def use_neighbour():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    (x @ x).backward()
    assert x.grad.tolist() == [2, 4]
""",
    "tensorflow": """
import tensorflow as tf

def use_neighbour():
    # The data service runs on TensorFlow's own gRPC, and sends its graph as a protobuf.
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.partition("://")[2]))
    squares = tf.data.Dataset.range(3).map(lambda x: x * x)
    served = squares.apply(service.distribute("parallel_epochs", dispatcher.target))
    assert sorted(served.as_numpy_iterator()) == [0, 1, 4]
""",
}
# As some packages load their extensions: with every symbol offered to all that load later.
GLOBALLY = "import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
USE_BOTH = "for _ in range(2): use_jagfeed(); use_neighbour()"


@pytest.mark.parametrize("jagfeed_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    ("name", "prelude"),
    [pytest.param(name, "", id=name) for name in NEIGHBOURS]
    + [pytest.param(name, GLOBALLY, id=f"{name}-global") for name in ("grpc_tools", "pyarrow")],
)
def test_both_work(tmp_path, name, prelude, jagfeed_first):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"needs {name}")
    imports = [JAGFEED, NEIGHBOURS[name]] if jagfeed_first else [NEIGHBOURS[name], JAGFEED]
    command = [sys.executable, "-c", "\n".join([prelude, *imports, USE_BOTH])]
    result = subprocess.run(command, cwd=tmp_path, env={"no_proxy": "*"}, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
