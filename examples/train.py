"""Trains a small byte-level language model on packed text, and resumes exactly if it is killed.

    torchrun --nproc-per-node 2 examples/train.py --checkpoint model.pt [FILE...]

Run it again, on any number of ranks, to go on from the checkpoint. With --dataset, it reads the
field "text" from servers that are already running, as deploy/train-job.yaml does.
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from demo import paragraphs, standard_library
from torch import nn

import jagfeed
import jagfeed.torch

CONTEXT = 128
WIDTH = 32


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.attend = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, 256))

    def forward(self, batch: jagfeed.torch.Batch) -> torch.Tensor:
        """The summed loss."""
        hidden = self.tokens(batch["inputs"]) + self.positions(batch.position_ids("inputs"))
        segments = batch.segment_ids("inputs")
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        query, key, value = self.attend(hidden).chunk(3, dim=-1)
        hidden = hidden + nn.functional.scaled_dot_product_attention(query, key, value, visible)
        logits = self.head(hidden).flatten(0, 1)
        return nn.functional.cross_entropy(logits, batch["targets"].flatten(), reduction="sum")


def open_text(
    name: str, shards: list[str | None], token: Path | None, ca_file: Path | None
) -> list[jagfeed.Dataset]:
    tls = jagfeed.Tls(ca_file) if ca_file else None
    return [jagfeed.connect(shard, token=token, tls=tls)[name] for shard in shards]


def load_text(files: list[Path]) -> jagfeed.Dataset:
    """For a trial with no server at hand: rank 0 starts one."""
    shared: list[jagfeed.Dataset | None] = [None]
    if dist.get_rank() == 0:
        client = jagfeed.connect(jagfeed.serve().address)
        shared[0] = dataset = client.create("text", {"text": jagfeed.Field("uint8", (-1,))})
        dataset.extend({"text": [row for path in files for row in paragraphs(path)]})
        dataset.seal()
    dist.broadcast_object_list(shared)
    assert shared[0] is not None
    return shared[0]


def make_loader(parts: list[jagfeed.Dataset]) -> jagfeed.torch.DataLoader:
    text = jagfeed.col("text").cast("int64")
    views = [part.transform(inputs=text[:-1], targets=text[1:]) for part in parts]
    return jagfeed.torch.DataLoader(
        jagfeed.concat(view.fields("inputs", "targets").chunk(CONTEXT) for view in views),
        batch_size=4,
        shuffle=True,
        layout="packed",
        pack_length=CONTEXT,
        pad={"targets": -100},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: Python's standard library")
    parser.add_argument("--dataset", help="read this instead of files")
    parser.add_argument("--shards", nargs="+", default=[None], help="its addresses, in order")
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--ca-file", type=Path, help="the servers' authority")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--save-every", type=int, default=100)
    parser.add_argument("--trace", type=Path, help="append each batch's row ids to this file")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    if args.dataset:
        loader = make_loader(open_text(args.dataset, args.shards, args.token_file, args.ca_file))
    else:
        loader = make_loader([load_text(args.files or standard_library())])
    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    step = 0
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        step = saved["step"]

    def save() -> None:
        if dist.get_rank() == 0:
            parts = {"model": model, "optimizer": optimizer, "loader": loader}
            states = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            torch.save(states | {"step": step}, partial := args.checkpoint.with_suffix(".partial"))
            os.replace(partial, args.checkpoint)

    for epoch in range(loader.state_dict()["epoch"], args.epochs):
        for batch in loader:
            step += 1
            if args.trace:
                with args.trace.open("a") as trace:
                    print(json.dumps([epoch, step, batch.row_ids.tolist()]), file=trace)
            # DDP averages over ranks, so this weights every token of the step alike.
            loss = model(batch) * dist.get_world_size() / max(batch.step_tokens, 1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % args.save_every == 0:
                save()
                if dist.get_rank() == 0:
                    print(f"epoch {epoch}, step {step}: loss {loss.item():.3f}", flush=True)
    save()
    dist.barrier()  # Rank 0's server must outlive the other ranks' loaders.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
