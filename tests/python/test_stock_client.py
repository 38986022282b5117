"""A client with nothing but generated stubs and default channel settings."""

import contextlib
import queue
import time

import grpc
import model
import numpy as np
import pytest
from support import (
    assert_same,
    eventually,
    join_pieces,
    process_status,
    scrape,
    stock_channel,
    stock_slice,
)

import jagfeed


def whole_batches(stubs, responses):
    """Yields each batch's message and its arrays, as docs/grpc.md describes."""
    batch = stubs.Batch()
    for response in responses:
        batch.MergeFrom(response.batch)
        if response.batch.continued:
            continue
        arrays = {}
        for name in {column.name for column in batch.columns}:
            arrays[name] = join_pieces(stubs, [c for c in batch.columns if c.name == name])
        yield batch, arrays
        batch = stubs.Batch()


def push(stubs, dataset="made0", **column):
    column = {"name": "x", "dtype": "D_TYPE_INT32"} | column
    return stubs.PushRequest(dataset=dataset, columns=[column])


def test_whole_life_of_a_dataset(stubs, stub):
    field = {"name": "x", "dtype": "D_TYPE_INT32", "shape": [-1]}
    stub.CreateDataset(stubs.CreateDatasetRequest(name="d", fields=[field]))
    request = push(stubs, "d", shape=[3, -1], extents=[2, 0, 1], data=np.int32([1, 2, 3]).tobytes())
    request.push_id = "first"
    assert [stub.Push(iter([request])).first_row for _ in range(2)] == [0, 0]
    assert stub.SealDataset(stubs.SealDatasetRequest(name="d")).dataset.rows == 3
    assert stub.DescribeDataset(stubs.DescribeDatasetRequest(name="d")).dataset.sealed
    assert stub.ListDatasets(stubs.ListDatasetsRequest()).names == ["d"]

    view, collate = {"dataset": "d"}, {"padding": {"value": {"int_value": -1}}}
    ((_, row),) = whole_batches(stubs, stub.Get(stubs.GetRequest(view=view, row=0)))
    assert row["x"].tolist() == [1, 2]
    request = stubs.GetBatchRequest(view=view, rows=[2, 0], collate=collate)
    ((batch, arrays),) = whole_batches(stubs, stub.GetBatch(request))
    assert (arrays["x"].tolist(), batch.columns[0].extents) == ([[3, -1], [1, 2]], [1, 2])

    epoch = {"view": view, "plan": {"batch_size": 1, "shuffle": True}}
    assert stub.PlanEpoch(stubs.PlanEpochRequest(epoch=epoch)).steps == 3
    first, *rest = stub.StreamBatches(stubs.StreamBatchesRequest(epoch=epoch))
    resumed = stubs.StreamBatchesRequest(epoch=epoch | {"cursor": first.batch.cursor})
    assert list(stub.StreamBatches(resumed)) == rest
    stub.DropDataset(stubs.DropDatasetRequest(name="d"))
    assert stub.ListDatasets(stubs.ListDatasetsRequest()).names == []


@pytest.mark.parametrize("seed", range(40))
def test_server_and_sdk_pad_alike(stubs, stub, client, seed):
    dataset, _ = model.random_dataset(np.random.default_rng(seed), client, "d")
    padding = {"value": {"int_value": 1}, "multiple_of": 2, "side": "PAD_SIDE_LEFT"}
    epoch = {
        "view": {"dataset": "d"},
        "plan": {"batch_size": 4, "shuffle": True, "seed": seed},
        "collate": {"padding": padding},
    }
    theirs = whole_batches(stubs, stub.StreamBatches(stubs.StreamBatchesRequest(epoch=epoch)))
    ours = dataset.batches(4, shuffle=True, seed=seed, pad=1, pad_to_multiple_of=2, pad_side="left")
    for (message, arrays), batch in zip(theirs, ours, strict=True):
        assert message.row_ids == batch.row_ids.tolist()
        assert message.step_tokens == batch.step_tokens
        for key in batch:
            assert_same(arrays[key], batch[key])


def test_rows_and_batches_larger_than_a_message(stubs, stub, make):
    make([])
    row = np.arange(2**21, dtype="int32")  # 8 MiB, in one message and then in several.
    stub.Push(iter([push(stubs, shape=[1, len(row)], data=row.tobytes())]))
    pieces = [push(stubs, data=part.tobytes()) for part in np.split(row, 8)]
    stub.Push(iter([push(stubs, shape=[1, -1], extents=[len(row)]), *pieces]))

    request = stubs.GetBatchRequest(view={"dataset": "made0"}, rows=[0, 1] * 4)
    ((_, arrays),) = whole_batches(stubs, stub.GetBatch(request))
    assert_same(arrays["x"], np.tile(row, (8, 1)))


def test_more_row_ids_than_fit_a_message(stubs, stub, make):
    count = 2_000_000
    make(np.ones((count, 1), "int32"))
    epoch = {"view": {"dataset": "made0"}, "plan": {"batch_size": count}}
    responses = stub.StreamBatches(stubs.StreamBatchesRequest(epoch=epoch))
    ((batch, arrays),) = whole_batches(stubs, responses)
    assert_same(np.array(batch.row_ids), np.arange(count))
    assert sum(len(piece.extents) for piece in batch.columns) == arrays["x"].sum() == count


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ({"dtype": 0, "shape": [1, 1]}, "needs a dtype"),
        ({"dtype": 99, "shape": [1, 1]}, "unknown dtype 99"),
        ({"name": "y", "shape": [1, 1]}, "no field 'y'"),
        ({"shape": [-1, 1]}, "not -1"),
        ({"shape": [2**62, 0]}, "a push must have"),
        ({"shape": [1, -7]}, "negative"),
        ({"shape": [1, 1], "data": b"abc"}, "not a whole number"),
        ({"shape": [1, 1], "extents": [1], "data": b"abcd"}, "1 extents do not describe"),
        ({"shape": [1, -1], "extents": [2**63 - 1]}, "above the limit"),
        ({"shape": [2, -1], "extents": [1], "data": b"abcd"}, "for 1 of 2 rows"),
        ({"shape": [1, -1], "extents": [2], "data": b"abcd"}, "1 values came"),
    ],
)
def test_push_that_lies(stubs, stub, make, column, cause):
    dataset = make([[1]])
    with pytest.raises(grpc.RpcError, match=cause) as caught:
        stub.Push(iter([push(stubs, **column)]))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert dataset.batch([0, dataset.push({"x": [2]})])["x"].tolist() == [[1], [2]]


def test_shuffle_slice_and_shape(stubs, stub, make):
    dataset = make([[1, 2, 3], [4], [5, 6]])
    view = {"dataset": "made0"}
    (reply,) = stub.Shuffle(stubs.ShuffleRequest(view=view, shuffle={"seed": 3}))
    assert reply.order == dataset.shuffle(seed=3).row_ids().tolist()
    (first,) = stub.Shuffle(
        stubs.ShuffleRequest(view=view, shuffle={"permutation": {"values": [2, 0, 1]}})
    )
    dataset.push({"x": [7]})
    (shape,) = stub.Shape(stubs.ShapeRequest(view=first.view, field="x"))
    assert (shape.shape, shape.row_shapes) == ([3, -1], [2, 3, 1])

    assert stock_slice(stubs, stub, "made0", text=":2, -2:").tolist() == [[2, 3], [4]]
    assert stock_slice(stubs, stub, "made0", text="0, 1").shape == ()
    assert stock_slice(stubs, stub, "made0", text=":0").tolist() == []
    sized = stock_slice(stubs, stub, "made0", begin_size={"begin": [1], "size": [2, 1]})
    assert sized.tolist() == [[4], [5]]


def test_long_permutation_goes_by_its_digest(stubs, stub, make):
    count = 2_000_000
    make(np.zeros(count), shape=())
    order = np.random.default_rng(1).permutation(count)

    def shuffle(**permutation):
        request = stubs.ShuffleRequest(
            view={"dataset": "made0"}, shuffle={"permutation": permutation}
        )
        replies = list(stub.Shuffle(request))
        assert_same(np.concatenate([reply.order for reply in replies]), order)
        return replies[0].view

    with pytest.raises(grpc.RpcError) as caught:
        shuffle(digest=b"unknown")
    assert caught.value.code() == grpc.StatusCode.ABORTED
    parts = (stubs.PutPositionsRequest(count=count, values=part) for part in np.split(order, 20))
    view = shuffle(digest=stub.PutPositions(parts).digest)
    assert shuffle(values=order) == view
    with pytest.raises(grpc.RpcError, match="not the 2 that were declared"):
        stub.PutPositions(iter([stubs.PutPositionsRequest(count=2, values=[1, 2, 3])]))


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({}, "operation is unset"),
        ({"filter": {}}, "operator is unset"),
        ({"filter": {"compare": 77}}, "unset or unknown"),
        ({"filter": {"compare": 1, "operands": [{"column": "x"}]}}, "wrong number of operands"),
        ({"filter": {"logic": "LOGIC_NOT"}}, "wrong number of operands"),
        ({"range": {"kind": 9}}, "unknown kind"),
        ({"range": {"kind": "KIND_SPAN", "begin": 1, "end": 0}}, "must run forward"),
    ],
)
def test_view_that_makes_no_sense(stubs, stub, make, operation, cause):
    make([[1]])
    view = {"dataset": "made0", "operations": [operation]}
    with pytest.raises(grpc.RpcError, match=cause):
        stub.DescribeView(stubs.DescribeViewRequest(view=view))


def test_request_that_does_not_parse(server):
    with stock_channel(server.address) as channel:
        call = channel.unary_stream("/jagfeed.v1.JagfeedService/StreamBatches")
        with pytest.raises(grpc.RpcError, match="not a valid"):
            list(call(b"\xff\xff"))


def test_pieces_must_agree(stubs, stub, make):
    make([])
    pieces = [push(stubs, shape=[1, 2], data=b"abcd"), push(stubs, dtype=12, data=b"abcd")]
    with pytest.raises(grpc.RpcError, match="another dtype or shape"):
        stub.Push(iter(pieces))


def test_uploads_that_trickle_are_cancelled(stubs, standalone):
    server = standalone("--in-memory", "--push-timeout", "0.3")
    jagfeed.connect(server.address).create("d", {"x": jagfeed.Field("int32", -1)})

    def trickle(first, more):
        yield first
        for _ in range(50):
            time.sleep(0.05)
            yield more

    with stock_channel(server.address) as channel:
        stub, positions = stubs.Stub(channel), stubs.PutPositionsRequest
        calls = [
            stub.Push.future(trickle(push(stubs, "d", shape=[1, 50]), push(stubs, data=b"abcd"))),
            stub.PutPositions.future(trickle(positions(count=50), positions(values=[0]))),
        ]
        assert [call.code() for call in calls] == [grpc.StatusCode.CANCELLED] * 2


def test_stalled_push_is_cancelled_for_the_others(stubs, standalone):
    server = standalone("--in-memory", "--push-timeout", "0.3")
    dataset = jagfeed.connect(server.address).create("d", {"x": jagfeed.Field("int32", -1)})
    messages = queue.Queue()
    messages.put(push(stubs, "d", shape=[1, 2], data=b"abcd"))
    messages.put(push(stubs, data=b"abcd"))
    with stock_channel(server.address) as channel:
        stalled = stubs.Stub(channel).Push.future(iter(messages.get, None))
        time.sleep(0.1)
        assert dataset.push({"x": [5]}) == 0
        assert stalled.code() == grpc.StatusCode.CANCELLED
        messages.put(None)
    assert len(dataset) == 1


def test_stalled_trainers_hold_little_memory_and_no_thread(stubs, standalone):
    server = standalone("--in-memory")
    client = jagfeed.connect(server.address, shared_memory=False)
    dataset = client.create("d", {"x": jagfeed.Field("int32", -1)})
    dataset.extend({"x": np.ones((2**18, 256), "int32")})  # 256 MiB.
    threads, memory = (process_status(server.pid, key) for key in ("Threads", "RssAnon"))

    trainers = 24
    request = stubs.StreamBatchesRequest(
        epoch={"view": {"dataset": "d"}, "plan": {"batch_size": 64}}
    )
    with contextlib.ExitStack() as stack:
        # Left to probe, grpcio asks for 4 to 100 MiB a stream, depending on timing.
        channel = stock_channel(server.address, ("grpc.http2.bdp_probe", 0))
        stub = stubs.Stub(stack.enter_context(channel))
        streams = [stub.StreamBatches(request) for _ in range(trainers // 2)]
        streams += [iter(dataset.batches(64)) for _ in range(trainers // 2)]
        for stream in streams:
            next(stream)
        sent = [-1]

        def stopped():
            time.sleep(0.2)
            sent.append(scrape(server)["jagfeed_sent_bytes_total"])
            return sent[-1] == sent[-2]

        eventually(stopped)
        assert scrape(server)["jagfeed_open_streams"] == trainers
        assert sent[-1] < trainers * 32 * 2**20
        assert process_status(server.pid, "RssAnon") - memory < trainers * 4 * 2**10
        eventually(lambda: process_status(server.pid, "Threads") - threads < trainers // 3)
        assert sum(len(batch.row_ids) for batch in dataset.batches(64)) == 2**18
        server.terminate()
        assert server.wait(timeout=10) == 0
