"""Families in which a power of x is gamma distributed, with both shape and scale free."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, poch

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.families.scale import least_relative_variance
from dualflat.numeric.arrays import Array, matrix, stack, unstack
from dualflat.numeric.domains import LARGEST, POSITIVE
from dualflat.numeric.ratios import exp_excess, itakura_saito, log_ratio, relative_entropy
from dualflat.numeric.special import (
    digamma_gap,
    gamma_excess,
    gamma_excess_bregman,
    inverse_digamma_gap,
    trigamma_gap,
)


def log_gamma_draws(rng: np.random.Generator, a: Array, size: Size) -> Array:
    """A gamma of tiny shape underflows, but its logarithm does not."""
    return np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a


def power_gamma_entropy(a: Array | float, log_mean: Array, c: Any) -> Array:
    """The entropy of x, where x^c is gamma with shape a."""
    return (
        gamma_excess(np.asarray(a)) + (a - 1 / c) * digamma_gap(a) + log_mean / c - np.log(abs(c))
    )


def power_gamma_integral(a: Array | float, log_mean: Array, c: Any, s: float) -> Array:
    """log ∫ pˢ for the same x."""
    shift = (1 - s) / c
    exists = s * a + shift > 0
    u = np.where(exists, s * a + shift, 1)
    shapes = gamma_excess(u) - s * gamma_excess(np.asarray(a)) + relative_entropy(u, s * a)
    return np.where(exists, shapes + shift * log_mean + (s - 1) * np.log(abs(c)), np.inf)


class PowerGamma(Family):
    """x^c is gamma with shape a and rate b: p(x) = |c| bᵃ x^(ca−1) exp(−b x^c) / Γ(a)."""

    c: ClassVar[float]
    support = POSITIVE

    @abstractmethod
    def mean_of_power(self, a: Array, second: Array) -> Array:
        """E[x^c] = a/b, from the usual parameters. The same map takes it back to them."""

    def log_mean_ratio(self, p: Distribution, q: Distribution) -> Array:
        return log_ratio(p.values[0], q.values[0]) - log_ratio(p.values[1], q.values[1])

    def statistic(self, x: Array) -> Array:
        return stack(np.log(x), self._power(x))

    def log_normalizer(self, natural: Array) -> Array:
        first, second = unstack(natural)
        a = (first + 1) / self.c
        return gammaln(a) - a * np.log(-second) - np.log(abs(self.c))

    def natural(self, a: Array, second: Array) -> Array:
        return stack(self.c * a - 1, -a / self.mean_of_power(a, second))

    def expectation(self, a: Array, second: Array) -> Array:
        mean = self.mean_of_power(a, second)
        return stack((np.log(mean) - digamma_gap(a)) / self.c, mean)

    def params_from_natural(self, natural: Array) -> Params:
        first, second = unstack(natural)
        a = (first + 1) / self.c
        return a, self.mean_of_power(a, -a / second)

    def params_from_expectation(self, expectation: Array) -> Params:
        mean_log, mean = unstack(expectation)
        a = inverse_digamma_gap(np.log(mean) - self.c * mean_log)
        return a, self.mean_of_power(a, mean)

    def log_density(self, x: Array, a: Array, second: Array) -> Array:
        spread = itakura_saito(self._power(x), self.mean_of_power(a, second))
        return (np.log(abs(self.c)) - gamma_excess(a)) - a * spread - np.log(x)

    def log_density_on_line(self, u: Array, *params: Array) -> Array:
        a, z = params[0], self.c * u - np.log(self.mean_of_power(*params))
        return np.log(abs(self.c)) - gamma_excess(a) - a * exp_excess(z)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        a = params[0]
        tail = gammaincc if is_upper == (self.c > 0) else gammainc
        return log_of(tail(a, a * self._power(x) / self.mean_of_power(*params)))

    def sample(self, rng: np.random.Generator, size: Size, a: Array, second: Array) -> Array:
        y = rng.standard_gamma(a, size) * (self.mean_of_power(a, second) / a)
        return np.clip(y, 4 / LARGEST, None) ** (1 / self.c)  # tiny shapes underflow

    def crowds_edge(self, p: Distribution) -> bool:
        return bool(p.values[0].min() < 0.2)

    def sample_statistics(self, rng: np.random.Generator, p: Distribution) -> Array:
        a = p.values[0]
        logs = log_gamma_draws(rng, a, a.shape) + np.log(self.mean_of_power(*p.values) / a)
        return stack(logs / self.c, np.exp(logs))

    def kl(self, p: Distribution, q: Distribution) -> Array:
        a, b = p.values[0], q.values[0]
        return gamma_excess_bregman(b, a, b - a) + b * exp_excess(self.log_mean_ratio(p, q))

    def entropy(self, p: Distribution) -> Array:
        return power_gamma_entropy(p.values[0], np.log(self.mean_of_power(*p.values)), self.c)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return power_gamma_integral(p.values[0], np.log(self.mean_of_power(*p.values)), self.c, s)

    def fisher(self, a: Array, second: Array) -> Array:
        mean = self.mean_of_power(a, second)
        return matrix((trigamma_gap(a) + 1 / a) / self.c**2, mean / a / self.c, mean**2 / a)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        # The gap between log E[y] and E[log y] is about half the variance of log y.
        least = least_relative_variance(widths()[..., 0] * abs(self.c)) / 2
        mean_log, mean = unstack(expectation)
        with np.errstate(invalid="ignore", divide="ignore"):  # an extrapolated mean may be ≤ 0
            limit = (np.log(mean) - least) / self.c
        return stack(np.where(self.c * mean_log > self.c * limit, limit, mean_log), mean)

    def _power(self, x: Array) -> Array:
        return x if self.c == 1 else x**self.c

    def likeliest(self, x: Array) -> Params | None:
        mean, mean_log = self._power(x).sum() / len(x), np.log(x).sum() / len(x)
        if not (0 < mean < np.inf and np.log(mean) - self.c * mean_log > 1e-6):
            return None
        return self.params_from_expectation(np.array([mean_log, mean]))


@register()
class Gamma(PowerGamma):
    """A positive, skewed amount: p(x) = bᵃ x^(a−1) e^(−bx) / Γ(a)

    Its parameters are the `shape` a and the `rate` b, so the mean is a / b.

    Examples
    --------
    >>> from dualflat import families
    >>> p = families.Gamma().at(shape=3, rate=2)
    >>> print(p.mean(), p.var())
    1.5 0.75
    """

    parameters = {"shape": Parameter(POSITIVE), "rate": Parameter(POSITIVE)}
    c = 1

    def mean_of_power(self, a: Array, b: Array) -> Array:
        return a / b

    mean = mean_of_power

    def variance(self, a: Array, b: Array) -> Array:
        return a / b / b


@register()
class InverseGamma(PowerGamma):
    """The reciprocal of a gamma variable: p(x) = bᵃ x^(−a−1) e^(−b/x) / Γ(a)

    Its parameters are the `shape` a and the `scale` b.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.InverseGamma().at(shape=3, scale=4).mean())
    2.0
    """

    parameters = {"shape": Parameter(POSITIVE), "scale": Parameter(POSITIVE)}
    c = -1

    def mean_of_power(self, a: Array, b: Array) -> Array:
        return a / b

    def mean(self, a: Array, b: Array) -> Array:
        return np.divide(b, a - 1, out=np.full(a.shape, np.inf), where=a > 1)

    def variance(self, a: Array, b: Array) -> Array:
        return np.divide(self.mean(a, b) ** 2, a - 2, out=np.full(a.shape, np.inf), where=a > 2)


@register()
class Nakagami(PowerGamma):
    """An amplitude x whose square is gamma, with shape m and mean Ω

    Its parameters are the `shape` m and the `spread` Ω. At m = 1 it is a `Rayleigh`.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Nakagami().at(shape=1, spread=8).mean().round(3))
    2.507
    """

    parameters = {"shape": Parameter(POSITIVE), "spread": Parameter(POSITIVE)}
    c = 2

    def mean_of_power(self, m: Array, spread: Array) -> Array:
        return spread

    def log_mean_ratio(self, p: Distribution, q: Distribution) -> Array:
        return log_ratio(p.values[1], q.values[1])

    def mean(self, m: Array, spread: Array) -> Array:
        return poch(m, 0.5) * np.sqrt(spread / m)

    def variance(self, m: Array, spread: Array) -> Array:
        share = np.where(m > 1e4, (1 - 1 / (8 * m)) / (4 * m), 1 - poch(m, 0.5) ** 2 / m)
        return spread * share
