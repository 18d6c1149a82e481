"""Exact nearest-neighbour and radius queries over stored rows."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.neighbors.loss import Loss, touches
from dualflat.neighbors.screens import DenseScreen, SparseScreen, TableScreen
from dualflat.neighbors.shortlist import Screen, Shortlists, ranked
from dualflat.neighbors.tree import Tree
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix

Keep = Callable[[Array, Array, Array], None]  # takes queries' numbers, their losses and their rows

_LISTED = 1 << 20  # places on the shortlists of one batch
_FEW = 3000  # entries, in all pairs together, that are not worth screening


class Index:
    """A query whose shortlist overflows is asked again, with finer bounds and more room."""

    def __init__(self, loss: Loss, stored: Matrix, tree: bool | None = None) -> None:
        """By default there is a tree if it can be had, and would pay."""
        self.loss, self.stored = loss, stored
        (n, d), self._is_dense = stored.shape, isinstance(stored, np.ndarray)
        if tree is None:
            tree = loss.chart is not None and self._is_dense and _tree_pays(loss, n, d)
        self.has_tree = tree
        self._made: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.loss, self.stored, self.has_tree)

    def prepare(self) -> None:
        """Do now the work that the first query would."""
        self._tree() if self.has_tree else self._brute(np.float32, False)

    def nearest(self, queries: Matrix, k: int) -> tuple[Array, Array]:
        """The losses and numbers of each query's k nearest rows."""
        n = queries.shape[0]
        checks.check_memory(2 * n * k, f"{k:,} neighbours of {n:,} queries", "ask in batches")
        losses, rows = np.empty((n, k)), np.empty((n, k), dtype=np.intp)

        def keep(which: Array, values: Array, found: Array) -> None:
            losses[which], rows[which] = values[:, :k], found[:, :k]

        todo = self._first_try(queries, k, None, keep)
        if len(todo):
            numbers, distinct = self._once(("distinct", k), lambda: self._without_copies(k))
            if distinct is self:
                self._try_harder(queries, todo, k, None, keep)
            else:
                values, found = distinct.nearest(queries[todo], k)
                keep(todo, values, numbers[found])
        return losses, rows

    def within(self, queries: Matrix, radius: float) -> tuple[Array, Array, Array]:
        """The losses and numbers of the rows within a radius, nearest first, as parts of CSR."""
        parts, held = [], [0]

        def keep(which: Array, values: Array, found: Array) -> None:
            inside = values <= radius
            parts.append((which, inside.sum(axis=1), values[inside], found[inside]))
            held[0] += len(parts[-1][2])
            checks.check_memory(6 * held[0], "this many neighbours", "use a smaller radius")

        self._try_harder(queries, self._first_try(queries, 0, radius, keep), 0, radius, keep)
        which, counts, values, found = map(np.concatenate, zip(*parts, strict=True))
        starts = np.zeros(len(which) + 1, dtype=np.intp)
        starts[1 + which] = counts
        starts = starts.cumsum()
        places = np.arange(len(values)) + (starts[which] - (counts.cumsum() - counts)).repeat(
            counts
        )
        losses, rows = np.empty_like(values), np.empty_like(found)
        losses[places], rows[places] = values, found
        return losses, rows, starts

    def _first_try(self, queries: Matrix, k: int, radius: float | None, keep: Keep) -> Array:
        n, everyone = self.stored.shape[0], np.arange(queries.shape[0])
        if len(everyone) * n * queries.shape[1] <= _FEW:
            rows = np.broadcast_to(np.arange(n), (len(everyone), n))
            keep(everyone, *ranked(self.loss, queries.astype(float), self.stored, rows))
            return everyone[:0]
        if self.has_tree and len(everyone) > 100 and isinstance(queries, np.ndarray):
            everyone = self._tree().visiting_order(queries)
        return self._try(queries, everyone, k, radius, keep, 3 * k + 60, np.float32)

    def _try_harder(
        self, queries: Matrix, todo: Array, k: int, radius: float | None, keep: Keep
    ) -> None:
        room = 3 * k + 60
        while len(todo):
            room *= 8
            todo = self._try(queries, todo, k, radius, keep, room, np.float64)

    def _try(
        self,
        queries: Matrix,
        todo: Array,
        k: int,
        radius: float | None,
        keep: Keep,
        room: int,
        dtype: Any,
    ) -> Array:
        """Answer the queries whose candidates fit in `room`, and return the others."""
        room = min(room, self.stored.shape[0])

        def attempt(screen: Screen, todo: Array, most: int) -> tuple[Array, Array]:
            def work(span: slice) -> tuple[Array, Array]:
                which = todo[span]
                x, lists = (
                    queries[which].astype(float, copy=False),
                    Shortlists.empty(len(which), k, room),
                )
                screen.fill(x, lists, radius)
                values, rows = ranked(self.loss, x, self.stored, lists.rows())
                full, short = lists.counts < 0, np.zeros(len(which), dtype=bool)
                if k and isinstance(screen, Tree):
                    short = ~full & (rows.shape[1] < k or ~np.isfinite(values[:, k - 1]))
                if (done := ~(full | short)).any():
                    keep(which[done], values[done], rows[done])
                return which[full], which[short]

            step = max(1, min(most, _LISTED // room))
            step = -(-len(todo) // (2 * -(-len(todo) // (2 * step)))) if len(todo) > 32 else step
            spans = [slice(start, start + step) for start in range(0, len(todo), step)]
            full, short = map(np.concatenate, zip(*gather(work, spans), strict=True))
            return full, short

        full = todo[:0]
        if self.has_tree and radius != np.inf:
            full, todo = attempt(self._tree(), todo, 2000)
        if len(todo):
            screen = self._brute(dtype, touches(queries, self.loss.point_edges))
            most = max(256, (1 << 17) // self.stored.shape[0])
            if isinstance(screen, SparseScreen):
                most = max(32, most // 8)
            elif isinstance(queries, np.ndarray) or self.loss.is_affine:
                most = min(most, (1 << 21) // queries.shape[1])
            full = np.concatenate([full, attempt(screen, todo, most)[0]])
        return full

    def _tree(self) -> Tree:
        chart = self.loss.chart
        assert chart is not None
        return self._once("tree", lambda: Tree(chart, self.stored))

    def _brute(self, dtype: Any, query_edges: bool) -> Screen:
        loss, stored = self.loss, self.stored
        if loss.is_affine and self._is_dense:
            return self._once(
                (dtype, query_edges), lambda: DenseScreen(loss, stored, dtype, query_edges)
            )
        screen = SparseScreen if loss.keeps_sparse else TableScreen
        return self._once(screen, lambda: screen(loss, stored))

    def _without_copies(self, k: int) -> tuple[Array, "Index"]:
        """Ties go by index, so only the first k copies of a row can be anyone's neighbours."""
        rows = Rows(self.stored)
        spans = rows.spans(max(16, (1 << 18) // rows.columns))
        mix = np.random.default_rng(0).random(rows.columns)
        keys = np.concatenate(
            gather(lambda span: (rows.block(span, True) * mix).sum(axis=1), spans)
        )
        # With its number in its low bits, a key sorts stably, and far faster than by argsort.
        bits = np.uint64(len(keys).bit_length())
        keys = np.sort(keys.view(np.uint64) >> bits << bits | np.arange(len(keys), dtype=np.uint64))
        order = (keys - (keys >> bits << bits)).astype(np.intp)
        is_copy = np.zeros(len(order), dtype=bool)
        suspects = 1 + np.flatnonzero(np.diff(keys >> bits) == 0)
        for part in np.array_split(suspects, len(spans)):
            differences = self.stored[order[part]] != self.stored[order[part - 1]]
            is_copy[part] = differences.sum(axis=1) == 0
        places = np.arange(len(order))
        kept = np.sort(order[places - np.maximum.accumulate(np.where(is_copy, 0, places)) < k])
        if len(kept) == len(order):
            return kept, self
        return kept, Index(self.loss, self.stored[kept], self.has_tree)

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


def _tree_pays(loss: Loss, n: int, d: int) -> bool:
    return d <= 12 and n >= (30 if loss.is_affine else 3) * 2.0**d + 1000
