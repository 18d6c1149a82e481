"""Gaussians as (k, d) means and their spreads, which is how the engine scores them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualflat.emissions.scoring import Scoring
from dualflat.engine.censored import Censoring, GaussianCensoring
from dualflat.engine.forms import Form, Quadratic
from dualflat.engine.missing import Marginal
from dualflat.families import Distribution, Family
from dualflat.families.covariance import Structure
from dualflat.families.forms import FORMS, CovarianceForm
from dualflat.numeric.arrays import Array


class GaussianScoring(Scoring):
    def __init__(self, transform: Callable[[Array], Array] | None = None) -> None:
        self.transform = transform  # makes a column Gaussian

    def covariance_form(self, family: Any) -> CovarianceForm:
        return family.form

    def structure(self, family: Family) -> Structure:
        return self.covariance_form(family).structure

    def moments(self, components: Distribution) -> tuple[Array, Array]:
        mean, cov = components.values[:2]
        return mean, self.structure(components.family).spread(cov, mean.shape[-1])

    def members(self, family: Family, mean: Array, spread: Array) -> Distribution:
        if len(spread) < len(mean):
            spread = np.broadcast_to(spread, (len(mean), *spread.shape[1:]))
        return Distribution(family, (mean, self.structure(family).from_spread(spread)))

    def form(self, components: Distribution, bias: Array) -> Form:
        s, (mean, spread) = self.structure(components.family), self.moments(components)
        whitener = s.whitener(spread)
        bias = s.log_peak(whitener) + bias
        return Quadratic(mean, whitener, s.variances(spread), bias, self.transform)

    def marginal_form(self, components: Distribution, bias: Array) -> Form:
        s, (mean, spread) = self.structure(components.family), self.moments(components)
        whitener = s.whitener(spread)
        whitener = np.broadcast_to(whitener, (len(mean), *whitener.shape[1:]))
        return Marginal(mean, whitener, s.log_peak(whitener) + bias, self.transform)

    def censoring(self, components: Distribution, marginal: Any) -> Censoring:
        if isinstance(marginal, Marginal):
            return GaussianCensoring(marginal.lift)
        return super().censoring(components, marginal)

    def n_parameters(self, components: Distribution) -> int:
        k, d = self.moments(components)[0].shape
        return k * d + self.covariance_form(components.family).n_parameters(k, d)


class NormalScoring(GaussianScoring):
    """One normal column, or several independent ones, is a diagonal Gaussian."""

    def covariance_form(self, family: Any) -> CovarianceForm:
        return FORMS["diag"]

    def moments(self, components: Distribution) -> tuple[Array, Array]:
        mean, sd = (value.reshape(len(value), -1) for value in components.values)
        return mean, sd * sd

    def members(self, family: Family, mean: Array, spread: Array) -> Distribution:
        columns = slice(None) if family.event_ndim else 0
        return Distribution(family, (mean[:, columns], np.sqrt(spread[:, columns])))
