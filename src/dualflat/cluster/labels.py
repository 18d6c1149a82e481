"""Each row's nearest centre, exactly, as the centres move."""

from collections.abc import Callable
from functools import cache, partial, singledispatch

import numpy as np

from dualflat.cluster.bounds import Bounds
from dualflat.cluster.points import BLOCK, DIRECT, Points
from dualflat.cluster.sketch import Sketch, may_pay
from dualflat.engine.kernels.relabel import find_drifts, relabel
from dualflat.engine.kernels.sketched import relabel_sketched
from dualflat.engine.kernels.squares import nearest_by_squares
from dualflat.engine.rows import Rows
from dualflat.engine.sparse import some_rows
from dualflat.engine.threads import gather
from dualflat.geometry.losses import Bregman, Divergence
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import touches
from dualflat.neighbors.shortlist import ranked
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.rounding import rounding

_NO_MOVES = np.empty(0, np.intp), np.empty(0, np.int32)
_WIDE = 512  # columns, whose long sums leave enough rows in doubt to be worth a second look
_PLAIN_COLUMNS = 24  # beyond which a product is quicker than the formula, even for a few centres


class Labeller:
    """Scores rows in float32, and only those whose lead the centres' moves could have undone.

    A row that rounding leaves in doubt is scored in float64, and then settled by the formula.
    """

    def __init__(self, points: Points) -> None:
        self._points = points
        self.labels = np.zeros(len(points), dtype=np.int32)
        self._margins = np.zeros(len(points), dtype=np.float32)
        self._last: Array | None = None
        self._sketch: Sketch | None = None
        self._passes = 0

    def update(self, centres: Array) -> tuple[Array, Array]:
        """Relabel. After the first time, returns the rows whose label changed, and what it was."""
        points, labels, is_wanted = self._points, self.labels, self._passes > 0
        self._passes += 1
        scores = self._scores(centres)
        if scores is None:
            self._last, before = None, labels.copy()
            labels[:] = self._unscreened(centres)
            moved = np.flatnonzero(labels != before)
            return moved, before[moved]
        n, work_per_row = len(labels), scores[0].size + 400
        self._choose_sketch(scores[0])
        kernel = self._kernel(scores[0])

        settle = self._settler(centres)

        def work(span: slice) -> tuple[Array, Array]:
            moves, own = np.empty((2, span.stop - span.start), dtype=np.int32), labels[span]
            vectors, norms = points.lifted_block(span)
            state = own, self._margins[span], moves
            count, doubtful = kernel(span, vectors)(vectors, norms, *scores, *state)
            moved, before = moves[:, :count]
            if doubtful:
                unknown = moved[own[moved] < 0]
                own[unknown] = settle(unknown + np.intp(span.start))
                moved, before = moves[:, :count].compress(own[moved] != before, axis=1)
            return (moved + np.intp(span.start), before) if is_wanted else _NO_MOVES

        size = n
        if n * work_per_row > 20_000_000:
            size = max(1000, min(1 << 18, 1_000_000_000 // work_per_row, n // 2 + 1))
        if not points.is_once:
            points.lifted  # noqa: B018  (before the threads ask for it)
        elif self._sketch is None:  # each block is lifted where it stays in cache
            size = min(size, max(64, len(centres) // 2, 2 * BLOCK // points.frame.width))
        if size >= n:
            return work(slice(0, n))
        moved, before = map(
            np.concatenate, zip(*gather(work, points.rows.spans(size)), strict=True)
        )
        return moved, before

    def assign(self, rows: Array, labels: Array) -> None:
        self.labels[rows], self._margins[rows] = labels, 0

    def _choose_sketch(self, scored: Array) -> None:
        # Seeds are rows, and leave far more in doubt than the means that follow them do.
        if self._passes <= 2 and (sketcher := self._points.sketcher(len(scored))):
            self._sketch = sketcher.cheapest(scored)

    def _kernel(self, scored: Array) -> Callable[[slice, Array], Callable[..., tuple[int, int]]]:
        """For a span and its vectors, `relabel` or what stands in for it."""
        fine = rounding(np.float32, 0) / rounding(np.float32, scored.shape[1])
        if (sketch := self._sketch) is not None and self._last is not None:
            centres = sketch.centres(self._last)
            return lambda span, _: partial(relabel_sketched, sketch.rows[span], centres, fine)
        if scored.shape[1] > _WIDE:  # a row is its own sketch
            return lambda _, vectors: partial(relabel_sketched, vectors, scored, fine)
        return lambda *_: relabel

    def _scores(self, centres: Array) -> tuple[Array, Array, Array] | None:
        """The centres, errors and drifts that `relabel` takes, if it is of use."""
        points, loss = self._points, self._points.loss
        if len(points) * centres.size <= DIRECT or points.is_sparse or not loss.is_affine:
            return None
        if touches(centres, loss.centre_edges):
            return None
        exact = np.empty((len(centres), points.frame.width))
        errors = points.frame.centres(centres, exact, np.float32)
        drifts = np.empty((len(centres), 2), dtype=np.float32)
        if not find_drifts(exact, exact if self._last is None else self._last, errors, drifts):
            return None
        if self._last is None:
            self._margins[:] = 0
        self._last = exact
        return exact.astype(np.float32), errors, drifts

    def _settler(self, centres: Array) -> Callable[[Array], Array]:
        """From the numbers of some rows to their labels, by way of float64."""
        loss, frame, rows = self._points.loss, self._points.frame, self._points.rows

        @cache
        def scored() -> tuple[Array, Array]:
            matrix = np.empty((len(centres), frame.width))
            return matrix, frame.centres(centres, matrix)

        def work(part: Array) -> Array:
            x, (matrix, errors) = rows.block(part), scored()
            vectors = frame.points(x, np.empty((len(x), frame.width)))
            bounds = Bounds(vectors @ matrix.T, vectors[:, -1], errors)
            return _decided(loss, x, centres, bounds.lower, bounds.width)

        def settle(which: Array) -> Array:
            if len(which) * centres.size <= DIRECT:
                return _direct(loss, rows.block(which), centres)
            count = 1 + len(which) * (len(centres) + frame.width) // BLOCK
            return np.concatenate(gather(work, np.array_split(which, min(count, len(which)))))

        return settle

    def _unscreened(self, centres: Array) -> Array:
        points = self._points
        loss, rows = points.loss, points.rows
        if len(rows) * centres.size <= DIRECT:
            is_plain = _is_plain(loss, rows, centres)
            return (
                _by_squares(loss, rows, centres)[0]
                if is_plain
                else _direct(loss, rows.block(), centres)
            )
        if touches(centres, loss.centre_edges) or (loss.is_affine and not points.is_sparse):
            return Index(loss, centres, tree=False).nearest(rows.table, 1)[1][:, 0]

        def by_bounds(span: slice, bounds: Bounds, labels: Array) -> Array:
            if len(tied := np.flatnonzero(labels < 0)):
                x = rows.block(span.start + tied, keep_sparse=True)
                own = Bounds(bounds.lower[tied], bounds.norms[tied], bounds.errors)
                labels[tied] = _decided(loss, x, centres, own.lower, own.width)
            return labels

        if points.is_sparse:
            return points.sparse.map(centres, by_bounds)

        def by_table(span: slice) -> Array:
            table = loss.table(x := rows.block(span, keep_sparse=True), centres)
            each = np.arange(len(table))
            return _decided(loss, x, centres, table, lambda best: 1e-8 * table[each, best])

        return np.concatenate(gather(by_table, rows.spans(max(256, BLOCK // 4 // len(centres)))))


def nearest(loss: Divergence, rows: Rows, centres: Array) -> Array:
    """Labels in one pass, which keeps no copy of all the rows."""
    return nearest_in(rows.table, loss, centres)


@singledispatch
def nearest_in(table: Matrix, loss: Divergence, centres: Array) -> Array:
    rows = Rows(table)
    (k, d), size = centres.shape, len(rows)
    if _is_plain(loss, rows, centres) and (d <= _PLAIN_COLUMNS or size * k * d < 1 << 22):
        return _by_squares(loss, rows, centres)[0]

    def work(span: slice) -> Array:
        return _labels(Points(loss, Rows(some_rows(rows.table, span)), like=centres), centres)

    if rows.is_sparse:
        size = max(1000, 30 * k, 1 << 20 if loss.keeps_rows else (1 << 19) // (d + 2))
    elif may_pay(size, d, k, is_once=True):  # a sketch needs a copy of its rows
        size = max(30 * k, (1 << 24) // d)
    return np.concatenate(gather(work, rows.spans(min(size, 1 << 21))))


def nearest_losses(loss: Divergence, rows: Rows, centres: Array) -> tuple[Array, Array]:
    """The same labels, and each row's loss against its centre."""
    if rows.remote is not None:
        labels = nearest(loss, rows, centres)
        return labels, loss.between(rows.block(), np.asarray(centres, like=labels)[labels])
    if _is_plain(loss, rows, centres):
        return _by_squares(loss, rows, centres)
    points = Points(loss, rows)  # sparse rows are then prepared once, for labels and losses
    labels = _labels(points, centres) if points.is_sparse else nearest(loss, rows, centres)
    return labels, points.losses(centres, labels)


def least_losses(points: Points, centres: Array) -> Array:
    """Those losses alone, for rows that are scored again and again."""
    if _is_plain(points.loss, points.rows, centres):
        return _by_squares(points.loss, points.rows, centres)[1]
    labels = _labels(points, centres) if len(centres) > 1 else np.zeros(len(points), np.int32)
    return points.losses(centres, labels)


def _labels(points: Points, centres: Array) -> Array:
    labeller = Labeller(points)
    labeller.update(centres)
    return labeller.labels


def _is_plain(loss: Divergence, rows: Rows, centres: Array) -> bool:
    """For a few Euclidean centres, the formula costs less than a screen does to set up."""
    is_few = len(centres) <= 20 and rows.columns <= 1000 and not rows.is_sparse
    return is_few and isinstance(loss, Bregman) and loss.is_euclidean


def _by_squares(loss: Divergence, rows: Rows, centres: Array) -> tuple[Array, Array]:
    labels, least = np.empty(len(rows), dtype=np.int32), np.empty(len(rows))
    centres = np.ascontiguousarray(centres)

    def work(span: slice) -> None:
        nearest_by_squares(x := rows.block(span), centres, own := labels[span], least[span])
        if own.min() < 0:
            tied = np.flatnonzero(own < 0)
            for part in np.array_split(tied, 1 + len(tied) * centres.size // BLOCK):
                own[part] = _direct(loss, x[part], centres) if len(part) else 0

    gather(work, rows.spans((1 << 19) // rows.columns))
    return labels, least


def _direct(loss: Divergence, x: Array, centres: Array) -> Array:
    values = loss.between(x[:, None], centres)
    if values.max() < np.inf:
        return values.argmin(axis=1)
    return ranked(loss, x, centres, np.broadcast_to(np.arange(len(centres)), values.shape))[1][:, 0]


def _decided(
    loss: Divergence,
    x: Matrix,
    centres: Array,
    lower: Array,
    width: Callable[[Array], Array],
) -> Array:
    """Labels from bounds on the scores, and from the formula where those overlap."""
    best = lower.argmin(axis=1)
    possible = ~(lower > (lower[np.arange(len(best)), best] + width(best))[:, None])
    if np.count_nonzero(possible) > len(best):
        tied = np.flatnonzero(possible.sum(axis=1) > 1)
        candidates = np.where(possible[tied], np.arange(len(centres)), -1)
        best[tied] = ranked(loss, x[tied], centres, candidates)[1][:, 0]
    return best
