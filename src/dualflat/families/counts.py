"""Families of counts."""

from collections.abc import Callable

import numpy as np

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import register
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import COUNTS, NON_NEGATIVE
from dualflat.numeric.special import log_factorial, relative_entropy, stirling_excess

LEAST_COUNT = 1e-10  # the least mean of a fitted count, so that no count is impossible


@register()
class Poisson(Family):
    """p(x) = λˣ e^(−λ) / x!"""

    parameters = {"rate": Parameter(NON_NEGATIVE)}
    support = COUNTS
    scalar_statistic = identity_statistic = True

    def statistic(self, x: Array) -> Array:
        return x

    def carrier(self, x: Array) -> Array:
        return -log_factorial(x)

    def log_normalizer(self, natural: Array) -> Array:
        return np.exp(natural)

    def natural(self, rate: Array) -> Array:
        return np.log(rate)

    def expectation(self, rate: Array) -> Array:
        return rate

    def params_from_natural(self, natural: Array) -> Params:
        return (np.exp(natural),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (expectation,)

    def log_density(self, x: Array, rate: Array) -> Array:
        return -relative_entropy(x, rate) - stirling_excess(x)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return relative_entropy(p.expectation, q.expectation)

    def sample(self, rng: np.random.Generator, size: Size, rate: Array) -> Array:
        return rng.poisson(rate, size)

    mean = variance = expectation

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        return np.maximum(expectation, LEAST_COUNT)
