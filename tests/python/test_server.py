"""`jagfeed-server` as an operator meets it."""

import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support import ROOT, eventually, python, refused, scrape, stock_channel

import jagfeed
from jagfeed import Field

SCHEMA = {"text é": Field("uint8", (-1,)), "image": Field("float32", (-1, -1, 1))}
ROWS = {"text é": [b"ab", b""], "image": [[[[1.0], [2.0]]], np.zeros((2, 0, 1))]}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_data_is_there_after_a_restart(standalone, tmp_path, stop):
    first = standalone()
    client = jagfeed.connect(first.address)
    for name in ("open", "scellé.v1", "dropped"):
        client.create(name, SCHEMA, reserve_bytes=10**6).extend(ROWS)
    client["scellé.v1"].seal()
    client.drop("dropped")
    first.send_signal(stop)
    assert first.wait(timeout=10) == (0 if stop == signal.SIGTERM else -stop)

    client = jagfeed.connect(standalone().address)
    assert client.datasets() == ["open", "scellé.v1"]
    assert client["open"].schema == SCHEMA
    assert client["open"].extend(ROWS) == range(2, 4)
    assert client["open"][0]["image"].tolist() == ROWS["image"][0]
    assert client["scellé.v1"].batch([1, 0])["text é"].tobytes() == b"\0\0ab"
    with refused(ValueError, "sealed"):
        client["scellé.v1"].extend(ROWS)
    files = (tmp_path / "jagfeed-data").rglob("*")
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600, 0o700}


def test_format_1_opens(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1", tmp_path, dirs_exist_ok=True)
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        kept = client["kept"]
        rows = [kept[i] for i in range(len(kept))]
        assert [row["tokens"].tolist() for row in rows] == [[1, 2, 65535], [], [7]]
        assert [row["label"].item() for row in rows] == [0.5, -2, 3]
        assert [row["image"].shape for row in rows] == [(2, 1, 2), (0, 3, 2), (1, 2, 2)]
        assert rows[2]["image"].tolist() == [[[5, 6], [7, 8]]]

        # Saved cursors hold this, for the same rows pushed again too.
        again = client.create("again", kept.schema)
        again.extend({key: [row[key] for row in rows] for key in kept.schema})
        for dataset in (kept, again):
            assert dataset.batches(1).state_dict()["fingerprint"] == "113ce35b98fc12b3"


def test_damaged_dataset_spares_the_others(tmp_path):
    with jagfeed.serve(tmp_path) as server:
        for name in ("damaged", "whole"):
            jagfeed.connect(server.address).create(name, SCHEMA).extend(ROWS)
    os.truncate(tmp_path / "damaged.jagfeed" / "0.values", 1)
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        assert len(client["whole"]) == 2
        with refused(OSError, "'damaged': file 0.values has 1 bytes, and should have 2"):
            client["damaged"]
        client.drop("damaged")
        assert client.datasets() == ["whole"]


def test_reservation_lasts_until_the_seal(tmp_path):
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        dataset = client.create("d", {"x": Field("uint8", -1)}, reserve_bytes=10**7)
        values = tmp_path / "d.jagfeed" / "0.values"
        reserved = values.stat().st_blocks
        with refused(ValueError, "does not fit"):
            dataset.extend({"x": np.array([[300]])})
        assert values.stat().st_blocks == reserved > 0
        dataset.seal()
        assert values.stat().st_blocks == 0

        shutil.rmtree(values.parent)
        client.drop("d")
        assert client.datasets() == []


def test_in_memory_keeps_nothing_and_keeps_to_its_limit(standalone, tmp_path):
    client = jagfeed.connect(standalone(JAGFEED_IN_MEMORY="1", JAGFEED_MEMORY_LIMIT="1MB").address)
    for _ in range(3):
        dataset = client.create("d", {"x": Field("uint8", (-1,))})
        dataset.push({"x": bytes(600_000)})
        with refused(ValueError, "out of memory"):
            dataset.push({"x": bytes(600_000)})
        assert len(dataset) == 1
        client.drop("d")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen"])
def test_listens_beyond_loopback_only_if_insecure(standalone, flag):
    for address in ("0.0.0.0:0", "[::]:0"):
        server = standalone(flag, address)
        assert server.returncode == 1
        assert "--insecure" in server.log
    server = standalone(flag, "0.0.0.0:0", "--insecure", "--in-memory")
    assert jagfeed.connect(server.address.replace("0.0.0.0", "127.0.0.1")).datasets() == []


def test_second_server_takes_nothing_from_the_first(standalone, tmp_path):
    tcp = standalone("--listen", "localhost:0")
    unix = standalone("--in-memory", "--listen", f"unix:{tmp_path}/socket")
    assert "another server" in standalone().log
    assert "in use" in standalone("--in-memory", "--listen", tcp.address).log
    assert "in use" in standalone("--in-memory", "--metrics-listen", tcp.metrics_address).log
    assert "another server" in standalone("--in-memory", "--listen", unix.address).log
    for server in (tcp, unix):
        assert jagfeed.connect(server.address, timeout=5).datasets() == []


def test_health_and_reflection(server):
    name = "jagfeed.v1.JagfeedService"
    with stock_channel(server.address) as channel:
        for service in ("", name):
            request = health_pb2.HealthCheckRequest(service=service)
            reply = health_pb2_grpc.HealthStub(channel).Check(request)
            assert reply.status == health_pb2.HealthCheckResponse.SERVING
        described = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol(name)
        assert "StreamBatches" in [method.name for method in described.service[0].method]


def test_metrics(standalone):
    server = standalone("--in-memory")
    client = jagfeed.connect(server.address)
    dataset = client.create('a "b"', SCHEMA)
    dataset.extend(ROWS)
    list(dataset.batches(1))
    dataset[0]
    with refused(IndexError, "row 5"):
        dataset[5]
    samples = scrape(server)
    assert samples[r'jagfeed_dataset_rows{dataset="a \"b\""}'] == 2
    assert samples["jagfeed_pushed_rows_total"] == 2
    assert samples["jagfeed_pushed_bytes_total"] == 10
    assert samples["jagfeed_sent_rows_total"] == 3
    assert samples['jagfeed_rpcs_total{code="OK",method="StreamRows"}'] == 2
    assert samples['jagfeed_rpcs_total{code="OUT_OF_RANGE",method="StreamRows"}'] == 1
    assert samples['jagfeed_rpc_duration_seconds_count{method="Push"}'] == 1
    client.drop(dataset.name)
    assert not any("dataset=" in sample for sample in scrape(server))


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().split()[2] != "Z"
    except OSError:
        return False


def test_served_child_ends_with_its_parent(tmp_path):
    code = "import jagfeed; print(jagfeed.serve().pid, flush=True); input()"
    with python(code, stdin=-1, env=os.environ | {"TMPDIR": str(tmp_path)}) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.kill()
    eventually(lambda: not is_running(pid))


def test_served_socket_is_private_and_goes_away():
    with jagfeed.serve() as server:
        folder = Path(server.address.removeprefix("unix:")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not folder.exists()
    assert not is_running(server.pid)


def test_serve_says_why_it_failed(server):
    with pytest.raises(jagfeed.Error, match="is it in use"):
        jagfeed.serve(listen=server.address)
