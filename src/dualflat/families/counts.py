"""The Poisson and binomial families."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import betainc, entr, expit, gammainc, gammaincc, i0e, log_expit

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, stack
from dualflat.numeric.domains import COUNTS, NON_NEGATIVE, PROBABILITY, Domain
from dualflat.numeric.ratios import binary_kl, exp_excess, relative_entropy, root_gap, softmax_kl
from dualflat.numeric.special import log_binomial, log_factorial, log_poisson

LEAST_COUNT = 1e-10  # the least mean of a fitted count, so that no count is impossible
_UNDERFLOW = 700


@register()
class Poisson(Family):
    """A count of events: p(x) = λˣ e^(−λ) / x!

    Its parameter `rate` is λ, which is both the mean and the variance. For counts that vary more
    than that, see `NegativeBinomial`.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Poisson().at(rate=2).pdf([0, 1, 2]).round(3))
    [0.135 0.271 0.271]
    """

    parameters = {"rate": Parameter(NON_NEGATIVE)}
    support = COUNTS
    scalar_statistic = identity_statistic = True

    def statistic(self, x: Array) -> Array:
        return x

    def carrier(self, x: Array) -> Array:
        return -log_factorial(x)

    def log_normalizer(self, natural: Array) -> Array:
        return np.exp(natural)

    def arguments(self, p: Distribution) -> Params:
        """The rate and its logarithm, which outlives the rate's underflow."""
        with np.errstate(divide="ignore"):
            return p.values[0], p.natural if p.is_from("natural") else np.log(p.values[0])

    def natural(self, rate: Array, log_rate: Array) -> Array:
        return log_rate

    def expectation(self, rate: Array, log_rate: Array) -> Array:
        return rate

    def params_from_natural(self, natural: Array) -> Params:
        return (np.exp(natural),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (expectation,)

    def log_density(self, x: Array, rate: Array, log_rate: Array) -> Array:
        result = log_poisson(x, rate)
        faint = log_rate < -_UNDERFLOW
        return (
            np.where(faint & (x > 0), x * log_rate + self.carrier(x), result)
            if faint.any()
            else result
        )

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        return log_of((gammainc if is_upper else gammaincc)(x + 1, params[0]))

    def sample(self, rng: np.random.Generator, size: Size, rate: Array, log_rate: Array) -> Array:
        return rng.poisson(rate, size)

    mean = variance = fisher = expectation

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, log_a), (b, log_b) = p.arguments, q.arguments
        if not (p.is_from("natural") or q.is_from("natural")):
            return relative_entropy(a, b)
        with np.errstate(invalid="ignore"):
            by_logs = a * exp_excess(log_b - log_a)
        return np.where(np.isfinite(by_logs), by_logs, relative_entropy(a, b))

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return np.log(i0e(2 * p.expectation)) if s == 2 else super().log_power_integral(p, s)

    def rao(self, p: Distribution, q: Distribution) -> Array:
        return 2 * np.abs(root_gap(p.expectation, q.expectation))

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        return np.maximum(expectation, LEAST_COUNT)


@register({"trials": 12})
@dataclass(frozen=True)
class Binomial(Family):
    """The successes in n trials: p(x) = C(n, x) pˣ (1−p)^(n−x)

    Its parameter `p` is the probability of success in one trial.

    Parameters
    ----------
    trials : int
        The number of trials n, which is the same for every observation.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Binomial(10).fit([2, 3, 7]).params["p"].round(3))
    0.4
    """

    trials: int

    parameters = {"p": Parameter(PROBABILITY)}
    scalar_statistic = identity_statistic = True

    def __post_init__(self) -> None:
        checks.check_number(self.trials, "trials", 1, whole=True)

    @cached_property
    def support(self) -> Domain:
        return Domain(f"whole numbers from 0 to {self.trials}", 0, self.trials, whole=True)

    @property
    def has_carrier(self) -> bool:
        return self.trials > 1

    def statistic(self, x: Array) -> Array:
        return x

    def carrier(self, x: Array) -> Array:
        return log_factorial(self.trials) - log_factorial(x) - log_factorial(self.trials - x)

    def log_normalizer(self, natural: Array) -> Array:
        return -self.trials * log_expit(-natural)

    def arguments(self, p: Distribution) -> Params:
        """p, 1 − p and the logit, each as exact as the member's source allows."""
        (chance,) = p.values
        if p.is_from("natural"):
            return chance, expit(-p.natural), p.natural
        with np.errstate(divide="ignore"):
            return chance, 1 - chance, np.log(chance) - np.log1p(-chance)

    def natural(self, p: Array, not_p: Array, logit: Array) -> Array:
        return logit

    def expectation(self, p: Array, not_p: Array, logit: Array) -> Array:
        return self.trials * p

    def params_from_natural(self, natural: Array) -> Params:
        return (expit(natural),)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (expectation / self.trials,)

    def log_density(self, x: Array, p: Array, not_p: Array, logit: Array) -> Array:
        if self.trials == 1:
            return np.where(x, log_expit(logit), log_expit(-logit))
        result = log_binomial(x, self.trials - x, p, not_p)
        faint = np.isfinite(logit) & (np.abs(logit) > _UNDERFLOW)
        if not faint.any():
            return result
        return np.where(faint, self.carrier(x) + (x - self.trials * (logit > 0)) * logit, result)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        (p, not_p, _), rest = params, self.trials - x
        return log_of(betainc(x + 1, rest, p) if is_upper else betainc(rest, x + 1, not_p))

    def sample(self, rng: np.random.Generator, size: Size, p: Array, *_: Array) -> Array:
        return rng.binomial(self.trials, p, size)

    mean = expectation

    def variance(self, p: Array, not_p: Array, logit: Array) -> Array:
        return self.trials * p * not_p

    fisher = variance

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (a, not_a, s), (b, not_b, t) = p.arguments, q.arguments
        result = binary_kl(a, not_a, b, not_b)
        if p.is_from("natural") or q.is_from("natural"):
            with np.errstate(invalid="ignore"):
                shift = np.asarray(t - s)
                by_logits = softmax_kl(log_expit(stack(-s, s)), stack(np.zeros_like(shift), shift))
            result = np.where(np.isfinite(shift), by_logits, result)
        return self.trials * result

    def entropy(self, p: Distribution) -> Array:
        a, not_a, _ = p.arguments
        return entr(a) + entr(not_a) if self.trials == 1 else super().entropy(p)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        if self.trials > 1:
            return super().log_power_integral(p, s)
        return np.logaddexp(s * log_expit(p.natural), s * log_expit(-p.natural))

    def rao(self, p: Distribution, q: Distribution) -> Array:
        (a, not_a, _), (b, not_b, _) = p.arguments, q.arguments
        chord = np.hypot(root_gap(a, b), root_gap(not_a, not_b))
        return 4 * np.sqrt(self.trials) * np.arcsin(chord / 2)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        return np.clip(expectation, LEAST_COUNT, self.trials * (1 - LEAST_COUNT))


@register()
@dataclass(frozen=True)
class Bernoulli(Binomial):
    """A yes-or-no outcome: p(1) = p, and p(0) = 1 − p

    Its parameter `p` is the probability of a 1. A mixture of Bernoullis on several columns is a
    latent class model of binary items.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Bernoulli().fit([1, 0, 1, 1]).params["p"])
    0.75
    """

    trials: int = field(default=1, init=False, repr=False)

    def sample(self, rng: np.random.Generator, size: Size, p: Array, *_: Array) -> Array:
        return np.asarray(rng.random(size) < p).astype(np.int64)
