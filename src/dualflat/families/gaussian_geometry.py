"""The Fisher metric of Gaussians, and their distances in it."""

import numpy as np

from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, concat


def moment_covariance(mean: Array, cov: Array, a: Array, b: Array) -> Array:
    """The covariance of (x, the products x_a·x_b), by Isserlis's theorem."""

    def pick(matrices: Array, rows: Array, columns: Array) -> Array:
        return matrices[..., rows[:, None], columns]

    across = mean[..., None, a] * cov[..., b] + mean[..., None, b] * cov[..., a]
    square = linalg.outer(mean, mean)
    products = sum(
        pick(cov, a, c) * (pick(cov, b, d) + pick(square, b, d))
        + pick(square, a, c) * pick(cov, b, d)
        for c, d in ((a, b), (b, a))
    )
    return np.concatenate([concat(cov, across), concat(across.mT, np.asarray(products))], axis=-2)


def isotropic_rao(squared_gap: Array, s: Array, t: Array, d: int) -> Array:
    """The distance between N(μ, s²I) and N(μ', t²I), a hyperbolic one."""
    return (
        2
        * np.sqrt(2 * d)
        * np.arcsinh(np.sqrt((squared_gap / (2 * d) + (s - t) ** 2) / (4 * s * t)))
    )


def same_mean_rao(a: Array, b: Array) -> Array:
    return np.linalg.norm(linalg.log_relative_eigenvalues(a, b), axis=-1) / np.sqrt(2)


def rao(gap: Array, a: Array, b: Array) -> Array:
    """The distance from N(0, a) to N(gap, b), for each member of the batch."""
    # In these coordinates the first is N(0, I) and the second is N(m, diag(sd²)).
    w = linalg.whitener(a)
    axes, sd, _ = np.linalg.svd(w @ np.linalg.cholesky(b))
    m = linalg.apply(axes.mT, linalg.apply(w, gap))
    sd = np.broadcast_to(sd, m.shape)
    result = np.array(np.broadcast_to(same_mean_rao(a, b), m.shape[:-1]))
    for index in np.ndindex(result.shape):
        if m[index].any():
            result[index] = _whitened_rao(m[index], sd[index])
    return result


def _whitened_rao(m: Array, sd: Array) -> float:
    """min over skew K of ½‖log G‖, with G = B Bᵀ (after Eriksen 1987 and Kobayashi 2023)."""
    from scipy.optimize import minimize

    d = len(m)
    rows, columns = np.tril_indices(d, -1)
    scale = np.concatenate([1 / sd, [1], sd])
    base = np.eye(2 * d + 1)
    base[d, :d], base[d + 1 :, d], base[d + 1 :, :d] = m, -m, -np.outer(m, m) / 2
    units = np.maximum(np.hypot(m, np.maximum(sd, 1 / np.e)), 1)
    units = units[rows] * units[columns] / np.maximum(units[rows], units[columns])

    def squared_length(skew: Array) -> tuple[float, Array]:
        factor = base.copy()
        factor[d + 1 + rows, columns] += skew * units
        factor[d + 1 + columns, rows] -= skew * units
        # Singular values pair up as σ and 1/σ, and the large ones are the accurate ones.
        left, values, right = np.linalg.svd(factor * scale)
        logs = np.log(values[:d])
        slope = (left[d + 1 :, :d] * (4 * logs / values[:d])) @ right[:d, :d] * scale[:d]
        return 2 * logs @ logs, (slope[rows, columns] - slope[columns, rows]) * units

    start = np.zeros(len(rows))
    if d == 1:
        return float(np.sqrt(squared_length(start)[0]))
    options = {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 5000, "maxcor": 30}
    return float(
        np.sqrt(minimize(squared_length, start, jac=True, method="L-BFGS-B", options=options).fun)
    )
