"""Closures over rows and batches."""

import pytest
from support import refused


class Augment:
    amount = 0

    def __call__(self, row):
        return row["x"].item() + self.amount

    def set_amount(self, amount):
        self.amount = amount


@pytest.fixture
def numbers(make):
    dataset = make(range(6), shape=())
    dataset.seal()
    return dataset


def test_rows_transform_first_and_iterate_again(numbers):
    rows = numbers.rows([5, 4, 3, 2, 1, 0], lambda row: row["x"] * 10, lambda x: x > 15)
    assert list(rows) == list(rows) == [50, 40, 30, 20]
    assert list(rows.transform(str).filter(lambda text: text != "40")) == ["50", "30", "20"]
    assert [row["x"] for row in numbers.rows(lambda i: (i + 2) % 6)] == [2, 3, 4, 5, 0, 1]
    assert rows.transform(str)
    assert "x" in numbers
    assert len(numbers.rows(transform=str)) == len(list(numbers)) == 6


def test_exec_reaches_the_first_layer_that_has_it(numbers):
    rows = numbers.rows(transform=Augment()).filter(lambda x: x % 2)
    rows.exec("set_amount", 11)
    assert list(rows) == [11, 13, 15]
    assert rows.exec("row_ids").tolist() == list(range(6))
    with refused(KeyError, "no layer .* 'absent'"):
        rows.exec("absent")


def test_loaders_chain_too(numbers):
    loader = numbers.batches(2, shuffle=True)
    sums = loader.transform(lambda batch: int(batch["x"].sum()))
    epochs = [list(sums) for _ in range(4)]
    assert (len(sums), sums.exec("state_dict")["epoch"]) == (3, 4)
    large = sums.filter(lambda total: total > 4)
    large.exec("set_epoch", 2)
    assert list(large) == [total for total in epochs[2] if total > 4]


def test_several_ranks_may_not_drop_batches(numbers):
    loader = numbers.batches(2, rank=0, world_size=2)
    for chain in (loader, loader.transform(dict)):
        with refused(ValueError, "unequal steps"):
            chain.filter(bool)


def test_a_closure_cannot_end_the_epoch(numbers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(numbers.rows(transform=lambda row: next(iter(()))))
