"""The two steps that every fitting algorithm alternates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Form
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

    def step(self, mixture: Mixture, hard: bool = False) -> Step:
        objective, summary = self.expect(mixture, hard)
        return Step(objective, summary, self.maximise(summary))

    def expect(self, mixture: Mixture, hard: bool = False) -> tuple[float, Summary]:
        """The mean log-likelihood (complete, if `hard`), and the rows' summary."""
        form = self.form(mixture)
        total, summary = sweep.sweep(self.rows, form, hard, self.learner.resolution)
        if not form.includes_carrier:
            total += self.carrier_total
        return total / self.rows.total_weight, summary

    def form(self, mixture: Mixture) -> Form:
        return self.learner.training_form(mixture.components, mixture.log_weights)

    def maximise(self, summary: Summary) -> Mixture:
        """The likeliest mixture. An empty component gets weight 0, and the fit of all the rows."""
        weights = summary.count / summary.count.sum()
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
            return float(carriers @ self.rows.block_weights(span))

        family = self.learner.family
        return (
            sum(self.learner.map_carriers(family, self.rows, total)) if family.has_carrier else 0.0
        )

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
