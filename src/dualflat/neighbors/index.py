"""Exact nearest-neighbour and radius queries over stored rows."""

import math
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.neighbors.copies import first_copies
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
        # float32's error grows with the width, while the losses grow more alike.
        self._first_dtype = np.float32 if d <= 8192 else np.float64
        self._made: dict[Any, Any] = {}
        self._distinct: tuple[int, Array, Index | None] | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.loss, self.stored, self.has_tree)

    def prepare(self) -> None:
        """Do now the work that the first query would."""
        if not self._is_repetitive:  # or else a query may only need an index of fewer rows
            self._tree() if self.has_tree else self._brute(self._first_dtype, False)

    def nearest(self, queries: Matrix, k: int) -> tuple[Array, Array]:
        """The losses and numbers of each query's k nearest rows."""
        n = queries.shape[0]
        checks.check_memory(2 * n * k, f"{k:,} neighbours of {n:,} queries", "ask in batches")
        losses, rows = np.empty((n, k)), np.empty((n, k), dtype=np.intp)

        def keep(which: Array, values: Array, found: Array) -> None:
            losses[which], rows[which] = values[:, :k], found[:, :k]

        is_futile = self._is_repetitive and self._without_copies(k)[1] is not self
        todo = np.arange(n) if is_futile else self._first_try(queries, k, None, keep)
        if len(todo):
            numbers, distinct = self._without_copies(k)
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

    @cached_property
    def _is_repetitive(self) -> bool:
        """Whether so many rows have hundreds of copies, as pixels do, that lists would overflow."""
        n = self.stored.shape[0]
        if not self.has_tree or n < 50_000:
            return False
        return len(first_copies(self.stored[even_positions(n, 1000)], 1)) < 950

    def _first_try(self, queries: Matrix, k: int, radius: float | None, keep: Keep) -> Array:
        n, everyone = self.stored.shape[0], np.arange(queries.shape[0])
        if len(everyone) * n * queries.shape[1] <= _FEW:
            rows = np.broadcast_to(np.arange(n), (len(everyone), n))
            keep(everyone, *ranked(self.loss, queries.astype(float), self.stored, rows))
            return everyone[:0]
        if self.has_tree and len(everyone) > 100 and isinstance(queries, np.ndarray):
            everyone = self._tree().visiting_order(queries)
        return self._try(queries, everyone, k, radius, keep, 3 * k + 60, self._first_dtype)

    def _try_harder(
        self, queries: Matrix, todo: Array, k: int, radius: float | None, keep: Keep
    ) -> None:
        room = 3 * k + 60
        while len(todo):
            room *= 8
            # Values that span hundreds of decades defeat any one frame, but not the loss's table.
            is_hopeless = k and room > 500 * k and self._is_dense and not self.has_tree
            todo = self._try(
                queries, todo, k, radius, keep, room, None if is_hopeless else np.float64
            )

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
        attempt = partial(self._attempt, queries, k, radius, keep, min(room, self.stored.shape[0]))
        full = todo[:0]
        if self.has_tree and radius != np.inf:
            full, todo = attempt(self._tree(), todo)
        if len(todo):
            screen = self._brute(dtype, touches(queries, self.loss.point_edges))
            full = np.concatenate([full, attempt(screen, todo)[0]])
        return full

    def _attempt(
        self,
        queries: Matrix,
        k: int,
        radius: float | None,
        keep: Keep,
        room: int,
        screen: Screen,
        todo: Array,
    ) -> tuple[Array, Array]:
        """Returns the queries whose lists overflow, and those with fewer than k finite losses, if
        the screen is the tree, which lists no others."""

        def work(which: Array) -> tuple[Array, Array]:
            x, lists = Rows(queries).block(which, True), Shortlists.empty(len(which), k, room)
            screen.fill(x, lists, radius)
            values, rows = ranked(self.loss, x, self.stored, lists.rows())
            full, short = lists.counts < 0, np.zeros(len(which), dtype=bool)
            if k and isinstance(screen, Tree):
                short = ~full & (rows.shape[1] < k or ~np.isfinite(values[:, k - 1]))
            if (done := ~(full | short)).any():
                keep(which[done], values[done], rows[done])
            return which[full], which[short]

        count = math.ceil(len(todo) / max(1, min(screen.batch, _LISTED // room)))
        count += count % 2 * (len(todo) > 32)  # an even count keeps two threads level
        full, short = zip(*gather(work, np.array_split(todo, min(count, len(todo)))), strict=True)
        return np.concatenate(full), np.concatenate(short)

    def _tree(self) -> Tree:
        chart = self.loss.chart
        assert chart is not None
        return self._once("tree", lambda: Tree(chart, self.stored))

    def _brute(self, dtype: Any, query_edges: bool) -> Screen:
        loss, stored = self.loss, self.stored
        if loss.is_affine and self._is_dense and dtype:
            return self._once(
                (dtype, query_edges), lambda: DenseScreen(loss, stored, dtype, query_edges)
            )
        screen = SparseScreen if loss.keeps_sparse and dtype else TableScreen
        return self._once(screen, lambda: screen(loss, stored))

    def _without_copies(self, k: int) -> tuple[Array, "Index"]:
        """Ties go by index, so only the first k copies of a row can be anyone's neighbours."""
        with self._lock:
            if self._distinct is None or self._distinct[0] != k:
                kept = first_copies(self.stored, k)
                is_same = len(kept) == self.stored.shape[0]
                self._distinct = (
                    k,
                    kept,
                    None if is_same else Index(self.loss, self.stored[kept], self.has_tree),
                )
                if self._distinct[2] is not None:
                    self._distinct[2]._is_repetitive = False
            return self._distinct[1], self._distinct[2] or self

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


def _tree_pays(loss: Loss, n: int, d: int) -> bool:
    return d <= 12 and n >= (30 if loss.is_affine else 3) * 2.0**d + 1000
