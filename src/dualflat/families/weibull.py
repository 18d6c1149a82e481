"""The Weibull family of lifetimes, with its shape fixed or free."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gamma, gammaln

from dualflat.families.distribution import Distribution
from dualflat.families.exponentials import ExponentialStatistic, hazard_tail
from dualflat.families.family import Parameter, Params, Size
from dualflat.families.gammas import power_gamma_entropy, power_gamma_integral
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE
from dualflat.numeric.ratios import exp_excess, log_ratio


@register({"shape": 1.5}, {})
@dataclass(frozen=True)
class Weibull(ExponentialStatistic):
    """A lifetime: p(x) = (c/λ) (x/λ)^(c−1) exp(−(x/λ)^c)

    Its parameter `scale` is λ. The hazard falls with time if c < 1, and rises if c > 1.

    Parameters
    ----------
    shape : float, optional
        The shape c. By default it is a parameter, `shape`, which a fit estimates for each component
        and column. That is not an exponential family.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Weibull().at(shape=2, scale=10).mean().round(3))
    8.862
    """

    shape: float | None = None

    support = POSITIVE

    def __post_init__(self) -> None:
        if self.shape is not None:
            checks.check_number(self.shape, "shape", 0, exclusive=True)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return dict.fromkeys(["scale"] if self.shape else ["shape", "scale"], Parameter(POSITIVE))

    @property
    def is_exponential(self) -> bool:
        return self.shape is not None

    @property
    def has_carrier(self) -> bool:
        return self.shape is not None

    @property
    def exponent(self) -> float:
        if self.shape is None:
            raise ValueError(
                "with its shape free, the Weibull is no exponential family; "
                "use families.Weibull(shape=…)"
            )
        return self.shape

    def statistic(self, x: Array) -> Array:
        return x**self.exponent

    def carrier(self, x: Array) -> Array:
        return float(np.log(self.exponent)) + (self.exponent - 1) * np.log(x)

    def expectation(self, *params: Array) -> Array:
        return params[-1] ** self.exponent

    def natural(self, *params: Array) -> Array:
        return -1 / self.expectation(*params)

    def fisher(self, *params: Array) -> Array:
        return self.expectation(*params) ** 2

    def log_density(self, x: Array, *params: Array) -> Array:
        c, scale = self._both(params)
        z = np.log(x / scale)  # x^c alone would overflow for a large shape
        return np.log(c / scale) + (c - 1) * z - np.exp(c * z)

    def log_density_on_line(self, u: Array, *params: Any) -> Array:
        c, scale = self._both(params)
        z = c * (u - np.log(scale))
        return np.log(c) + z - np.exp(z)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        c, scale = self._both(params)
        return hazard_tail((x / scale) ** c, is_upper)

    def likeliest(self, x: Array) -> Params | None:
        if self.shape is None:
            return None
        top = x.max()  # x^c alone would overflow for a large shape
        return (top * self.statistic(x / top).mean() ** (1 / self.shape),)

    def sample(self, rng: np.random.Generator, size: Size, *params: Array) -> Array:
        c, scale = self._both(params)
        return scale * rng.standard_exponential(size) ** (1 / c)

    def mean(self, *params: Array) -> Array:
        c, scale = self._both(params)
        return scale * gamma(1 + 1 / c)

    def variance(self, *params: Array) -> Array:
        c = self._both(params)[0]
        return self.mean(*params) ** 2 * np.expm1(gammaln(1 + 2 / c) - 2 * gammaln(1 + 1 / c))

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (c, scale), (other_c, other_scale) = self._both(p.values), self._both(q.values)
        ratio = other_c / c
        shapes = gammaln(1 + ratio) + np.euler_gamma * (ratio - 1) - np.log(ratio)
        scales = exp_excess(other_c * log_ratio(scale, other_scale) + gammaln(1 + ratio))
        return scales + np.maximum(shapes, 0)

    def entropy(self, p: Distribution) -> Array:
        c, scale = self._both(p.values)
        return power_gamma_entropy(1.0, c * np.log(scale), c)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        c, scale = self._both(p.values)
        return power_gamma_integral(1.0, c * np.log(scale), c, s)

    def _both(self, params: Params) -> tuple[Any, Array]:
        """The shape and the scale."""
        return self.shape or params[0], params[-1]
