"""A whole k-means fit: starts, the rule for stopping, and the best of several runs."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dualflat.cluster import seeding, soft
from dualflat.cluster.labels import nearest_losses
from dualflat.cluster.lloyd import Clustering, Settled, lloyd
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import effort, sweep
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.engine.sparse import columns_in_use, narrowed
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.loss import touches
from dualflat.numeric.arrays import Array

_SAMPLE = 20_000  # entries of the rows that set the scale of `tol`


@dataclass(frozen=True)
class Plan:
    k: int
    init: str | Callable[[], Array]  # "k-means++", "random", or a source of centres
    n_init: int
    max_iter: int
    tol: float
    is_thorough: bool = False  # whether to try spare seeds even on few rows


class Outcome(NamedTuple):
    loss: float
    totals: Array  # each cluster's weight

    def plus(self, other: "Outcome") -> "Outcome":
        return Outcome(self.loss + other.loss, self.totals + other.totals)


def _runs(
    points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator
) -> Iterator[tuple[Outcome, Clustering]]:
    """Each start's outcome and clustering."""
    loss, rows = points.loss, points.rows
    can_narrow = loss.measure.skips_zeros and rows.full is None and not callable(plan.init)
    if can_narrow and (used := columns_in_use(rows.table)) is not None:
        narrow = Points(loss, replace(rows, table=narrowed(rows.table, used)))
        for _, found in _runs(narrow, plan, smooth.of_columns(used), rng):
            centres = np.tile(smooth(np.zeros(rows.columns), len(smooth.early)), (plan.k, 1))
            centres[:, used] = found.centres
            found = found._replace(centres=centres)
            yield outcome(points, found), found
        return
    settled = stopping_rule(points, plan.tol, smooth)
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
        found = lloyd(
            points, centres, plan.max_iter, settled if plan.tol else None, own, points.rows.journal
        )
        yield outcome(points, found), found


def best_run(
    points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator, verbose: bool = False
) -> tuple[Outcome, Clustering]:
    best = None
    for number, run in enumerate(_runs(points, plan, smooth, rng)):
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
    return points.rows.across(partial(outcome_of, points.loss, found.centres), Outcome.plus)


def outcome_of(loss: Divergence, centres: Array, rows: Rows) -> Outcome:
    labels, losses = nearest_losses(loss, rows, centres)
    return Outcome(_total(losses, rows.weights), np.bincount(labels, rows.weights, len(centres)))


def _outcome(points: Points, centres: Array, labels: Array) -> Outcome:
    totals = np.bincount(labels, points.rows.weights, len(centres))
    return Outcome(total_loss(points, centres, labels), totals)


def total_loss(points: Points, centres: Array, labels: Array) -> float:
    return _total(points.losses(centres, labels), points.rows.weights)


def _total(losses: Array, weights: Array | None) -> float:
    return float(losses.sum() if weights is None else losses[weights > 0] @ weights[weights > 0])


def stopping_rule(points: Points, tol: float, smooth: Smoothing) -> Settled:
    """Whether the losses between the old and new centres add up to `tol` of the rows' scale.

    As in scikit-learn, that is their mean loss per column against one centre. But clusters may be
    tight and far apart, so it is at most 100 times their mean loss against their own centres.
    """
    loss, rows = points.loss, points.rows
    which = rows.spread(max(500, _SAMPLE // rows.columns))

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
        return bool(shift <= tol * 100 * total_loss(some, after, labels[which]))

    return settled


def _start(points: Points, plan: Plan, smooth: Smoothing, rng: np.random.Generator) -> Array:
    rows, k = points.rows, plan.k
    if plan.init == "random":
        return smooth(rows.block(random_rows(rows, k, rng)), 0)
    is_worth_it = len(rows) > (10 * k if plan.is_thorough else 2 * seeding.pool_size(k))
    spare = k // 4 if is_worth_it and k <= 2000 else 0
    seeds = seeding.seed_rows(points, k + spare, rng, seeding.greedy_trials(k) + 2, smooth)
    centres = smooth(rows.block(seeds), 0)
    if not spare:
        return centres
    # A few steps show which seeds have caught few rows, or another seed's cluster.
    found = lloyd(points, centres, effort.SPARE_SEED_STEPS, None, smooth.held())
    totals = np.bincount(found.labels, rows.weights, k + spare)
    return found.centres[_most_useful(points.loss.table(found.centres, found.centres), totals, k)]


def _most_useful(table: Array, totals: Array, k: int) -> Array:
    """Drop centres, each time the one that is cheapest to hand to another, until k are left."""
    kept = np.ones(len(table), dtype=bool)
    np.fill_diagonal(table, np.inf)
    heirs = table.argmin(axis=1)
    for _ in range(len(table) - k):
        own, other = totals[kept], totals[heirs[kept]]
        costs = own * other / (own + other + 1e-300) * table[kept, heirs[kept]].clip(max=1e200)
        dropped = np.flatnonzero(kept)[np.lexsort((own, costs))[0]]
        totals[heirs[dropped]] += totals[dropped]
        kept[dropped], table[:, dropped] = False, np.inf
        heirs[heirs == dropped] = table[heirs == dropped].argmin(axis=1)
    return kept


def random_rows(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """The numbers of k different rows, drawn by weight."""
    chances = None if rows.weights is None else rows.weights / rows.total_weight
    return rng.choice(len(rows), k, replace=len(rows.counted()) < k, p=chances)
