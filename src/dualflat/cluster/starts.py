"""The centres that k-means starts from."""

import math

import numpy as np

from dualflat.cluster import euclidean, seeding
from dualflat.cluster.lloyd import lloyd
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import effort
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array

_MOST_TO_SPARE = 2000  # clusters, since choosing among their seeds takes a table of all pairs
_SCAN = 30  # the work of looking at a loss, in multiply-adds


def seeded(
    points: Points, k: int, smooth: Smoothing, rng: np.random.Generator, is_thorough: bool = False
) -> Array:
    """From greedy k-means++ seeds, with some to spare if rows are many or it `is_thorough`.

    Wide rows are seeded in a sketch, and a job that would be costly draws on fewer rows.
    """
    rows, sketcher = points.rows, points.sketcher(k)
    if sketcher is None or not np.isfinite(points.lifted[1]).all():  # a row is beyond its frame
        view, own = points, smooth
    else:
        view, own = euclidean.as_points(sketcher.coordinates(), rows.weights), Smoothing()
    is_sketched = view is not points
    trials, pool = _effort(view.rows, k)
    is_worth_it = len(rows) > (10 * k if is_thorough else 2 * pool)
    spare = k // 4 if is_worth_it and k <= _MOST_TO_SPARE else 0
    seeds = seeding.seed_rows(view, k + spare, rng, trials, own, pool)
    if not (spare or is_sketched):
        return smooth(rows.block(seeds), 0)

    # A few steps show which seeds have caught few rows, or another seed's cluster.
    centres, steps, used = own(view.rows.block(seeds), 0), effort.SPARE_SEED_STEPS, None
    if pool < seeding.pool_size(k):
        share = effort.SPARE_STEP_SHARE * _row_cost(rows) / _row_cost(view.rows)
        size = max(effort.SPARE_STEP_ROWS * k, int(share * len(rows)))
        if size < len(rows):  # the seeds stay, or a rare one would be left with no rows
            used = np.union1d(seeds, rows.spread(size))
            view, steps = Points(view.loss, view.rows.take(used)), effort.SPARE_STEPS_ON_SAMPLE
    found = lloyd(view, centres, steps, None, own.held())
    groups = Groups(found.labels, view.rows.weights, k + spare)
    kept, centres = np.ones(k + spare, dtype=bool), found.centres
    if spare:
        kept = _most_useful(view.loss.table(centres, centres), groups.totals(), k)
    if is_sketched:
        some = rows if used is None else Rows(rows.table[used], view.rows.weights)
        centres, filled = rows.block(seeds), groups.totals() > 0
        with np.errstate(all="ignore"):
            centres[filled] = points.loss.centroids(some, groups)[filled]
        centres = smooth(centres, 0)
    return centres[kept]


def _effort(rows: Rows, k: int) -> tuple[int, int]:
    """The candidates for each seed, and the rows that judge them. Both shrink to fit a budget."""
    trials, pool = seeding.greedy_trials(k) + 2, seeding.pool_size(k)
    budget = max(effort.SEEDING_WORK / (k * _row_cost(rows)), effort.SEEDING_PASSES * len(rows))
    if (share := budget / (trials * min(len(rows), pool))) >= 1:
        return trials, pool
    trials = max(effort.LEAST_TRIALS, round(trials * math.sqrt(share)))
    return trials, min(pool, max(effort.LEAST_POOL * k, int(budget / trials)))


def _row_cost(rows: Rows) -> float:
    return rows.table.size / len(rows) + _SCAN


def _most_useful(table: Array, totals: Array, k: int) -> Array:
    """Drop centres, each time the one that is cheapest to hand to another, until k are left."""
    kept, each = np.ones(len(table), dtype=bool), np.arange(len(table))
    np.fill_diagonal(table, np.inf)
    heirs = table.argmin(axis=1)
    gaps = table[each, heirs].clip(max=1e200)
    for _ in range(len(table) - k):
        other = totals[heirs]
        costs = np.where(kept, totals * other / (totals + other + 1e-300) * gaps, np.inf)
        cheapest = np.flatnonzero(costs == costs.min())
        dropped = cheapest[totals[cheapest].argmin()]
        totals[heirs[dropped]] += totals[dropped]
        kept[dropped], table[:, dropped] = False, np.inf
        orphans = np.flatnonzero(heirs == dropped)
        heirs[orphans] = table[orphans].argmin(axis=1)
        gaps[orphans] = table[orphans, heirs[orphans]].clip(max=1e200)
    return kept


def random_rows(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """The numbers of k different rows, drawn by weight."""
    chances = None if rows.weights is None else rows.weights / rows.total_weight
    return rng.choice(len(rows), k, replace=len(rows.counted()) < k, p=chances)
