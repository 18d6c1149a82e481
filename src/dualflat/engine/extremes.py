"""Columns without their typos."""

import numpy as np

from dualflat.engine.sampling import even_positions
from dualflat.numeric.arrays import Array

_SORTED = 50_000  # rows that tell the range of all


def without_extremes(x: Array, beyond: float = 0.5) -> Array:
    """In each column, the few values that lie `beyond` times the range of all the rest outside it
    are drawn back to its edge."""
    if len(x) < 20:
        return x
    sample = x if len(x) <= _SORTED else x[even_positions(len(x), _SORTED)]
    few = 2 + len(sample) // 1000
    low, high = np.sort(np.ascontiguousarray(sample.T)).T[[few, -1 - few]]
    reach = np.where(high > low, beyond * (high - low), np.inf)
    above, below = x > high + reach, x < low - reach
    return np.where(above, high, np.where(below, low, x)) if above.any() or below.any() else x
