"""The Ray Data sink, on a local Ray cluster."""

import os
import re
import time

import numpy as np
import pyarrow as pa
import pytest
import ray
from deployed import connect
from support import ROOT, refused, rows_of, scrape

import jagfeed
import jagfeed.ray
from jagfeed import Field

pytestmark = pytest.mark.timeout(300)

ROWS = 600
FIELDS = {"id": Field("int32"), "tokens": Field("uint16", -1)}


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    yield
    ray.shutdown()


@pytest.fixture
def servers(standalone):
    return [standalone("--data-dir", f"shard{n}", "--draft-timeout", "3") for n in range(3)]


@pytest.fixture
def shards(servers):
    return [jagfeed.connect(server.address) for server in servers]


def numbered():
    def with_tokens(row):
        return {"id": row["id"], "tokens": [row["id"]] * (1 + row["id"] % 5)}

    return ray.data.range(ROWS, override_num_blocks=6).map(with_tokens)


def assert_each_row_once(parts):
    assert [(len(part), part.sealed) for part in parts] == [(ROWS // len(parts), True)] * len(parts)
    stored = [
        row for part in map(rows_of, parts) for row in zip(part["id"], part["tokens"], strict=True)
    ]
    assert sorted(stored) == [(n, [n] * (1 + n % 5)) for n in range(ROWS)]


def assert_nothing_is_left(folder):
    assert not [*folder.glob("shard*/*.jagfeed*")]


def test_rows_are_spread_and_the_fields_inferred(servers, shards):
    jagfeed.ray.write(numbered(), "d", [server.address for server in servers])
    assert_each_row_once([shard["d"] for shard in shards])
    assert shards[0]["d"].schema == {"id": Field("int64"), "tokens": Field("int64", -1)}


def test_tasks_that_die_after_their_push_add_their_rows_once(
    servers, shards, tmp_path, monkeypatch
):
    class Dying(jagfeed.ray._Sink):
        def write(self, blocks, ctx):
            rows = super().write(blocks, ctx)
            if ctx.task_idx < 3 and not (mark := tmp_path / f"died{ctx.task_idx}").exists():
                mark.touch()
                os._exit(1)
            return rows

    def scrambled(table):
        return table.take(np.random.default_rng().permutation(len(table)))

    monkeypatch.setattr(jagfeed.ray, "_Sink", Dying)
    data = numbered().map_batches(scrambled, batch_format="pyarrow", batch_size=None)
    assert_each_row_once(jagfeed.ray.write(data, "d", shards, fields=FIELDS))
    for server in servers:  # Two tasks, and one of them again.
        assert scrape(server)['jagfeed_rpcs_total{code="OK",method="Push"}'] == 3


def test_rows_that_no_task_answers_for_fail_the_write(shards, tmp_path, monkeypatch):
    class Forgotten(jagfeed.ray._Sink):
        def write(self, blocks, ctx):
            super().write(blocks := list(blocks), ctx)
            return super().write(blocks, type("Retry", (), {"task_idx": ctx.task_idx + 99}))

    monkeypatch.setattr(jagfeed.ray, "_Sink", Forgotten)
    with refused(OSError, "wrote 600 rows, but the shards hold 1200"):
        jagfeed.ray.write(numbered(), "d", shards, fields=FIELDS)
    assert_nothing_is_left(tmp_path)


def test_a_failure_keeps_the_old_dataset_and_success_replaces_it(shards, tmp_path):
    jagfeed.ray.write(ray.data.range(3, override_num_blocks=3), "d", shards)
    with refused(ValueError, "exists already"):
        jagfeed.ray.write(numbered(), "d", shards, fields=FIELDS)
    with refused(ValueError, r"column 'id': value \d+ does not fit uint8"):
        jagfeed.ray.write(numbered(), "d", shards, fields={"id": Field("uint8")}, replace=True)
    assert [len(shard["d"]) for shard in shards] == [1, 1, 1]
    assert len([*tmp_path.glob("shard*/*.jagfeed*")]) == 3
    jagfeed.ray.write(numbered(), "d", shards, fields=FIELDS, replace=True)
    assert_each_row_once([shard["d"] for shard in shards])


def test_a_write_makes_one_set_and_a_failed_swap_leaves_it_whole(shards, monkeypatch):
    jagfeed.ray.write(ray.data.range(3, override_num_blocks=3), "d", shards)
    with refused(ValueError, "part 3 of 3 is missing"):
        jagfeed.concat(shard["d"] for shard in shards[:2])
    publish, calls = jagfeed._native.Dataset.publish, []

    def only_the_first(draft):
        calls.append(draft)
        if len(calls) > 1:
            raise jagfeed.errors.UnavailableError("it is away")
        publish(draft)

    monkeypatch.setattr(jagfeed._native.Dataset, "publish", only_the_first)
    with refused(ConnectionError, "Not every shard has published"):
        jagfeed.ray.write(numbered(), "d", shards, fields=FIELDS, replace=True)
    assert sorted(jagfeed.concat(shard["d"] for shard in shards)["id"][:]) == [*range(600)]


def test_a_shard_that_cannot_publish_undoes_the_others(shards, tmp_path):
    def take_the_name(table):
        if table["id"][0].as_py() == 0:
            shards[1].create("d", {"other": Field("int8")})
        return table

    data = numbered().map_batches(take_the_name, batch_format="pyarrow", batch_size=None)
    with refused(ValueError, "exists already"):
        jagfeed.ray.write(data, "d", shards, fields=FIELDS)
    assert [*shards[1]["d"].schema] == ["other"]
    shards[1].drop("d")
    assert_nothing_is_left(tmp_path)


def test_drafts_outlast_a_slow_pipeline(shards):
    data = ray.data.range(1).map(lambda row: time.sleep(6) or row)
    parts = jagfeed.ray.write(data, "d", shards, fields={"id": Field("int8")})
    assert [(len(part), part.sealed) for part in parts] == [(1, True), (0, True), (0, True)]


@pytest.mark.parametrize(
    "fields", [None, {"id": Field("int8"), "frames": Field("float32", (-1, 2))}]
)
def test_tensors_keep_their_shapes_whether_or_not_a_block_agrees(shards, fields):
    def frames(n):
        return np.arange(2 * max(n, 3), dtype="float32").reshape(-1, 2) + n

    data = ray.data.range(8, override_num_blocks=4).map(
        lambda row: row | {"frames": frames(row["id"])}
    )
    (part,) = jagfeed.ray.write(data, "d", shards[:1], fields=fields)
    assert part.schema["frames"] == Field("float32", (-1, 2 if fields else -1))
    stored = rows_of(part)
    assert dict(zip(stored["id"], stored["frames"], strict=True)) == {
        n: frames(n).tolist() for n in range(8)
    }


def test_what_cannot_be_written_is_explained(shards, tmp_path):
    with refused(ValueError, "column 'n': it is null"):
        jagfeed.ray.write(ray.data.from_arrow(pa.table({"n": [1, None]})), "d", shards)
    with refused(ValueError, "column 'tokens': it is missing"):
        jagfeed.ray.write(ray.data.range(3), "d", shards, fields=FIELDS)
    with refused(ValueError, "no rows to infer"):
        jagfeed.ray.write(ray.data.range(0), "d", shards)
    with refused(ValueError, "named twice"):
        jagfeed.ray.write(ray.data.range(3), "d", shards * 2)
    with refused(TypeError, "a list of clients"):
        jagfeed.ray.write(ray.data.range(3), "d", shards[0].address)
    assert_nothing_is_left(tmp_path)


def test_workers_use_the_clients_token_and_authority(standalone, secrets):
    files = {"tls-cert": "tls.crt", "tls-key": "tls.key", "token-file": "writers"}
    server = standalone(*(f"--{flag}={secrets / name}" for flag, name in files.items()))
    client = connect(server.address.replace("127.0.0.1", "localhost"), secrets)
    assert_each_row_once(jagfeed.ray.write(numbered(), "d", [client], fields=FIELDS))


def test_the_manuals_example():
    page = (ROOT / "docs" / "deployment.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(code, names := {})
    assert all(map(len, names["parts"]))
    for server in names["servers"]:
        server.stop()
