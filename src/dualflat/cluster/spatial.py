"""Labels on a grid that suit their own cells and agree with their neighbours."""

import numpy as np
from scipy import special

from dualflat.numeric.arrays import Array

_TEMPERATURES = (1.0,) * 6 + (0.6,) * 4 + (0.3,) * 3 + (0.01,) * 3  # in units of the penalty


def potts(costs: Array, penalty: float, start: Array | None = None) -> Array:
    """Labels with a low Σ cost + penalty · (neighbours that differ), for costs of shape (k, *grid).

    Mean-field annealing finds them, from the cheapest labels or from `start`.
    """
    labels = costs.argmin(axis=0) if start is None else start
    if not penalty > 0:
        return labels
    scaled = ((costs - costs.min(axis=0)) / penalty).clip(max=1e6).astype(np.float32)
    shares = np.equal.outer(np.arange(len(costs)), labels).astype(np.float32)
    is_even = sum(np.indices(labels.shape, sparse=True)) % 2 == 0
    for temperature in _TEMPERATURES:
        for turn in is_even, ~is_even:  # neighbours that move together would swap for ever
            scores = -scaled
            for axis in range(1, costs.ndim):
                own, others = np.moveaxis(scores, axis, 0), np.moveaxis(shares, axis, 0)
                own[1:] += others[:-1]
                own[:-1] += others[1:]
            np.copyto(shares, special.softmax(scores / np.float32(temperature), axis=0), where=turn)
    return shares.argmax(axis=0)
