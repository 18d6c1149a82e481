"""A mixture that learns from one chunk after another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.engine.stream import Stream
from dualflat.engine.summary import Summary
from dualflat.families import Family, gaps
from dualflat.families.learner import Learner
from dualflat.mixtures.criteria import mean_log_likelihood
from dualflat.mixtures.fit import Plan, best_run, concluded
from dualflat.mixtures.judge import Judge
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Run
from dualflat.numeric.arrays import Array

_ROWS_A_PARAMETER = 200  # a fit to m rows falls about P / 2m nats a row short
_FEW_DRAWS = 500  # that show the scale of the rows, and their usual score
_TOL, _STEPS = 1e-5, 100


class MixtureStream(Stream[Mixture]):
    def __init__(
        self,
        first: Learner,
        learner: Callable[[Family, Rows], Learner],
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        if not first.family.is_exponential:
            raise ValueError(
                f"{first.family!r} has no summary of fixed size, which partial_fit needs; fix its "
                f"size parameter, or give all the chunks to fit"
            )
        wanted = _ROWS_A_PARAMETER * plan.k * first.lift(1).width
        super().__init__(
            max(20 * plan.k, min(max(20_000, wanted), (1 << 23) // first.rows.columns))
        )
        self._learner, self._rng = learner, rng
        self._plan = replace(plan, tol=_TOL, max_iter=_STEPS)
        self._problem = Problem(first, first.rows, plan.k)

    def go_on_from(self, mixture: Mixture, weight: float) -> None:
        """Draws stand for the rows that it was fitted to."""
        bare = Mixture(mixture.weights, self._problem.learner.unpenalised(mixture.components))

        def draws(n: int) -> Rows:
            return Rows(
                np.reshape(bare.sample(n, self._rng), (n, -1)) * 1.0, np.full(n, weight / n)
            )

        few = self.adopt(draws(_FEW_DRAWS))
        summary = self._problem.learner.summary_of(bare.components)
        self.resume(mixture, summary.with_count(mixture.weights * weight), few, draws)

    @property
    def resolution(self) -> object:
        return self._problem.learner.resolution

    def collapsed(self) -> Array:
        learner = self._problem.learner
        assert self._summary is not None
        return (
            learner.collapsed_directions(self._problem.filled(self._summary))
            > learner.flat_directions
        )

    def form(self, model: Mixture, rows: Rows) -> Form:
        return model.form_for(rows)

    def estimate(self, summary: Summary) -> Mixture:
        return self._problem.maximise(summary)

    def adopt(self, sample: Rows) -> Rows:
        family = self._problem.learner.family
        rows = replace(gaps.as_rows(family, sample.table), weights=sample.weights)
        rows = replace(rows, observations=self.weight or rows.size)
        self._problem = Problem(self._learner(family, rows), rows, self._plan.k)
        return rows

    def refit(self, sample: Rows, is_first: bool, is_exact: bool) -> Mixture | None:
        problem, plan = self._problem, self._plan
        if is_first:
            run = best_run(problem.learner, plan, self._rng, Progress()).advance(10 * _STEPS, _TOL)
            return concluded(run, plan, is_quiet=True).mixture
        if plan.k == 1 and not sample.has_gaps:  # merged summaries are exact
            return None
        runs = [Run(problem, self.model, plan.algorithm).advance(_STEPS, _TOL)]
        if len(sample) >= plan.k:
            runs.append(best_run(problem.learner, replace(plan, start=None), self._rng, Progress()))
        best = Judge(runs).best(runs)
        chance = 0 if is_exact else best.mixture.n_parameters / sample.effective_size
        return (
            best.mixture
            if best.objective - mean_log_likelihood(self.model, sample) > chance
            else None
        )
