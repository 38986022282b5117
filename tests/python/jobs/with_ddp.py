import contextlib
import copy

import common
import pytest
import torch
import torch.distributed as dist

import jagfeed
import jagfeed.torch


def train(checkpoint=None):
    model = torch.nn.parallel.DistributedDataParallel(common.make_model())
    optimizer = torch.optim.Adam(model.parameters())
    loader = common.make_loader()
    parts = (model, optimizer, loader)
    for part, state in zip(parts, checkpoint or (), strict=False):
        part.load_state_dict(state)
    seen, saved = [], {}
    for epoch in range(loader.state_dict()["epoch"], common.EPOCHS):
        loader.sampler.set_epoch(epoch)
        for step, batch in enumerate(loader, start=loader.state_dict()["step"] + 1):
            seen.append(batch.row_ids.tolist())
            updates = step % 2 == 0 or step == len(loader)
            with contextlib.nullcontext() if updates else model.no_sync():
                common.loss_of(model, batch).backward()
            if updates:
                optimizer.step()
                optimizer.zero_grad()
                saved[len(seen)] = copy.deepcopy([part.state_dict() for part in parts])
    return model, seen, saved


def check_resume():
    model, seen, saved = train()
    assert seen == common.expected_steps()
    for taken in (4, len(common.expected_epochs()[0]), max(saved)):
        resumed, rest, _ = train(saved[taken])
        assert rest == seen[taken:]
        common.assert_same_weights(resumed, model)


def check_mismatches():
    rank, dataset = dist.get_rank(), common.dataset()
    with pytest.raises(jagfeed.Error, match="seed is 0 and 1"):
        iter(common.make_loader(seed=rank))
    with pytest.raises(jagfeed.Error, match="seed is 0 and 1"):
        iter(common.make_loader(seed=rank, rank=rank, world_size=2))
    with pytest.raises(jagfeed.Error, match="fingerprint is"):
        iter(jagfeed.torch.DataLoader(dataset[rank:], 2))
    loader = common.make_loader()
    loader.set_epoch(rank)
    with pytest.raises(jagfeed.Error, match="epoch is 0 and 1"):
        iter(loader)


def check_group():
    alone = [dist.new_group([rank]) for rank in range(2)][dist.get_rank()]
    rows = sum(len(batch.row_ids) for batch in common.make_loader(group=alone))
    assert rows == len(common.dataset())


def check_open_dataset():
    client = jagfeed.connect(common.ADDRESS)
    if dist.get_rank() == 0:
        client.create("open", {"x": jagfeed.Field("int8")})
    dist.barrier()
    loader = jagfeed.torch.DataLoader(client["open"], 2)
    for epoch in range(3):
        client["open"].extend({"x": [1, 2, 3]})
        dist.barrier()
        assert sum(batch.step_rows for batch in loader) == 6 * (epoch + 1)
        assert loader.state_dict()["epoch"] == epoch + 1


made_early = common.make_loader()
dist.init_process_group("gloo")
assert [batch.row_ids.tolist() for batch in made_early] == common.expected_epochs()[0]
check_resume()
check_mismatches()
check_group()
check_open_dataset()
dist.destroy_process_group()
