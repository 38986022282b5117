"""Nothing is lost when people move folders under a running server."""

import shutil

import pyarrow as pa
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import (
    add_numbered,
    eventually,
    is_healthy,
    numbered,
    numbers_in,
    refused,
    stock_channel,
)

import jagfeed


@pytest.fixture
def gold(tmp_path):
    """A dataset's folder from another server."""
    with jagfeed.serve(tmp_path / "elsewhere") as server:
        numbered(jagfeed.connect(server.address), "gold", range(100))
    return tmp_path / "elsewhere/gold.jagfeed"


def assert_kept(standalone, server):
    server.kill()
    server.wait()
    assert numbers_in(jagfeed.connect(standalone().address)["gold"].batches(50)) == [*range(100)]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_folder_that_was_put_in_is_never_replaced(standalone, tmp_path, gold, replace, moment):
    client = jagfeed.connect((server := standalone()).address)
    with refused(ValueError, "a folder of that name was put in the data directory"):
        if moment == "before":
            gold.rename(tmp_path / "jagfeed-data/gold.jagfeed")
            client.load("gold", pa.table({"z": [1]}), replace=replace)
        with client.draft("gold", {"z": jagfeed.Field("int8")}, replace=replace):
            gold.rename(tmp_path / "jagfeed-data/gold.jagfeed")
    assert_kept(standalone, server)


def test_a_folder_that_took_a_datasets_place_is_left_alone(standalone, tmp_path, gold):
    client = jagfeed.connect((server := standalone()).address)
    dataset = numbered(client, "gold", [7], seal=False)
    # A copy can get the old files' inode numbers. Keeping the same `commits` stands for that.
    place = tmp_path / "jagfeed-data/gold.jagfeed"
    for file in gold.iterdir():
        if file.name != "commits":
            (place / file.name).unlink()
        shutil.copyfile(file, place / file.name)
    with refused(KeyError, "removed from the data directory, or replaced"):
        add_numbered(dataset, [8])
    with refused(ValueError, "a folder of that name was put"):
        client.load("gold", pa.table({"z": [1]}), replace=True)
    client.drop("gold")
    assert_kept(standalone, server)


@pytest.mark.parametrize("recreated", [False, True])
def test_a_deleted_data_directory_takes_nothing_and_is_unhealthy(standalone, tmp_path, recreated):
    client = jagfeed.connect((server := standalone()).address)
    dataset = numbered(client, "a", [1], seal=False)
    assert is_healthy(server)
    shutil.rmtree(tmp_path / "jagfeed-data")
    if recreated:
        (tmp_path / "jagfeed-data").mkdir()
    for change in (lambda: add_numbered(dataset, [2]), dataset.seal):
        with refused(KeyError, "removed from the data directory"):
            change()
    with refused(ValueError, "the data directory has been removed"):
        numbered(client, "b", [1])
    eventually(lambda: not is_healthy(server))
    with stock_channel(server.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.NOT_SERVING
    assert numbers_in(dataset.batches(1)) == [1]  # So its rows can still be exported.


def test_a_push_under_way_is_not_acknowledged_into_deleted_files(standalone, stubs, tmp_path):
    client = jagfeed.connect((server := standalone()).address)
    client.create("d", {"x": jagfeed.Field("uint8", (-1,))})
    values = tmp_path / "jagfeed-data/d.jagfeed/0.values"

    def messages():
        first = {"name": "x", "dtype": "D_TYPE_UINT8", "shape": [1, 3], "data": b"a"}
        yield stubs.PushRequest(dataset="d", columns=[first])
        yield stubs.PushRequest(columns=[{"name": "x", "data": b"b"}])
        eventually(lambda: values.stat().st_size == 2)
        shutil.rmtree(tmp_path / "jagfeed-data")
        yield stubs.PushRequest(columns=[{"name": "x", "data": b"c"}])

    with stock_channel(server.address) as channel, pytest.raises(Exception, match="removed from"):
        stubs.Stub(channel).Push(messages())


def test_a_directory_that_is_put_back_is_healthy_again(standalone, tmp_path):
    dataset = numbered(jagfeed.connect((server := standalone()).address), "a", [1], seal=False)
    (tmp_path / "jagfeed-data").rename(tmp_path / "away")
    eventually(lambda: not is_healthy(server))
    with refused(ValueError, "the data directory has been removed"):
        dataset._dataset.drop()
    (tmp_path / "away").rename(tmp_path / "jagfeed-data")
    eventually(lambda: is_healthy(server))
    add_numbered(dataset, [2])
    assert numbers_in(dataset.batches(2)) == [1, 2]
