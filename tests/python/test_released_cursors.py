"""Cursors that version 0.1.0 saved resume with the batches that it gave."""

import json

import cursor_cases
import pytest
from google.protobuf.json_format import ParseDict
from support import ROOT

import jagfeed

FIXTURES = ROOT / "tests" / "fixtures"
SAVED = json.loads((FIXTURES / "cursors_0.1.0.json").read_text())


@pytest.fixture
def dataset(client):
    return cursor_cases.make_dataset(client)


@pytest.mark.parametrize(("name", "view", "options"), [*cursor_cases.cases()], ids=[*SAVED])
def test_a_saved_cursor_resumes(dataset, name, view, options):
    loader = view(dataset).batches(**options, seed=5, rank=0, world_size=3)
    loader.load_state_dict(SAVED[name]["state"])
    assert cursor_cases.rest(loader) == SAVED[name]["rest"]
    # Checkpoint formats that restore by key need the same keys, too.
    assert cursor_cases.save(dataset, view, options) == SAVED[name]


def test_no_two_views_share_a_cursor(dataset):
    views = [view(dataset) for view in cursor_cases.VIEWS.values()]
    assert len({view.batches(1).state_dict()["fingerprint"] for view in views}) == len(views)


@pytest.mark.usefixtures("dataset")
def test_a_stock_client_keeps_its_cursor_and_its_spelling(stubs, stub):
    saved = json.loads((FIXTURES / "stock_cursor_0.1.0.json").read_text())
    view = {"dataset": "cursors", "operations": cursor_cases.STOCK_OPERATIONS}
    cursor = ParseDict(saved["cursor"], stubs.Cursor())
    request = stubs.StreamBatchesRequest(
        epoch={"view": view, "plan": {"batch_size": 40}, "cursor": cursor}
    )
    assert [[*reply.batch.row_ids] for reply in stub.StreamBatches(request)] == saved["rest"]


def test_every_spelling_now_has_one_fingerprint(dataset, stubs, stub):
    view = {"dataset": "cursors", "operations": cursor_cases.STOCK_OPERATIONS}
    plan = stub.PlanEpoch(stubs.PlanEpochRequest(epoch={"view": view, "plan": {"batch_size": 1}}))
    same = dataset.shuffle()[:100].transform(x=jagfeed.col("x")[:5])
    assert f"{plan.cursor.fingerprint:x}" == same.batches(1).state_dict()["fingerprint"]
