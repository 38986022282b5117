"""The parts of one load are read as one whole set, or refused."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from support import eventually, refused, scrape

import jagfeed
from jagfeed import _native, col

pytestmark = pytest.mark.usefixtures("small_blocks")
ROWS = 600


@pytest.fixture
def servers(standalone):
    return [standalone("--data-dir", name) for name in "abc"]


@pytest.fixture
def shards(servers):
    return [jagfeed.connect(server.address, timeout=1) for server in servers]


def load(shards, version):
    table = pa.table({"version": np.full(ROWS, version), "n": np.arange(ROWS)})
    return jagfeed.load_shards(shards, "w", table, replace=True)


def run(server, *arguments):
    command = [sys.executable, "-c", "from jagfeed._cli import main; main()", *arguments]
    return subprocess.check_output([*command, "--address", server.address], text=True)


def version_in(view):
    """Of a view that must have all of one load's rows."""
    assert view["n"][:].tolist() == [*range(ROWS)]
    (version,) = set(view["version"][:].tolist())
    return version


def version_on(shards):
    return version_in(jagfeed.concat(shard["w"] for shard in shards))


@pytest.mark.parametrize(
    ("which", "message"),
    [
        ([0, 1], "'w': part 3 of 3 is missing"),
        ([1], "parts 1, 3 of 3 are missing"),
        ([0, 1, 1, 2], "part 2 of 3 is given 2 times"),
        ([0, 2, 1], "out of order: part 3 of 3 comes before part 2 of 3"),
    ],
)
def test_only_the_whole_set_joins(shards, which, message):
    parts = load(shards, 1)
    views = [pickle.loads(pickle.dumps(part.filter(col("n") >= 0))) for part in parts]
    for join in (jagfeed.concat, jagfeed.mix):
        for each in (parts, views):
            with refused(ValueError, message):
                join([each[index] for index in which])


def test_some_parts_on_purpose(shards):
    first, second, third = load(shards, 1)
    assert len(jagfeed.concat([first, third], allow_partial=True)) == len(first) + len(third)
    with refused(ValueError, "out of order"):
        jagfeed.concat([second, first], allow_partial=True)


@pytest.mark.parametrize("count", [1, 2])
def test_a_stale_part_is_refused(shards, count):
    load(shards, 1)
    load(shards[:count], 2)
    with refused(ValueError, "different loads, so one is stale.* has part . of 3 of load"):
        jagfeed.concat((shard["w"] for shard in shards), allow_partial=True)
    assert version_on(shards[:count]) == 2


def test_shards_named_as_replicas_are_refused(servers, shards):
    load(shards, 1)
    with refused(ValueError, "names shards, not replicas"):
        jagfeed.connect([server.address for server in servers])["w"]


def test_parts_chosen_on_purpose_still_come_from_one_load(shards, standalone):
    def chosen(parts):
        return [pickle.loads(pickle.dumps(jagfeed.concat([p], allow_partial=True))) for p in parts]

    load(shards, 1)
    assert len(jagfeed.concat(chosen(shard["w"] for shard in shards[::-1]))) == ROWS
    new = load(shards[:2], 2)
    for join in (jagfeed.concat, jagfeed.mix):
        with refused(ValueError, "different loads"):
            join(chosen(shard["w"] for shard in shards))
    elsewhere = load([jagfeed.connect(standalone("--in-memory").address) for _ in "ab"], 3)
    assert len(jagfeed.concat([jagfeed.concat(new), jagfeed.concat(elsewhere)])) == 2 * ROWS


def test_replicas_agree_as_soon_as_their_shards_do(shards, standalone):
    replicas = [jagfeed.connect(standalone("--data-dir", n, "--read-only").address) for n in "abc"]
    for version in range(8):
        load(shards, version)
        assert version_on(replicas) == version


def test_a_replica_reads_a_part_whose_shard_died_while_publishing(
    servers, shards, standalone, tmp_path
):
    load(shards[:1], 1)
    replica = jagfeed.connect(standalone("--data-dir", "a", "--read-only").address)
    servers[0].kill()
    servers[0].wait()
    (tmp_path / "a/w.jagfeed").rename(tmp_path / "a/w.jagfeed-next")
    assert version_on([replica]) == 1
    standalone("--data-dir", "a")
    assert replica["w"].batches(1).transport == "shared_memory"


class KilledError(BaseException):
    pass


def load_until(monkeypatch, calls, shards, version, kill):
    """Loads until that many changes have been made. Returns whether it got to the end."""

    def counted(method):
        def call(self):
            nonlocal calls
            calls -= 1
            # A process that is killed makes no more calls, not even to clean up.
            if calls == -1 or (calls < 0 and kill):
                raise KilledError if kill else jagfeed.errors.UnavailableError("it is away")
            return method(self)

        return call

    with monkeypatch.context() as patch:
        for name in ("stage", "publish", "drop"):
            patch.setattr(_native.Dataset, name, counted(getattr(_native.Dataset, name)))
        try:
            load(shards, version)
        except (KilledError, ConnectionError):
            return False
    return True


@pytest.mark.parametrize("kill", [True, False])
def test_a_swap_that_stops_at_any_point_leaves_one_whole_set(shards, monkeypatch, kill):
    seen = set()
    for first in range(7):
        for second in range(0, 9, 2):  # The next load meets what the first left.
            load(shards, 1)
            finished = load_until(monkeypatch, first, shards, 2, kill)
            seen.add((finished, before := version_on(shards)))
            load_until(monkeypatch, second, shards, 3, kill)
            assert version_on(shards) in (before, 3)
    assert seen == {(False, 1), (False, 2), (True, 2)}


@pytest.mark.parametrize("calls", range(6))
def test_a_swap_onto_more_shards_leaves_one_whole_set(shards, monkeypatch, calls):
    load(shards[:2], 1)
    load_until(monkeypatch, calls, shards, 2, kill=True)
    assert version_on(shards) == 2 if "w" in shards[2] else version_on(shards[:2]) == 1


def test_a_half_published_set_outlasts_restarts_and_reaches_replicas(
    servers, shards, standalone, monkeypatch, tmp_path
):
    load(shards, 1)
    assert not load_until(monkeypatch, 4, shards, 2, kill=True)
    assert [shard["w"][0]["version"] for shard in shards] == [2, 1, 1]
    assert "replacement staged" in run(servers[1], "ls")
    for server in servers:
        server.kill()
        server.wait()
    for flags in (["--read-only"], []):
        again = [jagfeed.connect(standalone("--data-dir", name, *flags).address) for name in "abc"]
        assert [shard.datasets() for shard in again] == [["w"]] * 3
        assert version_in(jagfeed.concat(shard["w"].filter(col("n") >= 0) for shard in again)) == 2
        with refused(ValueError, "was cut short, and this view chose rows .* by position"):
            jagfeed.concat(shard["w"][:5] for shard in again)
    again[1].drop("w")
    assert [path.name for path in (tmp_path / "b").iterdir()] == ["jagfeed.lock"]


@pytest.mark.parametrize("change", ["replace", "drop"])
def test_a_running_epoch_finishes_on_the_old_set(servers, shards, change):
    def load_wide(version):
        values = pa.FixedSizeListArray.from_arrays(np.full(3 * 10**7, version, np.uint8), 10**5)
        jagfeed.load_shards(shards, "w", pa.table({"x": values}), replace=True)

    load_wide(1)
    view = jagfeed.concat(shard["w"].transform(x=col("x")[::-1]) for shard in shards)
    epoch = iter(view.batches(1, shuffle=True))
    next(epoch)
    assert sum(scrape(server)["jagfeed_sent_rows_total"] for server in servers) < 250
    load_wide(2) if change == "replace" else [shard.drop("w") for shard in shards]
    assert [batch["x"].max() for batch in epoch] == [1] * 299
    del epoch
    with refused(KeyError, "'w'"):
        next(iter(view.batches(1)))
    eventually(lambda: not any(scrape(server)["jagfeed_open_streams"] for server in servers))


def test_ls_and_show_name_the_part(servers, shards):
    assert "part 2 of 3" in repr(load(shards, 1)[1])
    assert "part 2 of 3" in run(servers[1], "ls")
    assert "part 2 of 3" in run(servers[1], "show", "w")
    (listed,) = json.loads(run(servers[1], "ls", "--json"))
    assert listed["part"].items() > {"number": 2, "of": 3}.items()


def test_only_a_part_needs_format_2(shards, tmp_path):
    for count, version in [(3, 2), (1, 1)]:
        load(shards[:count], 1)
        assert (
            (tmp_path / "a/w.jagfeed/manifest")
            .read_text()
            .startswith(f"jagfeed format {version}\n")
        )
