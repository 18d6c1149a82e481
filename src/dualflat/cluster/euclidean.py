"""Euclidean seeding and Lloyd's iteration, on the engine."""

import numpy as np

from dualflat.cluster.seeding import plus_plus
from dualflat.engine import sweep
from dualflat.engine.forms import Affine
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array


def seed_rows(points: Rows, k: int, rng: np.random.Generator, greedy: bool = True) -> Array:
    """k-means++ seeds among dense float64 points that are centred near the origin."""
    x = points.table
    norms = np.einsum("ia,ia->i", x, x)

    def losses(seeds: Array) -> Array:
        squares = (-2 * x[seeds]) @ x.T
        squares += norms
        squares += norms[seeds, None]
        return np.maximum(squares, 0, out=squares)

    return plus_plus(losses, points.block_weights(), k, rng, greedy)


def nearest(points: Rows, centres: Array) -> Array:
    return sweep.assign(points, _form(centres))


def lloyd(points: Rows, centres: Array, max_iter: int, tol: float) -> Array:
    """Move centres to their clusters' means, until a pass gains under `tol` of the variance."""
    before = -np.inf
    for _ in range(max_iter):
        total, summary = sweep.sweep(points, _form(centres), hard=True)
        centres = np.where(summary.count[:, None] > 0, summary.mean, centres)
        if total - before <= tol * abs(total):
            break
        before = total
    return centres


def _form(centres: Array) -> Affine:
    # Rounded data put rows exactly between two centres. A slight lean towards the first keeps
    # rounding, and with it the data's units, from deciding.
    halves = 0.5 * np.vecdot(centres, centres)
    return Affine(centres, -halves - 1e-9 * halves.min() * np.arange(len(centres)))
