"""A view has its own rows or is an error, however folders are copied, restored and pushed to."""

import itertools
import pickle
import shutil
from dataclasses import dataclass

import grpc
import numpy as np
import pytest
from support import add_numbered, eventually, numbered, numbers_in, refused

import jagfeed
from jagfeed import col


class Restartable:
    """A server on disk that comes back at the same address."""

    def __init__(self, standalone, folder, *flags):
        self.data = folder / "jagfeed-data"
        self._start = lambda *more: standalone(*flags, *more)
        self.process = self._start()
        self.address = self.process.address

    def restart(self, meanwhile):
        self.process.terminate()
        self.process.wait()
        meanwhile()
        self.process = self._start("--listen", self.address)

    def folder(self, name):
        return self.data / f"{name}.jagfeed"

    def put(self, source, name):
        """Copies a folder in, under another name at first, as docs/scaling.md says."""
        shutil.copytree(source, self.data / "incoming")
        if self.folder(name).exists():
            self.folder(name).rename(self.data / "outgoing")
            shutil.rmtree(self.data / "outgoing")
        (self.data / "incoming").rename(self.folder(name))


@pytest.fixture
def writer(standalone, tmp_path):
    return Restartable(standalone, tmp_path)


@pytest.mark.parametrize("shared_memory", [True, False])
def test_a_copy_shares_nothing_with_its_original(writer, standalone, shared_memory):
    client = jagfeed.connect(writer.address, shared_memory=shared_memory)
    numbered(client, "a", range(4), seal=False)
    writer.restart(lambda: writer.put(writer.folder("a"), "b"))
    shard = numbered(jagfeed.connect(standalone("--in-memory").address), "c", [99])
    for name, more in [("a", [10, 15]), ("b", [24, 29])]:
        add_numbered(dataset := client[name], more)
        dataset.seal()
        rows = [0, 1, 2, 3, *more]
        assert sorted(numbers_in(dataset.shuffle().batches(4))) == rows
        assert numbers_in(jagfeed.concat([dataset, dataset]).batches(4)) == rows * 2
        assert numbers_in(jagfeed.concat([shard, dataset]).batches(4)) == [99, *rows]
        assert all(batch["x"].size <= 6 for batch in dataset.batches(max_tokens=6))
        assert dataset.batches(4).transport == ("shared_memory" if shared_memory else "grpc")


def test_a_sound_copy_is_not_read_through_its_damaged_twin(writer):
    client = jagfeed.connect(writer.address)
    numbered(client, "a", range(8))

    def copy_and_damage():
        writer.put(writer.folder("a"), "b")
        with (writer.folder("a") / "0.values").open("r+b") as values:
            values.write(b"\xff")

    writer.restart(copy_and_damage)
    with refused(OSError, "damaged"):
        list(client["a"][::-1].batches(4))
    assert numbers_in(client["b"][::-1].batches(4)) == [*range(8)][::-1]


def test_a_view_of_rows_that_were_rolled_back_is_an_error(writer, tmp_path):
    client = jagfeed.connect(writer.address)
    dataset = numbered(client, "a", range(4), seal=False)
    shutil.copytree(writer.folder("a"), tmp_path / "backup")
    add_numbered(dataset, [666, 667])
    early, late = dataset[:4], dataset[::-1]
    saved = pickle.dumps(late)
    writer.restart(lambda: writer.put(tmp_path / "backup", "a"))
    for more in ([], [7, 8], [9]):  # Fewer rows than it had, as many, and more.
        if more:
            add_numbered(dataset, more)
        for read in (lambda: late[0], lambda: late["y"][:], lambda: pickle.loads(saved)):
            with refused(KeyError, "'a': the server has other rows under that name"):
                read()
        assert numbers_in(early.batches(3)) == [0, 1, 2, 3]


def test_a_loader_of_a_sealed_dataset_does_not_move_to_other_rows(writer, tmp_path):
    dataset = numbered(jagfeed.connect(writer.address), "a", range(4), seal=False)
    shutil.copytree(writer.folder("a"), tmp_path / "backup")
    add_numbered(dataset, [666])
    dataset.seal()
    loader = dataset.batches(2)
    assert numbers_in(loader) == [0, 1, 2, 3, 666]
    writer.restart(lambda: writer.put(tmp_path / "backup", "a"))
    add_numbered(dataset, [7])
    dataset.seal()
    with refused(KeyError, "other rows under that name"):
        list(loader)
    assert numbers_in(dataset.batches(2)) == [0, 1, 2, 3, 7]


@dataclass
class Held:
    """Something made earlier, the rows that it needs, and the numbers that it gives."""

    name: str
    needs: list
    read: object
    gives: list
    on_replica: bool


def hold(random, client, name, rows, on_replica):
    dataset = client[name]
    view, gives = [
        lambda: (dataset[::-1], rows[::-1]),
        lambda: (dataset.filter(col("y") > 3), [n for n in rows if n > 3]),
        lambda: (jagfeed.concat([dataset, dataset]), rows * 2),
        lambda: (dataset.fields("y", "x"), [*rows]),
    ][random.integers(4)]()
    options = [{"batch_size": 3}, {"max_tokens": 9}][random.integers(2)]
    if random.random() < 0.5:
        return Held(name, [*rows], lambda: numbers_in(view.batches(**options)), gives, on_replica)
    loader = view.batches(**options)
    taken = numbers_in(itertools.islice(loader, 1))
    state = loader.state_dict()

    def resume():
        loader.load_state_dict(state)
        return taken + numbers_in(loader)

    return Held(name, [*rows], resume, gives, on_replica)


def outcome(read):
    try:
        return read()
    except KeyError:
        return None


@pytest.mark.parametrize("seed", range(4))
def test_folders_copied_restored_and_diverged_at_random(writer, standalone, tmp_path, seed):
    random, fresh = np.random.default_rng(seed), itertools.count(4)
    client = jagfeed.connect(writer.address, shared_memory=seed % 2 == 0)
    replica = jagfeed.connect(standalone("--read-only").address, shared_memory=seed % 2 == 1)
    numbered(client, "a", range(4), seal=False)
    shutil.copytree(writer.folder("a"), tmp_path / "0")
    backups, model, sealed = [[0, 1, 2, 3]], {"a": [0, 1, 2, 3]}, set()
    held, outcomes = [], set()

    for _ in range(14):
        name = str(random.choice([*"ab"]))
        if name not in model or name in sealed or random.random() < 0.2:
            backup = random.integers(len(backups))
            writer.restart(lambda: writer.put(tmp_path / f"{backup}", name))  # noqa: B023
            model[name] = [*backups[backup]]
            sealed.discard(name)
        # Equal counts of other rows are the hard case, so every push has two.
        add_numbered(client[name], more := [next(fresh), next(fresh)])
        model[name] += more
        if random.random() < 0.4:
            client[name].seal()
            sealed.add(name)
        else:
            shutil.copytree(writer.folder(name), tmp_path / f"{len(backups)}")
            backups.append([*model[name]])

        def replica_agrees(name=name):
            found = outcome(lambda: numbers_in(replica[name].batches(4)))
            return found == (model[name] if name in sealed else None)

        eventually(replica_agrees)
        held.append(hold(random, client, name, model[name], on_replica=False))
        if name in sealed:
            held.append(hold(random, replica, name, model[name], on_replica=True))
        for each in held:
            there = model[each.name][: len(each.needs)] == each.needs
            there &= each.name in sealed or not each.on_replica
            assert outcome(each.read) == (each.gives if there else None)
            outcomes.add(there)
    assert outcomes == {True, False}


def test_a_row_stream_of_another_version_is_refused(stubs, stub, make):
    batch = {"view": {"dataset": make([[1]]).name}, "rows": [0]}
    for version in (0, 1):
        (reply,) = stub.StreamRows(iter([stubs.StreamRowsRequest(batch=batch, version=version)]))
        size = int.from_bytes(reply.data[:8], "little")
        assert stubs.RowsHeader.FromString(reply.data[8 : 8 + size]).version == 1
    with pytest.raises(grpc.RpcError, match="versions 1 and 2 of the row stream; upgrade"):
        list(stub.StreamRows(iter([stubs.StreamRowsRequest(batch=batch, version=2)])))
