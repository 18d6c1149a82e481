"""Tables of log ∫pq, and the layout in which Gaussians go to their kernels."""

import math

import numpy as np

from dualflat.comparison import pairs
from dualflat.engine.kernels.gaussian_pairs import log_overlaps
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import is_gaussian, moments
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_WIDEST = 100  # columns of a full covariance, past which LAPACK beats the kernel


def packed(mean: Array, spread: Array) -> Array:
    """Gaussians × entries, as the kernels take them."""
    if spread.ndim == 3:
        rows, columns = linalg.lower_triangle(mean.shape[1])
        spread = spread[:, rows, columns]
    return np.ascontiguousarray(np.hstack([mean, spread]))


def log_overlap_table(p: Distribution, q: Distribution) -> Array:
    """log ∫pᵢqⱼ for two batches of one family."""
    d = math.prod(p.event_shape)
    if is_gaussian(p.family) and (d <= _WIDEST or moments(p)[1].ndim == 2):
        table = np.empty((len(p), len(q)))
        log_overlaps(packed(*moments(p)), packed(*moments(q)).T.copy(), d, table)
        return table
    return pairs.Crossed(p, q).apply(pairs.log_inner_product)
