"""Variational mixing weights, under which a component that is not needed empties itself."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from dualflat.assignments.weights import Assignment
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array


@dataclass(frozen=True, eq=False)
class DirichletWeights(Assignment):
    """A symmetric Dirichlet prior (Bishop 2006, §10.2). Its posterior is a Dirichlet too."""

    concentration: float

    has_prior = True

    def update(self, summary: Summary, rows: Rows) -> Array:
        return self.mean(self.concentrations(summary.count))

    def posterior(self, summary: Summary) -> tuple[Array, float]:
        after, before = (self.concentrations(count) for count in (summary.count, 0 * summary.count))
        logs = self.expected_logs(after)
        return logs, float(summary.count @ logs) - log_beta(after) + log_beta(before)

    def concentrations(self, count: Array) -> Array:
        """The posterior's, along the first axis."""
        return self.concentration + count

    def expected_logs(self, concentrations: Array) -> Array:
        return digamma(concentrations) - digamma(concentrations.sum(axis=0))

    def mean(self, concentrations: Array) -> Array:
        return concentrations / concentrations.sum(axis=0)


class StickBreaking(DirichletWeights):
    """A Dirichlet process, cut off at k components (Blei and Jordan 2006). Each takes a share of
    what those before it have left, and that share has a beta posterior."""

    def concentrations(self, count: Array) -> Array:
        later = np.append(count[:0:-1].cumsum()[::-1], 0)
        return np.array([1 + count, self.concentration + later])

    def expected_logs(self, concentrations: Array) -> Array:
        taken, left = super().expected_logs(concentrations)
        return taken + np.append(0, left[:-1].cumsum())

    def mean(self, concentrations: Array) -> Array:
        taken, left = super().mean(concentrations)
        weights = taken * np.append(1, left[:-1].cumprod())
        return weights / weights.sum()


def log_beta(concentrations: Array) -> float:
    """The total log-normaliser of Dirichlets that lie along the first axis."""
    return float(gammaln(concentrations).sum() - gammaln(concentrations.sum(axis=0)).sum())


WEIGHT_PRIORS = {"dirichlet_process": StickBreaking, "dirichlet_distribution": DirichletWeights}
