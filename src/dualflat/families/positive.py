"""Families of positive measurements."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammaln

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import register
from dualflat.families.scale import FLOOR
from dualflat.numeric.arrays import Array, log, stack, unstack
from dualflat.numeric.domains import POSITIVE, SMALLEST
from dualflat.numeric.special import (
    digamma_gap,
    inverse_digamma_gap,
    itakura_saito,
    stirling_excess,
)

_LARGEST_SHAPE = 1e11  # log η₂ − η₁ is about 1/(2·shape), and rounding swamps anything less


@register()
class Rayleigh(Family):
    """p(x) = (x/σ²) exp(−x²/2σ²)"""

    parameters = {"scale": Parameter(POSITIVE)}
    support = POSITIVE
    scalar_statistic = True

    def statistic(self, x: Array) -> Array:
        return x * x

    def carrier(self, x: Array) -> Array:
        return log(x)

    def log_normalizer(self, natural: Array) -> Array:
        return -np.log(-2 * natural)

    def natural(self, scale: Array) -> Array:
        return -0.5 / scale**2

    def expectation(self, scale: Array) -> Array:
        return 2 * scale**2

    def params_from_natural(self, natural: Array) -> Params:
        return (np.sqrt(-0.5 / natural),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (np.sqrt(expectation / 2),)

    def log_density(self, x: Array, scale: Array) -> Array:
        return np.log(x) - 2 * np.log(scale) - 0.5 * (x / scale) ** 2

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return itakura_saito(p.expectation, q.expectation)

    def sample(self, rng: np.random.Generator, size: Size, scale: Array) -> Array:
        return rng.rayleigh(scale, size)

    def mean(self, scale: Array) -> Array:
        return scale * np.sqrt(np.pi / 2)

    def variance(self, scale: Array) -> Array:
        return scale**2 * (2 - np.pi / 2)


@register()
class Gamma(Family):
    """p(x) = bᵃ x^(a−1) e^(−bx) / Γ(a), with shape a and rate b"""

    parameters = {"shape": Parameter(POSITIVE), "rate": Parameter(POSITIVE)}
    support = POSITIVE

    def statistic(self, x: Array) -> Array:
        return stack(log(x), x)

    def log_normalizer(self, natural: Array) -> Array:
        a, b = self.params_from_natural(natural)
        return gammaln(a) - a * np.log(b)

    def natural(self, a: Array, b: Array) -> Array:
        return stack(a - 1, -b)

    def expectation(self, a: Array, b: Array) -> Array:
        return stack(digamma(a) - np.log(b), a / b)

    def params_from_natural(self, natural: Array) -> Params:
        first, second = unstack(natural)
        return first + 1, -second

    def params_from_expectation(self, expectation: Array) -> Params:
        mean_log, mean = unstack(expectation)
        a = inverse_digamma_gap(np.log(mean) - mean_log)
        return a, a / mean

    def log_density(self, x: Array, a: Array, b: Array) -> Array:
        return np.log(a) - stirling_excess(a) - a * itakura_saito(x, a / b) - np.log(x)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, b), (c, d) = p.values, q.values
        shapes = stirling_excess(c) - stirling_excess(a) - np.log(c / a) + (c - a) * digamma_gap(a)
        return c * itakura_saito(a / b, c / d) + np.maximum(shapes, 0)

    def sample(self, rng: np.random.Generator, size: Size, a: Array, b: Array) -> Array:
        return np.maximum(rng.standard_gamma(a, size) / b, SMALLEST)  # tiny shapes underflow

    def mean(self, a: Array, b: Array) -> Array:
        return a / b

    def variance(self, a: Array, b: Array) -> Array:
        return a / b / b

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        # The gap between log E[x] and E[log x] is about half the variance of log x.
        variance = np.maximum(FLOOR * np.minimum(widths()[..., 0], 1) ** 2, 1 / _LARGEST_SHAPE)
        mean_log, mean = unstack(expectation)
        with np.errstate(invalid="ignore", divide="ignore"):  # an extrapolated mean may be ≤ 0
            return stack(np.minimum(mean_log, np.log(mean) - variance / 2), mean)
