"""The multivariate Gaussian."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflat.families.covariance import STRUCTURES, Structure
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gaussian_learner import LOG_TWO_PI, GaussianLearner
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, concat
from dualflat.numeric.domains import REAL
from dualflat.numeric.special import itakura_saito


@register({"covariance": "full"}, {"covariance": "diag"}, {"covariance": "spherical"})
@dataclass(frozen=True)
class Gaussian(Family):
    """N(mean, cov), with t(x) = (x, the upper triangle of x xᵀ row by row).

    `cov` is a matrix for "full", a vector of variances for "diag", where t(x) = (x, x²), and one
    variance for "spherical", where t(x) = (x, ‖x‖²). "tied" is "full", except that the components
    of a fitted mixture share one matrix.
    """

    covariance: str = "full"

    event_ndim = 1
    learner_type = GaussianLearner

    def __post_init__(self) -> None:
        checks.check_choice(self.covariance, "covariance", STRUCTURES)

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        cov = Parameter(self.structure.domain, self.structure.ndim)
        return {"mean": Parameter(REAL, 1), "cov": cov}

    def statistic(self, x: Array) -> Array:
        return concat(x, self.structure.flatten(self.structure.square(x)))

    def log_normalizer(self, natural: Array) -> Array:
        mean, cov = self.params_from_natural(natural)
        return -self.log_density(np.zeros(mean.shape[-1]), mean, cov)

    def natural(self, mean: Array, cov: Array) -> Array:
        s, d = self.structure, mean.shape[-1]
        precision = s.inverse(s.spread(cov, d))
        return concat(s.apply(precision, mean), -0.5 * s.multiplicity(d) * s.flatten(precision))

    def expectation(self, mean: Array, cov: Array) -> Array:
        s = self.structure
        return concat(mean, s.flatten(s.spread(cov, mean.shape[-1]) + s.square(mean)))

    def params_from_natural(self, natural: Array) -> Params:
        s, (first, second, d) = self.structure, self._parts(natural)
        spread = s.inverse(s.unflatten(-2 * second / s.multiplicity(d), d))
        return s.apply(spread, first), s.from_spread(spread)

    def params_from_expectation(self, expectation: Array) -> Params:
        s, (mean, second, d) = self.structure, self._parts(expectation)
        return mean, s.from_spread(s.unflatten(second - s.flatten(s.square(mean)), d))

    def log_density(self, x: Array, mean: Array, cov: Array) -> Array:
        s, d = self.structure, mean.shape[-1]
        whitener = s.whitener(s.spread(cov, d))
        z = s.apply(whitener, x - mean)
        peak = np.log(s.variances(whitener)).sum(axis=-1) - 0.5 * d * LOG_TWO_PI
        return peak - 0.5 * np.einsum("...a,...a->...", z, z)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        s, (d,) = self.structure, p.event_shape
        a, b = s.spread(p.values[1], d), s.spread(q.values[1], d)
        z = s.apply(s.whitener(b), p.values[0] - q.values[0])
        return 0.5 * (itakura_saito(s.relative(a, b), 1.0).sum(axis=-1) + np.vecdot(z, z))

    def sample(self, rng: np.random.Generator, size: Size, mean: Array, cov: Array) -> Array:
        s = self.structure
        return mean + s.apply(s.root(s.spread(cov, size[-1])), rng.standard_normal(size))

    def mean(self, mean: Array, cov: Array) -> Array:
        return mean

    def variance(self, mean: Array, cov: Array) -> Array:
        return self.structure.variances(self.structure.spread(cov, mean.shape[-1]))

    def covariance_matrix(self, mean: Array, cov: Array) -> Array:
        return cov if self.structure.ndim == 2 else super().covariance_matrix(mean, cov)

    def _parts(self, flat: Array) -> tuple[Array, Array, int]:
        d = self.structure.dimension(flat.shape[-1])
        if d < 1 or d + self.structure.n_parameters(1, d) != flat.shape[-1]:
            raise ValueError(f"t(x) has {flat.shape[-1]} entries in no dimension")
        return flat[..., :d], flat[..., d:], d
