"""Proportions: the Dirichlet, and the beta as its case of two parts."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, betaincc, digamma, gammaln, log_expit

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.gammas import log_gamma_draws
from dualflat.families.probability import log_of
from dualflat.families.registry import register
from dualflat.families.scale import least_relative_variance
from dualflat.numeric.arrays import Array, stack, unstack
from dualflat.numeric.domains import BELOW_ONE, OPEN_SIMPLEX, POSITIVE, PROPORTION
from dualflat.numeric.linalg import outer
from dualflat.numeric.ratios import exp_excess, log_ratio, relative_entropy
from dualflat.numeric.special import (
    digamma_gap,
    gamma_excess,
    gamma_excess_bregman,
    solve_dirichlet,
    trigamma_gap,
)

_LEAST = 1e-300  # for draws that underflow


@register()
class Dirichlet(Family):
    """Proportions that sum to 1: p(x) = Γ(a₀) ∏ x_j^(a_j − 1) / Γ(a_j), where a₀ = Σ a_j

    Its parameter `concentration` is the vector a. Every proportion must be above 0.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Dirichlet().at(concentration=[1, 2, 5]).mean())
    [0.125 0.25  0.625]
    """

    parameters = {"concentration": Parameter(POSITIVE, 1)}
    support, event_ndim = OPEN_SIMPLEX, 1

    def statistic(self, x: Array) -> Array:
        return np.log(x)

    def log_normalizer(self, natural: Array) -> Array:
        return gammaln(natural + 1).sum(axis=-1) - gammaln((natural + 1).sum(axis=-1))

    def natural(self, a: Array) -> Array:
        return a - 1

    def expectation(self, a: Array) -> Array:
        return digamma(a) - digamma(_total(a))

    def params_from_natural(self, natural: Array) -> Params:
        return (natural + 1,)

    def params_from_expectation(self, expectation: Array) -> Params:
        return (_concentration(expectation),)

    def log_density(self, x: Array, a: Array) -> Array:
        return _log_density(x, a)

    def sample(self, rng: np.random.Generator, size: Size, a: Array) -> Array:
        if a.ndim == 1:
            return np.maximum(rng.dirichlet(a, size[:-1]), _LEAST)
        logs = log_gamma_draws(rng, a, size)
        parts = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return np.maximum(parts / _total(parts), _LEAST)

    def crowds_edge(self, p: Distribution) -> bool:
        return bool(p.arguments[0].min() < 0.5)

    def sample_statistics(self, rng: np.random.Generator, p: Distribution) -> Array:
        logs = log_gamma_draws(rng, p.arguments[0], p.arguments[0].shape)
        return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)

    def mean(self, a: Array) -> Array:
        return a / _total(a)

    def variance(self, a: Array) -> Array:
        return a * (_total(a) - a) / _total(a) ** 2 / (_total(a) + 1)

    def covariance_matrix(self, a: Array) -> Array:
        mean = self.mean(a)
        return (mean[..., None] * np.eye(a.shape[-1]) - outer(mean, mean)) / (_total(a) + 1)[
            ..., None
        ]

    def kl(self, p: Distribution, q: Distribution) -> Array:
        # The means' divergence plus the shapes', each of which has a form that does not cancel.
        (a,), (c,) = p.arguments, q.arguments
        a0, c0, gap = _total(a), _total(c), _total(c - a)
        growth = np.where(
            np.abs(gap) < a0 / 2, np.log1p(np.maximum(gap / a0, -0.5)), log_ratio(c0, a0)
        )
        parts = c * exp_excess(log_ratio(a, c) + growth) + gamma_excess_bregman(c, a, c - a)
        return np.maximum(parts.sum(axis=-1) - gamma_excess_bregman(c0, a0, gap)[..., 0], 0)

    def entropy(self, p: Distribution) -> Array:
        (a,) = p.arguments
        a0, d = a.sum(axis=-1), a.shape[-1]
        parts = gamma_excess(a) + (a - 1) * digamma_gap(a) + np.log(a / a0[..., None])
        return parts.sum(axis=-1) - gamma_excess(a0) - (a0 - d) * digamma_gap(a0)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        # pˢ is proportional to another member, so any one point gives their ratio.
        (a,) = p.arguments
        exists = np.asarray((s * a + (1 - s) > 0).all(axis=-1))
        powered = np.where(exists[..., None], s * a + (1 - s), 1)
        x = powered / _total(powered)
        return np.where(exists, s * _log_density(x, a) - _log_density(x, powered), np.inf)

    def fisher(self, a: Array) -> Array:
        return _trigamma(a)[..., None] * np.eye(a.shape[-1]) - _trigamma(_total(a))[..., None]

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        # 1 − Σ exp η is about (d − 1) / 2a₀. Lowering every η alike keeps the means.
        least = least_relative_variance(widths().min(axis=-1, keepdims=True)) / 2
        return expectation - np.maximum(np.log(_total(np.exp(expectation))) + least, 0)


@register()
class Beta(Dirichlet):
    """A proportion: p(x) = x^(a−1) (1−x)^(b−1) / B(a, b)

    Its parameters are the shapes `a` and `b`. Observations lie strictly between 0 and 1.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Beta().at(a=2, b=6).mean())
    0.25
    """

    parameters = {"a": Parameter(POSITIVE), "b": Parameter(POSITIVE)}
    support, event_ndim = PROPORTION, 0

    def statistic(self, x: Array) -> Array:
        return stack(np.log(x), np.log1p(-x))

    def arguments(self, p: Distribution) -> Params:
        return (stack(*p.values),)

    def params_from_natural(self, natural: Array) -> Params:
        return tuple(unstack(natural + 1))

    def params_from_expectation(self, expectation: Array) -> Params:
        return tuple(unstack(_concentration(expectation)))

    def log_density(self, x: Array, both: Array) -> Array:
        (a, b), total, rest = unstack(both), both.sum(axis=-1), 1 - x
        peak = gamma_excess(total) - gamma_excess(both).sum(axis=-1)
        return (
            peak
            - relative_entropy(a, total * x)
            - relative_entropy(b, total * rest)
            - np.log(x * rest)
        )

    def log_density_on_line(self, u: Array, *params: Array) -> Array:
        (a,) = params
        parts = a * exp_excess(log_expit(stack(u, -u)) - np.log(a / _total(a))) + gamma_excess(a)
        return gamma_excess(a.sum(axis=-1)) - parts.sum(axis=-1)

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        return log_of((betaincc if is_upper else betainc)(*unstack(params[0]), x))

    def sample(self, rng: np.random.Generator, size: Size, both: Array) -> Array:
        return np.clip(rng.beta(both[..., 0], both[..., 1], size), _LEAST, BELOW_ONE)

    def mean(self, both: Array) -> Array:
        return super().mean(both)[..., 0]

    def variance(self, both: Array) -> Array:
        total = both.sum(axis=-1)
        return both.prod(axis=-1) / total**2 / (total + 1)

    def covariance_matrix(self, a: Array) -> Array:
        return self.variance(a)

    def likeliest(self, x: Array) -> Params | None:
        mean = np.array([np.log(x).sum(), np.log1p(-x).sum()]) / len(x)
        return self.params_from_expectation(mean) if np.exp(mean).sum() < 1 - 1e-6 else None


def _total(a: Array) -> Array:
    return a.sum(axis=-1, keepdims=True)


def _trigamma(a: Array) -> Array:
    return trigamma_gap(a) + 1 / a


def _log_density(x: Array, a: Array) -> Array:
    peak = gamma_excess(a.sum(axis=-1)) - gamma_excess(a).sum(axis=-1)
    return peak - (relative_entropy(a, _total(a) * x) + np.log(x)).sum(axis=-1)


def _concentration(expectation: Array) -> Array:
    flat = np.ascontiguousarray(expectation.reshape(-1, expectation.shape[-1]))
    result = np.empty(flat.shape)
    solve_dirichlet(flat, result)
    return result.reshape(expectation.shape)
