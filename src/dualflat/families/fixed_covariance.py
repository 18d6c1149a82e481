"""Gaussians of one known covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gaussian import Gaussian, as_gaussian
from dualflat.families.registry import register
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import REAL


@register({"cov": [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]]})
@dataclass(frozen=True, init=False)
class FixedCovarianceGaussian(Family):
    """A Gaussian vector whose covariance is known: N(mean, cov)

    Its one parameter is `mean`.

    Parameters
    ----------
    cov : array of shape (d, d)
        The covariance matrix, which every distribution of the family shares.

    Examples
    --------
    >>> from dualflat import families
    >>> family = families.FixedCovarianceGaussian([[1, 0], [0, 4]])
    >>> print(family.fit([[0, 0], [2, 6]]).params["mean"])
    [1. 3.]
    """

    cov: tuple[tuple[float, ...], ...]

    parameters = {"mean": Parameter(REAL, 1)}
    event_ndim, identity_statistic, location = 1, True, "mean"

    def __init__(self, cov: ArrayLike) -> None:
        matrix = checks.as_positive_definite(cov, self.name, "cov")
        object.__setattr__(self, "cov", tuple(map(tuple, matrix.tolist())))

    @property
    def dimension(self) -> int:
        return len(self.cov)

    def statistic(self, x: Array) -> Array:
        return x

    def carrier(self, x: Array) -> Array:
        return self.log_density(x, np.zeros(self.dimension))

    def log_normalizer(self, natural: Array) -> Array:
        return 0.5 * np.vecdot(natural, natural @ self._cov)

    def natural(self, mean: Array) -> Array:
        return mean @ self._whitener.T @ self._whitener

    def expectation(self, mean: Array) -> Array:
        return mean

    def params_from_natural(self, natural: Array) -> Params:
        return (natural @ self._cov,)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (expectation,)

    def log_density(self, x: Array, mean: Array) -> Array:
        return Gaussian().structure.log_peak(self._whitener) - 0.5 * self._squared_length(x - mean)

    def sample(self, rng: np.random.Generator, size: Size, mean: Array) -> Array:
        return Gaussian().sample(rng, size, mean, self._cov)

    mean = expectation

    def variance(self, mean: Array) -> Array:
        return linalg.diagonal(self.fisher(mean))

    def fisher(self, mean: Array) -> Array:
        return np.broadcast_to(self._cov, mean.shape + mean.shape[-1:])

    covariance_matrix = fisher

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return 0.5 * self._squared_length(p.values[0] - q.values[0])

    def rao(self, p: Distribution, q: Distribution) -> Array:
        return np.sqrt(2 * self.kl(p, q))

    def entropy(self, p: Distribution) -> Array:
        return Gaussian().entropy(as_gaussian(p))

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return Gaussian().log_power_integral(as_gaussian(p), s)

    def _squared_length(self, gap: Array) -> Array:
        z = gap @ self._whitener.T
        return np.einsum("...a,...a->...", z, z)

    @cached_property
    def _cov(self) -> Array:
        return np.array(self.cov)

    @cached_property
    def _whitener(self) -> Array:
        return linalg.whitener(self._cov)
