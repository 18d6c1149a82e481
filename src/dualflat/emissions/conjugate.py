"""Variational posteriors for the members of an exponential family, under its conjugate prior.

The prior is n₀ observations whose mean statistic is η₀. With the sums τ and the count n of those
and of a component's rows, the posterior is ∝ exp(⟨τ, θ⟩ − n F(θ)). Its log-normaliser Z(τ, n)
settles all the rest: E θ and −E F are its slopes, so the E-step is still affine.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, logsumexp

from dualflat.emissions.emission import Emission, Estimate, Wrapper
from dualflat.engine.summary import Summary
from dualflat.families import Binomial, Categorical, Distribution, Multinomial, Poisson
from dualflat.families.counts import Bernoulli
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import digamma_gap, gamma_excess

WEAK = 0.01  # observations, of the default prior
_JEFFREYS = 0.5  # is added to every count, or a word that a component lacks could never join it


class Prior(NamedTuple):
    member: Distribution | None = None  # by default the fit of all the rows
    weight: float | None = None  # in observations; by default 1 for a member that is given


class _Posterior(NamedTuple):
    mean: Distribution  # the members with the mean of their usual parameter
    scored: Distribution  # those at E θ
    offsets: Array  # F(E θ) − E F(θ)
    log_normalizer: Array


class Conjugate(Wrapper):
    """Z is exact for families whose statistic is exponentially distributed. For any other that has
    no subclass, it is Laplace's approximation."""

    def __init__(self, inner: Emission, prior: Prior) -> None:
        super().__init__(inner)
        if not self.family.is_exponential:
            raise ValueError(f"{self.family!r} has no conjugate prior")
        self.has_prior, self.least_rows = True, 0
        if prior.member is None:
            one, weight = inner.pooled, prior.weight or self._weak_weight()
        else:
            one, weight = inner.summary_of(prior.member[None]), prior.weight or 1.0
        self._prior = one.with_count(np.full(1, weight))
        self._before = self._posterior(self._prior).log_normalizer

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        mean, scored, offsets, log_normalizer = self._posterior(summary.merge(self._prior))
        theta, constants = self.scoring.affine(scored)
        fits = summary.count * (np.vecdot(theta, summary.mean) + constants + offsets)
        penalty = float((fits - log_normalizer + self._before).sum())
        return Estimate.given(mean)._replace(scored=scored, offsets=offsets, penalty=penalty)

    def is_possible(self, summary: Summary) -> bool:
        return self.inner.is_possible(summary.merge(self._prior))

    def _weak_weight(self) -> float:
        return WEAK

    def _posterior(self, both: Summary) -> _Posterior:
        members, n = self.inner.update(both).members, both.count
        size = self.scoring.n_parameters(members[:1])
        log_normalizer = self.inner.log_likelihoods(both) + size * gamma_excess(n)
        return _Posterior(members, members, -size * digamma_gap(n), log_normalizer)

    def _members(self, values: Array) -> Distribution:
        """From their one parameter, with an axis for the columns."""
        return Distribution(self.family, (values if self.family.event_ndim else values[:, 0],))


class _OfRates(Conjugate):
    """A Poisson's rate has a gamma posterior."""

    def _weak_weight(self) -> float:
        """So that it adds one count at most."""
        return WEAK / max(1.0, WEAK * self.inner.pooled.mean.max())

    def is_possible(self, summary: Summary) -> bool:
        return bool((summary.mean * summary.count[:, None] > -_JEFFREYS / 2).all())

    def _posterior(self, both: Summary) -> _Posterior:
        n = both.count[:, None]
        shapes = both.mean * n + _JEFFREYS
        mean, scored = shapes / n, np.exp(digamma(shapes)) / n
        log_normalizer = (gammaln(shapes) - shapes * np.log(n)).sum(axis=1)
        return _Posterior(
            self._members(mean), self._members(scored), (scored - mean).sum(axis=1), log_normalizer
        )


class _OfChances(Conjugate):
    """The chances of the outcomes of a trial have a Dirichlet posterior."""

    def is_possible(self, summary: Summary) -> bool:
        return bool((self._counts(summary) > -_JEFFREYS / 2).all())

    def _counts(self, summary: Summary) -> Array:
        """For each component, column and outcome."""
        factor = self.family.factor
        means = summary.mean.reshape(
            len(summary), 1 if factor.event_ndim else self.rows.columns, -1
        )
        if not factor.event_ndim:  # the statistic leaves out the first outcome
            first = getattr(factor, "trials", 1) - means.sum(axis=2, keepdims=True)
            means = np.concatenate([first, means], axis=2)
        return means * summary.count[:, None, None]

    def _posterior(self, both: Summary) -> _Posterior:
        factor: Any = self.family.factor
        trials, k, is_vector = getattr(factor, "trials", 1), len(both), factor.event_ndim
        counts = self._counts(both) + _JEFFREYS
        totals = counts.sum(axis=2, keepdims=True)
        logs = digamma(counts) - digamma(totals)
        log_normalizer = gammaln(counts).sum(axis=(1, 2)) - gammaln(totals).sum(axis=(1, 2))
        if is_vector:  # rows differ in their totals, so the offset stays in the chances
            mean, scored = (
                Distribution(self.family, (p[:, 0],)) for p in (counts / totals, np.exp(logs))
            )
            return _Posterior(mean, scored, np.zeros(k), log_normalizer)
        lost = logsumexp(logs, axis=2, keepdims=True)
        shown = slice(None) if isinstance(factor, Categorical) else 1
        mean, scored = (
            self._members(p[..., shown]) for p in (counts / totals, np.exp(logs - lost))
        )
        return _Posterior(mean, scored, trials * lost.sum(axis=(1, 2)), log_normalizer)


def conjugate(inner: Emission, prior: Prior) -> Emission:
    factor = inner.family.factor
    if isinstance(factor, Bernoulli | Binomial | Categorical | Multinomial):
        return _OfChances(inner, prior)
    return (_OfRates if isinstance(factor, Poisson) else Conjugate)(inner, prior)
