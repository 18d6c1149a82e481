"""The scalar Gaussian, of x or of log x."""

import math

import numpy as np
from scipy.special import log_ndtr

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gaussian_geometry import isotropic_rao
from dualflat.families.registry import register
from dualflat.numeric.arrays import Array, matrix, stack, unstack
from dualflat.numeric.domains import POSITIVE, REAL
from dualflat.numeric.ratios import exp_excess, log_ratio
from dualflat.numeric.special import HALF_LOG_TWO_PI


@register()
class Normal(Family):
    """One measurement: N(μ, σ²), with t(x) = (x, x²)

    Its parameters are the `mean` μ and the standard deviation `sd`. A mixture applies it to each
    column independently. For correlated columns, use `Gaussian`.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Normal().fit([1, 3, 3, 1]))
    Normal().at(mean=2., sd=1.)
    """

    parameters = {"mean": Parameter(REAL), "sd": Parameter(POSITIVE)}
    location = "mean"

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
        return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + HALF_LOG_TWO_PI)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        mean, sd = params
        return log_ndtr((mean - x if is_upper else x - mean) / sd)

    def sample(self, rng: np.random.Generator, size: Size, mean: Array, sd: Array) -> Array:
        return mean + sd * rng.standard_normal(size)

    def mean(self, mean: Array, sd: Array) -> Array:
        return mean

    def variance(self, mean: Array, sd: Array) -> Array:
        return sd**2

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, s), (b, t) = p.values, q.values
        return 0.5 * (exp_excess(2 * log_ratio(s, t)) + ((a - b) / t) ** 2)

    def entropy(self, p: Distribution) -> Array:
        return np.log(p.values[1]) + HALF_LOG_TWO_PI + 0.5

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return (1 - s) * (np.log(p.values[1]) + HALF_LOG_TWO_PI) - 0.5 * np.log(s)

    def fisher(self, mean: Array, sd: Array) -> Array:
        v = sd**2
        return matrix(v, 2 * mean * v, 2 * v * (v + 2 * mean**2))

    def rao(self, p: Distribution, q: Distribution) -> Array:
        (a, s), (b, t) = p.values, q.values
        return isotropic_rao((a - b) ** 2, s, t, 1)

    def likeliest(self, x: Array) -> Params | None:
        mean = x.sum() / len(x)
        gaps = x - mean
        sd = math.sqrt(gaps @ gaps / len(x))
        return (mean, np.asarray(sd)) if sd > 1e-6 * abs(mean) + 1e-100 else None


@register()
class LogNormal(Normal):
    """A positive amount whose logarithm is normal: log x ~ N(μ, σ²)

    Its parameters `mu` and `sigma` are the mean and the standard deviation of log x. Its name is
    "log_normal", and "log_gaussian" is accepted too.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.LogNormal().at(mu=0, sigma=1).mean().round(3))
    1.649
    """

    parameters = {"mu": Parameter(REAL), "sigma": Parameter(POSITIVE)}
    support = POSITIVE
    location = "mu"

    def statistic(self, x: Array) -> Array:
        return super().statistic(np.log(x))

    def carrier(self, x: Array) -> Array:
        return -np.log(x)

    def log_density(self, x: Array, mu: Array, sigma: Array) -> Array:
        y = np.log(x)
        return super().log_density(y, mu, sigma) - y

    def log_density_on_line(self, u: Array, *params: Array) -> Array:
        return super().log_density(u, *params)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        return super().log_tail(np.log(x), is_upper, *params)

    def sample(self, rng: np.random.Generator, size: Size, mu: Array, sigma: Array) -> Array:
        return np.exp(super().sample(rng, size, mu, sigma))

    def mean(self, mu: Array, sigma: Array) -> Array:
        return np.exp(mu + sigma**2 / 2)

    def variance(self, mu: Array, sigma: Array) -> Array:
        return np.expm1(sigma**2) * self.mean(mu, sigma) ** 2

    def entropy(self, p: Distribution) -> Array:
        return super().entropy(p) + p.values[0]

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        mu, sigma = p.values
        return super().log_power_integral(p, s) + (1 - s) * mu + ((1 - s) * sigma) ** 2 / (2 * s)

    def likeliest(self, x: Array) -> Params | None:
        return super().likeliest(np.log(x))
