"""Families with a probability of their own at 0."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import entr

from dualflat.families import integration
from dualflat.families.categorical import Categorical
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import as_family, register
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import PROBABILITY, SMALLEST, Domain
from dualflat.numeric.ratios import binary_kl
from dualflat.numeric.roots import least_whole


@dataclass(frozen=True, init=False, repr=False)
class WithZeros(Family):
    """P(0) is some share, and elsewhere the density is a multiple of the inner family's f."""

    family: Family

    is_exponential = False
    statistic = log_normalizer = natural = expectation = fisher = Family._has_no_closed_form
    params_from_natural = params_from_expectation = Family._has_no_closed_form

    def __init__(self, family: Family | str) -> None:
        object.__setattr__(self, "family", inner := as_family(family))
        owner, support = type(self).__name__, inner.support
        if inner.event_ndim:
            raise ValueError(
                f"{owner} needs a family of one number, not {inner.name}. For a column that is "
                f"correlated with others, give Hurdle('normal') or Hurdle('log_normal') in "
                f"column_families"
            )
        if isinstance(inner, WithZeros | Categorical) or (support.whole and support.high < 2):
            raise ValueError(f"{owner} would add nothing to {inner.name}, whose P(0) is free")
        if support.low > SMALLEST or (support.whole and support.low < 0):
            raise ValueError(f"{owner} needs a family that begins at 0, and {inner!r} does not")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.family!r})"

    @abstractmethod
    def log_shares(self, zero: Array, log_f0: Array) -> tuple[Array, Array]:
        """The logarithms of P(0), and of the multiple of f."""

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {"zero": Parameter(PROBABILITY), **self.family.parameters}

    @cached_property
    def support(self) -> Domain:
        own = self.family.support
        return replace(own, text=f"0, or {own.text}", low=0) if own.low > 0 else own

    def inner(self, p: Distribution) -> Distribution:
        """The members of the inner family."""
        return Distribution(self.family, p.values[1:])

    def arguments(self, p: Distribution) -> Params:
        """log P(0), the logarithm of the multiple, and then the inner family's arguments."""
        inner = self.inner(p)
        log_f0 = inner.logpdf(0.0) if self.support.whole else np.full(p.shape, -np.inf)
        with np.errstate(divide="ignore"):
            return *self.log_shares(p.values[0], np.asarray(log_f0)), *inner.arguments

    def log_density(self, x: Array, log_zero: Array, log_rest: Array, *inner: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(x == 0, log_zero, log_rest + self.family.log_density(x, *inner))

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        log_zero, log_rest, *inner = params
        if self.support.whole:
            above = log_rest + self.family.log_tail(x, True, *inner)
            if is_upper:
                return above
            below, at_zero = (self.family.log_tail(end, False, *inner) for end in (x, 0 * x))
            between = below + np.log(-np.expm1(np.fmin(at_zero - below, 0)))
            is_small = above > np.log(0.5)
            return np.where(
                is_small, np.logaddexp(log_zero, log_rest + between), np.log1p(-np.exp(above))
            )
        own = log_rest + self.family.log_tail(x, is_upper, *inner)
        return np.where((x < 0) == is_upper, np.logaddexp(own, log_zero), own)

    def log_density_on_line(self, u: Array, *params: Any) -> Array:
        raise ValueError(f"{self!r} has a point mass at 0, so this cannot be integrated for it")

    def sample(self, rng: np.random.Generator, size: Size, *params: Array) -> Array:
        log_zero, _, *inner = params
        with np.errstate(all="ignore"):
            levels = np.log(rng.random(size))
            if self.support.whole:
                most = self.support.high
                return least_whole(
                    lambda x: (x >= most) | (self.log_tail(x, True, *params) <= levels), size
                ).astype(np.int64)
        return np.where(levels < log_zero, 0.0, self.family.sample(rng, size, *inner))

    def mean(self, _: Array, log_rest: Array, *inner: Array) -> Array:
        return np.exp(log_rest) * self.family.mean(*inner)

    def variance(self, _: Array, log_rest: Array, *inner: Array) -> Array:
        mean = self.family.mean(*inner)
        return np.exp(log_rest) * (self.family.variance(*inner) - np.expm1(log_rest) * mean**2)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        if self.support.whole:
            return integration.for_each(integration.kl, p, q)
        a, b = p.values[0], q.values[0]
        return binary_kl(a, 1 - a, b, 1 - b) + (1 - a) * self.family.kl(*map(self.inner, (p, q)))

    def entropy(self, p: Distribution) -> Array:
        if self.support.whole:
            return super().entropy(p)
        zero = p.values[0]
        return entr(zero) + entr(1 - zero) + (1 - zero) * self.inner(p).entropy()

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        if self.support.whole:
            return super().log_power_integral(p, s)
        log_zero, log_rest = p.arguments[:2]
        own = self.family.log_power_integral(self.inner(p), s)
        return np.logaddexp(s * log_zero, s * log_rest + own)


@register({"family": "poisson"}, {"family": "negative_binomial"})
class ZeroInflated(WithZeros):
    """Another family's f with extra zeros: P(0) = π + (1 − π) f(0), and p(x) = (1 − π) f(x)
    elsewhere

    π is the parameter `zero`: the share of rows that could be nothing but 0. Around a continuous
    family it is the same as `Hurdle`.

    Parameters
    ----------
    family : Family or str
        The family of f: counts, or one continuous number, that begin at or below 0. Its parameters
        keep their names.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.ZeroInflated("poisson").at(zero=0.25, rate=2).mean())
    1.5
    """

    def log_shares(self, zero: Array, log_f0: Array) -> tuple[Array, Array]:
        return np.logaddexp(np.log(zero), np.log1p(-zero) + log_f0), np.log1p(-zero)


@register({"family": "poisson"}, {"family": "log_normal"})
class Hurdle(WithZeros):
    """Another family's f, with a probability of its own for 0: P(0) = π, and p(x) = (1 − π) f(x) /
    (1 − f(0)) elsewhere

    π is the parameter `zero`. For a continuous family, f(0) counts as 0.

    Parameters
    ----------
    family : Family or str
        The family of f: counts, or one continuous number, that begin at or below 0. Its parameters
        keep their names.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Hurdle("log_normal").at(zero=0.25, mu=0, sigma=1).pdf(0).round(3))
    0.25
    """

    def log_shares(self, zero: Array, log_f0: Array) -> tuple[Array, Array]:
        return np.log(zero), np.log1p(-zero) - np.log(-np.expm1(log_f0))
