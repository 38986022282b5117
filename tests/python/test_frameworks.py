"""PyTorch, JAX and the trainers built on them."""

import contextlib
import copy
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import lightning
import numpy as np
import pytest
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from support import DTYPES, ROOT, assert_same, eventually, refused

import jagfeed.hf
import jagfeed.torch
from jagfeed import Field, Ragged

pytestmark = pytest.mark.timeout(300)


@contextlib.contextmanager
def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks]
    command += ["--master-addr", "127.0.0.1", "--master-port", port, *arguments]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([*map(str, command)], env=env) as job:
        try:
            yield job
        finally:
            job.terminate()


def finish(ranks, *arguments):
    with torchrun(ranks, *arguments) as job:
        assert job.wait() == 0


@pytest.mark.parametrize("framework", ["ddp", "accelerate", "lightning", "trainer"])
def test_framework_on_two_ranks(server, client, tmp_path, framework):
    rng = np.random.default_rng(243)  # Gives three epochs of differing length.
    dataset = client.create("tokens", {"input_ids": Field("uint16", -1)})
    dataset.extend(
        {"input_ids": [rng.integers(50, size=n) for n in rng.geometric(0.2, 100) % 30 + 1]}
    )
    dataset.seal()
    finish(2, Path(__file__).with_name("jobs") / f"with_{framework}.py", server.address, tmp_path)


def test_example_resumes_after_a_kill(tmp_path):
    def arguments(name):
        files = ["--checkpoint", tmp_path / f"{name}.pt", "--trace", tmp_path / f"{name}.trace"]
        return [ROOT / "examples" / "train.py", *files, "--save-every", 7, subprocess.__file__]

    def trace(name):
        return [*map(json.loads, (tmp_path / f"{name}.trace").read_text().splitlines())]

    finish(2, *arguments("unbroken"), "--epochs", 3)
    with torchrun(2, *arguments("killed"), "--epochs", 10**6) as job:
        eventually((tmp_path / "killed.pt").exists, seconds=100)
        for worker in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
            os.kill(int(worker), signal.SIGKILL)
        assert job.wait() != 0
    saved = torch.load(tmp_path / "killed.pt")
    epoch = saved["loader"]["epoch"]
    assert epoch < 3
    for name in ("two", "three"):
        torch.save(saved, tmp_path / f"{name}.pt")

    finish(2, *arguments("two"), "--epochs", 3)
    ours, theirs = (torch.load(tmp_path / f"{name}.pt")["model"] for name in ("two", "unbroken"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    finish(3, *arguments("three"), "--epochs", epoch + 1)
    before = [line for line in trace("killed") if line[0] == epoch and line[1] <= saved["step"]]
    rows = sorted(row for _, _, batch in before + trace("three") for row in batch)
    assert rows == list(range(sum(len(line[2]) for line in trace("unbroken") if line[0] == 0)))
    assert trace("three")


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_share_the_batchs_memory(make, dtype):
    batch = make([[1, 0], [1]], dtype).batch([0, 1])
    tensor = jagfeed.torch.Batch.wrap(batch)["x"]
    assert (tensor.dtype, tensor.data_ptr()) == (getattr(torch, dtype), batch["x"].ctypes.data)
    with jax.enable_x64():
        array = jax.dlpack.from_dlpack(batch.dlpack("x"), copy=False)
    assert_same(np.asarray(array), batch["x"])


def test_tensors_push(make):
    grid = torch.arange(12).reshape(3, 4)
    for tensor in (grid, grid.T, grid.bfloat16()[:, ::2], grid.float().requires_grad_()):
        for column in (tensor, list(tensor), Ragged(tensor.flatten(), [0, tensor.numel()])):
            assert make(column)["x"][:].values.tolist() == tensor.flatten().tolist()
    assert make(jax.numpy.ones((1, 2), "bfloat16"))[0]["x"].tolist() == [1, 1]
    with refused(ValueError, "must be in host memory"):
        make(grid.to("meta"))


def test_batches_keep_their_rows_on_another_device(make):
    (batch,) = jagfeed.torch.DataLoader(make([[1, 2], [3]]), 2, device="meta")
    assert batch["x"].is_meta
    assert batch.mask("x").is_meta
    assert (batch.row_ids.tolist(), batch.lengths("x").tolist()) == ([0, 1], [2, 1])


def test_loaders_and_batches_copy(make):
    loader = jagfeed.torch.DataLoader(make([[1], [2], [3]]), 1)
    batch = next(iter(loader))
    assert [b["x"].item() for b in pickle.loads(pickle.dumps(loader))] == [2, 3]
    assert copy.deepcopy(batch).row_ids.tolist() == [0]
    assert pickle.loads(pickle.dumps(batch))["x"].tolist() == [[1]]
    with pytest.raises(TypeError, match="max_token"):
        jagfeed.torch.DataLoader(make([]), max_token=5)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained += batch.row_ids.tolist()
        return self.layer(batch["x"].float()).sum()

    def validation_step(self, batch):
        self.validated += batch.row_ids.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("limit", [None, 3])
def test_lightning_validates_and_counts_only_what_it_trained_on(make, tmp_path, limit):
    dataset = make([[1]] * 5)

    def fit(resume=None, **options):
        module, loaders = Recorder(), [jagfeed.torch.DataLoader(dataset, 1) for _ in range(2)]
        saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
        quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
        trainer = lightning.Trainer(callbacks=saver, limit_train_batches=limit, **quiet, **options)
        trainer.fit(module, *loaders, ckpt_path=resume)
        return module, loaders[0].state_dict()["position"]

    unbroken, _ = fit(max_epochs=2)
    assert unbroken.trained == [*range(limit or 5)] * 2
    assert unbroken.validated == [0, 1, *range(5), *range(5)]  # After a check of two batches.
    assert fit(tmp_path / "step=1.ckpt", max_epochs=2)[0].trained == unbroken.trained[1:]
    assert fit(max_steps=2)[1] == 2


ROWS = [[5, 6, 7, 8], [9], [3, 4, 5], [], [1, 2]]
LAYOUTS = [{}, {"pad_side": "left"}, {"layout": "ragged"}, {"layout": "packed", "pack_length": 6}]


@pytest.mark.parametrize("options", LAYOUTS)
def test_losses_are_those_of_each_row_alone(make, options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=10, num_hidden_layers=2, **sizes)
    model = transformers.LlamaForCausalLM(config)

    def losses(inputs):
        logits, labels = model(**inputs).logits[:, :-1], inputs["labels"][:, 1:]
        kept = labels != -100
        return torch.nn.functional.cross_entropy(logits[kept], labels[kept], reduction="none")

    alone = [losses(dict.fromkeys(["input_ids", "labels"], torch.tensor([r]))) for r in ROWS if r]
    dataset = make(ROWS, "uint16")
    together = losses(jagfeed.hf.causal_lm(dataset.batch(range(5), **options)))
    torch.testing.assert_close(together, torch.cat(alone), rtol=1e-6, atol=1e-6)

    for nothing_to_predict in ([], [3], [1]):
        loss = model(**jagfeed.hf.causal_lm(dataset.batch(nothing_to_predict, **options))).loss
        loss.backward()
        assert loss == 0
    assert not any(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize("options", LAYOUTS[2:])
def test_flattened_inputs_are_those_of_the_collator(client, options):
    rows = [row for row in ROWS if row]
    labels = [[-100, -100, 1, 2][: len(row)] for row in rows]
    dataset = client.create("d", {"input_ids": Field("uint16", -1), "labels": Field("int32", -1)})
    dataset.extend({"input_ids": rows, "labels": labels})
    ours = jagfeed.hf.causal_lm(dataset.batch(range(4), **options))
    assert ours.pop("use_cache") is False
    collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    features = [{"input_ids": a, "labels": b} for a, b in zip(rows, labels, strict=True)]
    torch.testing.assert_close(ours, collator(features), rtol=0, atol=0)


def test_padded_inputs(make):
    inputs = jagfeed.hf.causal_lm(make([[0, 6], [7]], "uint8").batch([0, 1]))
    assert {key: (value.dtype, value.tolist()) for key, value in inputs.items()} == {
        "input_ids": (torch.int64, [[0, 6], [7, 0]]),
        "attention_mask": (torch.int64, [[1, 1], [1, 0]]),
        "labels": (torch.int64, [[0, 6], [7, -100]]),
    }
