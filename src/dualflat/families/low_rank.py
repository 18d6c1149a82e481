"""A covariance W Wᵀ + D, for loadings W of d × r and a diagonal D: that of a factor analyser.

Densities and draws cost d·r, by Woodbury's identity. Only `spread` forms the d × d matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualflat.families.covariance import Full
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import HALF_LOG_TWO_PI


class Factors(NamedTuple):
    loadings: Array  # (…, d, r)
    noise: Array  # (…, d) variances

    def projection(self) -> tuple[Array, Array]:
        """The P for which the precision is D⁻¹ − P Pᵀ, and the log-density at the mean.

        Given x, the factors have the mean Pᵀ(x − μ) and the covariance I, once they are multiplied
        by the symmetric root of M = I + Wᵀ D⁻¹ W.
        """
        scaled = self.loadings / self.noise[..., None]
        values, vectors = np.linalg.eigh(self.loadings.mT @ scaled)
        values = 1 + np.maximum(values, 0)
        log_det = np.log(values).sum(axis=-1) + np.log(self.noise).sum(axis=-1)
        peak = -0.5 * log_det - self.noise.shape[-1] * HALF_LOG_TWO_PI
        return scaled @ ((vectors / np.sqrt(values)[..., None, :]) @ vectors.mT), peak


class LowRank(Full):
    def spread(self, cov: Factors, d: int) -> Array:  # type: ignore[override]
        return cov.loadings @ cov.loadings.mT + cov.noise[..., None] * np.eye(d)

    def from_spread(self, spread: Array) -> Array:
        raise ValueError("a covariance matrix does not settle its factors; use Gaussian('full')")

    def variances_of(self, cov: Factors, d: int) -> Array:
        return np.vecdot(cov.loadings, cov.loadings) + cov.noise

    def whitened(self, cov: Factors, d: int) -> tuple[Callable[[Array], Array], Array]:
        projection, peak = cov.projection()

        def distances(offsets: Array) -> Array:
            y = linalg.apply(projection.mT, offsets)
            return np.maximum(np.vecdot(offsets / cov.noise, offsets) - np.vecdot(y, y), 0)

        return distances, peak

    def draws(self, cov: Factors, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        factors = rng.standard_normal((*size[:-1], cov.loadings.shape[-1]))
        return linalg.apply(cov.loadings, factors) + np.sqrt(cov.noise) * rng.standard_normal(size)


LOW_RANK = LowRank()
