"""The limits in docs/operations.md, and small requests for more than any server has."""

import functools
import operator

import grpc
import numpy as np
import pytest
from support import Standalone, process_status, refused, stock_channel

import jagfeed
from jagfeed import Field, col, length

ROWS = [[1, 2, 3], [4]]
TERA = 2**40


def test_names(client):
    longest = "é" * 100
    client.create(longest, {longest: Field("int8")}).push({longest: 1})
    assert client[longest][0][longest] == 1
    with refused(ValueError, "200 bytes"):
        client.create(longest + "x", {"x": Field("int8")})
    with refused(ValueError, "200 bytes"):
        client.create("d", {longest + "x": Field("int8")})
    with refused(ValueError, "200 bytes"):
        client[longest].transform(**{longest + "x": col(longest)})
    with refused(ValueError, "control"):
        client.create("d", {"a\tb": Field("int8")})
    for name, cause in ((".hidden", "dot"), ("a\\b", "slash")):
        with refused(ValueError, cause):
            client.create(name, {"x": Field("int8")})


def test_longest_name_fits_the_disk(tmp_path):
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        assert client.create("x" * 200, {"x": Field("int8")}).push({"x": 1}) == 0
        client.drop("x" * 200)


def test_fields(client):
    row = {f"f{i}": i for i in range(256)}
    dataset = client.create("d", dict.fromkeys(row, Field("uint8")))
    dataset.push(row)
    assert dataset[0] == row
    with refused(ValueError, "256 fields, not 257"):
        client.create("more", dict.fromkeys([*row, "more"], Field("uint8")))
    with refused(ValueError, "256 fields, not 257"):
        dataset.transform(more=col("f0"))


def test_rank(make):
    row = np.arange(256).reshape([2] * 8)
    dataset = make([row], shape=[-1] * 8)
    assert dataset.batch([0])["x"].tolist() == [row.tolist()]
    with refused(ValueError, "rank 9.* 8"):
        dataset.transform(x=col("x")[None])


def test_row_bytes(client, stubs, stub):
    client.create("at", {"x": Field("int32", (2**30,))})
    with refused(ValueError, f"limit of {2**32} bytes"):
        client.create("past", {"x": Field("int32", (2**30 + 1,))})

    client.create("d", {"x": Field("int32", (-1,))})
    for extent, cause in ((2**30, "0 values came"), (2**30 + 1, f"limit of {2**32} bytes")):
        column = {"name": "x", "dtype": "D_TYPE_INT32", "shape": [1, -1], "extents": [extent]}
        with pytest.raises(grpc.RpcError, match=cause):
            stub.Push(iter([stubs.PushRequest(dataset="d", columns=[column])]))


def test_rows_in_a_push(make):
    dataset = make([], shape=(0,))
    with refused(ValueError, f"{2**30} rows"):
        dataset.extend({"x": np.empty((2**30 + 1, 0), "int32")})
    assert len(dataset) == 0


def repeated(dataset, rows):
    return jagfeed.mix([dataset], rows=rows)


@pytest.mark.parametrize(
    ("option", "most", "others"),
    [
        ("batch_size", 2**24, {}),
        ("max_tokens", 2**32 - 1, {}),
        ("pack_length", 2**32 - 1, {"layout": "packed", "batch_size": 1}),
        ("world_size", 2**20, {"rank": 0, "batch_size": 1}),
    ],
)
def test_loader_options(make, option, most, others):
    dataset = make(ROWS, "int8")
    dataset.seal()
    assert len(dataset.batches(**{option: most}, **others)) == 1
    with refused(ValueError, f"{option} .*{most}"):
        dataset.batches(**{option: most + 1}, **others)


def test_rows_in_a_single_batch(make):
    with refused(ValueError, f"{2**24} rows"):
        make(ROWS).batch(np.zeros(2**24 + 1, "int64"))


def test_batch_bytes(make):
    dataset = make(ROWS)
    assert len(dataset.batches(2, pad_to=2**30)) == 1
    with refused(ValueError, f"limit of {2**33} bytes"):
        next(iter(dataset.batches(2, pad_to=2**30 + 1)))


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 8},
        {"batch_size": 2, "bucket": True},
        {"batch_size": 2, "layout": "packed", "pack_length": 8},
    ],
    ids=["max_tokens", "bucket", "packed"],
)
def test_rows_in_a_planned_epoch(make, options):
    with refused(ValueError, f"{2**32 - 1} rows"):
        repeated(make(ROWS), 2**32).batches(**options)


def test_datasets_in_a_view(make):
    dataset = make(ROWS)
    most = jagfeed.concat([jagfeed.concat([dataset] * 64)] * 64)
    assert (len(most), most[-1]["x"].tolist()) == (2 * 4096, [4])
    for parts in ([most, dataset], [dataset] * 4097):
        with refused(ValueError, "4096 datasets"):
            jagfeed.concat(parts)


def test_operations_in_a_view(make):
    view = make(ROWS)
    for _ in range(256):
        view = view[::-1]
    assert view.row_ids().tolist() == [0, 1]
    with refused(ValueError, "256 operations"):
        view[::-1]
    with refused(ValueError, "256 operations"):
        jagfeed.concat([view, view])


def test_view_joined_one_dataset_at_a_time(make):
    dataset = make(ROWS)
    view = functools.reduce(lambda whole, part: jagfeed.concat([whole, part]), [dataset] * 200)
    assert len(view) == 400
    assert sum(len(batch.row_ids) for batch in view.batches(64)) == 400


def test_expression_depth(make, stubs, stub):
    dataset = make(ROWS)
    deepest = functools.reduce(operator.add, [1] * 63, col("x"))
    (batch,) = dataset.transform(x=deepest).batches(2, layout="ragged")
    assert batch["x"].tolist() == [64, 65, 66, 67]
    with refused(ValueError, "64 deep"):
        deepest + 1

    request = stubs.DescribeViewRequest(view={"dataset": dataset.name})
    node = request.view.operations.add().transform.fields.add(name="x").value
    for _ in range(64):
        node.slice.text = ":"
        node = node.operands.add()
    node.column = "x"
    with pytest.raises(grpc.RpcError, match="64 deep"):
        stub.DescribeView(request)


def test_expression_parts(make, stubs, stub):
    dataset = make([True, False], "bool", ())
    largest = functools.reduce(operator.and_, [col("x")] * 1023)
    assert dataset.filter(largest).row_ids().tolist() == [0]
    with refused(ValueError, "1024 parts"):
        largest & col("x")

    condition = {"logic": "LOGIC_AND", "operands": [{"column": "x"}] * 1024}
    view = {"dataset": dataset.name, "operations": [{"filter": condition}]}
    with pytest.raises(grpc.RpcError, match="1024 parts"):
        stub.DescribeView(stubs.DescribeViewRequest(view=view))

    # Each transform doubles the work of the one before.
    with refused(ValueError, "1024 parts"):
        functools.reduce(lambda view, _: view.transform(x=col("x") & col("x")), range(11), dataset)


def test_subscript_entries(make, stubs, stub):
    view = {"dataset": make(ROWS).name}
    for subscript in (
        {"text": ",".join([":"] * 33)},
        {"indices": {"indices": [{"kind": "KIND_NEW_AXIS"}] * 33}},
        {"strided": {"begin": [0] * 33, "end": [1] * 33, "strides": [1] * 33}},
    ):
        with pytest.raises(grpc.RpcError, match="32 entries"):
            list(stub.Slice(stubs.SliceRequest(view=view, field="x", subscript=subscript)))


@pytest.mark.parametrize("verb", ["prepend", "append"])
def test_affix_values(make, verb):
    dataset, affix = make(ROWS), getattr(col("x"), verb)
    assert dataset.transform(x=affix([1] * 4096))[1]["x"].sum() == 4096 + 4
    with refused(ValueError, "4096"):
        dataset.transform(x=affix([1] * 4097))


def test_isin_values(make):
    dataset = make([-1, 2**20 - 1], shape=())
    assert dataset.filter(col("x").isin(range(2**20))).row_ids().tolist() == [1]
    with refused(ValueError, f"up to {2**20} values"):
        dataset.filter(col("x").isin(range(2**20 + 1)))


def test_request_bytes(make, stubs, stub):
    dataset = make([], "uint8")

    def push(message_bytes):
        request = stubs.PushRequest(dataset=dataset.name)
        column = request.columns.add(name="x", dtype="D_TYPE_UINT8", shape=[1, 2**27 - 64])
        column.data = bytes(2**27 - 64)
        request.push_id = "x" * (message_bytes - request.ByteSize() - 2)
        assert request.ByteSize() == message_bytes
        return stub.Push(iter([request]))

    assert push(2**27).rows == 1
    with pytest.raises(grpc.RpcError, match=str(2**27)) as caught:
        push(2**27 + 1)
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert len(dataset) == 1


@pytest.fixture
def watched(tmp_path):
    """A server with two rows, which must end as small, as idle and as healthy as it began."""
    with Standalone(tmp_path, ["--in-memory"], {}) as server:
        server.client = jagfeed.connect(server.address, timeout=5)
        server.dataset = server.client.create("d", {"x": Field("int32", (-1,))})
        server.dataset.extend({"x": ROWS})
        server.dataset.seal()
        peak = process_status(server.pid, "VmHWM")
        yield server
        assert process_status(server.pid, "VmHWM") - peak < 32 << 10
        assert server.dataset.batch([1])["x"].tolist() == [[4]]


def first(view, *arguments, **options):
    return next(iter(view.batches(*arguments, **options)))


def packed(pack_length):
    return {"layout": "packed", "pack_length": pack_length}


GREEDY_CALLS = {
    "pad_to": (lambda d: d.batch([0], pad_to=TERA), "limit"),
    "pad_to in a loader": (lambda d: first(d, 1, pad_to=TERA), "limit"),
    "pad_to times rows": (lambda d: d.batch([0] * 1024, pad_to=2**28), "limit"),
    "multiple": (lambda d: first(d, 2, pad_to_multiple_of=TERA), "limit"),
    "multiple times rows": (lambda d: d.batch([0] * 1024, pad_to_multiple_of=2**28), "limit"),
    "pack_length": (lambda d: d.batch([0], **packed(TERA)), "pack_length"),
    "bytes in a pack": (lambda d: first(d, 2**20, **packed(2**32 - 1)), "limit"),
    "windows": (lambda d: d.windows(TERA), "limit"),
    "mix": (lambda d: repeated(d, 2**62), "rows"),
    "concat of mixes": (lambda d: jagfeed.concat([repeated(d, 2**48)] * 2), f"{2**48} rows"),
    "windows of a mix": (lambda d: repeated(d, TERA).windows(8), "memory"),
    "chunks of a mix": (lambda d: repeated(d, TERA).chunk(2), "limit"),
    "filter of a mix": (lambda d: repeated(d, TERA).filter(length("x") > 1), "memory"),
    "permutation of a mix": (lambda d: repeated(d, TERA).shuffle([0]), "entries"),
    "plan of a mix": (lambda d: first(repeated(d, TERA), max_tokens=8), "rows"),
    "world_size": (lambda d: first(d, 1, rank=0, world_size=TERA), "world_size"),
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize("case", GREEDY_CALLS)
def test_small_call_for_a_huge_result(watched, case):
    call, cause = GREEDY_CALLS[case]
    with refused(ValueError, cause):
        call(watched.dataset)


@pytest.mark.parametrize("reservation", [{"reserve_rows": TERA}, {"reserve_bytes": 16 * TERA}])
def test_huge_reservation(watched, reservation):
    with refused(ValueError, "'new'.*out of memory"):
        watched.client.create("new", {"x": Field("int32", (-1,))}, **reservation)
    assert watched.client.datasets() == ["d"]


VIEW = {"dataset": "d"}


def mixed(rows, *operations):
    return {"parts": [VIEW], "mix": {"weights": [1], "rows": rows}, "operations": operations}


def batch_of(rows, **collate):
    return {"view": VIEW, "rows": [0] * rows, "collate": collate}


def epoch_of(view=VIEW, collate=None, **plan):
    return {"epoch": {"view": view, "plan": plan, "collate": collate}}


GREEDY_REQUESTS = {
    "pad_to": ("GetBatch", batch_of(1, padding={"to": [TERA]}), "limit"),
    "pad_to times rows": ("GetBatch", batch_of(1024, padding={"to": [2**28]}), "limit"),
    "multiple": ("GetBatch", batch_of(1, padding={"multiple_of": TERA}), "limit"),
    "pack_length": ("GetBatch", batch_of(1, layout="LAYOUT_PACKED", pack_length=TERA), "pack_l"),
    "packs": (
        "StreamBatches",
        epoch_of(collate={"layout": "LAYOUT_PACKED", "pack_length": 2**32 - 1}, batch_size=1),
        "limit",
    ),
    "padded stream": (
        "StreamBatches",
        epoch_of(collate={"padding": {"multiple_of": TERA}}, batch_size=2),
        "limit",
    ),
    "padded rows of a mix": (
        "StreamBatches",
        epoch_of(mixed(2**24), {"padding": {"to": [2**14]}}, batch_size=2**24),
        "limit",
    ),
    "batch_size": ("StreamBatches", epoch_of(mixed(TERA), batch_size=TERA), "batch_size"),
    "max_tokens": ("PlanEpoch", epoch_of(max_tokens=TERA), "max_tokens"),
    "world_size": ("PlanEpoch", epoch_of(batch_size=1, world_size=TERA), "world_size"),
    "mix": ("DescribeView", {"view": mixed(2**62)}, "rows"),
    "windows": ("DescribeView", {"view": mixed(2, {"windows": {"length": TERA}})}, "limit"),
    "positions": ("PutPositions", {"count": TERA}, "memory"),
    "positions that overflow": ("PutPositions", {"count": 2**63 - 1}, "memory"),
}


@pytest.mark.parametrize("case", GREEDY_REQUESTS)
def test_small_request_for_a_huge_result(watched, stubs, case):
    method, fields, cause = GREEDY_REQUESTS[case]
    request = getattr(stubs, f"{method}Request")(**fields)

    def ask(stub):
        sent = iter([request]) if method == "PutPositions" else request
        reply = getattr(stub, method)(sent, timeout=10)
        return next(reply) if isinstance(reply, grpc.Call) else reply

    with stock_channel(watched.address) as channel, pytest.raises(grpc.RpcError) as caught:
        ask(stubs.Stub(channel))
    assert caught.value.code().name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
    assert cause in caught.value.details()


def test_push_that_only_declares_its_rows_takes_no_room(standalone, stubs):
    server = standalone("--in-memory", "--memory-limit", "16MiB")
    dataset = jagfeed.connect(server.address).create("d", {"x": Field("int32", (-1,))})
    column = {"name": "x", "dtype": "D_TYPE_INT32", "shape": [2**30, 2**10]}
    with stock_channel(server.address) as channel, pytest.raises(grpc.RpcError) as caught:
        stubs.Stub(channel).Push(iter([stubs.PushRequest(dataset="d", columns=[column])]))
    assert "0 values came" in caught.value.details()
    assert dataset.push({"x": [1]}) == 0


def test_endless_epoch_streams_in_little_memory(watched):
    loader = repeated(watched.dataset, TERA).batches(4, shuffle=True)
    assert len(loader) == TERA // 4
    assert len(next(iter(loader)).row_ids) == 4


def test_endless_work_is_refused_or_avoided(watched, stubs):
    stats = epoch_of(mixed(TERA), batch_size=1) | {"with_stats": True}
    padded = epoch_of(mixed(TERA), {"padding": {"to": [8]}}, batch_size=1)
    with stock_channel(watched.address) as channel:
        plan = stubs.Stub(channel).PlanEpoch
        with pytest.raises(grpc.RpcError, match="limit"):
            plan(stubs.PlanEpochRequest(**stats), timeout=10)
        # To check that the rows fit takes a pass only over those that the mix draws from.
        assert plan(stubs.PlanEpochRequest(**padded), timeout=10).steps == TERA


def test_joins_that_nest_too_deep_are_refused_by_name(make):
    dataset = make([[1]])
    deep = jagfeed.col("x")
    for _ in range(63):
        deep = deep[::-1]
    view = dataset.transform(x=deep)
    for _ in range(24):
        view = jagfeed.concat([view.shuffle(), dataset])
    assert view.batches(25).peek()["x"].sum() == 25
    with refused(ValueError, "joins may nest 24 deep"):
        jagfeed.concat([view.shuffle(), dataset])
