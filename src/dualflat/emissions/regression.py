"""Components that are generalised linear models. An update is one damped step of IRLS."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from dualflat.emissions.emission import Emission, Estimate, Seeds
from dualflat.emissions.regression_forms import (
    DEVIANCE,
    LOG_SHAPE,
    MASS,
    SHAPE_CURVATURE,
    SHAPE_SCORE,
    QuadraticSummary,
    RegressionForm,
    RegressionLift,
    tamed_response,
)
from dualflat.emissions.scoring import Scoring
from dualflat.engine import grams, sweep
from dualflat.engine.forms import Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution
from dualflat.families.conditional import PREDICTORS, TRIALS, Regression, Y
from dualflat.families.responses import logit_growth
from dualflat.families.scale import SAMPLE_ROWS
from dualflat.numeric.arrays import Array, standardised
from dualflat.numeric.linalg import has_cholesky

_FLOOR = 1e-9  # the least residual deviation, as a share of the spread of the response
_LEAST_RELATIVE = 1e-12  # the least variance / mean², under a log link
_LONGEST_STEP = 1.0  # in the logarithm of the shape


class RegressionScoring(Scoring):
    def form(self, components: Distribution, bias: Array) -> Form:
        return RegressionForm(components, bias)

    def n_parameters(self, components: Distribution) -> int:
        family: Any = components.family
        nuisances = bool(family.response.dispersion_name) + bool(family.response.shape_name)
        return components.values[0].size + nuisances * len(components)


class RegressionEmission(Emission):
    family: Regression
    scoring = RegressionScoring()
    is_iterative = True
    thoroughness = 2  # lines that overlap make many optima, with flat ground between them

    def __init__(self, family: Regression, rows: Rows) -> None:
        self.family, self.rows, self._response = family, rows, family.response
        self._probe = grams.probe(rows, PREDICTORS)

    def update(self, summary: Any, previous: Estimate | None = None) -> Estimate:
        return Estimate(self._members(summary), partial(self._collapsed, summary))

    def _members(self, summary: QuadraticSummary, is_least_squares: bool = False) -> Distribution:
        response, mean, step = self._response, summary.mean, summary.step
        if not is_least_squares and (response.link != "identity" or response.n_predictors > 1):
            step = step * self._safe_shares(summary)[..., None]
        nuisance = np.column_stack([np.zeros(len(mean)), mean[:, LOG_SHAPE]])
        if response.dispersion_name:
            deviance = np.maximum(self._deviance(summary), self._floor)
            nuisance[:, 0] = np.log(response.dispersion(deviance))
        if response.shape_name:
            change = mean[:, SHAPE_SCORE] / (np.abs(mean[:, SHAPE_CURVATURE]) + 1e-12)
            moved = nuisance[:, 1] + change / (1 + np.abs(change) / _LONGEST_STEP)
            nuisance[:, 1] = moved.clip(*np.log([response.least_shape, response.most_shape]))
        return Distribution(self.family, (summary.at + step, nuisance))

    def _safe_shares(self, summary: QuadraticSummary) -> Array:
        before, after = (
            self.family.predictors(coef, self._probe)
            for coef in (summary.at, summary.at + summary.step)
        )
        own = self._response.growth(before[0], after[0] - before[0])
        return grams.safe_share(np.max([own, *logit_growth(before[1:], after[1:])], axis=2).T)

    def _deviance(self, summary: QuadraticSummary) -> Array:
        """For each row. Only least squares knows it exactly for the new coefficients."""
        is_exact = self._response.link == "identity"
        total = summary.least_deviance if is_exact else summary.mean[:, DEVIANCE]
        return total / np.maximum(summary.mean[:, MASS], 1e-300)

    @cached_property
    def _floor(self) -> float:
        """The least mean deviance. It goes by medians, which an outlier cannot move."""
        if self._response.link != "identity":
            return _LEAST_RELATIVE
        sample = self.rows.thinned(SAMPLE_ROWS).block()
        values = np.unique(self._response.linked(sample[:, Y], sample[:, TRIALS]))
        middle = np.median(values)
        scale = np.median(np.abs(values - middle)) or abs(middle) or 1.0
        return max((_FLOOR * scale) ** 2, (1e-14 * middle) ** 2, 1e-200)

    def _collapsed(self, summary: QuadraticSummary) -> Array:
        is_tight = (self._deviance(summary) <= self._floor) & (summary.mean[:, MASS] > 1e-6)
        return is_tight * int(bool(self._response.dispersion_name))

    def lift(self, k: int) -> Lift:
        return RegressionLift.of(self.family, k, None, self._members)

    @cached_property
    def pooled(self) -> Summary:
        return sweep.summarise(self.rows, self.lift(1))

    @property
    def least_rows(self) -> int:
        return self.family.width + 1 + bool(self._response.dispersion_name)

    @cached_property
    def flat_directions(self) -> int:
        return int(self.update(self.pooled).collapsed()[0])

    def update_cost(self, k: int) -> float:
        return float(k * self.family.width**3)

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        """Lines may lie apart, or cross, or each have their own range of the predictors. Where they
        do none of those plainly, groups that are drawn at random find them."""
        block = rows.block()
        x, y = block[:, PREDICTORS:], tamed_response(self._response, block)[:, None]
        design = np.column_stack([np.ones(len(x)), x])
        residuals = standardised(y - design @ np.linalg.lstsq(design, y)[0]).clip(-4, 4)
        x = x.clip(-4, 4) / np.sqrt(max(self.family.width, 1))
        views = residuals, np.hstack([residuals, residuals * x]), np.hstack([x, standardised(y)])
        return [*views, np.random.default_rng(0).normal(size=(len(block), 4))]

    def log_likelihoods(self, summary: Any) -> Array:
        if not self._response.dispersion_name:
            return -0.5 * summary.count * summary.least_deviance
        mass = summary.mean[:, MASS]
        deviance = np.maximum(summary.least_deviance / np.maximum(mass, 1e-300), self._floor)
        return -0.5 * summary.count * mass * np.log(deviance)

    def tangent(self, summary: Any, at: Any) -> tuple[Array, Array]:
        coef, k = summary.at + summary.step - at.at, len(summary)
        dual, spread = np.vecdot(at.spread, coef[..., None, :]), np.zeros(k)
        if self._response.dispersion_name:
            dual[:, 0] /= np.maximum(self._deviance(at), self._floor)[:, None]
            spread = np.log(np.maximum(self._deviance(summary), self._floor)) / np.sqrt(2)
        shape = summary.mean[:, LOG_SHAPE] * np.sqrt(np.abs(at.mean[:, SHAPE_CURVATURE]))
        first, second = (np.column_stack([x.reshape(k, -1), spread, shape]) for x in (coef, dual))
        return first, second

    def is_possible(self, summary: Any) -> bool:
        if not has_cholesky(grams.ridged(summary.spread)).all():
            return False
        return not self._response.dispersion_name or bool((self._deviance(summary) > 0).all())
