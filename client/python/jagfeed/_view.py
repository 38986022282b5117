import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, overload

import numpy as np

from jagfeed import _arguments, _expression, _native, _options, _pickling, _slicing
from jagfeed._arguments import Array
from jagfeed._batch import Batch
from jagfeed._chain import Chain
from jagfeed._column import Column
from jagfeed._expression import Expression
from jagfeed._field import Field, describe_fields
from jagfeed._loader import Loader
from jagfeed._options import ByField
from jagfeed._rows import Row, Rows, each_row
from jagfeed.errors import InvalidArgumentError, NotFoundError, OutOfRangeError

if TYPE_CHECKING:
    from jagfeed._client import Client

Positions: TypeAlias = Sequence[int] | Array
Layout = Literal["padded", "ragged", "packed"]
PadSide = Literal["right", "left"]


class View:
    """Rows on a server, and the verbs that read them.

    A view is a value: its rows are fixed when it is made, it outlasts a server's restart, and
    making one changes nothing for anyone else.
    """

    def __init__(self, clients: Sequence["Client"], native: _native.View) -> None:
        self._clients = clients  # One for each server that it reads. The first plans.
        self._view = native

    def _derive(self, native: _native.View) -> "View":
        return View(self._clients, native)

    @classmethod
    def _restore(cls, clients: Sequence["Client"], saved: bytes) -> "View":
        first, *others = (client._native for client in clients)
        return View(clients, first.restore(saved, others))

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self, self._restore, self._clients, self._view.save())

    @property
    def name(self) -> str:
        """The dataset's name."""
        return self._view.name

    @property
    def schema(self) -> dict[str, Field]:
        return {field.name: Field(field.dtype, field.shape) for field in self._view.schema}

    def __len__(self) -> int:
        return self._view.size()

    def __repr__(self) -> str:
        return f"<{self._summary()}; {describe_fields(self.schema)}>"

    def _summary(self) -> str:
        return f"View of {self.name!r}: {len(self):,} rows"

    @overload
    def __getitem__(self, key: str) -> Column: ...
    @overload
    def __getitem__(self, key: slice) -> "View": ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Row: ...
    def __getitem__(self, key: object) -> "Column | View | Row":
        """A field by name, a range of rows, or one row. Negative positions count from the end."""
        if isinstance(key, str):
            if key not in (schema := self.schema):
                raise NotFoundError(f"dataset {self.name!r}: no field {key!r} among {list(schema)}")
            return Column(self, self._view, key, schema[key])
        if isinstance(key, slice):
            return self._derive(self._view.range(_slicing.index(key)))
        position = _arguments.clamped("a row (for several, use select)", key)
        if position < 0 and (position := position + (rows := len(self))) < 0:
            raise OutOfRangeError(
                f"dataset {self.name!r}: row {key} is out of range for {rows} rows"
            )
        return self._view.get_batch(np.array([position]), _native.CollateOptions()).only_row()

    def __contains__(self, field: object) -> bool:
        """Whether there is a field of this name."""
        return field in self.schema

    def __iter__(self) -> Iterator[Row]:
        return each_row(self._view)

    def shuffle(self, permutation: Positions | None = None, *, seed: int | None = None) -> "View":
        """The rows in the order that a seed fixes (by default 0), or in a given one.

        Row i of the result is row `permutation[i]` of this view. Each must come once.
        """
        if permutation is None:
            seed = _arguments.integer("seed", 0 if seed is None else seed, _arguments.UINT64)
            return self._derive(self._view.shuffle(seed))
        if seed is not None:
            raise InvalidArgumentError("pass a permutation or a seed, not both")
        what = "a permutation (for a seed, pass seed=)"
        return self._derive(self._view.permute(_arguments.integers(what, permutation)))

    def select(self, rows: Positions) -> "View":
        """The rows at these positions, in any order and with any repeats."""
        return self._derive(self._view.select(_arguments.integers("rows", rows)))

    def fields(self, *names: str) -> "View":
        """Only these fields, in this order."""
        return self._derive(
            self._view.fields([_arguments.text("a field's name", name) for name in names])
        )

    def filter(self, condition: Expression) -> "View":
        """The rows for which an expression is true."""
        return self._derive(self._view.filter(_expression.to_native(condition)))

    def transform(self, /, **fields: Expression | float) -> "View":
        """Replaces or adds fields. Each expression sees the fields as they are in this view."""
        return self._derive(
            self._view.transform([(name, _expression.to_native(to)) for name, to in fields.items()])
        )

    def chunk(self, length: int, fields: str | Sequence[str] | None = None) -> "View":
        """Splits rows into pieces of `length`, keeping the short tail. Their ids count from 0.

        `fields` are split together, by default those whose length varies. Others are repeated.
        """
        names = _arguments.names("fields", fields)
        return self._derive(self._view.chunk(_arguments.integer("length", length), names))

    def windows(self, length: int, overlap: int = 0) -> "View":
        """Joins the rows in order and cuts windows of `length`, keeping the short tail.

        In a batch, each row within a window is a segment. The windows' ids count from 0.
        """
        sizes = _arguments.integer("length", length), _arguments.integer("overlap", overlap)
        return self._derive(self._view.windows(*sizes))

    def row_ids(self) -> Array:
        """The rows' ids in their dataset, in this view's order."""
        return self._view.row_ids()

    def export(
        self, path: str | os.PathLike[str], *, replace: bool = False, progress: bool | None = None
    ) -> None:
        """Writes a Parquet file, or URL, that loads back equal. It appears whole or not at all."""
        from jagfeed._files.export import export

        export(self, path, replace=replace, shown=progress)

    def rows(
        self,
        perm: Positions | Callable[[int], int] | None = None,
        transform: Callable[[Row], Any] | None = None,
        filter: Callable[[Any], object] | None = None,
    ) -> Chain[Any]:
        """The rows one at a time, for closures. It fetches in bulk, and can be iterated again.

        Args:
            perm: The order: a permutation, or a function from each position to a row's.
            transform: Applied to each row first.
            filter: Then keeps the rows for which it is true.
        """
        view = self
        if perm is not None:
            view = self.shuffle([*map(perm, range(len(self)))] if callable(perm) else perm)
        chain: Chain[Any] = Rows(view, view._view)
        if transform is not None:
            chain = chain.transform(transform)
        return chain if filter is None else chain.filter(filter)

    def batch(
        self,
        rows: Positions,
        *,
        layout: Layout = "padded",
        pack_length: int | None = None,
        pad: ByField[float] = 0,
        pad_to: ByField[int | Sequence[int] | None] = None,
        pad_to_multiple_of: ByField[int] = 1,
        pad_side: ByField[PadSide] = "right",
        device: object = "cpu",
    ) -> Batch:
        """The rows at these positions, as one batch. The options are those of `batches`."""
        collate = _options.collate_options(
            layout, pad, pad_to, pad_to_multiple_of, pad_side, pack_length, device
        )
        return Batch(self._view.get_batch(_arguments.integers("rows", rows), collate))

    def batches(
        self,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
        bucket: bool = False,
        drop_last: bool = False,
        steps: int | None = None,
        layout: Layout = "padded",
        pack_length: int | None = None,
        pad: ByField[float] = 0,
        pad_to: ByField[int | Sequence[int] | None] = None,
        pad_to_multiple_of: ByField[int] = 1,
        pad_side: ByField[PadSide] = "right",
        device: object = "cpu",
        length_field: str | Sequence[str] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Loader:
        """A loader. In each epoch every row comes once, and all ranks take equal steps.

        Args:
            batch_size: Rows, or packs, for each rank. Late batches may be smaller.
            max_tokens: Tokens for each rank, with padding. Give either or both.
            shuffle: Gives each epoch a new order, fixed by `seed`.
            bucket: Batches rows of similar length together.
            drop_last: Leaves out a last step that is not full.
            steps: Makes every pass this long. Passes carry on across epochs.
            layout: "padded" is `[rows, longest, ...]`, "ragged" is `[tokens, ...]`, and
                "packed" is `[batch_size, pack_length, ...]`.
            pad: The value to pad with. This and the next three apply to every varying
                axis, and may be dictionaries by field.
            pad_to: A fixed size, or one for each varying axis. A larger row is an error.
            pad_to_multiple_of: Rounds the padded size up.
            pad_side: Where the padding goes.
            device: "cuda" or "cuda:N" makes the batches on that GPU, as `GpuArray`s.
            length_field: The fields whose longest counts as a row's tokens.
            rank: This trainer's place among `world_size`. Several need a sealed dataset,
                or a view that starts with `[a:b]` inside it.
        """
        options = {key: value for key, value in locals().items() if key != "self"}
        plan = _options.plan_options(
            batch_size, max_tokens, shuffle, seed, bucket, drop_last, length_field, rank, world_size
        )
        collate = _options.collate_options(
            layout, pad, pad_to, pad_to_multiple_of, pad_side, pack_length, device
        )
        native = self._view.batches(plan, collate, _options.bound("steps", steps))
        return Loader(native, self, options)
