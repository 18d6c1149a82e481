"""Regressions in a sweep. Each component sums a quadratic model of its log-likelihood about its own
coefficients, so that nothing cancels however closely it fits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dualflat.engine import grams
from dualflat.engine.extremes import without_extremes
from dualflat.engine.forms import NEVER_THIS_COMPONENT, Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution
from dualflat.families.conditional import OFFSET, PREDICTORS, TRIALS, Regression, Y
from dualflat.families.responses import At, Response, Slopes
from dualflat.numeric.arrays import Array

# The columns of `QuadraticSummary.mean`. MASS is the share of the rows that the dispersion is of,
# and the last two are derivatives in the logarithm of the shape.
MASS, DEVIANCE, LOG_SHAPE, SHAPE_SCORE, SHAPE_CURVATURE = range(5)
_STEP = 1e-3  # of the central differences that give those


@dataclass(frozen=True, eq=False)
class QuadraticSummary(Summary):
    """For coefficients `at` + δ, the mean deviance is near DEVIANCE − 2 g·δ + δ·G δ. The `gradient`
    g and `spread` G have an axis for the components, and then one for the linear predictors."""

    spread: Array = field(default=None)  # type: ignore[arg-type]
    at: Array = field(kw_only=True)
    gradient: Array = field(kw_only=True)

    @cached_property
    def step(self) -> Array:
        return grams.newton_step(self.gradient, self.spread)

    @property
    def least_deviance(self) -> Array:
        """At the end of Newton's step, for the first linear predictor."""
        return self.mean[:, DEVIANCE] - np.vecdot(self.gradient[:, 0], self.step[:, 0])

    def with_count(self, count: Array) -> Self:
        return replace(self, count=count)

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)

        def blend(a: Array, b: Array) -> Array:
            return ((1 - share) * a.T + share * b.T).T

        at, shape = blend(self.at, other.at), blend(self.mean, other.mean)[:, LOG_SHAPE]
        return self._about(at, shape).combine(blend, other._about(at, shape)).with_count(count)

    def _about(self, at: Array, log_shape: Array) -> Self:
        change = at - self.at
        bend = np.vecdot(self.spread, change[..., None, :])
        mean = np.array(np.broadcast_to(self.mean, (len(at), self.mean.shape[1])))
        mean[:, DEVIANCE] += np.vecdot(bend - 2 * self.gradient, change)[:, 0]
        mean[:, SHAPE_SCORE] -= np.abs(mean[:, SHAPE_CURVATURE]) * (log_shape - mean[:, LOG_SHAPE])
        mean[:, LOG_SHAPE] = log_shape
        return replace(self, mean=mean, at=at, gradient=self.gradient - bend)

    def arrays(self) -> list[Array]:
        return [self.count, self.mean, self.spread, self.at, self.gradient]

    def combine(self, function: Any, *others: Self) -> Self:
        groups = zip(self.arrays(), *(other.arrays() for other in others), strict=True)
        count, mean, spread, at, gradient = (function(*group) for group in groups)
        return type(self)(count, mean, spread, at=at, gradient=gradient)


def evaluated_at(members: Distribution, block: Array) -> At:
    family: Any = members.family
    (coef, nuisance), (y, trials) = members.values, block[:, [Y, TRIALS]].T.copy()
    eta, *zero = family.predictors(coef, block)
    return At(y, trials, eta, *np.exp(nuisance.T)[..., None], *zero)


@dataclass(eq=False)
class _Block:
    table: Array
    scratch: tuple[At, Array] | None = None  # with the log-densities, as scoring leaves them


@dataclass(frozen=True, eq=False)
class RegressionLift(Lift):
    """With no `members` it sums least squares on the link's scale. `refined` then gives members
    from that summary, for a sweep to sum again about."""

    family: Regression = field(kw_only=True)
    members: Distribution | None = field(kw_only=True)
    refined: Callable[[QuadraticSummary, bool], Distribution] | None = field(kw_only=True)

    @classmethod
    def of(cls, family: Any, k: int, members: Distribution | None, refined: Any = None) -> Self:
        anchors = np.zeros((k, family.dimension))
        return cls(anchors, anchors[0], family=family, members=members, refined=refined)

    @cached_property
    def width(self) -> int:
        return 5 + self.family.response.n_predictors * grams.width_of(self.family.width)

    @property
    def row_cost(self) -> int:
        return len(self.anchors) * (self.width + 300)

    @property
    def takes_sparse(self) -> bool:
        return False

    def features(self, rows: Rows, span: slice) -> _Block:
        return _Block(self.checked(rows.block(span)))

    def sums(self, x: _Block, table: Array) -> Array:
        response, totals = self.family.response, np.zeros((len(table), 5), like=table)

        def total(terms: Array | float) -> Array:
            return np.vecdot(table, terms) if np.ndim(terms) else terms * totals[:, 0]

        totals[:, 0] = table.sum(axis=1)
        if self.members is None:
            mass, slopes = self._least_squares(x.table)
            deviance = total(slopes[0].deviance)
        else:
            at, logs = x.scratch or scored(self.members, x.table)
            mass, slopes = response.terms(at)
            deviance = total(slopes[0].deviance) if response.dispersion_name else -2 * total(logs)
            if response.shape_name:
                up, down = (
                    total(response.log_density(at._replace(shape=at.shape * np.exp(step))) - logs)
                    for step in (_STEP, -_STEP)
                )
                totals[:, 3], totals[:, 4] = (up - down) / (2 * _STEP), -(up + down) / _STEP**2
        totals[:, 1], totals[:, 2] = total(mass), deviance
        predictors = np.ascontiguousarray(x.table[:, PREDICTORS:], like=table)
        each = [grams.sums(predictors, table * own.score, table * own.curvature) for own in slopes]
        return np.hstack([totals, *each])

    def _least_squares(self, block: Array) -> tuple[Array | float, list[Slopes]]:
        response, y = self.family.response, block[:, Y]
        target = tamed_response(response, block)
        if response.n_predictors == 1:
            return 1.0, [Slopes(target, 1.0, target * target)]
        kept = 1.0 * (y != 0)
        return kept, [Slopes(kept * target, kept, kept * target**2), Slopes(0.5 - kept, 0.25)]

    def summary(self, sums: Array) -> QuadraticSummary:
        count, response = sums[:, 0], self.family.response
        means = sums / np.where(count > 0, count, 1)[:, None]
        packed = means[:, 5:].reshape(len(sums), response.n_predictors, -1)
        gradient, matrices = grams.unpacked(packed, self.family.width)
        at, log_shape = np.zeros(gradient.shape), np.log(response.first_shape)
        if self.members is not None:
            at, log_shape = self.members.values[0], self.members.values[1][:, 1]
        mean = np.insert(means[:, 1:5], LOG_SHAPE, log_shape, axis=1)
        return QuadraticSummary(count, mean, matrices, at=at, gradient=gradient)

    def recentred(self, summary: Any, resolution: Any) -> Self | None:
        if self.refined is None:
            return None
        return replace(self, members=self.refined(summary, self.members is None))


def tamed_response(response: Response, block: Array) -> Array:
    """On the link's scale and less the offset, with wild values drawn in so that no start is
    lost."""
    return without_extremes(response.linked(block[:, Y], block[:, TRIALS]) - block[:, OFFSET])


def scored(members: Distribution, block: Array) -> tuple[At, Array]:
    family: Any = members.family
    return (at := evaluated_at(members, block)), family.response.log_density(at)


class RegressionForm(Form):
    includes_carrier = True

    def __init__(self, components: Distribution, bias: Array) -> None:
        self._members, self._bias = components, np.maximum(bias, NEVER_THIS_COMPONENT)[:, None]
        self.lift = RegressionLift.of(components.family, len(bias), components)

    def scores(self, rows: Rows, span: slice, x: _Block) -> Array:
        x.scratch = scored(self._members, x.table)
        return x.scratch[1] + self._bias
