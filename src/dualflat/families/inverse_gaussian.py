"""The inverse Gaussian."""

from collections.abc import Callable

import numpy as np
from scipy.special import erfcx, exp1, kve, log_ndtr

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import register
from dualflat.families.scale import least_relative_variance
from dualflat.numeric.arrays import Array, matrix, stack, unstack
from dualflat.numeric.domains import POSITIVE
from dualflat.numeric.ratios import itakura_saito
from dualflat.numeric.special import HALF_LOG_TWO_PI


@register()
class InverseGaussian(Family):
    """A first passage time: p(x) = √(λ/2πx³) exp(−λ(x − μ)² / 2μ²x)

    Its parameters are the `mean` μ and the `shape` λ. It is also called the Wald distribution.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.InverseGaussian().at(mean=2, shape=4).var())
    2.0
    """

    parameters = {"mean": Parameter(POSITIVE), "shape": Parameter(POSITIVE)}
    support = POSITIVE

    def statistic(self, x: Array) -> Array:
        return stack(x, 1 / x)

    def carrier(self, x: Array) -> Array:
        return -HALF_LOG_TWO_PI - 1.5 * np.log(x)

    def log_normalizer(self, natural: Array) -> Array:
        first, second = unstack(natural)
        return -2 * np.sqrt(first * second) - 0.5 * np.log(-2 * second)

    def natural(self, mu: Array, shape: Array) -> Array:
        return stack(-shape / (2 * mu**2), -shape / 2)

    def expectation(self, mu: Array, shape: Array) -> Array:
        return stack(mu, 1 / mu + 1 / shape)

    def params_from_natural(self, natural: Array) -> Params:
        first, second = unstack(natural)
        return np.sqrt(second / first), -2 * second

    def params_from_expectation(self, expectation: Array) -> Params:
        mu, reciprocal = unstack(expectation)
        return mu, 1 / (reciprocal - 1 / mu)

    def log_density(self, x: Array, mu: Array, shape: Array) -> Array:
        return 0.5 * np.log(shape) - 0.5 * shape * ((x - mu) / mu) ** 2 / x + self.carrier(x)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        mu, shape = params
        root, sign = np.sqrt(shape / x), -1 if is_upper else 1
        z = root * (x / mu - 1)
        main = log_ndtr(sign * z)
        # The second term, e^(2λ/μ) Φ(−√(λ/x) (x/μ + 1)), in a form that does not overflow.
        second = np.log(erfcx(root * (x / mu + 1) / np.sqrt(2)) / 2) - z * z / 2
        return np.fmax(main + np.log1p(sign * np.exp(np.fmin(second - main, 0))), -np.inf)

    def sample(self, rng: np.random.Generator, size: Size, mu: Array, shape: Array) -> Array:
        # Michael, Schucany and Haas's method. NumPy's form of the root cancels, down to 0.
        w = rng.standard_normal(size) ** 2 * (mu / (2 * shape))
        ratio = 1 + w + np.sqrt(w * (2 + w))
        return mu * np.where(rng.random(size) * (1 + ratio) < ratio, 1 / ratio, ratio)

    def mean(self, mu: Array, shape: Array) -> Array:
        return mu

    def variance(self, mu: Array, shape: Array) -> Array:
        return mu**3 / shape

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, s), (b, t) = p.values, q.values
        return 0.5 * (itakura_saito(t, s) + t / a * ((a - b) / b) ** 2)

    def entropy(self, p: Distribution) -> Array:
        mu, shape = p.values
        z = 2 * shape / mu
        # e^z E₁(z) overflows, but by then its series has converged.
        near, r = np.minimum(z, 600), 1 / z
        scaled = np.where(
            z < 600, np.exp(near) * exp1(near), r * (1 - r * (1 - 2 * r * (1 - 3 * r)))
        )
        return HALF_LOG_TWO_PI + 0.5 * (1 - np.log(shape)) + 1.5 * (np.log(mu) - scaled)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        (mu, shape), u = p.values, 1 - 1.5 * s
        z = s * shape / mu
        bessel = np.where(
            z < 1e8, kve(u, z), np.sqrt(np.pi / (2 * z)) * (1 + (4 * u * u - 1) / (8 * z))
        )
        return s * (0.5 * np.log(shape) - HALF_LOG_TWO_PI) + u * np.log(mu) + np.log(2 * bessel)

    def fisher(self, mu: Array, shape: Array) -> Array:
        return matrix(mu**3 / shape, -mu / shape, (1 / mu + 2 / shape) / shape)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        # η₁η₂ − 1 is the variance over the squared mean, and the two widths multiply to as much.
        least = least_relative_variance(np.sqrt(widths().prod(axis=-1)))
        mu, reciprocal = unstack(expectation)
        return stack(mu, np.maximum(reciprocal, (1 + least) / mu))

    def likeliest(self, x: Array) -> Params | None:
        mu, reciprocal = x.sum() / len(x), (1 / x).sum() / len(x)
        return (mu, 1 / (reciprocal - 1 / mu)) if 1e-6 < mu * reciprocal - 1 < np.inf else None
