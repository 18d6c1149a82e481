"""The rows that could be a query's nearest, and their exact order."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sparse import over_entries
from dualflat.engine.tables import ENTRIES
from dualflat.neighbors.loss import Loss
from dualflat.numeric.arrays import Array, Matrix, entry_sums


class Shortlists(NamedTuple):
    """The state of engine.kernels.shortlist, for a batch of queries."""

    limits: Array
    heaps: Array
    found: Array
    lowers: Array
    counts: Array

    @classmethod
    def empty(cls, n: int, k: int, room: int) -> "Shortlists":
        return cls(
            np.full(n, np.inf),
            np.full((n, k), np.inf),
            np.empty((n, room), dtype=np.int64),
            np.empty((n, room)),
            np.zeros(n, dtype=np.int64),
        )

    def rows(self) -> Array:
        """Each query's candidates in rising order, padded with −1 in front."""
        used = max(1, int(self.counts.max()))
        listed = np.arange(used) < self.counts[:, None]
        listed &= ~(self.lowers[:, :used] > self.limits[:, None])
        rows = np.sort(np.where(listed, self.found[:, :used], -1), axis=1)
        return rows[:, used - max(1, int(listed.sum(axis=1).max())) :]


class Slack(NamedTuple):
    """How far a table may be below the true scores, beyond the errors of its rows and columns."""

    relative: float  # a share of each value
    finite: float  # values above this stand for infinite losses
    slop: float  # and those may be this much too low


class Screen(Protocol):
    batch: int  # how many queries it best takes at once

    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        """List the candidates for the k nearest, or for all that are within a radius."""


def ranked(loss: Loss, queries: Matrix, stored: Matrix, rows: Array) -> tuple[Array, Array]:
    """The losses of each query's candidates, and those rows, best first and ties by index.

    Padding comes last, as NaN and −1. Infinite losses are in the order of a vanishing smoothing.
    """
    values = evaluated(loss, queries, stored, rows)
    if not loss.is_separable and isinstance(stored, np.ndarray):
        _level_copies(values, stored, rows)
    order = values.argsort(axis=1, kind="stable")
    infinite = values == np.inf
    tied = np.flatnonzero(infinite.sum(axis=1) > 1) if infinite.any() else ()
    if len(tied):
        x, barred = queries[tied], np.where(infinite[tied], rows[tied], -1)
        ranks, is_shared = _ranks(evaluated(loss, x, stored, barred, "uncovered"))
        rest = evaluated(loss, x, stored, np.where(is_shared, barred, -1), "finite")
        order[tied] = np.lexsort((rest, ranks, values[tied]))
    each = np.arange(len(rows))[:, None]
    return values[each, order], rows[each, order]


def _level_copies(values: Array, stored: Array, rows: Array) -> None:
    """Give copies of a row one value. A matrix product rounds each by its place in the batch."""
    rising = np.sort(values, axis=1)
    is_close = (rising[:, 1:] > rising[:, :-1]) & (rising[:, 1:] < rising[:, :-1] * (1 + 1e-10))
    for i in np.flatnonzero(is_close.any(axis=1)):
        listed = np.flatnonzero(rows[i] >= 0)
        _, first, same = np.unique(stored[rows[i, listed]], True, True, axis=0)
        values[i, listed] = values[i, listed[first[same.ravel()]]]


def _ranks(values: Array) -> tuple[Array, Array]:
    """Ranks along each row, and whether each is shared. Sums that differ by rounding alone, as
    1/7 + 2/7 and 3/7 do, share one."""
    order, each = values.argsort(axis=1), np.arange(len(values))[:, None]
    rising, is_new = values[each, order], np.ones((len(values), values.shape[1] + 1), dtype=bool)
    is_new[:, 1:-1] = ~(rising[:, 1:] <= rising[:, :-1] * (1 + 1e-12))
    ranks, is_shared = np.empty_like(order), np.empty(values.shape, dtype=bool)
    ranks[each, order] = is_new[:, :-1].cumsum(axis=1)
    is_shared[each, order] = ~(is_new[:, :-1] & is_new[:, 1:])
    return np.where(np.isnan(values), 0, ranks), is_shared


def evaluated(
    loss: Loss, queries: Matrix, stored: Matrix, rows: Array, formula: str = "between"
) -> Array:
    """The loss of each query against some stored rows; NaN for row −1."""
    values, (own, place) = np.full(rows.shape, np.nan), np.nonzero(rows >= 0)
    if len(own):
        values[own, place] = found = _pairs(
            loss, formula, Rows(queries), Rows(stored), own, rows[own, place]
        )
        if np.isnan(found).any():
            raise ValueError("the divergence is undefined for some of these rows: it overflows")
    return values


def _pairs(loss: Loss, name: str, queries: Rows, stored: Rows, i: Array, j: Array) -> Array:
    formula, width = getattr(loss, name), queries.columns

    def by_columns(i: Array, j: Array) -> Array:
        if name == "between":
            return loss.between_rows(queries, i, stored, j)
        return formula(queries.block(i), stored.block(j))

    def by_entries(i: Array, j: Array) -> Array:
        return over_entries(formula, queries.block(i, True), stored.block(j, True))

    def by_gains(i: Array, j: Array) -> Array:
        """From the loss of a query of zeros, and what its entries change of that."""
        x, wholes = queries.block(i, True), totals[used.searchsorted(j)]
        c = stored.table[j.repeat(np.diff(x.indptr)), x.indices][:, None].astype(float)
        with np.errstate(invalid="ignore"):
            found = wholes + entry_sums(x, formula(x.data[:, None], c) - formula(np.zeros(1), c))
        cancelled = ~(found > 1e-3 * wholes)
        found[cancelled] = _in_chunks(by_columns, i[cancelled], j[cancelled], queries.columns)
        return found

    evaluate = by_columns
    if loss.is_separable and queries.is_sparse:
        width = 1 + 2 * queries.table.nnz // len(queries)
        if stored.is_sparse:
            evaluate, width = by_entries, width + 2 * stored.table.nnz // len(stored)
        else:
            evaluate, used = by_gains, np.unique(j)
            totals = _in_chunks(
                lambda j, _: formula(np.zeros(1), stored.block(j)), used, used, stored.columns
            )
    return _in_chunks(evaluate, i, j, width)


def _in_chunks(evaluate: Callable[[Array, Array], Array], i: Array, j: Array, width: int) -> Array:
    step = max(1, ENTRIES // 4 // width)
    parts = [evaluate(i[s : s + step], j[s : s + step]) for s in range(0, len(i), step)]
    return np.concatenate([np.zeros(0), *parts])
