"""The likeliest covariances under a constraint on their volumes, shapes and orientations.

Along a component's axes its scatter has the variances ω. The constraint on volume and shape is a
rule from those to the fitted variances, whatever the axes are.
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_ROUNDS, _SETTLED = 200, 1e-13  # of the alternation between a common shape and the volumes
_bool = np.bool_


@helper
def _fit(omega: Array, shares: Array, own_volumes: bool, own_shapes: bool, out: Array) -> None:
    k, d = omega.shape
    volumes, shape = np.ones(k), np.empty(d)
    if own_shapes:
        for j in range(k):
            volumes[j] = math.exp(np.log(omega[j]).sum() / d)
        common = (shares * volumes).sum()
        for j in range(k):
            for a in range(d):  # to assign a whole row would take seconds longer to compile
                out[j, a] = omega[j, a] * (1.0 if own_volumes else common / volumes[j])
        return
    for _ in range(_ROUNDS):
        shape[:], change = 0.0, 0.0
        for j in range(k):
            for a in range(d):
                shape[a] += omega[j, a] * (shares[j] / volumes[j])
        for j in range(k if own_volumes else 0):
            volume = 0.0
            for a in range(d):
                volume += omega[j, a] / shape[a] / d
            change, volumes[j] = max(change, abs(volume / volumes[j] - 1)), volume
        if change < _SETTLED:
            break
    for j in range(k):
        for a in range(d):
            out[j, a] = volumes[j] * shape[a]


@helper
def _turn(matrices: Array, axes: Array, weights: Array) -> None:
    """One sweep of Jacobi's rotations. Each is the exact best in its plane, for the sum of the
    scatters' variances times their `weights`. Any further matrices are only turned along."""
    d = len(axes)
    for p in range(d):
        for q in range(p + 1, d):
            even = odd = 0.0
            for j in range(len(weights)):
                gap = weights[j, p] - weights[j, q]
                even += gap * (matrices[j, p, p] - matrices[j, q, q]) / 2
                odd += gap * matrices[j, p, q]
            angle = math.atan2(-odd, -even) / 2 if odd else 0.0
            c, s = math.cos(angle), math.sin(angle)
            for m in matrices:
                _rotate(m[p], m[q], c, s)
                pp, pq = c * m[p, p] + s * m[p, q], c * m[p, q] - s * m[p, p]
                m[p, p], m[q, q] = pp, c * m[q, q] - s * m[q, p]
                m[p, q] = m[q, p] = pq
                for a in range(d):
                    m[a, p], m[a, q] = m[p, a], m[q, a]
            _rotate(axes[p], axes[q], c, s)


@helper
def _rotate(x: Array, y: Array, c: float, s: float) -> None:
    for a in range(len(x)):
        x[a], y[a] = c * x[a] + s * y[a], c * y[a] - s * x[a]


@kernel(reads(2), reads(1), _bool, _bool, writes(2))
def fit_variances(
    omega: Array, shares: Array, own_volumes: bool, own_shapes: bool, out: Array
) -> None:
    _fit(omega, shares, own_volumes, own_shapes, out)


@kernel(writes(3), writes(2), reads(1), _bool, _bool, np.int64)
def fit_axes(
    matrices: Array, axes: Array, shares: Array, own_volumes: bool, own_shapes: bool, sweeps: int
) -> None:
    """Turn the common axes, which are rows, and with them the scatters and then their floor."""
    k, d = len(shares), len(axes)
    omega, variances = np.empty((k, d)), np.empty((k, d))
    for _ in range(sweeps):
        for j in range(k):
            for a in range(d):
                omega[j, a] = max(matrices[j, a, a], matrices[k, a, a])
        _fit(omega, shares, own_volumes, own_shapes, variances)
        _turn(matrices, axes, shares.reshape(k, 1) / variances)
