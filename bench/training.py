"""Real tokens a second of a small language model's training on the CPU.

Both sides train the same model on wiki rows, with about as many real tokens a step, and keep
attention within documents. The gain is that of not computing on padding.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from harness import WIKI, draw_rows, load, serve
from report import Report, Result
from torch import Tensor, nn

import jagfeed
import jagfeed.torch

VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS = 1024, 512, 128, 4, 2
ROWS = 16  # In a padded batch.
NO_TARGET = -100


class Step(NamedTuple):
    tokens: Tensor
    positions: Tensor
    segments: Tensor  # 0 on padding.
    visible: Tensor | None  # None where the causal mask is enough, which has a faster kernel.


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, hidden: Tensor, visible: Tensor | None) -> Tensor:
        query, key, value = self.project(hidden).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, visible, is_causal=visible is None
        )
        hidden = hidden.add(self.merge(attended.transpose(1, 2).flatten(2)))
        return hidden.add(self.feed(hidden))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, step: Step) -> Tensor:
        """The loss."""
        hidden = self.tokens(step.tokens) + self.positions(step.positions)
        for block in self.blocks:
            hidden = block(hidden, step.visible)
        follows = (step.segments[:, 1:] == step.segments[:, :-1]) & (step.segments[:, 1:] > 0)
        targets = step.tokens[:, 1:].where(follows, NO_TARGET)
        return nn.functional.cross_entropy(
            self.head(hidden[:, :-1]).flatten(0, 1), targets.flatten()
        )


def padded_steps(rows: jagfeed.Ragged) -> Iterator[Step]:
    tensors: Any = [torch.from_numpy(row) for row in rows]
    collate = partial(nn.utils.rnn.pad_sequence, batch_first=True)
    for tokens in torch.utils.data.DataLoader(tensors, ROWS, shuffle=True, collate_fn=collate):
        yield Step(tokens, torch.arange(tokens.shape[1]), (tokens != 0).int(), None)


def packed_steps(dataset: jagfeed.Dataset, packs: int) -> Iterator[Step]:
    for batch in jagfeed.torch.DataLoader(
        dataset, packs, shuffle=True, layout="packed", pack_length=CONTEXT
    ):
        segments = batch.segment_ids("x")
        visible = (segments[:, None, :, None] == segments[:, None, None, :]).tril()
        yield Step(batch["x"], batch.position_ids("x"), segments, visible)


def train(steps: Iterator[Step]) -> Iterator[tuple[int, int, float]]:
    """Each step's real tokens, its tokens with padding, and its seconds, with those of loading."""
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        start = time.perf_counter()
        step = next(steps)
        optimizer.zero_grad()
        model(step).backward()
        optimizer.step()
        yield int(step.segments.count_nonzero()), step.tokens.numel(), time.perf_counter() - start


def run(shrink: int) -> Report:
    torch.manual_seed(0)
    rows = draw_rows(WIKI, 10_000, "int64")
    rows.values[:] = 1 + rows.values % (VOCABULARY - 1)  # 0 is the pad.
    packs = round(ROWS * len(rows.values) / len(rows) / CONTEXT)
    yield f"{LAYERS} layers of width {WIDTH}, on {packs} packs of {CONTEXT} or {ROWS} padded rows"
    with serve() as server:
        dataset = load(jagfeed.connect(server.address), rows)
        # The two take turns, after a step of warm-up.
        turns = zip(train(packed_steps(dataset, packs)), train(padded_steps(rows)), strict=True)
        next(turns)
        measured = torch.tensor([next(turns) for _ in range(max(30 // shrink, 1))])
    real, padded, seconds = measured.sum(0).T
    ours, theirs = (real / seconds).tolist()
    details = dict(
        zip(("% real", "% real when padded"), (100 * real / padded).tolist(), strict=True)
    )
    yield Result("jagfeed, packed", ours, "torch's DataLoader, padded", theirs, "tokens/s", details)
