"""One view of several."""

from collections.abc import Iterable, Sequence
from typing import Literal

from jagfeed import _arguments, _native
from jagfeed._client import Client
from jagfeed._view import View
from jagfeed.errors import InvalidArgumentError


def concat(parts: Iterable[View], *, allow_partial: bool = False) -> View:
    """The parts' rows in order. They must have the same fields.

    A row's id is its position among all of them. Parts on several servers are shards: they must
    be sealed, and give the batches that one server with all their rows would.

    The parts that one load spread over shards must come once each and in order, with none from
    another load. With `allow_partial`, some may be left out.
    """
    views = _views(parts)
    return View(
        _clients(views), _native.concat([view._view for view in views], bool(allow_partial))
    )


def mix(
    parts: Iterable[View],
    weights: Sequence[float] | None = None,
    *,
    by: Literal["rows", "tokens"] = "rows",
    rows: int | None = None,
    seed: int = 0,
    length_field: str | Sequence[str] | None = None,
) -> View:
    """Draws from the parts in fixed proportions, with the ids that `concat` gives.

    Each epoch goes on where the last stopped, so all of a part's rows come before any
    comes again.

    Args:
        weights: One for each part, in any unit. Default: equal.
        by: Whether those are shares of rows or of tokens.
        rows: In an epoch. Default: as many as the parts have.
        seed: Fixes the order in which each part gives its rows.
        length_field: The fields whose longest counts as a row's tokens.
    """
    views = _views(parts)
    if by not in ("rows", "tokens"):
        raise InvalidArgumentError(f"by must be 'rows' or 'tokens', not {by!r}")
    shares = [1] * len(views) if weights is None else _arguments.one_or_many(weights)
    options = _native.MixOptions(
        [_arguments.number("a weight", share) for share in shares],
        by == "tokens",
        None if rows is None else _arguments.integer("rows", rows),
        _arguments.integer("seed", seed, _arguments.UINT64),
        _arguments.names("length_field", length_field),
    )
    return View(_clients(views), _native.mix([view._view for view in views], options))


def _clients(views: list[View]) -> list[Client]:
    by_address: dict[str, Client] = {}
    for client in (client for view in views for client in view._clients):
        by_address.setdefault(client.address, client)
    return [*by_address.values()]


def _views(parts: object) -> list[View]:
    views = list(parts) if isinstance(parts, Iterable) and not isinstance(parts, View) else []
    if not views or not all(isinstance(view, View) for view in views):
        raise _arguments.wrong_type("parts", "a list of datasets or views", parts)
    return views
