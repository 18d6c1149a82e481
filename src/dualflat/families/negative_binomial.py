"""Overdispersed counts: the negative binomial, and its special case the geometric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import betainc, entr, gammaln

from dualflat.families import integration
from dualflat.families.counts import LEAST_COUNT
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import COUNTS, POSITIVE, SMALLEST, Domain
from dualflat.numeric.ratios import binary_kl
from dualflat.numeric.special import log_binomial, log_factorial

_CHANCE = Parameter(Domain("values above 0 and up to 1", low=SMALLEST, high=1))


@register({"size": 2.5})
@dataclass(frozen=True)
class NegativeBinomial(Family):
    """An overdispersed count, the failures before r successes: p(x) ∝ Γ(x + r)/x! · pʳ (1−p)ˣ

    Its parameter `p` is the probability of success, so the mean is r (1 − p) / p.

    Parameters
    ----------
    size : float, optional
        The number r. By default it is a parameter, `size`, which a fit estimates for each component
        and column. That is not an exponential family: θ and η are then for each distribution's own
        r, and most divergences are summed.

    Examples
    --------
    >>> from dualflat import families
    >>> p = families.NegativeBinomial().at(size=2, p=0.25)
    >>> print(p.mean().round(3), p.var().round(3))
    6.0 24.0
    """

    size: float | None = None

    support = COUNTS
    scalar_statistic = identity_statistic = True

    def __post_init__(self) -> None:
        if self.size is not None:
            checks.check_number(self.size, "size", 0, exclusive=True)

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {"p": _CHANCE} if self.size else {"size": Parameter(POSITIVE), "p": _CHANCE}

    @property
    def is_exponential(self) -> bool:
        return self.size is not None

    @property
    def has_carrier(self) -> bool:
        return self.size not in (None, 1)

    def statistic(self, x: Array) -> Array:
        return x

    def carrier(self, x: Array) -> Array:
        return log_factorial(x + self._r - 1) - gammaln(self._r) - log_factorial(x)

    def log_normalizer(self, natural: Array) -> Array:
        return -self._r * np.log(-np.expm1(natural))

    def arguments(self, p: Distribution) -> Params:
        """r, p and 1 − p, each as exact as the member's source allows."""
        chance = p.values[-1]
        r = np.full(chance.shape, float(self.size)) if self.size else p.values[0]
        if p.is_from("expectation"):
            return r, chance, p.expectation / (r + p.expectation)
        return r, chance, np.exp(p.natural) if p.is_from("natural") else 1 - chance

    def natural(self, r: Array, p: Array, not_p: Array) -> Array:
        return np.where(p < 0.5, np.log1p(-p), np.log(not_p))

    def expectation(self, r: Array, p: Array, not_p: Array) -> Array:
        return r * not_p / p

    def params_from_natural(self, natural: Array) -> Params:
        return (-np.expm1(natural) * np.sign(self._r),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (self._r / (self._r + expectation),)

    def log_density(self, x: Array, r: Array, p: Array, not_p: Array) -> Array:
        if self.size == 1:
            return np.log(p) + np.where(x > 0, x * self.natural(r, p, not_p), 0)
        return log_binomial(r, x, p, not_p) - np.log1p(x / r)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        r, p, not_p = params
        return log_of(betainc(x + 1, r, not_p) if is_upper else betainc(r, x + 1, p))

    def sample(self, rng: np.random.Generator, size: Size, r: Array, p: Array, _: Array) -> Array:
        return np.asarray(
            rng.geometric(p, size) - 1 if self.size == 1 else rng.negative_binomial(r, p, size)
        )

    mean = expectation

    def variance(self, r: Array, p: Array, not_p: Array) -> Array:
        return r * not_p / p**2

    def fisher(self, r: Array, p: Array, not_p: Array) -> Array:
        return self._r * not_p / p**2

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (r, a, not_a), (s, b, not_b) = p.arguments, q.arguments
        result = r * binary_kl(a, not_a, b, not_b) / a
        return (
            result
            if np.all(r == s)
            else np.where(r == s, result, integration.for_each(integration.kl, p, q))
        )

    def entropy(self, p: Distribution) -> Array:
        if self.size != 1:
            return super().entropy(p)
        _, a, not_a = p.arguments
        return entr(a) / a - np.where(not_a > 0, p.natural, 0) * not_a / a

    def rao(self, p: Distribution, q: Distribution) -> Array:
        a, b = (np.arcsinh(np.sqrt(member.expectation / self._r)) for member in (p, q))
        return 2 * np.sqrt(self._r) * np.abs(a - b)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        return np.maximum(expectation, LEAST_COUNT)

    def likeliest(self, x: Array) -> Params | None:
        return super().likeliest(x) if self.size else None

    @property
    def _r(self) -> float:
        if self.size is None:
            raise ValueError(
                "with its size free, the negative binomial is no exponential family; "
                "use families.NegativeBinomial(size=…)"
            )
        return self.size


@register()
@dataclass(frozen=True)
class Geometric(NegativeBinomial):
    """The failures before the first success: p(x) = p (1−p)ˣ

    Its parameter `p` is the probability of success. The count starts at 0, where that of
    `scipy.stats.geom` starts at 1.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Geometric().at(p=0.2).pdf([0, 1]).round(3))
    [0.2  0.16]
    """

    size: float = field(default=1, init=False, repr=False)
