"""Lloyd's iteration, under any loss that has a centroid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualflat.cluster.labels import Labeller
from dualflat.cluster.points import Points
from dualflat.cluster.scores import nearest_form
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import sweep
from dualflat.engine.groups import Groups, GroupSums, Which
from dualflat.geometry.centroids import PRECISE
from dualflat.geometry.losses import Divergence
from dualflat.io.journal import Journal
from dualflat.neighbors.shortlist import evaluated
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import REAL

Settled = Callable[[Array, Array, Array], bool]  # of the centres before and after, and the labels


class Clustering(NamedTuple):
    centres: Array
    labels: Array  # exact for these centres
    n_iter: int
    converged: bool


def lloyd(
    points: Points,
    centres: Array,
    max_iter: int,
    settled: Settled | None = None,
    smooth: Smoothing = Smoothing(),  # noqa: B008
    journal: Journal | None = None,
    gains_little: Settled | None = None,
) -> Clustering:
    """Move centres to their clusters' centroids until no label changes, or they have `settled`.

    A move that `gains_little` is not made, since exact labels for it would cost a pass.
    """
    rows = points.rows
    key = (points.loss.recipe[1], centres, max_iter, smooth.last, smooth.early) if journal else ()
    first, centres, moved = (journal and journal.recall(key)) or (1, centres, np.zeros(1, np.intp))
    labeller = Labeller(points)
    labeller.update(centres)
    groups = Groups(labeller.labels, rows.weights, len(centres))
    update = (
        _Averaged(points, groups, smooth) if points.loss.averages else _Iterated(points, groups)
    )
    for step in range(first, max_iter + 1):
        if journal is not None:
            journal.note(key, (step, centres, moved[:1]))
        if has_empty := not update.totals.all():
            chosen, empty = _restarts(points, centres, groups.labels, update.totals)
            before = groups.labels[chosen]
            labeller.assign(chosen, empty)
            update.note(chosen, before)
        is_precise = rows.full is None and (points.loss.averages or not len(moved))
        last, filled = centres, slice(None) if update.totals.all() else update.totals > 0
        centres = last.copy()
        centres[filled] = smooth(update.centroids(last, filled, is_precise), step)
        if rows.full is not None:  # the sample has only restarted the clusters that have no rows
            summary = sweep.sweep(rows, nearest_form(points.loss, last, rows.is_sparse), hard=True)[
                1
            ]
            filled = summary.count > 0
            centres[filled] = smooth(from_means(points.loss, summary.mean[filled]), step)
        may_stop = step > 1 and smooth.is_final(step - 1) and not has_empty
        if gains_little and may_stop and gains_little(last, centres, groups.labels):
            return Clustering(last, groups.labels, step - 1, True)
        moved, before = labeller.update(centres)
        update.note(moved, before)
        if not smooth.is_final(step):
            continue
        is_fixed = (is_precise and not len(moved)) or not (centres != last).any()
        if is_fixed or (settled and update.totals.all() and settled(last, centres, groups.labels)):
            return Clustering(centres, groups.labels, step, True)
    return Clustering(centres, groups.labels, max_iter, False)


def from_means(loss: Divergence, means: Array) -> Array:
    domain, centres = loss.domain, loss.from_means(means)
    return centres if domain is REAL else centres.clip(domain.low, domain.high)  # for rounding


class _Averaged:
    """Centroids that follow from sums, to which a step adds only the rows that have moved."""

    def __init__(self, points: Points, groups: Groups, smooth: Smoothing) -> None:
        loss, rows = points.loss, points.rows
        self._loss, features = loss, loss.features(rows)
        is_sparse = rows.is_sparse and loss.keeps_rows
        origin = np.zeros(rows.columns)
        if not is_sparse:
            # Sums about the first row keep their digits, if all rows are far from 0.
            sample = features(slice(None, None, max(1, len(rows) // 16)))
            is_far = (np.abs(sample - sample[0]) < 1e-3 * np.abs(sample[0])).all(axis=0)
            origin = sample[0] * (is_far & (len(rows) > 1000 and not loss.centre_edges))
        resolution: Array | float = 0.0  # below which a mean's rounding does not matter
        if smooth.target is not None and loss.keeps_rows:
            resolution = np.abs(loss.statistic(smooth.last * smooth.target))
        elif not is_sparse and loss.domain is REAL and (gaps := np.abs(sample - sample[0])).any():
            resolution = 0.01 * gaps[gaps > 0].min()
        self._tally = GroupSums(groups, features, origin, is_sparse or len(rows) < 500, resolution)
        self.totals, self.note = self._tally.totals, self._tally.update

    def centroids(self, start: Array, filled: Which, is_precise: bool) -> Array:
        return from_means(self._loss, self._tally.means()[filled])


class _Iterated:
    """Centroids that take passes of their own, and are found roughly until the labels settle."""

    def __init__(self, points: Points, groups: Groups) -> None:
        self._points, self._groups, self.totals = points, groups, groups.totals()

    def note(self, moved: Array, before: Array) -> None:
        self.totals = self._groups.totals()

    def centroids(self, start: Array, filled: Which, is_precise: bool) -> Array:
        loss, rows = self._points.loss, self._points.rows
        return loss.centroids(rows, self._groups, start, PRECISE if is_precise else 1e-2)[filled]


def _restarts(points: Points, centres: Array, labels: Array, totals: Array) -> tuple[Array, Array]:
    """The costliest rows, and the empty clusters that they are to start.

    Each cluster keeps its least costly row, and all copies of it.
    """
    rows, empty = points.rows, np.flatnonzero(totals == 0)
    counted = rows.counted()
    losses = points.losses(centres, labels)
    order = counted[np.argsort(-losses[counted], kind="stable")]
    keepers = np.zeros(len(centres), dtype=np.intp)
    keepers[labels[order]] = order  # the last one stays
    kept, chosen = rows.block(keepers), order[:0]
    # Rows of one cost are likely to be copies, of which one is enough.
    is_new = np.append(True, losses[order[1:]] != losses[order[:-1]])
    for part in np.split(np.append(order[is_new], order[~is_new]), [4 * len(empty)]):
        if len(chosen) < len(empty):
            gaps = evaluated(points.loss, rows.table[part], kept, labels[part, None])[:, 0]
            chosen = np.concatenate([chosen, part[gaps > 0]])
    chosen = chosen[: len(empty)]
    return chosen, empty[: len(chosen)]
