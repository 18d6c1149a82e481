"""Generators on symmetric positive definite matrices."""

from dataclasses import dataclass

import numpy as np

from dualflat.geometry.generator import Generator
from dualflat.numeric import linalg, ratios
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE_DEFINITE, SMALLEST, SYMMETRIC, Domain
from dualflat.numeric.quadrature import gauss_rule


@dataclass(frozen=True)
class LogDet(Generator):
    """Stein's loss tr(PQ⁻¹) − log det(PQ⁻¹) − d, from F = −log det X.

    It is twice the KL between zero-mean Gaussians with the covariances P and Q.

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([[2, 0], [0, 1]], [[1, 0], [0, 1]], geometry.LogDet()).round(3))
    0.307
    """

    ndim, domain = 2, POSITIVE_DEFINITE
    dual_domain = Domain(
        "symmetric negative definite matrices", rule=lambda y: linalg.is_positive_definite(-y)
    )

    def value(self, x: Array) -> Array:
        return -linalg.log_det(np.asarray(x, dtype=float))

    def gradient(self, x: Array) -> Array:
        return -linalg.inverse(np.asarray(x, dtype=float))

    def inverse_gradient(self, y: Array) -> Array:
        return linalg.inverse(np.negative(y, dtype=float))

    def bregman(self, p: Array, q: Array) -> Array:
        return linalg.log_det_divergence(p, q)

    def size(self, x: Array) -> Array:
        return (np.abs(np.log(linalg.diagonal(x))) + 1).sum(axis=-1) + np.abs(self.value(x))


@dataclass(frozen=True)
class VonNeumann(Generator):
    """The quantum relative entropy tr(P log P − P log Q − P + Q), from F = tr(X log X − X).

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([[2, 0], [0, 1]], [[1, 0], [0, 1]], geometry.VonNeumann()).round(3))
    0.386
    """

    ndim, domain, dual_domain = 2, POSITIVE_DEFINITE, SYMMETRIC

    def value(self, x: Array) -> Array:
        values = _eigen(x)[0]
        return (values * (np.log(values) - 1)).sum(axis=-1)

    def gradient(self, x: Array) -> Array:
        return linalg.spectral(lambda values: np.log(np.maximum(values, SMALLEST)), x)

    def inverse_gradient(self, y: Array) -> Array:
        return linalg.spectral(np.exp, y)

    def bregman(self, p: Array, q: Array) -> Array:
        (a, u), (b, v) = _eigen(p), _eigen(q)
        terms = (u.mT @ v) ** 2 * ratios.relative_entropy(a[..., :, None], b[..., None, :])
        result = np.array(terms.sum(axis=(-2, -1)))
        # Two decompositions round differently, which swamps a small difference.
        whitened = v.mT @ (p - q) @ v / np.sqrt(linalg.outer(b, b))
        near = np.linalg.norm(whitened, axis=(-2, -1)) < 0.02
        p, q = np.broadcast_arrays(p, q)
        result[near] = _by_curvature(q[near], p[near] - q[near])
        return result


def _eigen(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(x)
    return np.maximum(values, SMALLEST), vectors


def _by_curvature(q: Array, gap: Array) -> Array:
    """∫ (1 − s) ∇²F(q + s·gap)[gap, gap] ds, where ∇²F is the divided difference of log."""
    total = np.zeros(len(q))
    for s, weight in zip(*gauss_rule(4), strict=True):
        values, vectors = _eigen(q + s * gap)
        a, b = values[:, :, None], values[:, None, :]
        slopes = np.where(a == b, 1 / a, ratios.log_ratio(a, b) / np.where(a == b, 1, a - b))
        total += weight * (1 - s) * (slopes * (vectors.mT @ gap @ vectors) ** 2).sum(axis=(1, 2))
    return total
