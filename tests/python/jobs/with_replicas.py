"""Trains twice. In the second run, it waits mid-epoch for the test to break two replicas."""

import urllib.request
from pathlib import Path

import common
import torch
import torch.distributed as dist

import jagfeed
import jagfeed.torch

FOLDER = Path(common.FOLDER)


def train(midway):
    tls = jagfeed.Tls(ca_file=FOLDER / "server.crt")
    client = jagfeed.connect(common.ADDRESS, token="secret", tls=tls, timeout=8)
    model = torch.nn.parallel.DistributedDataParallel(common.make_model())
    optimizer = torch.optim.Adam(model.parameters())
    loader = jagfeed.torch.DataLoader(client["tokens"], 16, shuffle=True, length_field="input_ids")
    for step, batch in enumerate(batch for _ in range(2) for batch in loader):
        if step == 5:
            midway()
        common.loss_of(model, batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def third_replica_was_used():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open("http://192.0.2.9:7456/metrics") as reply:
        return b"jagfeed_sent_rows_total 0\n" not in reply.read()


def wait_for_faults():
    dist.barrier()
    if dist.get_rank() == 0:
        assert not third_replica_was_used()
        (FOLDER / "ready").touch()
        (FOLDER / "broken").read_bytes()  # A named pipe.
    dist.barrier()


dist.init_process_group("gloo")
unbroken = train(lambda: None)
common.assert_same_weights(train(wait_for_faults), unbroken)
assert third_replica_was_used()
dist.destroy_process_group()
