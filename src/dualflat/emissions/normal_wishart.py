"""Variational posteriors for Gaussians, under a normal-Wishart prior (Bishop 2006, §10.2)."""

from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.emissions.conjugate import WEAK, Prior
from dualflat.emissions.emission import DegenerateComponent, Estimate, Wrapper
from dualflat.emissions.gaussian import GaussianEmission
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import HALF_LOG_TWO_PI, multidigamma_gap, multigamma_excess


class NormalWishart(NamedTuple):
    """A prior, or with a first axis for the components a posterior."""

    mean: Array
    mean_weight: Any  # β
    dof: Any  # ν
    spread: Array  # the inverse of the expected precision
    side: int  # of each Wishart matrix: the number of columns, or 1 if they are independent

    @classmethod
    def of(cls, prior: Prior, gaussian: GaussianEmission) -> Self:
        """By default it is weak, and as wide as one cluster and not as all the rows."""
        s, d = gaussian.structure, gaussian.rows.columns
        side = d if s.ndim == 2 else 1
        if prior.member is None:
            spread = s.identity(d) * s.projected(s.square(np.nan_to_num(gaussian.scale, posinf=0)))
            mean, weight = gaussian.pooled.mean[0], prior.weight or WEAK
            # The prior's scatter is that of one row, whatever the degrees of freedom must be.
            return cls(mean, weight, side + weight, spread * max(1, weight) / (side + weight), side)
        (mean,), (spread,) = gaussian.scoring.moments(prior.member[None])
        return cls(mean, prior.weight or 1.0, side - 1 + (prior.weight or 1.0), spread, side)

    def offsets(self) -> Array:
        """The expected log-density, less that at the expected mean and precision."""
        d = self.mean.shape[-1]
        return (
            -0.5
            * d
            * (multidigamma_gap(self.dof / 2, self.side) / self.side + 1 / self.mean_weight)
        )

    def log_normalizer(self, log_peak: Array) -> Array:
        """Given the log-density at the mean under `spread`."""
        d = self.mean.shape[-1]
        wishart = multigamma_excess(self.dof / 2, self.side) * (d / self.side)
        return (
            wishart
            + self.dof * (log_peak + d * (HALF_LOG_TWO_PI - 0.5))
            - d / 2 * np.log(self.mean_weight)
        )


class BayesianGaussian(Wrapper):
    inner: GaussianEmission

    def __init__(self, inner: GaussianEmission, prior: NormalWishart) -> None:
        super().__init__(inner)
        if inner.is_iterative:
            raise ValueError(
                f"{inner.family!r} has no conjugate prior; use full, tied, diag or spherical "
                f"covariances"
            )
        self.has_prior, self.least_rows, self.prior = True, 0, prior
        s, floor = inner.structure, inner.floor
        # Only the constant or repeated columns of a table would make the prior singular.
        spread = (
            prior.spread if inner.ridge else s.floored(prior.spread[None], floor / prior.dof)[0]
        )
        self._scatter, self._before = prior.dof * spread, 0.0
        if s.is_positive(spread).all():
            self._before = float(prior.log_normalizer(s.log_peak(s.whitener(spread))))

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        assert summary.spread is not None
        prior, inner, count = self.prior, self.inner, summary.count
        weight, offsets = prior.mean_weight + count, summary.mean - prior.mean
        between = (summary.squares(offsets).T * (prior.mean_weight / weight)).T
        scatter = (inner.structure.projected(inner.ridged(summary.spread) + between).T * count).T
        rows = count
        if inner.form.is_shared:  # as in scikit-learn, each component has a k-th of the evidence
            scatter, rows = scatter.mean(axis=0, keepdims=True), count.mean(keepdims=True)
        spread = ((self._scatter + scatter).T / (prior.dof + rows)).T
        if not inner.structure.is_positive(spread).all():
            raise DegenerateComponent(
                "a component's covariance is singular: columns are collinear. Use reg_covar='auto'"
            )
        mean = prior.mean + offsets * (count / weight)[:, None]
        estimate = self.estimate(NormalWishart(mean, weight, prior.dof + rows, spread, prior.side))
        evidence = self.log_normalizer(estimate.state) - len(count) * self._before
        evidence -= count.sum() * self.rows.columns * HALF_LOG_TWO_PI
        return estimate._replace(penalty=self.expected_total(summary, estimate) - evidence)

    def estimate(self, posterior: NormalWishart) -> Estimate:
        members = self.inner.members(posterior.mean, posterior.spread)
        return Estimate.given(members)._replace(offsets=posterior.offsets(), state=posterior)

    def expected_total(self, summary: Summary, estimate: Estimate) -> float:
        """Of the log-densities of the summary's rows."""
        return float(
            (self.inner.scores(summary, estimate.members) + summary.count * estimate.offsets).sum()
        )

    def log_normalizer(self, posterior: NormalWishart) -> float:
        s = self.inner.structure
        return float(posterior.log_normalizer(s.log_peak(s.whitener(posterior.spread))).sum())
