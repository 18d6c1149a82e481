"""The scalar Gaussian."""

from typing import Any

import numpy as np

from dualflat.families.covariance import STRUCTURES, Structure
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gaussian_learner import LOG_TWO_PI, GaussianLearner
from dualflat.families.registry import register
from dualflat.numeric.arrays import Array, stack, unstack
from dualflat.numeric.domains import POSITIVE, REAL
from dualflat.numeric.special import itakura_saito


class NormalLearner(GaussianLearner):
    """One normal column, or several independent ones, is a diagonal Gaussian."""

    @classmethod
    def structure_of(cls, family: Any) -> Structure:
        return STRUCTURES["diag"]

    @classmethod
    def moments(cls, components: Distribution) -> tuple[Array, Array]:
        mean, sd = (value.reshape(len(value), -1) for value in components.values)
        return mean, sd * sd

    def members(self, mean: Array, spread: Array) -> Distribution:
        columns = slice(None) if self.family.event_ndim else 0
        return Distribution(self.family, (mean[:, columns], np.sqrt(spread[:, columns])))


@register()
class Normal(Family):
    """N(μ, σ²), with t(x) = (x, x²)"""

    parameters = {"mean": Parameter(REAL), "sd": Parameter(POSITIVE)}
    learner_type = NormalLearner

    def statistic(self, x: Array) -> Array:
        return stack(x, x * x)

    def log_normalizer(self, natural: Array) -> Array:
        first, second = unstack(natural)
        return -(first**2) / (4 * second) + 0.5 * np.log(-np.pi / second)

    def natural(self, mean: Array, sd: Array) -> Array:
        return stack(mean / sd**2, -0.5 / sd**2)

    def expectation(self, mean: Array, sd: Array) -> Array:
        return stack(mean, mean**2 + sd**2)

    def params_from_natural(self, natural: Array) -> Params:
        first, second = unstack(natural)
        return -0.5 * first / second, np.sqrt(-0.5 / second)

    def params_from_expectation(self, expectation: Array) -> Params:
        mean, square = unstack(expectation)
        return mean, np.sqrt(square - mean**2)

    def log_density(self, x: Array, mean: Array, sd: Array) -> Array:
        return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + 0.5 * LOG_TWO_PI)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, s), (b, t) = p.values, q.values
        return itakura_saito(s, t) + 0.5 * (((s - t) / t) ** 2 + ((a - b) / t) ** 2)

    def sample(self, rng: np.random.Generator, size: Size, mean: Array, sd: Array) -> Array:
        return mean + sd * rng.standard_normal(size)

    def mean(self, mean: Array, sd: Array) -> Array:
        return mean

    def variance(self, mean: Array, sd: Array) -> Array:
        return sd**2
