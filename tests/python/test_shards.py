"""A view that spans servers is, byte for byte, the view of one server with all the rows."""

import contextlib
import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from support import assert_same, ids, refused, rows_of, scrape

import jagfeed
from jagfeed import Field, col, length, row_id

SCHEMA = {
    "tokens": Field("uint16", (-1,)),
    "label": Field("int8"),
    "image": Field("float32", (-1, -1)),
}
NAMES = map("d{}".format, itertools.count())


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(jagfeed.serve(listen="127.0.0.1:0")) for _ in range(3)]


def draw(random, rows, longest=40):
    return {
        "tokens": [random.integers(0, 999, random.integers(longest)) for _ in range(rows)],
        "label": random.integers(0, 5, rows),
        "image": [random.random(random.integers(3, size=2)) for _ in range(rows)],
    }


def sealed(client, name, columns, rows=slice(None)):
    ds = client.create(name, {key: SCHEMA[key] for key in columns})
    ds.extend({key: column[rows] for key, column in columns.items()})
    ds.seal()
    return ds


def spread(addresses, columns, bounds, name=None, **options):
    name = name or next(NAMES)
    return [
        sealed(jagfeed.connect(address, **options), name, columns, slice(*pair))
        for address, pair in zip(addresses, itertools.pairwise(bounds), strict=True)
    ]


@pytest.fixture
def both(client, servers):
    """The same random rows on one server, and as parts on three."""

    def make(random, rows=300, **options):
        columns = draw(random, rows, **options)
        bounds = [0, *sorted(random.choice([0, *random.integers(rows + 1, size=5)], 2)), rows]
        addresses = [server.address for server in servers]
        return sealed(client, next(NAMES), columns), spread(addresses, columns, bounds)

    return make


def assert_same_batch(ours, theirs):
    assert_same(ours.row_ids, theirs.row_ids)
    assert (ours.step_rows, ours.step_tokens) == (theirs.step_rows, theirs.step_tokens)
    assert list(ours) == list(theirs)
    for name in theirs:
        assert_same(ours[name], theirs[name])
        assert_same(ours.shapes(name), theirs.shapes(name))
    assert_same(ours.cu_seqlens("tokens"), theirs.cu_seqlens("tokens"))


def assert_same_epochs(ours, theirs, **options):
    loaders = [view.batches(**options) for view in (ours, theirs)]
    for _ in range(2):
        assert len(loaders[0]) == len(loaders[1])
        for batches in zip(*loaders, strict=True):
            assert_same_batch(*batches)
            assert loaders[0].state_dict() == loaders[1].state_dict()


OPERATIONS = [
    lambda view: view.shuffle(seed=3),
    lambda view: view[::-2],
    lambda view: view.select([*range(len(view))] * 2),
    lambda view: view.filter(length("tokens") < 30),
    lambda view: view.transform(tokens=col("tokens")[:20].append(7).cast("int64"), id=row_id()),
    lambda view: view.transform(tokens=col("tokens").random_crop(9, seed=1)),
    lambda view: view.filter(length("tokens") > 5).transform(sixth=col("tokens")[5]),
]
PLANS = [
    {"batch_size": 7, "pad": 1, "pad_side": "left"},
    {"max_tokens": 200, "bucket": True},
    {"max_tokens": 150, "layout": "ragged"},
    {"batch_size": 2, "layout": "packed", "pack_length": 64},
    {"batch_size": 16, "steps": 30},
]


@pytest.mark.parametrize("seed", range(50))
def test_three_shards_match_one_server(both, seed):
    random = np.random.default_rng(seed)
    whole, parts = both(random)
    views = [jagfeed.concat(parts), whole]
    options = PLANS[seed % len(PLANS)] | {"shuffle": bool(seed % 3), "seed": seed}
    if "batch_size" not in options or "layout" in options:
        views = [view.fields("label", "tokens") for view in views]
    for index in random.integers(len(OPERATIONS), size=seed % 4):
        views = [OPERATIONS[index](view) for view in views]
    world_size = int(random.integers(1, 5))
    assert_same_epochs(*views, **options, rank=seed % world_size, world_size=world_size)

    ours, theirs = views
    assert rows_of(ours) == rows_of(theirs)
    assert ours["tokens"][::-3, 1::2].tolist() == theirs["tokens"][::-3, 1::2].tolist()
    assert_same(ours.row_ids(), theirs.row_ids())
    assert_same(ours["tokens"].shapes(), theirs["tokens"].shapes())
    some = random.integers(len(theirs), size=9)
    assert_same_batch(pickle.loads(pickle.dumps(ours)).batch(some), theirs.batch(some))


def test_parts_may_be_views_and_be_mixed(client, servers):
    columns = draw(np.random.default_rng(0), 300)
    bounds, addresses = [0, 100, 200, 300], [server.address for server in servers]
    local = [sealed(client, f"p{a}", columns, slice(a, b)) for a, b in itertools.pairwise(bounds)]

    def joined(parts):
        a, b, c = (p.filter(col("label") > 0).fields("tokens").windows(16) for p in parts)
        return jagfeed.mix([jagfeed.concat([a, b]), c], [1, 3], by="tokens")

    remote = joined(spread(addresses, columns, bounds))
    assert_same_epochs(remote, joined(local), batch_size=5, shuffle=True)


def test_shards_may_order_their_fields_differently(servers):
    first, second = (jagfeed.connect(server.address) for server in servers[:2])
    name = next(NAMES)
    parts = [
        sealed(first, name, {"tokens": [[1]], "label": [2]}),
        sealed(second, name, {"label": [4], "tokens": [[3]]}),
    ]
    assert [(row["tokens"][0], row["label"]) for row in jagfeed.concat(parts)] == [(1, 2), (3, 4)]


def test_a_mix_of_the_same_rows_split_otherwise_is_other_data(client):
    def loader(cut):
        parts = [
            sealed(client, next(NAMES), {"label": rows}) for rows in (range(cut), range(cut, 40))
        ]
        return jagfeed.mix(parts).batches(4)

    with refused(ValueError, "the cursor is for other data"):
        loader(5).load_state_dict(loader(25).state_dict())


def test_a_cursor_moves_between_shards_and_one_server(both):
    whole, parts = both(np.random.default_rng(1))
    first, second = jagfeed.concat(parts).batches(8, shuffle=True), whole.batches(8, shuffle=True)
    taken = ids(itertools.islice(first, 5))
    second.load_state_dict(first.state_dict())
    taken += ids(itertools.islice(second, 5))
    first.load_state_dict(second.state_dict())
    assert taken + ids(first) == ids(whole.batches(8, shuffle=True))
    with refused(ValueError, "the cursor is for other data"):
        jagfeed.concat(parts[::-1]).batches(8, shuffle=True).load_state_dict(second.state_dict())


def test_values_travel_once_from_their_own_shard(servers):
    rows = {"tokens": np.ones((3000, 4000), np.uint16)}
    parts = spread([server.address for server in servers], rows, [0, 1000, 2000, 3000])
    before = [scrape(server)["jagfeed_sent_bytes_total"] for server in servers]

    def rank_reads(rank):
        loader = jagfeed.concat(parts).batches(10, shuffle=True, rank=rank, world_size=4)
        return sum(batch["tokens"].sum() for batch in loader)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(rank_reads, range(4))) == 3000 * 4000
    for server, earlier in zip(servers, before, strict=True):
        assert 8e6 < scrape(server)["jagfeed_sent_bytes_total"] - earlier < 8.4e6


@pytest.mark.parametrize("victim", [0, 2])
def test_a_shard_that_restarts_or_stays_away(tmp_path, victim):
    rows = {"tokens": np.ones((3000, 20_000), np.uint16)}
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(jagfeed.serve(tmp_path / f"{n}", "127.0.0.1:0")) for n in "abc"
        ]
        addresses = [server.address for server in servers]
        view = jagfeed.concat(spread(addresses, rows, [0, 1000, 2000, 3000], timeout=2))
        loader = view.batches(10, shuffle=True)
        epoch = iter(loader)
        taken = ids([next(epoch)])
        servers[victim].stop()
        restarted = stack.enter_context(jagfeed.serve(tmp_path / "abc"[victim], addresses[victim]))
        assert sorted(np.ravel(taken + ids(epoch))) == [*range(3000)]

        restarted.stop()
        start = time.monotonic()
        with refused(ConnectionError, f"no jagfeed server answered at '{addresses[victim]}'"):
            list(loader)
        assert time.monotonic() - start >= 2


def test_what_shards_refuse(both, servers):
    _, parts = both(np.random.default_rng(2))
    view = jagfeed.concat(parts)
    with refused(ValueError, "filter each shard before joining them"):
        view.filter(col("label") == 1)
    with refused(ValueError, "cut each shard before joining them"):
        view.chunk(4, "tokens")
    with refused(ValueError, "a part may be a view on one server or a plain concat"):
        jagfeed.concat([view.shuffle(), view])
    with refused(ValueError, "part 1 does not have just the fields of part 0"):
        jagfeed.concat([parts[0], parts[1].fields("label")])
    client = jagfeed.connect(servers[1].address)
    with refused(ValueError, "'open': it must be sealed to be a shard"):
        jagfeed.concat([parts[0], client.create("open", SCHEMA)])
    client.drop(parts[1].name)
    with refused(KeyError, "does not exist"):
        list(view.batches(8))


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ({"row_ids": [4], "first_row_id": 5}, "row 4 is not in this shard"),
        ({"row_ids": [7], "first_row_id": 5}, "row 7 is not in this shard"),
        ({"first_row_id": -1}, "cannot have -1 rows"),
        ({"row_ids": [0], "step_sizes": [2]}, "sizes do not match"),
        ({"operations": [{"chunk": {"length": 1}}]}, "on fields only"),
    ],
)
def test_a_bad_request_to_a_shard(stubs, stub, make, shard, message):
    request = stubs.StreamRowsRequest(shard=shard | {"part": {"dataset": make([[1], [2]]).name}})
    with pytest.raises(Exception, match=message):
        list(stub.StreamRows(iter([request])))


@pytest.mark.parametrize(
    ("values", "message"), [([1], "not those of its rows"), ([1, -1], "negative")]
)
def test_a_bad_outline(stubs, stub, values, message):
    digest = stub.PutPositions(
        iter([stubs.PutPositionsRequest(count=len(values), values=values)])
    ).digest
    field = {"name": "x", "dtype": "D_TYPE_INT8", "shape": [-1]}
    outline = {"rows": 2, "fields": [field], "extents": [digest]}
    with pytest.raises(Exception, match=message):
        stub.DescribeView(stubs.DescribeViewRequest(view={"outline": outline}))


@pytest.mark.usefixtures("small_blocks")
def test_a_load_spreads_rows_in_order_or_leaves_nothing(servers):
    clients = [jagfeed.connect(server.address) for server in servers]
    rows = [[n] for n in range(2999)]
    with refused(ValueError, "row 2999: it is null"):
        jagfeed.load_shards(clients, "loaded", pa.table({"x": [*rows, None]}))
    assert not any("loaded" in client for client in clients)
    parts = jagfeed.load_shards(
        clients, "loaded", [pa.table({"x": rows}), pa.table({"x": [[0.5]]})]
    )
    assert all(900 < len(part) < 1100 for part in parts)
    assert rows_of(jagfeed.concat(parts)) == {"x": [*rows, [0.5]]}
