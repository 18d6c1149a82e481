"""Euclidean k-means, as the starts of a mixture use it."""

import numpy as np
from scipy.spatial.distance import cdist

from dualflat.cluster.lloyd import Settled, lloyd
from dualflat.cluster.points import Points
from dualflat.cluster.seeding import seed_rows
from dualflat.engine.effort import Limits
from dualflat.engine.kernels.partition import partition
from dualflat.engine.rows import Rows
from dualflat.geometry.losses import Bregman
from dualflat.geometry.vector_generators import SquaredEuclidean
from dualflat.numeric.arrays import Array

_LOSS = Bregman(SquaredEuclidean(), "right")
_SMALL = 500_000  # multiply-adds of a pass, up to which the general loop is mostly Python


def as_points(coordinates: Array, weights: Array | None = None) -> Points:
    return Points(_LOSS, Rows(coordinates, weights))


def partitioned(
    coordinates: Array,
    weights: Array,
    k: int,
    trials: int,
    limits: Limits,
    rng: np.random.Generator,
) -> Array:
    """The labels that Lloyd's iteration comes to from k-means++ seeds."""
    n, d = coordinates.shape
    if n * k * (d + 4) > _SMALL:
        points = as_points(coordinates, weights)
        seeds = points.rows.block(seed_rows(points, k, rng, trials))
    else:
        seeds, labels = np.empty((k, d)), np.empty(n, np.int64)
        draws, weights = rng.random(1 + (k - 1) * trials), np.ascontiguousarray(weights, float)
        if partition(coordinates.T.copy(), weights, draws, *limits, seeds, labels):
            return labels
        points = as_points(coordinates, weights)
    return lloyd(points, seeds, limits.steps, settled(limits.tol)).labels


def without_units(coordinates: Array) -> Array:
    """Centred coordinates on a fine grid, where they are the same to the last bit in any units.

    Rounded data put rows exactly between two centres, and rounding would otherwise decide.
    """
    sample = Rows(coordinates).thinned(32).table
    gaps = np.abs(sample[1:] - sample[:-1])
    scale = np.median(gaps[gaps > 0]) if gaps.any() else np.abs(coordinates).max() or 1
    return np.rint((coordinates / scale * 2.0**32).clip(-1e100, 1e100))


def settled(tol: float) -> Settled:
    """Whether the centres have moved by under `tol` of the least squared gap between them."""

    def test(before: Array, after: Array, _: Array) -> bool:
        gaps = cdist(after, after, "sqeuclidean")
        return bool(_LOSS.between(after, before).max() <= tol * gaps[gaps > 0].min(initial=np.inf))

    return test
