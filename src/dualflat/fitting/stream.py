"""A mixture that learns from one chunk after another.

A chunk is seen once, so it gets one step and no loop. The reviews of its sample are ordinary runs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dualflat.emissions import observations
from dualflat.emissions.student_censoring import refuse_censored
from dualflat.engine.effort import PRIOR_ROUNDS, STREAM_FIRST, STREAM_REVIEW
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.engine.stream import Stream
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.fitting.criteria import mean_log_likelihood
from dualflat.fitting.em import EMStep, estimate_of, plain
from dualflat.fitting.fit import Plan, best_run, concluded
from dualflat.fitting.progress import Progress
from dualflat.fitting.ranking import RunRanking
from dualflat.fitting.run import Run
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array

_ROWS_A_PARAMETER = 200  # a fit to m rows falls about P / 2m nats a row short
_FEW_DRAWS = 500  # that show the scale of the rows, and their usual score


class MixtureStream(Stream[Mixture]):
    def __init__(
        self,
        first: EMStep,
        step_for: Callable[[Family, Rows, int], EMStep],
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        if not first.emission.has_fixed_width:
            raise ValueError(
                f"{first.emission.family!r} has no summary of fixed size, which partial_fit needs; "
                f"fix its size parameter or shape, or give all the chunks to fit"
            )
        wanted = _ROWS_A_PARAMETER * first.k * first.emission.lift(1).width
        super().__init__(
            max(20 * first.k, min(max(20_000, wanted), (1 << 23) // first.rows.columns))
        )
        self._step_for, self._rng = step_for, rng
        self._last: Mixture | None = None  # the model, as its update left it
        self._plan = replace(plan, tol=STREAM_REVIEW.tol, max_iter=STREAM_REVIEW.steps)
        self._em = first

    def go_on_from(self, mixture: Mixture, weight: float) -> None:
        """Draws stand for the rows that it was fitted to."""
        self._is_real = False
        bare = Mixture(mixture.weights, self._em.emission.unpenalised(mixture.components))

        def draws(n: int) -> Rows:
            return Rows(
                np.reshape(bare.sample(n, self._rng), (n, -1)) * 1.0, np.full(n, weight / n)
            )

        few = self.adopt(draws(_FEW_DRAWS), weight)
        summary = self._em.emission.summary_of(bare.components).with_count(mixture.weights * weight)
        if self._em.has_prior:
            summary = self._without_prior(summary, mixture.family)
            members = self._em.emission.exact(summary)
            bare = Mixture(mixture.weights, Distribution(mixture.family, members.values))
        self.resume(mixture, summary, few, draws)

    def add(self, rows: Rows, half_life: float | None) -> None:
        refuse_censored(self._em.emission.family, rows)  # before the stream keeps any of them
        super().add(rows, half_life)

    def _without_prior(self, posterior: Summary, family: Family) -> Summary:
        """The rows' summary, which an update turns into this one. Else the prior counts twice."""
        emission, summary = self._em.emission, posterior
        for _ in range(PRIOR_ROUNDS):
            members = Distribution(family, self._em.maximise(summary).components.values)
            found = emission.summary_of(members).with_count(posterior.count)
            closer = summary.combine(lambda own, a, b: own + (a - b), posterior, found)
            if not emission.is_possible(closer):
                break
            summary = closer
        return summary

    @property
    def resolution(self) -> object:
        return self._em.emission.resolution

    def collapsed(self) -> Array:
        assert self._summary is not None
        last = self._last or self._em.maximise(self._summary)
        return estimate_of(last).collapsed() > self._em.emission.flat_directions

    @property
    def posterior(self) -> tuple[EMStep, Mixture]:
        """The model as its update left it, with the step that made it."""
        assert self._last is not None
        return self._em, self._last

    def form(self, model: Mixture, rows: Rows) -> Form:
        return scorer(model).form_for(rows)

    def estimate(self, summary: Summary) -> Mixture:
        self._last = self._em.maximise(summary, self._last)
        return plain(self._last)

    def adopt(self, sample: Rows, weight: float = 0.0) -> Rows:
        family = self._em.emission.family
        rows = replace(
            observations.as_rows(family, observations.as_given(family, sample)),
            weights=sample.weights,
        )
        size = weight or self.weight or rows.size
        if self._em.has_prior and self._is_real:  # small weights do not make rows count for less
            size = max(size, rows.size)
        rows = replace(rows, observations=size)
        self._em = self._step_for(family, rows, self._em.k)
        return rows

    def refit(self, sample: Rows, is_first: bool, is_exact: bool) -> Mixture | None:
        em, plan = self._em, self._plan
        if is_first:
            run = best_run(em, plan, self._rng, Progress()).advance(*STREAM_FIRST)
            return concluded(run, plan, is_quiet=True).mixture
        if em.k == 1 and not em.emission.is_iterative:  # merged summaries are exact
            return None
        runs = [Run(em, self.model, plan.algorithm).advance(*STREAM_REVIEW)]
        if len(sample) >= em.k:
            runs.append(best_run(em, replace(plan, start=None), self._rng, Progress()))
        best = RunRanking(runs).best(runs)
        chance = 0 if is_exact else best.mixture.n_parameters / sample.effective_size
        gain = best.log_likelihood() - mean_log_likelihood(scorer(self.model), sample)
        return plain(best.mixture) if gain > chance else None
