"""Tables of log ∫pq, and the layout in which Gaussians go to their kernels."""

import math

import numpy as np

from dualflat.comparison import pairs
from dualflat.engine.kernels.gaussian_pairs import log_overlaps
from dualflat.families import Distribution
from dualflat.families.gaussian_forms import is_gaussian, moments
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

WIDEST = 40  # columns of a full covariance, past which LAPACK beats the kernels


def packed(mean: Array, spread: Array) -> Array | None:
    """Gaussians × entries, if the kernels suit them."""
    if spread.ndim == 3:
        if mean.shape[1] > WIDEST:
            return None
        rows, columns = linalg.lower_triangle(mean.shape[1])
        spread = spread[:, rows, columns]
    return np.ascontiguousarray(np.hstack([mean, spread]))


def log_overlap_table(p: Distribution, q: Distribution) -> Array:
    """log ∫pᵢqⱼ for two batches of one family."""
    if is_gaussian(p.family):
        first, second = packed(*moments(p)), packed(*moments(q))
        if first is not None and second is not None:
            table = np.empty((len(p), len(q)))
            log_overlaps(first, second.T.copy(), math.prod(p.event_shape), table)
            return table
    return pairs.Crossed(p, q).apply(pairs.log_inner_product)
