"""The rows that could be a query's nearest, and their exact order."""

from typing import NamedTuple, Protocol

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.tables import ENTRIES
from dualflat.neighbors.loss import Loss
from dualflat.numeric.arrays import Array, Matrix, dense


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


class Screen(Protocol):
    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        """List the candidates for the k nearest, or for all that are within a radius."""


def ranked(loss: Loss, queries: Matrix, stored: Matrix, rows: Array) -> tuple[Array, Array]:
    """The losses of each query's candidates, and those rows, best first and ties by index.

    Padding comes last, as NaN and −1. Infinite losses are in the order of a vanishing smoothing.
    """
    values = evaluated(loss, queries, stored, rows)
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
    packs = loss.is_separable and not isinstance(queries, np.ndarray)
    packs = packs and not isinstance(stored, np.ndarray)
    width = queries.shape[1]
    if packs:
        width = 1 + 2 * (queries.nnz // max(1, len(rows)) + stored.nnz // stored.shape[0])
    step = max(1, ENTRIES // 4 // width)
    for start in range(0, len(own), step):
        pairs = own[start : start + step], place[start : start + step]
        x, c = Rows(queries).block(pairs[0], True), Rows(stored).block(rows[pairs], True)
        values[pairs] = getattr(loss, formula)(*(_packed(x, c) if packs else (dense(x), dense(c))))
    if np.isnan(values[own, place]).any():
        raise ValueError("the divergence is undefined for some of these rows: it overflows")
    return values


def _packed(x: Matrix, c: Matrix) -> tuple[Array, Array]:
    """Matching sparse rows, made dense without the columns where both are 0."""
    both = x + 1j * c
    sizes = np.diff(both.indptr)
    packed = np.zeros((len(sizes), max(1, sizes.max())), dtype=complex)
    packed[np.arange(packed.shape[1]) < sizes[:, None]] = both.data
    return packed.real, packed.imag
