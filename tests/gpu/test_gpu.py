import ctypes
import os
import pickle
import signal

import numpy as np
import pytest

import jagfeed
from jagfeed import Field, col

MARKS = ["mask", "position_ids", "segment_ids", "cu_seqlens"]


def make(client, rows=200, longest=300, dtype="int32", device="cuda:0"):
    rng = np.random.default_rng(0)
    dataset = client.create("d", {"x": Field(dtype, (-1,)), "n": Field("int64")}, device=device)
    x = [rng.integers(1, 100, n).astype(dtype) for n in rng.integers(longest, size=rows)]
    dataset.extend({"x": x, "n": range(rows)})
    return dataset, x


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("layout", [{}, {"layout": "packed", "pack_length": 512}])
@pytest.mark.parametrize(
    ("device", "shared_memory", "transport"),
    [
        ("cuda:0", True, "shared_gpu_memory"),
        ("cpu", True, "shared_memory"),
        ("cuda:0", False, "grpc"),
    ],
)
def test_batches_are_those_of_the_host(client, device, shared_memory, transport, layout):
    make(client, device=device)
    dataset = jagfeed.connect(client.address, shared_memory=shared_memory)["d"]
    view = dataset.transform(x=col("x")[::-1].append(2).cast("bfloat16"))
    loader = view.batches(8, shuffle=True, pad=-1, device="cuda", **layout)
    assert (loader.transport_obstacle, loader.transport) == (None, transport)
    for there, here in zip(loader, view.batches(8, shuffle=True, pad=-1, **layout), strict=True):
        assert_same(there["x"].numpy(), here["x"])
        assert_same(there["n"].numpy(), here["n"])
        assert_same(there.lengths("x"), here.lengths("x"))
        for mark in MARKS:
            assert_same(getattr(there, mark)("x").numpy(), getattr(here, mark)("x"))


def test_to_moves_a_dataset_and_loaders_follow(client):
    dataset, x = make(client, device="cpu")
    loader = pickle.loads(pickle.dumps(dataset.batches(200, layout="ragged", device="cuda:0")))
    for device, transport in [("cuda:0", "shared_gpu_memory"), ("cpu", "shared_memory")]:
        assert dataset.to(device).device == device
        (batch,) = loader
        assert (loader.transport_obstacle, loader.transport) == (None, transport)
        assert_same(batch["x"].numpy(), np.concatenate(x))
        assert_same(dataset[7]["x"], x[7])


def test_an_array_describes_itself_and_is_not_taken_for_numpy(client):
    dataset, x = make(client)
    batch = dataset.batch([3, 3], device="cuda")
    array = batch["x"]
    assert (array.shape, array.dtype, array.device) == ((2, len(x[3])), np.int32, "cuda:0")
    assert f"x: int32 (2, {len(x[3])})" in repr(batch)
    with pytest.raises(TypeError, match="on a GPU"):
        np.asarray(array)

    assert batch.dlpack("x").__dlpack_device__() == (2, 0)
    assert "dltensor_versioned" in repr(array.__dlpack__(stream=1, max_version=(1, 0)))
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = array.__dlpack__()
    device_and_rank = (ctypes.c_int32 * 3).from_address(pointer_in(capsule, b"dltensor") + 8)
    assert list(device_and_rank) == [2, 0, 2]


def test_a_value_that_does_not_fit_names_its_row(client):
    dataset = client.create("d", {"x": Field("int32", (-1,))}, device="cuda:0")
    dataset.extend({"x": [[1], [2, 300]]})
    batches = iter(dataset.transform(x=col("x").cast("uint8")).batches(1, device="cuda"))
    assert next(batches)["x"].numpy().tolist() == [[1]]
    with pytest.raises(ValueError, match="row 1: value 300 does not fit uint8"):
        next(batches)


def test_the_servers_death_takes_no_memory_away(client, server):
    dataset, x = make(client, rows=30, longest=500_000)
    batches = iter(dataset.batches(1, device="cuda"))
    first = next(batches)
    os.kill(server.pid, signal.SIGKILL)
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    assert_same(first["x"].numpy()[0], x[0])
    for row in x[1:]:
        assert_same(next(batches)["x"].numpy()[0], row)


def test_pytorch_gets_the_memory_itself_in_stream_order(client, torch):
    dataset, x = make(client, rows=400, longest=50_000)
    load = torch.randn(4096, 4096, device="cuda")
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in dataset.batches(4, device="cuda"):
            tensor = torch.from_dlpack(batch["x"])
            assert tensor.data_ptr() == torch.from_dlpack(batch["x"]).data_ptr()
            # The sum runs long after the batch is released, and later ones are made.
            torch.mm(load, load)
            sums.append(tensor.sum(dim=1))
        assert torch.cat(sums).tolist() == [int(row.sum()) for row in x]


@pytest.mark.parametrize("transform", [None, dict])
def test_the_pytorch_loader(client, torch, transform):
    dataset, x = make(client)
    for batch in jagfeed.torch.DataLoader(
        dataset, 16, shuffle=True, device="cuda", transform=transform
    ):
        assert batch["x"].is_cuda
        real = batch["x"][batch.mask("x")]
        assert_same(real.cpu().numpy(), np.concatenate([x[i] for i in batch.row_ids]))
