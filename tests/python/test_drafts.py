"""A draft has its name only once it is whole."""

import pickle
import shutil

import pytest
from support import refused, rows_of

import jagfeed
from jagfeed import Field

SCHEMA = {"x": Field("int8")}


def test_a_draft_is_hidden_until_its_block_ends(client):
    with client.draft("d", SCHEMA) as draft:
        draft.push({"x": 1})
        assert (len(draft), client.datasets()) == (1, [])
        with refused(KeyError, "does not exist yet, but has a draft"):
            client["d"]
    draft.push({"x": 2})
    assert rows_of(draft) == rows_of(client["d"]) == {"x": [1, 2]}


def test_other_processes_may_fill_it_and_repeat_themselves(client):
    with client.draft("d", SCHEMA) as draft:
        for _ in range(2):
            assert pickle.loads(pickle.dumps(draft)).extend({"x": [1]}, push_id="a") == range(1)
    assert rows_of(draft) == {"x": [1]}


def test_an_error_drops_it(client):
    with pytest.raises(ZeroDivisionError), client.draft("d", SCHEMA) as draft:
        draft.push({"x": 1 // 0})
    with refused(KeyError, "it does not exist$"):
        len(draft)


def test_it_takes_no_name_unasked(client):
    with refused(ValueError, "exists already"), client.draft("d", SCHEMA):
        client.create("d", SCHEMA).push({"x": 5})
    with refused(ValueError, "exists already"), client.draft("d", SCHEMA):
        pass
    assert rows_of(client["d"]) == {"x": [5]}


def test_a_later_draft_wins(client):
    with (
        refused(KeyError, "another dataset now has its name"),
        client.draft("d", SCHEMA, replace=True),
        client.draft("d", SCHEMA) as later,
    ):
        later.push({"x": 2})
    assert rows_of(client["d"]) == {"x": [2]}


def test_a_running_epoch_outlasts_a_swap(client):
    client.create("d", SCHEMA).extend({"x": range(100)})
    epoch = iter(client["d"].batches(1))
    next(epoch)
    with client.draft("d", SCHEMA, replace=True):
        pass
    assert [batch["x"].item() for batch in epoch] == [*range(1, 100)]


@pytest.mark.parametrize("stage", ["draft", "decided", "old moved", "old removed"])
def test_a_crash_during_a_swap_leaves_one_whole(tmp_path, stage):
    with jagfeed.serve(tmp_path) as server:
        client = jagfeed.connect(server.address)
        client.create("d", SCHEMA).push({"x": 1})
        client.create("new", SCHEMA).push({"x": 2})
    old, new = tmp_path / "d.jagfeed", tmp_path / "new.jagfeed"
    new.rename(tmp_path / (".draft-d.jagfeed" if stage == "draft" else "d.jagfeed-next"))
    if stage == "old moved":
        old.rename(tmp_path / "d.jagfeed-tmp")
    if stage == "old removed":
        shutil.rmtree(old)
    with jagfeed.serve(tmp_path) as server:
        assert rows_of(jagfeed.connect(server.address)["d"]) == {
            "x": [1 if stage == "draft" else 2]
        }
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.jagfeed", "jagfeed.lock"]
