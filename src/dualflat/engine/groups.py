"""Weighted means of the rows that share a label."""

import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from dualflat.engine.kernels.groups import add_change, move_rows
from dualflat.engine.kernels.sparse import add_sparse_rows, parts_of
from dualflat.engine.threads import fold, gather
from dualflat.numeric.arrays import Array, Matrix

Which = slice | Array
Features = Callable[[Which], Matrix]  # of some rows: dense with any trailing shape, or CSR

_NO_LABELS = np.empty(0, dtype=np.int32)
_ENTRIES = 1 << 17


class Groups:
    """k groups of weighted rows. `labels` is shared with its owner, who may change it."""

    def __init__(self, labels: Array, weights: Array | None, k: int) -> None:
        self.labels, self.weights, self.k = labels.astype(np.int32, copy=False), weights, k

    @classmethod
    def single(cls, n: int, weights: Array | None) -> "Groups":
        return cls(np.zeros(n, dtype=np.int32), weights, 1)

    def totals(self) -> Array:
        def work(start: int) -> Array:
            span = slice(start, start + _ENTRIES)
            weights = None if self.weights is None else self.weights[span]
            return np.bincount(self.labels[span], weights, self.k).astype(float, copy=False)

        return fold(work, range(0, max(1, len(self.labels)), _ENTRIES), operator.iadd)

    def means(self, features: Features | Array) -> Array:
        """Each group's mean; 0 for a group of no weight."""
        get = features if callable(features) else features.__getitem__
        shape = get(slice(1)).shape[1:]
        sums = self.sums(get, np.zeros(int(np.prod(shape))))[0]
        return means_of(sums).reshape(self.k, *shape)

    def sums(
        self, features: Features, origin: Array, among: Array | None = None, old: Array = _NO_LABELS
    ) -> Array:
        """Σ weight·(1, features − origin) by label, and the sizes of any terms taken away.

        The rows are all, or those `among`, which are also taken away from their `old` labels.
        Sparse features take neither those nor an origin.
        """
        n, m = len(self.labels) if among is None else len(among), len(origin)

        shape = 1 + (old is not _NO_LABELS), self.k, 1 + m

        def add(which: Which, away: Array, to: Array, sums: Array) -> Array:
            x = features(which)
            weights = np.ones(x.shape[0]) if self.weights is None else self.weights[which]
            if isinstance(x, np.ndarray):
                x = np.ascontiguousarray(x, dtype=float).reshape(len(x), m)
                move_rows(x, origin, weights, away, to, sums)
            else:
                add_sparse_rows(*parts_of(x), weights, to, sums[0])
            return sums

        def work(span: slice) -> Array:
            which = span if among is None else among[span]
            return add(which, old[span], self.labels[which], np.zeros(shape))

        if n * m <= _ENTRIES:
            return work(slice(None))
        step = max(1, _ENTRIES // m)
        if not isinstance(features(slice(1)), np.ndarray):  # each part has k × m sums to clear
            step = max(-(-n // 2), self.k * m // 50)
        elif step < 4 * self.k:  # too many sums for each block to have its own
            sums, rows = np.zeros(shape), np.arange(n) if among is None else among
            _by_label(lambda i, to: add(i, _NO_LABELS, to, sums), rows, self.labels[rows], step)
            _by_label(lambda i, away: add(i, away, _NO_LABELS, sums), rows, old, step)
            return sums
        spans = [slice(start, start + step) for start in range(0, n, step)]
        return fold(work, spans, operator.iadd)


def _by_label(work: Callable[[Array, Array], Any], rows: Array, labels: Array, step: int) -> None:
    """Call `work(rows, labels)` on blocks, with all those of one label in order on one thread."""
    order = labels.argsort(kind="stable")
    rows, labels = rows[order], labels[order]
    edges = np.unique(labels.searchsorted(labels[:: 4 * step]))

    def run(ends: tuple[int, int]) -> None:
        for start in range(*ends, step):
            work(rows[(span := slice(start, min(start + step, ends[1])))], labels[span])

    gather(run, list(pairwise([*edges, len(labels)])))


class GroupSums:
    """The means of groups, kept up to date at the cost of the rows that change group."""

    def __init__(
        self,
        groups: Groups,
        features: Features,
        origin: Array,
        afresh: bool,
        resolution: Array | float = 0.0,
    ) -> None:
        """`origin` is taken from each row first. If `afresh`, every update sums all the rows.

        Means below `resolution` are of no interest.
        """
        self._groups, self._features, self._origin, self._afresh = groups, features, origin, afresh
        self._sums, self._resolution = (
            np.zeros((2, groups.k, 1 + len(origin))),
            np.zeros(1 + len(origin)),
        )
        self._resolution[1:], self.totals = resolution, self._sums[0, :, 0]
        self._recount()

    def means(self) -> Array:
        return means_of(self._sums[0]) + self._origin

    def update(self, moved: Array, old: Array) -> None:
        """Take in new labels for some rows."""
        if not len(moved):
            return
        groups, worn = self._groups, np.empty(self._groups.k, dtype=bool)
        if self._afresh or 3 * len(moved) > len(groups.labels):
            return self._recount()
        change = groups.sums(self._features, self._origin, moved, old)
        if add_change(change, self._resolution, self._sums, worn):
            members = np.flatnonzero(worn[groups.labels])
            self._sums[0, worn] = groups.sums(self._features, self._origin, members)[0, worn]
            self._sums[1, worn] = 0

    def _recount(self) -> None:
        self._sums[0], self._sums[1] = self._groups.sums(self._features, self._origin)[0], 0


def means_of(sums: Array) -> Array:
    """From a row of Σ weight·(1, x) for each group."""
    return sums[:, 1:] / (sums[:, :1] + (sums[:, :1] == 0))
