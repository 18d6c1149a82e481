"""Weights for a query's neighbours. Each row of a result sums to 1."""

import numpy as np
from scipy import special

from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array


def tricube(distances: Array, bandwidths: Array) -> Array:
    """(1 − (r / bandwidth)³)³; or even ones, where no neighbour is nearer than the bandwidth."""
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = (1 - np.fmin(distances / bandwidths[:, None], 1) ** 3) ** 3
    weights[~weights.any(axis=1)] = 1
    return weights / weights.sum(axis=1, keepdims=True)


def lime(gaps: Array, entropy: float) -> Array:
    """The w that minimise ‖Σ w·gap‖² + entropy·Σ w log w (Gupta, Gray and Olshen, 2006).

    They are softmax(−Ka) for K = 2·gaps·gapsᵀ / entropy, at the a that minimises the convex
    aᵀKa/2 + logsumexp(−Ka). That is found by Newton's method.
    """
    products = 2 / entropy * gaps @ gaps.mT
    # From very far, all the weight is on one neighbour, and more would only swamp Newton's I.
    products /= np.maximum(1, 1e-10 * products.max(axis=(1, 2), keepdims=True))
    a, todo = np.zeros(products.shape[:2]), np.arange(len(gaps))

    def objective(matrices: Array, a: Array) -> tuple[Array, Array]:
        pulls = linalg.apply(matrices, a)
        total = special.logsumexp(-pulls, axis=1)
        return np.vecdot(a, pulls) / 2 + total, np.exp(-pulls - total[:, None])

    for _ in range(100):
        matrices, own = products[todo], a[todo]
        level, w = objective(matrices, own)
        curvature = np.eye(gaps.shape[1]) + w[..., None] * (matrices - w[:, None] @ matrices)
        step = np.linalg.solve(curvature, (w - own)[..., None])[..., 0]
        gain = np.vecdot(linalg.apply(matrices, step), w - own)
        for _ in range(40):
            worse = objective(matrices, own + step)[0] > level + 1e-13 * (1 + np.abs(level))
            if not worse.any():
                break
            step[worse] /= 2
        a[todo] += step
        if not len(todo := todo[gain > 1e-14]):
            break
    return objective(products, a)[1]
