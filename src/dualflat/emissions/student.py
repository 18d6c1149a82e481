"""Student's t, as a Gaussian whose rows are weighted by distance (Peel and McLachlan 2000)."""

from functools import cached_property
from typing import Any

import numpy as np

from dualflat.emissions.emission import Estimate, Seeds, Wrapper
from dualflat.emissions.scoring import Scoring
from dualflat.emissions.student_censoring import StudentCensoring, refuse_censored
from dualflat.emissions.student_forms import (
    CURVATURE,
    FIRST_DF,
    LOG_DF,
    MEAN_U,
    STEP,
    MarginalStudentForm,
    StudentForm,
    StudentLift,
    drawn_in,
    with_df,
)
from dualflat.engine.censored import Censoring
from dualflat.engine.forms import Form
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, StudentT
from dualflat.families.student import cores_of
from dualflat.numeric.arrays import Array

# Below the first, a component could shrink onto one row. At the second it is a Gaussian.
_LEAST_DF, _MOST_DF = 0.5, 1e4
_LONGEST_STEP = 0.5  # in log df, over which the likelihood is close to its parabola


class StudentScoring(Scoring):
    def __init__(self, core: Scoring) -> None:
        self._core = core

    def form(self, components: Distribution, bias: Array) -> Form:
        core = self._core.form(cores_of(components), np.zeros(len(bias)))
        return StudentForm(core, np.array(components.arguments[1]), bias)

    def marginal_form(self, components: Distribution, bias: Array) -> Form:
        core = self._core.marginal_form(cores_of(components), np.zeros(len(bias)))
        return MarginalStudentForm(core, np.array(components.arguments[1]), bias)

    def censoring(self, components: Distribution, marginal: Any) -> Censoring:
        return StudentCensoring(
            components, self.marginal_form(components, np.zeros(len(components)))
        )

    def n_parameters(self, components: Distribution) -> int:
        is_estimated = "df" in components.family.parameters
        return self._core.n_parameters(cores_of(components)) + len(components) * is_estimated


class StudentEmission(Wrapper):
    """The inner emission is that of the cores, and so decides the form of the scale."""

    family: Any
    inner: Any

    def __init__(self, family: StudentT, core: Any) -> None:
        super().__init__(core)
        self.family, self.scoring, self.is_iterative = family, StudentScoring(core.scoring), True

    def prepare(self, components: Distribution, bias: Array) -> Form:
        return self.scoring.form(components, bias)

    def update(self, summary: Any, previous: Estimate | None = None) -> Estimate:
        before = previous and previous._replace(members=cores_of(previous.members))
        cores = None if self.has_prior else self.inner.update(self._expanded(summary), before)
        if cores is None or cores.is_floored:  # only EM's own step is then sure to gain
            cores = self.inner.update(_scaled(summary, summary.tails[:, MEAN_U]), before)
        df = self.family.df or np.exp(_log_df(summary))
        scored = cores.scored and self.family.around(cores.scored, df)
        return cores._replace(members=self.family.around(cores.members, df), scored=scored)

    def exact(self, summary: Any) -> Distribution:
        """With the degrees of freedom as they were."""
        cores = self.inner.exact(self._expanded(summary))
        return self.family.around(cores, np.exp(summary.tails[:, LOG_DF]))

    def n_parameters(self, components: Distribution) -> int:
        return self.scoring.n_parameters(components)

    def check(self, k: int) -> None:
        refuse_censored(self.family, self.rows)
        self.inner.check(k)

    def lift(self, k: int) -> Lift:
        return StudentLift.of(self.inner.lift(k), None)

    @cached_property
    def pooled(self) -> Summary:
        return with_df(self.inner.pooled, np.full(1, FIRST_DF))

    def summary_of(self, members: Distribution) -> Summary:
        return with_df(self.inner.summary_of(cores_of(members)), members.arguments[1])

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        """k-means++ would seed the outliers, so those are first drawn in along their own lines."""
        factors, offsets = drawn_in(rows.block())
        tamed = Rows(offsets * factors[:, None], rows.weights)
        core = getattr(self.inner, "inner", self.inner)  # less any prior
        own = type(core)(core.family, tamed).seeding_metrics(tamed)
        return [*own, self.inner.seeding_metrics(rows)[0]]  # which finds a rare, distant group

    def tangent(self, summary: Any, at: Any) -> tuple[Array, Array]:
        tail = _log_df(summary) * np.sqrt(at.tails[:, CURVATURE]) * (self.family.df is None)
        chart = np.column_stack([self.inner.tangent(summary, at)[0], tail])
        return chart, chart

    def is_possible(self, summary: Any) -> bool:
        return bool((summary.tails[:, MEAN_U] > 0).all()) and self.inner.is_possible(
            self._expanded(summary)
        )

    def move_gains(self, *_: Any) -> Array:
        raise ValueError("algorithm='hartigan' needs an exponential family; use 'em' or 'kmle'")

    def _expanded(self, summary: Any) -> Summary:
        """EM's scale is the spread times the mean of u. Letting u have any mean as well (Kent,
        Tyler and Vardi 1994) takes that factor away, and many steps with it."""
        if self.family.gaussian.form.has_own_volumes:
            return Summary(summary.count, summary.mean, summary.spread)
        u, df = summary.tails[:, MEAN_U], np.exp(summary.tails[:, LOG_DF])
        return _scaled(summary, u / np.average(u, weights=summary.count * df + 1e-300))


def _scaled(summary: Any, factors: Array) -> Summary:
    return Summary(summary.count, summary.mean, (summary.spread.T * factors).T)


def _log_df(summary: Any) -> Array:
    """EM's own update of ν is very slow, so this is a Newton step on the likelihood."""
    step = summary.tails[:, STEP].clip(-_LONGEST_STEP, _LONGEST_STEP)
    return (summary.tails[:, LOG_DF] + step).clip(np.log(_LEAST_DF), np.log(_MOST_DF))
