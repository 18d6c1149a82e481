"""k-means under any Bregman divergence: seeding and Lloyd's iteration, on the engine."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from dualflat.cluster.seeding import plus_plus
from dualflat.engine import sweep
from dualflat.engine.forms import Affine, Form, Quadratic
from dualflat.engine.rows import Rows
from dualflat.engine.threads import parallel
from dualflat.geometry import Generator, SquaredEuclidean
from dualflat.geometry.pairs import Crossed
from dualflat.geometry.registry import as_generator
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng, dense

EUCLIDEAN = SquaredEuclidean()


def kmeans(
    X: Any, k: int, divergence: Generator | str = "squared_euclidean", random_state: Seed = None
) -> tuple[Array, Array]:
    """The centres and labels that Lloyd's iteration reaches from one k-means++ start.

    It minimises Σ B(row : its centre), for rows in the interior of the generator's domain.
    """
    g, points = as_generator(divergence), Rows(checks.as_table(X))
    checks.check_number(k, "k", 1, whole=True, below=len(points) + 1)
    if g.ndim != 1:
        raise ValueError(f"kmeans needs a generator on vectors, not {g!r}")
    checks.check_table(points.table, g.domain, repr(g))
    points = Rows(points.block())
    if not np.isfinite(g.gradient(points.table)).all():
        raise ValueError(
            f"kmeans needs rows off the edge of the domain of {g!r}, where ∇F is infinite"
        )
    with parallel():
        seeds = seed_rows(points, k, as_rng(random_state), g=g)
        centres = lloyd(points, points.table[seeds], 300, 0.0, g)
        return centres, nearest(points, centres, g)


def seed_rows(
    points: Rows, k: int, rng: np.random.Generator, greedy: bool = True, g: Generator = EUCLIDEAN
) -> Array:
    """The row numbers of k-means++ seeds among float64 points."""
    x = dense(points.table)

    def losses(seeds: Array) -> Array:
        if g == EUCLIDEAN:
            return cdist(x[seeds], x, "sqeuclidean")
        return Crossed(x, x[seeds]).bregman(g).T

    return plus_plus(losses, points.block_weights(), k, rng, greedy)


def nearest(points: Rows, centres: Array, g: Generator = EUCLIDEAN) -> Array:
    return sweep.assign(points, _form(centres, g))


def lloyd(
    points: Rows, centres: Array, max_iter: int, tol: float, g: Generator = EUCLIDEAN
) -> Array:
    """Move centres to their clusters' means, until they move by under `tol` of the nearest gap."""
    for _ in range(max_iter):
        summary = sweep.sweep(points, _form(centres, g), hard=True, resolution=np.inf)[1]
        before, centres = centres, np.where(summary.count[:, None] > 0, summary.mean, centres)
        if ((centres - before) ** 2).sum(axis=1).max() <= tol * _least_gap(centres):
            break
    return centres


def _least_gap(centres: Array) -> float:
    gaps = pdist(centres, "sqeuclidean")
    return float(gaps[gaps > 0].min()) if gaps.any() else 1.0


def _form(centres: Array, g: Generator) -> Form:
    if g != EUCLIDEAN:
        return Affine(g.gradient(centres), -g.conjugate_at_gradient(centres))
    # Rounded data put rows exactly between two centres. A slight lean towards the first keeps
    # rounding, and with it the data's units, from deciding.
    gap = _least_gap(centres)
    lean = -1e-8 * np.arange(len(centres))
    if np.vecdot(centres, centres).max() < 1e5 * gap:
        return Affine(centres / gap, lean - 0.5 * np.vecdot(centres, centres) / gap)
    # Some centres are too close together, for their distance from the origin, for one product.
    return Quadratic(centres, np.full(centres.shape, gap**-0.5), np.zeros(centres.shape), lean)
