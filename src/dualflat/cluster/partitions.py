"""The clusters that Lloyd's iteration keeps up to date, wherever their rows are."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dualflat.cluster.labels import Labeller, nearest
from dualflat.cluster.points import Points
from dualflat.cluster.scores import nearest_form
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import sweep
from dualflat.engine.backend import Clusters
from dualflat.engine.groups import Groups, GroupSums, Which
from dualflat.geometry.centroids import PRECISE
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.shortlist import evaluated
from dualflat.numeric.arrays import Array, on_host
from dualflat.numeric.domains import REAL


class Partition(Protocol):
    @property
    def labels(self) -> Any:
        """Of the rows in memory, which may be a sample. Read them by `on_host(labels[some])`."""

    @property
    def totals(self) -> Array:
        """Each cluster's weight."""

    def relabel(self, centres: Array) -> bool:
        """Returns whether any row may have changed cluster."""

    def centroids(self, centres: Array, is_precise: bool) -> tuple[Which, Array]:
        """The clusters that have rows, once the empty ones are restarted; and their centroids."""


def partition_of(points: Points, centres: Array, smooth: Smoothing) -> Partition:
    loss, rows = points.loss, points.rows
    if rows.backend is not None:
        about = _sums_about(points, smooth) if loss.averages else (np.empty(0), 0.0)
        if clusters := rows.backend.clusters(points, len(centres), *about):
            return _OnDevice(points, centres, clusters)
    return (_InMemory if rows.full is None else _OverSource)(points, centres, smooth)


class _InMemory:
    def __init__(self, points: Points, centres: Array, smooth: Smoothing) -> None:
        self._points, self._labeller = points, Labeller(points)
        self._labeller.update(centres)
        groups = Groups(self._labeller.labels, points.rows.weights, len(centres))
        self.labels = groups.labels
        self._update = (
            _Averaged(points, groups, smooth) if points.loss.averages else _Iterated(points, groups)
        )

    @property
    def totals(self) -> Array:
        return self._update.totals

    def relabel(self, centres: Array) -> bool:
        moved, before = self._labeller.update(centres)
        self._update.note(moved, before)
        return len(moved) > 0

    def centroids(self, centres: Array, is_precise: bool) -> tuple[Which, Array]:
        if not self.totals.all():
            chosen, empty = _restarts(self._points, centres, self.labels, self.totals)
            before = self.labels[chosen]
            self._labeller.assign(chosen, empty)
            self._update.note(chosen, before)
        filled = slice(None) if self.totals.all() else self.totals > 0
        return filled, self._update.centroids(centres, filled, is_precise)


class _OverSource(_InMemory):
    """A sweep gives the centroids. The sample only restarts the clusters that have no rows."""

    def relabel(self, centres: Array) -> bool:
        super().relabel(centres)
        return True

    def centroids(self, centres: Array, is_precise: bool) -> tuple[Which, Array]:
        loss, rows = self._points.loss, self._points.rows
        of_sample = super().centroids(centres, is_precise)
        summary = sweep.sweep(rows, nearest_form(loss, centres, rows.is_sparse), hard=True)[1]
        filled = summary.count > 0
        return _either((filled, from_means(loss, summary.mean[filled])), of_sample, centres.shape)


class _OnDevice:
    def __init__(self, points: Points, centres: Array, clusters: Clusters) -> None:
        self._points, self._clusters = points, clusters
        self.relabel(centres)

    @property
    def labels(self) -> Any:
        if self._points.rows.full is None:
            return self._clusters.labels
        return _Unlabelled(self._points, self._centres)

    @property
    def totals(self) -> Array:
        return self._clusters.totals

    def relabel(self, centres: Array) -> bool:
        self._centres = centres
        return self._clusters.relabel(centres)

    def centroids(self, centres: Array, is_precise: bool) -> tuple[Which, Array]:
        points, filled = self._points, self.totals > 0
        if filled.all():
            return slice(None), from_means(points.loss, self._clusters.means())
        chosen, empty = _restarts(points, centres, on_host(self.labels[:]), self.totals)
        means, filled[empty] = self._clusters.means(), True
        means[empty] = points.loss.statistic(points.rows.block(chosen))
        return filled, from_means(points.loss, means[filled])


@dataclass(frozen=True)
class _Unlabelled:
    """The labels of a sample, found only as they are asked for."""

    points: Points
    centres: Array

    def __getitem__(self, which: Any) -> Array:
        return nearest(self.points.loss, self.points.rows.take(which), self.centres)


def _either(
    first: tuple[Array, Array], second: tuple[Which, Array], shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """The first's centroids, and the second's for the clusters that it lacks."""
    filled, centroids = np.zeros(shape[0], dtype=bool), np.empty(shape)
    for which, own in second, first:
        filled[which], centroids[which] = True, own
    return filled, centroids[filled]


def from_means(loss: Divergence, means: Array) -> Array:
    domain, centres = loss.domain, loss.from_means(means)
    return centres if domain is REAL else centres.clip(domain.low, domain.high)  # for rounding


def _sums_about(points: Points, smooth: Smoothing) -> tuple[Array, Array | float]:
    """The origin of the clusters' sums, and the size below which a mean's rounding is harmless."""
    loss, rows = points.loss, points.rows
    origin, resolution = np.zeros(rows.columns), None
    if smooth.target is not None and loss.keeps_rows:
        resolution = np.abs(loss.statistic(smooth.last * smooth.target))
    if not (rows.is_sparse and loss.keeps_rows):
        # Sums about the first row keep their digits, if all rows are far from 0.
        sample = loss.features(rows)(slice(None, None, max(1, len(rows) // 16)))
        gaps = np.abs(sample - sample[0])
        is_far = (gaps < 1e-3 * np.abs(sample[0])).all(axis=0)
        origin = sample[0] * (is_far & (len(rows) > 1000 and not loss.centre_edges))
        if resolution is None and loss.domain is REAL and gaps.any():
            resolution = 0.01 * gaps[gaps > 0].min()
    return origin, 0.0 if resolution is None else resolution


class _Averaged:
    """Centroids that follow from sums, to which a step adds only the rows that have moved."""

    def __init__(self, points: Points, groups: Groups, smooth: Smoothing) -> None:
        self._loss, rows = points.loss, points.rows
        origin, resolution = _sums_about(points, smooth)
        afresh = (rows.is_sparse and self._loss.keeps_rows) or len(rows) < 500
        self._tally = GroupSums(groups, self._loss.features(rows), origin, afresh, resolution)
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
