"""Turns the keyword arguments of `batch` and `batches` into native options."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

from jagfeed import _arguments, _native
from jagfeed.errors import InvalidArgumentError

T = TypeVar("T")
ByField: TypeAlias = T | Mapping[str, T]


def collate_options(
    layout: object,
    pad: object,
    pad_to: object,
    pad_to_multiple_of: object,
    pad_side: object,
    pack_length: object,
    device: object,
) -> _native.CollateOptions:
    shared = _native.Padding()
    by_field: defaultdict[str, _native.Padding] = defaultdict(_native.Padding)

    def apply(member: str, what: str, option: object, convert: Callable[[str, Any], Any]) -> None:
        if not isinstance(option, Mapping):
            setattr(shared, member, convert(what, option))
            return
        for field, value in option.items():
            padding = by_field[_arguments.text(f"each key of {what}", field)]
            setattr(padding, member, convert(what, value))

    apply("value", "pad", pad, _arguments.number)
    apply("to", "pad_to", pad_to, _sizes)
    apply("multiple_of", "pad_to_multiple_of", pad_to_multiple_of, _multiple)
    apply("side", "pad_side", pad_side, partial(_arguments.choice, options=_native.PadSide))
    return _native.CollateOptions(
        _arguments.choice("layout", layout, _native.Layout),
        shared,
        dict(by_field),
        bound("pack_length", pack_length),
        _arguments.device("cpu" if device is None else device),
    )


def plan_options(
    batch_size: object,
    max_tokens: object,
    shuffle: object,
    seed: object,
    bucket: object,
    drop_last: object,
    length_field: object,
    rank: object,
    world_size: object,
) -> _native.PlanOptions:
    options = _native.PlanOptions()
    options.batch_size = bound("batch_size", batch_size)
    options.max_tokens = bound("max_tokens", max_tokens)
    options.shuffle = bool(shuffle)
    options.seed = _arguments.integer("seed", seed, _arguments.UINT64)
    options.bucket = bool(bucket)
    options.drop_last = bool(drop_last)
    options.length_fields = _arguments.names("length_field", length_field)
    options.ranks_compared = isinstance(world_size, ComparedWorld)
    options.rank, options.world_size = _place_in_world(rank, world_size)
    return options


class ComparedWorld(int):
    """A world size whose ranks compare their cursors, and so need no sealed dataset."""


def bound(what: str, value: object) -> int:
    """The SDK's 0 stands for None."""
    if value is None:
        return 0
    if (result := _arguments.integer(what, value)) < 1:
        raise InvalidArgumentError(f"{what} must be at least 1, not {result}")
    return result


def _place_in_world(rank: object, world_size: object) -> tuple[int, int]:
    if rank is None and world_size is None:
        launched = os.environ.get("WORLD_SIZE", "").strip()
        if launched.isdecimal() and int(launched) > 1:
            raise InvalidArgumentError(
                f"WORLD_SIZE is {launched}, so pass rank and world_size; without them every rank"
                " would read every row. If that is what you want, pass rank=0, world_size=1"
            )
        return 0, 1
    if rank is None and world_size == 1:
        return 0, 1
    if rank is None or world_size is None:
        raise InvalidArgumentError("pass both rank and world_size, or neither")
    return _arguments.integer("rank", rank), _arguments.integer("world_size", world_size)


def _sizes(what: str, value: object) -> list[int]:
    return [] if value is None else _arguments.sizes(what, value)


def _multiple(what: str, value: object) -> int:
    return 1 if value is None else _arguments.integer(what, value)
