"""What the two-rank jobs share. Each checks itself, and fails with an exception."""

import atexit
import sys
import time

import torch
import torch.distributed as dist

import jagfeed
import jagfeed.torch

ADDRESS, FOLDER = sys.argv[1:3]
EPOCHS = 3
OPTIONS = {"max_tokens": 40, "shuffle": True, "seed": 3}

# PyTorch aborts if a gloo thread is still freeing its last tensors when Python starts to exit.
atexit.register(time.sleep, 0.5)


def dataset():
    return jagfeed.connect(ADDRESS)["tokens"]


def make_loader(**options):
    return jagfeed.torch.DataLoader(dataset(), **OPTIONS | options)


def make_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(50, 4), torch.nn.Linear(4, 1))


def loss_of(model, batch):
    errors = (model(batch["input_ids"].long())[..., 0] - 1) ** 2
    return errors[batch.mask("input_ids")].sum() * dist.get_world_size() / batch.step_tokens


def expected_epochs():
    """This rank's row ids, as [epoch][step], straight from the SDK."""
    loader = dataset().batches(rank=dist.get_rank(), world_size=2, **OPTIONS)
    epochs = [[batch.row_ids.tolist() for batch in loader] for _ in range(EPOCHS)]
    lengths = [*map(len, epochs)]
    assert len(set(lengths)) == EPOCHS
    assert max(lengths) > lengths[0]
    return epochs


def expected_steps():
    return [step for epoch in expected_epochs() for step in epoch]


def assert_same_weights(model, other):
    for ours, theirs in zip(model.parameters(), other.parameters(), strict=True):
        assert ours.isfinite().all()
        assert torch.equal(ours, theirs)
