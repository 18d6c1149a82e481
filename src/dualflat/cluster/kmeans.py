"""A whole k-means fit: starts, the rule for stopping, and the best of several runs."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dualflat.cluster import soft, starts
from dualflat.cluster.labels import nearest_losses
from dualflat.cluster.lloyd import Clustering, GainsLittle, Report, Settled, lloyd
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import effort, sweep
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.engine.sparse import columns_in_use, narrowed
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.loss import touches
from dualflat.numeric.arrays import Array, on_host

_SAMPLE = 20_000  # entries of the rows that set the scale of `tol`


@dataclass(frozen=True)
class Plan:
    k: int
    init: str | Callable[[], Array]  # "k-means++", "random", or a source of centres
    n_init: int
    max_iter: int
    tol: float | None  # None is automatic
    is_thorough: bool = False  # whether to try spare seeds even on few rows


class Outcome(NamedTuple):
    loss: float
    totals: Array  # each cluster's weight

    def plus(self, other: "Outcome") -> "Outcome":
        return Outcome(self.loss + other.loss, self.totals + other.totals)


def _runs(
    points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator, report: Report | None
) -> Iterator[tuple[Outcome, Clustering]]:
    """Each start's outcome and clustering."""
    loss, rows = points.loss, points.rows
    can_narrow = loss.measure.skips_zeros and rows.full is None and not callable(plan.init)
    if can_narrow and (used := columns_in_use(rows.table)) is not None:
        narrow = Points(loss, replace(rows, table=narrowed(rows.table, used)))
        for _, found in _runs(narrow, plan, smooth.of_columns(used), rng, report):
            centres = np.tile(smooth(np.zeros(rows.columns), len(smooth.early)), (plan.k, 1))
            centres[:, used] = found.centres
            found = found._replace(centres=centres)
            yield outcome(points, found), found
        return
    settled = stopping_rule(points, plan.tol, smooth)
    gains_little = None if plan.tol is not None else small_gain_rule(points, plan.k)
    sample = points if points.rows.full is None else Points(points.loss, points.rows.local)
    for _ in range(plan.n_init):
        if callable(plan.init):
            centres, own = plan.init(), smooth.without_early()
            if touches(centres, points.loss.centre_edges):
                centres = own(centres, 0)
        else:
            centres, own = _start(sample, plan, smooth, rng), smooth
            if sample is not points:  # passes over all the rows are dear
                found = lloyd(sample, centres, plan.max_iter, settled, own)
                centres, own = found.centres, smooth.without_early()
        rule = None if plan.tol == 0 else settled
        found = lloyd(points, centres, plan.max_iter, rule, own, rows.journal, gains_little, report)
        yield outcome(points, found), found


def best_run(
    points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator, verbose: bool = False
) -> tuple[Outcome, Clustering]:
    best = None
    for number, run in enumerate(_runs(points, plan, smooth, rng, print if verbose else None)):
        if verbose:
            print(f"start {number + 1}: inertia {run[0].loss:.8g} after {run[1].n_iter} steps")
        if best is None or run[0].loss < best[0].loss * (1 - 1e-12):
            best = run
    assert best is not None
    return best


def softened(
    points: Points,
    hard: Clustering,
    shares: Array,
    temperature: float,
    plan: Plan,
    smooth: Smoothing,
) -> tuple[float, Clustering, Array]:
    """The loss, centres and shares of soft clusters that start from hard ones."""
    loss, rows, settled = points.loss, points.rows, stopping_rule(points, plan.tol, smooth)
    found, shares = soft.soften(
        loss, rows, hard, shares, temperature, plan.max_iter, settled, smooth.without_early()
    )
    total = partial(_soft_loss, loss, found.centres, shares, temperature)
    return rows.across(total, operator.add), found, shares


def _soft_loss(
    loss: Divergence, centres: Array, shares: Array, temperature: float, rows: Rows
) -> float:
    """Of each row against its likeliest centre."""
    labels = sweep.assign(rows, soft.Tempered(loss, centres, shares, temperature))
    return total_loss(Points(loss, rows), centres, labels)


def outcome(points: Points, found: Clustering) -> Outcome:
    if points.rows.full is None:
        return _outcome(points, found.centres, found.labels)
    return points.rows.swept(partial(outcome_of, points.loss, found.centres), Outcome.plus)


def outcome_of(loss: Divergence, centres: Array, rows: Rows) -> Outcome:
    labels, losses = nearest_losses(loss, rows, centres)
    return Outcome(_total(losses, rows.weights), np.bincount(labels, rows.weights, len(centres)))


def _outcome(points: Points, centres: Array, labels: Array) -> Outcome:
    totals = Groups(labels, points.rows.weights, len(centres)).totals()
    return Outcome(total_loss(points, centres, labels), totals)


def total_loss(points: Points, centres: Array, labels: Array) -> float:
    return _total(points.losses(centres, labels), points.rows.weights)


def _total(losses: Array, weights: Array | None) -> float:
    return float(losses.sum() if weights is None else losses[weights > 0] @ weights[weights > 0])


def stopping_rule(points: Points, tol: float | None, smooth: Smoothing) -> Settled:
    """Whether the losses between the old and new centres add up to `tol` of the rows' scale.

    As in scikit-learn, that is their mean loss per column against one centre. But clusters may be
    tight and far apart, so it is at most 100 times their mean loss against their own centres.
    """
    loss, rows = points.loss, points.rows
    tol = effort.KMEANS_TOL if tol is None else tol
    which = _sample(rows)

    @cache
    def sample() -> tuple[Points, float]:
        some = Points(loss, rows.take(which))
        one = Groups.single(len(which), some.rows.weights)
        centre = smooth(loss.centroids(some.rows, one, tol=1e-2), len(smooth.early))
        return some, total_loss(some, centre, one.labels)

    def settled(before: Array, after: Array, labels: Array) -> bool:
        some, information = sample()
        shift = loss.between(after, before).sum() * rows.columns * some.rows.total_weight
        if not shift <= tol * information:
            return False
        return bool(shift <= tol * 100 * total_loss(some, after, on_host(labels[which])))

    return settled


def small_gain_rule(points: Points, k: int) -> GainsLittle | None:
    """Whether new centres take away too little of the loss to be worth labelling the rows again."""
    rows = points.rows
    work = k * rows.columns
    share = (
        effort.HASTY_GAIN
        * min(1, work / effort.HASTY_ROW)
        * min(1, len(rows) * work / effort.HASTY_STEP)
    )
    if share < effort.LEAST_GAIN or rows.is_sparse or rows.full is not None:
        return None
    some = Points(points.loss, rows.take(which := _sample(rows)))

    def gains_little(before: Array, after: Array, labels: Array, totals: Array) -> bool:
        shares = totals / rows.total_weight
        gain = shares @ points.loss.between(after, before) * some.rows.total_weight
        return bool(gain < share * total_loss(some, before, on_host(labels[which])) < np.inf)

    return gains_little


def _sample(rows: Rows) -> Array:
    return rows.spread(max(500, _SAMPLE // rows.columns))


def _start(points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator) -> Array:
    if plan.init == "random":
        return smooth(points.rows.block(starts.random_rows(points.rows, plan.k, rng)), 0)
    return starts.seeded(points, plan.k, smooth, rng, plan.is_thorough)
