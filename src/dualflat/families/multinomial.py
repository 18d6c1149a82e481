"""Counts over categories."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax, xlogy

from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families.counts import LEAST_COUNT
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.learner import Learner
from dualflat.families.registry import register
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, concat, row_sums
from dualflat.numeric.domains import COUNTS, SIMPLEX, Domain
from dualflat.numeric.linalg import outer
from dualflat.numeric.special import log_factorial, relative_entropy, stirling_excess


class MultinomialLearner(Learner):
    """Scores every count against log p. Unlike θ, that suits any total and a p₀ of 0."""

    @classmethod
    def affine(cls, components: Distribution) -> tuple[Array, Array]:
        with np.errstate(divide="ignore"):
            return np.log(components.values[0]), np.zeros(len(components))

    @classmethod
    def largest_term(cls, components: Distribution, theta: Array, offset: Array) -> float:
        total = components.mean()[0].sum()
        return float(total * np.log1p(total))

    @classmethod
    def carriers(cls, family: Family, block: Matrix) -> Array:
        return log_factorial(block.sum(axis=1)) - row_sums(log_factorial, block)

    @classmethod
    def keeps_rows(cls, family: Family) -> bool:
        return True

    def estimate(self, summary: Summary) -> Distribution:
        return self._normalised(np.maximum(summary.mean, LEAST_COUNT))

    def exact(self, summary: Summary) -> Distribution:
        return self._normalised(summary.mean)

    def is_possible(self, summary: Summary) -> bool:
        return True

    def embeddings(self, rows: Rows) -> list[Array]:
        return []  # distances between counts mostly measure their totals

    def peak_scores(self, rows: Rows, smoothing: float) -> Array:
        block = rows.block(keep_sparse=True)
        totals = block.sum(axis=1)
        return row_sums(lambda x: xlogy(x, x), block) - xlogy(totals, totals)

    def _normalised(self, counts: Array) -> Distribution:
        return Distribution(self.family, (counts / counts.sum(axis=1, keepdims=True),))


@register({}, {"trials": 7})
@dataclass(frozen=True)
class Multinomial(Family):
    """p(x) = n! ∏ p_c^(x_c) / x_c!, with θ_c = log(p_c / p₀) for c ≥ 1

    With no `trials`, n is each row's own total, so rows of any length can be fitted and scored.
    Coordinates and divergences are then per trial, and samples and moments are for
    `typical_trials`, which a fit sets to the rows' mean total.
    """

    trials: int | None = None
    typical_trials: int = field(default=1, compare=False, repr=False, kw_only=True)

    parameters = {"p": Parameter(SIMPLEX, 1)}
    event_ndim = 1
    learner_type = MultinomialLearner

    def __post_init__(self) -> None:
        if self.trials is not None:
            checks.check_number(self.trials, "trials", 1, whole=True)

    @cached_property
    def support(self) -> Domain:
        if self.trials is None:
            return COUNTS
        return replace(COUNTS, text=f"counts that sum to {self.trials}", rule=self._has_total)

    def statistic(self, x: Array) -> Array:
        return x[..., 1:]

    def carrier(self, x: Array) -> Array:
        return log_factorial(x.sum(axis=-1)) - log_factorial(x).sum(axis=-1)

    def log_normalizer(self, natural: Array) -> Array:
        return self._unit * logsumexp(_with_reference(natural), axis=-1)

    def natural(self, p: Array) -> Array:
        return np.log(p[..., 1:]) - np.log(p[..., :1])

    def expectation(self, p: Array) -> Array:
        return self._unit * p[..., 1:]

    def params_from_natural(self, natural: Array) -> Params:
        return (softmax(_with_reference(natural), axis=-1),)

    def params_from_expectation(self, expectation: Array) -> Params:
        rest = expectation / self._unit
        return (concat(np.maximum(1 - rest.sum(axis=-1, keepdims=True), 0), rest),)

    def log_density(self, x: Array, p: Array) -> Array:
        n = x.sum(axis=-1)
        terms = relative_entropy(x, n[..., None] * p) + stirling_excess(x)
        return stirling_excess(n) - terms.sum(axis=-1)

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return self._unit * relative_entropy(p.values[0], q.values[0]).sum(axis=-1)

    def sample(self, rng: np.random.Generator, size: Size, p: Array) -> Array:
        return rng.multinomial(self._total, p, size[:-1])

    def mean(self, p: Array) -> Array:
        return self._total * p

    def variance(self, p: Array) -> Array:
        return self._total * p * (1 - p)

    def covariance_matrix(self, p: Array) -> Array:
        return self._total * (p[..., None] * np.eye(p.shape[-1]) - outer(p, p))

    def for_rows(self, rows: Rows) -> Family:
        total = self.learner(rows).pooled.mean.sum()
        if total == 0:
            raise ValueError("multinomial needs at least one count above 0, but every row is empty")
        return replace(self, typical_trials=max(1, round(total)))

    @property
    def _unit(self) -> int:
        return self.trials or 1

    @property
    def _total(self) -> int:
        return self.trials or self.typical_trials

    def _has_total(self, x: Matrix) -> Array:
        return x.sum(axis=-1) == self.trials


def _with_reference(natural: Array) -> Array:
    return concat(np.zeros((*natural.shape[:-1], 1)), natural)
