"""Families with one parameter, in which t(x) is exponentially distributed."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gammas import power_gamma_entropy, power_gamma_integral
from dualflat.families.registry import register
from dualflat.families.scale import FLOOR
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import NON_NEGATIVE, POSITIVE, Domain
from dualflat.numeric.ratios import exp_excess, log_ratio


def hazard_tail(hazard: Array, is_upper: bool) -> Array:
    """`Family.log_tail`, from the cumulative hazard −log P(X > x)."""
    return -hazard if is_upper else np.log(-np.expm1(-hazard))


class ExponentialStatistic(Family):
    """t(x) has mean η = factor·λ^exponent for the usual parameter λ, and F = log η + offset."""

    scalar_statistic = True
    factor_of_mean: ClassVar[float] = 1
    tilt: ClassVar[float] = 0  # θ = −1/η − tilt

    @property
    @abstractmethod
    def exponent(self) -> float: ...

    @property
    def offset(self) -> float:
        return 0

    def log_normalizer(self, natural: Array) -> Array:
        return self.offset - np.log(-natural - self.tilt)

    def natural(self, value: Array) -> Array:
        return -1 / self.expectation(value) - self.tilt

    def expectation(self, value: Array) -> Array:
        return self.factor_of_mean * value**self.exponent

    def params_from_natural(self, natural: Array) -> Params:
        return self.params_from_expectation(-1 / (natural + self.tilt))

    def params_from_expectation(self, expectation: Array) -> Params:
        # The sign keeps a negative η from passing for a valid one under an even root.
        return (
            np.sign(expectation) * abs(expectation / self.factor_of_mean) ** (1 / self.exponent),
        )

    def log_density(self, x: Array, value: Array) -> Array:
        score = self.statistic(x) * self.natural(value) - (
            np.log(self.expectation(value)) + self.offset
        )
        return score + self.carrier(x) if self.has_carrier else score

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        return hazard_tail(self.statistic(x) / self.expectation(*params), is_upper)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return exp_excess(self.exponent * log_ratio(*p.values, *q.values))

    def fisher(self, value: Array) -> Array:
        return self.expectation(value) ** 2

    def rao(self, p: Distribution, q: Distribution) -> Array:
        return np.abs(self.exponent * log_ratio(*p.values, *q.values))

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        if self.support is POSITIVE:  # t(x) is never 0
            return expectation
        width = widths()
        return np.maximum(expectation, np.where(np.isfinite(width), FLOOR * width, 1e-100))


@register()
class Exponential(ExponentialStatistic):
    """A waiting time: p(x) = λ e^(−λx)

    Its parameter `rate` is λ, the reciprocal of the mean.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Exponential().fit([1, 2, 3]).params["rate"])
    0.5
    """

    parameters = {"rate": Parameter(POSITIVE)}
    support, identity_statistic, exponent = NON_NEGATIVE, True, -1

    def statistic(self, x: Array) -> Array:
        return x

    def sample(self, rng: np.random.Generator, size: Size, rate: Array) -> Array:
        return rng.standard_exponential(size) / rate

    def mean(self, rate: Array) -> Array:
        return 1 / rate

    def variance(self, rate: Array) -> Array:
        return 1 / rate**2

    def entropy(self, p: Distribution) -> Array:
        return 1 - np.log(p.values[0])

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return (s - 1) * np.log(p.values[0]) - np.log(s)


@register()
class Rayleigh(ExponentialStatistic):
    """The length of a centred, circular Gaussian in the plane: p(x) = (x/σ²) exp(−x²/2σ²)

    Its parameter `scale` is σ.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Rayleigh().at(scale=2).mean().round(3))
    2.507
    """

    parameters = {"scale": Parameter(POSITIVE)}
    support, factor_of_mean, exponent, offset = POSITIVE, 2, 2, -np.log(2)

    def statistic(self, x: Array) -> Array:
        return x * x

    def carrier(self, x: Array) -> Array:
        return np.log(x)

    def sample(self, rng: np.random.Generator, size: Size, scale: Array) -> Array:
        return rng.rayleigh(scale, size)

    def mean(self, scale: Array) -> Array:
        return scale * np.sqrt(np.pi / 2)

    def variance(self, scale: Array) -> Array:
        return scale**2 * (2 - np.pi / 2)

    def entropy(self, p: Distribution) -> Array:
        return power_gamma_entropy(1.0, np.log(p.expectation), 2)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return power_gamma_integral(1.0, np.log(p.expectation), 2, s)


@register({"centre": 0.5})
@dataclass(frozen=True)
class Laplace(ExponentialStatistic):
    """The double exponential about a known centre m: p(x) = exp(−|x − m|/b) / 2b

    Its parameter `scale` is b, the mean distance from the centre.

    Parameters
    ----------
    centre : float, default 0
        The centre m. It is given, and never estimated.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Laplace(centre=10).fit([7, 11, 12]).params["scale"])
    2.0
    """

    centre: float = 0.0

    parameters = {"scale": Parameter(POSITIVE)}
    exponent, offset = 1, np.log(2)

    def __post_init__(self) -> None:
        checks.check_number(self.centre, "centre", -np.inf)

    def statistic(self, x: Array) -> Array:
        return abs(x - self.centre)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        beyond = -self.statistic(x) / params[0] - np.log(2)
        return np.where((x > self.centre) == is_upper, beyond, np.log1p(-np.exp(beyond)))

    def sample(self, rng: np.random.Generator, size: Size, scale: Array) -> Array:
        return rng.laplace(self.centre, scale, size)

    def mean(self, scale: Array) -> Array:
        return np.full(scale.shape, float(self.centre))

    def variance(self, scale: Array) -> Array:
        return 2 * scale**2

    def entropy(self, p: Distribution) -> Array:
        return 1 + np.log(2 * p.values[0])

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return (1 - s) * np.log(2 * p.values[0]) - np.log(s)


@register({"minimum": 2.0})
@dataclass(frozen=True)
class Pareto(ExponentialStatistic):
    """A power law above a known minimum m: p(x) = a mᵃ / x^(a+1)

    Its parameter `shape` is the tail index a.

    Parameters
    ----------
    minimum : float, default 1
        The least possible value m. It is given, and never estimated.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Pareto(minimum=2).at(shape=3).mean())
    3.0
    """

    minimum: float = 1.0

    parameters = {"shape": Parameter(POSITIVE)}
    exponent, tilt = -1, 1

    def __post_init__(self) -> None:
        checks.check_number(self.minimum, "minimum", 0, exclusive=True)

    @cached_property
    def support(self) -> Domain:
        return Domain(f"values of {self.minimum:g} or more", low=self.minimum)

    @property
    def offset(self) -> float:
        return float(np.log(self.minimum))

    def statistic(self, x: Array) -> Array:
        return np.log1p((x - self.minimum) / self.minimum)

    def log_density_on_line(self, u: Array, *params: Any) -> Array:
        (a,), t = params, np.logaddexp(0, u - self.offset)
        return np.log(a) - self.offset - (a + 1) * t + u

    def sample(self, rng: np.random.Generator, size: Size, a: Array) -> Array:
        return self.minimum * np.exp((rng.standard_exponential(size) / a).clip(max=700))

    def mean(self, a: Array) -> Array:
        return np.divide(self.minimum * a, a - 1, out=np.full(a.shape, np.inf), where=a > 1)

    def variance(self, a: Array) -> Array:
        return np.divide(self.mean(a) ** 2, a * (a - 2), out=np.full(a.shape, np.inf), where=a > 2)

    def entropy(self, p: Distribution) -> Array:
        (a,) = p.values
        return self.offset - np.log(a) + 1 + 1 / a

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        (a,) = p.values
        with np.errstate(divide="ignore"):
            return s * np.log(a) + (1 - s) * self.offset - np.log(np.maximum(s * a + (s - 1), 0))
