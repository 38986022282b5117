from collections.abc import Sequence
from typing import Literal

from jagfeed import _arguments, _native, _options
from jagfeed._arguments import Array
from jagfeed._batch import Batch
from jagfeed._field import Field
from jagfeed._loader import Loader
from jagfeed._options import ByField
from jagfeed.errors import OutOfRangeError

Layout = Literal["padded", "ragged"]
PadSide = Literal["right", "left"]


class View:
    """Rows on a server, and the verbs that read them."""

    def __init__(self, native: _native.View) -> None:
        self._view = native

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
        return f"<{type(self).__name__} {self.name!r} {self.schema}>"

    def __getitem__(self, row: int) -> dict[str, Array]:
        """One row. A negative position counts from the end."""
        position = _arguments.integer("a row", row)
        if position < 0 and (position := position + (rows := len(self))) < 0:
            raise OutOfRangeError(
                f"dataset {self.name!r}: row {row} is out of range for {rows} rows"
            )
        return self._view.get(position)

    def batch(
        self,
        rows: Sequence[int] | Array,
        *,
        layout: Layout = "padded",
        pad: ByField[float] = 0,
        pad_to: ByField[int | Sequence[int] | None] = None,
        pad_to_multiple_of: ByField[int] = 1,
        pad_side: ByField[PadSide] = "right",
    ) -> Batch:
        """The rows at these positions, as one batch. The options are those of `batches`."""
        collate = _options.collate_options(layout, pad, pad_to, pad_to_multiple_of, pad_side)
        return Batch(self._view.get_batch(_arguments.integers("rows", rows), collate))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        layout: Layout = "padded",
        pad: ByField[float] = 0,
        pad_to: ByField[int | Sequence[int] | None] = None,
        pad_to_multiple_of: ByField[int] = 1,
        pad_side: ByField[PadSide] = "right",
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Loader:
        """A loader. In each epoch every row comes once, and all ranks take equal steps.

        Args:
            batch_size: Rows for each rank. Late batches may be smaller.
            shuffle: Gives each epoch a new order, fixed by `seed`.
            drop_last: Leaves out a last step that is not full.
            layout: "padded" is `[rows, longest, ...]`; "ragged" is `[tokens, ...]`.
            pad: The value to pad with. This and the next three apply to every varying
                axis, and may be dictionaries by field.
            pad_to: A fixed size, or one for each varying axis. A larger row is an error.
            pad_to_multiple_of: Rounds the padded size up.
            pad_side: Where the padding goes.
            rank: This trainer's place among `world_size`. Several need a sealed dataset.
        """
        plan = _options.plan_options(batch_size, shuffle, seed, drop_last, rank, world_size)
        collate = _options.collate_options(layout, pad, pad_to, pad_to_multiple_of, pad_side)
        return Loader(self._view.batches(plan, collate))
