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
    return _adapt(function, cuts, tolerance)[0]


def adapted_rule(
    function: Callable[[Array], Array], cuts: Array, tolerance: float = 1e-12
) -> tuple[Array, Array]:
    """The nodes and weights that `integrate` ends with, which also suit similar functions."""
    low, high = np.hstack(_adapt(function, cuts, tolerance)[1])
    nodes = low[:, None] + np.outer(high - low, _NODES)
    return nodes.ravel(), np.outer(high - low, _WEIGHTS).ravel()


def _adapt(
    function: Callable[[Array], Array], cuts: Array, tolerance: float
) -> tuple[Array, list[Array]]:
    """The integrals, and the ends of the panels whose halves gave them."""

    def rule(low: Array, high: Array) -> Array:
        points = low[:, None] + (high - low)[:, None] * _NODES
        return function(points.ravel()).reshape(-1, *points.shape) @ _WEIGHTS * (high - low)

    low, high = cuts[:-1], cuts[1:]
    coarse = rule(low, high)
    total = np.zeros(len(coarse))
    panels: list[Array] = []
    for _ in range(50):
        middle = (low + high) / 2
        left, right = np.split(rule(np.append(low, middle), np.append(middle, high)), 2, axis=1)
        fine = left + right
        size = np.abs(total) + np.abs(fine).sum(axis=1)
        rough = (np.abs(fine - coarse) > tolerance * size[:, None]).any(axis=0)
        if not 0 < rough.sum() < _MOST_PANELS:
            return total + fine.sum(axis=1), [*panels, np.stack([low, high])]
        total += fine[:, ~rough].sum(axis=1)
        panels.append(np.stack([low[~rough], high[~rough]]))
        low, high = np.append(low[rough], middle[rough]), np.append(middle[rough], high[rough])
        coarse = np.hstack([left[:, rough], right[:, rough]])
    return total + coarse.sum(axis=1), [*panels, np.stack([low, high])]
