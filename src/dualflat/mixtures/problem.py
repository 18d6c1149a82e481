"""The two steps that every fitting algorithm alternates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.gaps import pattern_order
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families.learner import Learner
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

_STEP_OVERHEAD = 8e6  # the Python around one sweep, in the engine's units of work


class Step(NamedTuple):
    objective: float  # per unit of weight, of the mixture that went into the step
    summary: Summary
    mixture: Mixture  # the one that came out
    can_stop: bool = True  # whether a small gain at this step means that the run has settled


@dataclass(frozen=True, eq=False)
class Problem:
    """k components for some rows: those of the learner, or a weighted sample of them."""

    learner: Learner
    rows: Rows
    k: int

    def resized(self, learner: Learner, k: int) -> "Problem":
        """For another k or covariance form, with the work that neither affects done once."""
        other = Problem(learner, self.rows, k)
        vars(other)["_exact"] = self._exact
        if learner.background is not None:
            vars(other)["_background"] = self._background
        return other

    def step(self, mixture: Mixture, hard: bool = False) -> Step:
        objective, summary = self.expect(mixture, hard)
        return Step(objective, summary, self.maximise(summary))

    def expect(self, mixture: Mixture, hard: bool = False) -> tuple[float, Summary]:
        """The mean log-likelihood (complete, if `hard`), and the rows' summary."""
        form = self.form(mixture)
        rival = None
        if self.learner.background is not None:
            rival = self._background[form.includes_carrier] + np.log1p(-mixture.weights.sum())
        total, summary = sweep.sweep(self._exact, form, hard, self.learner.resolution, rival)
        if not form.includes_carrier:
            total += self.carrier_total
        return total / self.rows.total_weight, summary

    def form(self, mixture: Mixture) -> Form:
        return self.learner.training_form(mixture.components, mixture.log_weights)

    def maximise(self, summary: Summary) -> Mixture:
        """The likeliest mixture. An empty component gets weight 0, and the fit of all the rows.

        With a background, the weights leave out its share, and so sum to less than 1.
        """
        total = summary.count.sum()
        weights = summary.count / total if total else np.full(len(summary), 1 / len(summary))
        if self.learner.background is not None:
            stray = min(1 - total / self.rows.total_weight, self.learner.most_stray)
            weights *= 1 - max(stray, min(0.5 / self.learner.rows.size, 0.01))
        return Mixture.unchecked(weights, self.learner.estimate(self.filled(summary)))

    def filled(self, summary: Summary) -> Summary:
        if summary.count.all():
            return summary
        filler = self.learner.pooled[np.zeros(len(summary), dtype=int)]
        return summary.merge(filler.with_count(1.0 * (summary.count == 0))).with_count(
            summary.count
        )

    def summarise(self, shares: Array) -> Summary:
        """The summary under (k, rows) responsibilities."""
        return self.learner.summarise(self.rows, len(shares), lambda span: shares[:, span])

    def summarise_labels(self, labels: Array) -> Summary:
        return self.learner.summarise(self.rows, self.k, sweep.by_label(labels, self.k))

    @cached_property
    def carrier_total(self) -> float:
        def total(span: slice, carriers: Array) -> float:
            return float(carriers @ self._exact.block_weights(span))

        family = self.learner.family
        return (
            sum(self.learner.map_carriers(family, self._exact, total))
            if family.has_carrier
            else 0.0
        )

    @cached_property
    def _exact(self) -> Rows:
        rows = self.rows.exact
        return rows.take(pattern_order(rows.table)) if self.rows.has_gaps else rows

    @cached_property
    def _background(self) -> tuple[Array, Array]:
        """The rows' scores under it, less their carriers and then whole."""
        learner, block = self.learner, self._exact.block()
        assert learner.background is not None
        whole, has_carrier = learner.background(block), learner.family.has_carrier
        return whole - learner.carriers(learner.family, block) if has_carrier else whole, whole

    @property
    def is_thin(self) -> bool:
        """Whether rows are too few for every component to have a fit of its own."""
        return self.learner.rows.size < self.k * self.learner.least_rows

    # Budgets are set in work, not time, so that fits repeat exactly.

    @cached_property
    def sweep_cost(self) -> float:
        return sweep.cost(self.rows, self.learner.lift(self.k))

    @cached_property
    def step_cost(self) -> float:
        return self.sweep_cost + self.learner.update_cost(self.k) + _STEP_OVERHEAD
