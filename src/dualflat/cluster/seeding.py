"""Greedy k-means++ seeding, under any loss."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dualflat.cluster.labels import least_losses
from dualflat.cluster.points import Points
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine.kernels.seeds import choose_seeds
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import draw, positions_at
from dualflat.numeric.arrays import Array

_ROUND = 8  # a round adds up to an eighth as many seeds as exist, so few draws are passed over
_TABLE = 1 << 21  # the most entries of a round's table
Losses = Callable[[Array], Array]  # from c row numbers to each row's (c, rows) loss against them


def seed_rows(
    points: Points,
    k: int,
    rng: np.random.Generator,
    trials: int,
    smooth: Smoothing = Smoothing(),  # noqa: B008
    size: int | None = None,
) -> Array:
    """The row numbers of k seeds.

    Among many rows, seeds come from a pool that is drawn in proportion to the loss, and weighted
    against it. A few distant rows are thus never missed. Once the seeds have taken most of the
    pool's loss away it no longer stands for the rows, and a new one is drawn.
    """
    rows, size = points.rows, size or pool_size(k)
    weights = np.broadcast_to(1.0, len(rows)) if rows.weights is None else rows.weights

    def centres(which: Array, among: Rows = rows) -> Array:
        return smooth(among.block(which), 0)

    seeds = draw(weights, 1, rng)
    if len(rows) <= 2 * size:
        losses = points.rough_losses(centres(seeds)[0], centres)[0]
        nearest = losses(seeds)[0]
        nearest[seeds] = 0
        return np.append(seeds, plus_plus(losses, weights, k - 1, rng, trials, nearest))
    while len(seeds) < k:
        nearest = least_losses(points, centres(seeds))
        chances = nearest if rows.weights is None else weights * nearest
        if not (chances[:size].any() or chances.any()):
            return np.concatenate([seeds, draw(weights, k - len(seeds), rng)])
        pool, counts = np.unique(_systematic(chances, size, rng), return_counts=True)
        some = Points(points.loss, rows.take(pool))
        losses, unit = some.rough_losses(centres(seeds[:1])[0], partial(centres, among=some.rows))
        own, left = nearest[pool] / unit, k - len(seeds)
        more = plus_plus(losses, counts / own, left, rng, trials, own, size / 8)
        seeds = np.concatenate([seeds, pool[more]])
    return seeds


def pool_size(k: int) -> int:
    return 4000 + 40 * k


def greedy_trials(k: int) -> int:
    return 2 + int(math.log(k))


def first_best(values: Array, rounding: float) -> int:
    """The first of the largest values, so that rounding, and with it units, breaks no tie."""
    return int((values >= values.max() - rounding).argmax())


def _systematic(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """Like `draw`, with less chance in it: a row that is due a whole draw gets one."""
    return positions_at(weights, (np.arange(n) + rng.random(n)) / n)


def plus_plus(
    losses: Losses,
    weights: Array,
    k: int,
    rng: np.random.Generator,
    trials: int,
    nearest: Array | None = None,
    enough: float = -1,
) -> Array:
    """The row numbers of k seeds, each drawn in proportion to its loss against those before.

    Of the `trials` rows that are drawn each time, the one that lowers the total loss most is kept.
    It goes on from earlier seeds if given the `nearest` losses that they leave, and stops early
    once the total loss is down to `enough`.
    """
    seeds: list[int] = []
    if nearest is None:
        nearest = losses(first := draw(weights, 1, rng))[0]
        seeds, nearest[first] = [first[0]], 0
    nearest, weights = np.array(nearest, float), np.ascontiguousarray(weights, float)
    while len(seeds) < k:
        # One table serves a round of seeds. A draw then stands with the chance that the round's
        # earlier seeds have left it, so each is still in proportion to the loss.
        most = max(1, _TABLE // (trials * len(weights)))
        count = trials * min(max(1, len(seeds) // _ROUND), k - len(seeds), most)
        chances = weights * nearest
        candidates = draw(chances if chances.any() else weights, count, rng)
        thresholds = nearest[candidates] * rng.random(count) if count > trials else np.zeros(count)
        table = np.ascontiguousarray(losses(candidates))
        more, left = choose_seeds(table, candidates, thresholds, weights, trials, enough, nearest)
        seeds += more.tolist()
        if left <= enough:
            break
    return np.array(seeds[:k], dtype=np.intp)
