"""Feeds Hugging Face's causal language models, and its Trainer."""

from typing import Any

import numpy as np
import torch
import transformers

import jagfeed
import jagfeed.torch
from jagfeed.errors import InvalidArgumentError

__all__ = ["TrainerMixin", "causal_lm"]

_IGNORED = -100
_STATE_KEY = "jagfeed"


def causal_lm(
    batch: jagfeed.torch.Batch | jagfeed.Batch, field: str | None = None
) -> dict[str, Any]:
    """A model's keyword arguments for a batch on the host.

    A padded batch gives `input_ids`, `attention_mask` and `labels`. A ragged or packed one gives
    what `DataCollatorWithFlattening` does, so that no token attends to another segment.

    Args:
        field: The token ids. Default: "input_ids", or the only field besides "labels". A field
            named "labels" is used in place of the ids as labels.
    """
    if isinstance(batch, jagfeed.Batch):
        batch = jagfeed.torch.Batch.wrap(batch)
    field = field or _token_field(batch)
    real, positions = batch.mask(field), batch.position_ids(field)
    if "labels" in batch and not torch.equal(batch.mask("labels"), real):
        raise InvalidArgumentError(f"'labels' and {field!r} differ in length or padding")
    ids, labels = batch[field].long(), batch.get("labels", batch[field]).long()
    if not real.any():
        # Models crash on no tokens, and every rank must take its step. So it gets one, unlabelled.
        ids = positions = torch.zeros(1, 1, dtype=torch.long)
        real, labels = ids == 0, ids + _IGNORED
    if batch.layout == "padded":
        inputs = _padded(ids, labels, real)
    else:
        kept = torch.from_numpy(np.flatnonzero(real.numpy()))
        inputs = _flattened(
            *(each.reshape(-1).index_select(0, kept) for each in (ids, labels, positions))
        )
    if (inputs["labels"][:, 1:] == _IGNORED).all():
        inputs["num_items_in_batch"] = 1  # Makes the loss 0, where a mean of nothing is NaN.
    return inputs


def _token_field(batch: jagfeed.torch.Batch) -> str:
    fields = ["input_ids"] if "input_ids" in batch else [key for key in batch if key != "labels"]
    if len(fields) != 1:
        raise InvalidArgumentError(f"say with field= which of {fields} has the token ids")
    return fields[0]


def _padded(ids: torch.Tensor, labels: torch.Tensor, real: torch.Tensor) -> dict[str, Any]:
    # Nothing predicts a row's first token, even when padding comes before it.
    predicted = real & torch.cat([real[:, :1], real[:, :-1]], dim=1)
    inputs = {
        "input_ids": ids,
        "attention_mask": real.long(),
        "labels": labels.masked_fill(~predicted, _IGNORED),
    }
    if not torch.equal(predicted, real):
        inputs["position_ids"] = (real.cumsum(dim=1) - 1).clamp(min=0)
    return inputs


def _flattened(ids: torch.Tensor, labels: torch.Tensor, positions: torch.Tensor) -> dict[str, Any]:
    starts = positions == 0
    bounds = torch.cat([starts.nonzero()[:, 0], torch.tensor([len(ids)])]).int()
    longest = int(positions.max()) + 1
    return {
        "input_ids": ids[None],
        "labels": labels.masked_fill(starts, _IGNORED)[None],
        "position_ids": positions[None],
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
        # With a cache, a model does not look for segments, and attends across them.
        "use_cache": False,
    }


class TrainerMixin:
    """Lets a `Trainer` take a `jagfeed.torch.DataLoader` as its `train_dataset`.

    Put it first among the bases. The loader's cursor goes into `trainer_state.json`.
    """

    train_dataset: Any
    eval_dataset: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(self.eval_dataset, jagfeed.torch.DataLoader):
            raise InvalidArgumentError(
                "eval_dataset cannot be a jagfeed loader, because Trainer's evaluation needs"
                " batches of equal size on all ranks"
            )
        self.add_callback(_KeepCursor())  # type: ignore[attr-defined]

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        if not isinstance(loader, jagfeed.torch.DataLoader) or loader.steps is None:
            raise InvalidArgumentError(
                "train_dataset must be a jagfeed.torch.DataLoader with steps=, because Trainer"
                " reads its length only once"
            )
        return loader

    def get_resumed_dataloader(self, dataloader: Any, *_: Any, **__: Any) -> Any:
        """There is nothing to skip: the cursor has been loaded."""
        return dataloader


class _KeepCursor(transformers.TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        loader = objects["train_dataloader"]
        if state.global_step == 0:
            loader.set_epoch(0)
        elif args.ignore_data_skip or _STATE_KEY not in state.stateful_callbacks:
            raise InvalidArgumentError(
                "resuming needs a checkpoint that has a jagfeed cursor, and ignore_data_skip off"
            )
        else:
            loader.load_state_dict(state.stateful_callbacks[_STATE_KEY])

    def on_step_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        state.stateful_callbacks[_STATE_KEY] = objects["train_dataloader"].state_dict()
