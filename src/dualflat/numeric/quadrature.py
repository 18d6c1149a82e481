"""Adaptive integration of a vectorised function."""

from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array


def gauss_rule(n: int) -> tuple[Array, Array]:
    """Gauss and Legendre's nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (nodes + 1) / 2, weights / 2


_NODES, _WEIGHTS = gauss_rule(12)
_MOST_PANELS = 4000


def integrate(function: Callable[[Array], Array], cuts: Array, tolerance: float = 1e-12) -> Array:
    """The integrals from cuts[0] to cuts[-1] of a function from (n,) points to (m, n) values.

    Panels between the cuts are halved until that changes no integral by `tolerance` of its size.
    """

    def rule(low: Array, high: Array) -> Array:
        points = low[:, None] + (high - low)[:, None] * _NODES
        return function(points.ravel()).reshape(-1, *points.shape) @ _WEIGHTS * (high - low)

    low, high = cuts[:-1], cuts[1:]
    coarse = rule(low, high)
    total = np.zeros(len(coarse))
    for _ in range(50):
        middle = (low + high) / 2
        left, right = np.split(rule(np.append(low, middle), np.append(middle, high)), 2, axis=1)
        fine = left + right
        size = np.abs(total) + np.abs(fine).sum(axis=1)
        rough = (np.abs(fine - coarse) > tolerance * size[:, None]).any(axis=0)
        if not 0 < rough.sum() < _MOST_PANELS:
            return total + fine.sum(axis=1)
        total += fine[:, ~rough].sum(axis=1)
        low, high = np.append(low[rough], middle[rough]), np.append(middle[rough], high[rough])
        coarse = np.hstack([left[:, rough], right[:, rough]])
    return total + coarse.sum(axis=1)
