"""The likeliest size r of a negative binomial, for a histogram of counts."""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes
from dualflat.numeric.ratios import scalar_itakura_saito
from dualflat.numeric.special import scalar_digamma_gap, scalar_trigamma_gap

# A size this many times the mean adds a millionth to the Poisson's variance, and none is larger.
_LARGEST_RATIO = 1e6


@helper
def _size(values: Array, shares: Array, mean: float) -> float:
    """The root of the score for r, by Newton's method on log r within a shrinking bracket."""
    excess = -mean
    for i in range(len(values)):
        excess += shares[i] * (values[i] - mean) ** 2
    low, high = math.log(1e-8 * min(mean, 1.0)), math.log(_LARGEST_RATIO * mean)
    at = math.log(mean**2 / max(excess, mean / _LARGEST_RATIO))
    # With no more variance than a Poisson, the likelihood rises with r for ever.
    for _ in range(60 if excess > 0 else 0):
        r, score, bend = math.exp(at), 0.0, 0.0
        first, second = scalar_digamma_gap(r), scalar_trigamma_gap(r)
        for i in range(len(values)):
            x = values[i]
            slope = first - scalar_digamma_gap(r + x) - scalar_itakura_saito(r + x, r + mean)
            curve = scalar_trigamma_gap(r + x) - second + ((x - mean) / (r + mean)) ** 2 / (r + x)
            score += shares[i] * slope
            bend += shares[i] * r * curve
        if score > 0:
            low = at
        else:
            high = at
        newton = at - score / (bend + 2 * score)  # times r², the score is nearly linear in 1/r
        before, at = at, newton if low <= newton <= high else (low + high) / 2
        if abs(at - before) < 1e-8:
            break
    return math.exp(at)


@kernel(reads(1), reads(1, np.intp), reads(2), reads(2), writes(2))
def fit_sizes(values: Array, starts: Array, shares: Array, means: Array, sizes: Array) -> None:
    """Column c has the counts `values[starts[c]:starts[c + 1]]`, and a component their `shares`."""
    for j in range(sizes.shape[0]):
        for c in range(sizes.shape[1]):
            a, b = starts[c], starts[c + 1]
            sizes[j, c] = _size(values[a:b], shares[j, a:b], means[j, c])
