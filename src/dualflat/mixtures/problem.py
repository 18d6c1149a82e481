"""The two steps that every fitting algorithm alternates."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.gaps import pattern_order
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Family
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
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    def resized(self, learner: Learner, k: int) -> "Problem":
        """For another k or covariance form, with the work that neither affects done once."""
        return Problem(learner, self.rows, k, self.memo)

    def step(self, mixture: Mixture, hard: bool = False) -> Step:
        objective, summary = self.expect(mixture, hard)
        return Step(objective, summary, self.maximise(summary))

    def expect(self, mixture: Mixture, hard: bool = False) -> tuple[float, Summary]:
        """The mean log-likelihood (complete, if `hard`), and the rows' summary."""
        if (journal := self.rows.journal) is None:
            return self._expect(mixture, hard)
        has_background = self.learner.background is not None
        key = mixture.family, hard, has_background, mixture.weights, *mixture.components.values
        if (known := journal.recall(key)) is not None:
            arrays = iter(known[1])
            return known[0], self.learner.pooled.combine(lambda _: next(arrays))
        objective, summary = self._expect(mixture, hard)
        journal.note(key, (objective, summary.arrays()))
        return objective, summary

    def _expect(self, mixture: Mixture, hard: bool) -> tuple[float, Summary]:
        form, learner, rival = self.form(mixture), self.learner, None
        if learner.background is not None:
            carried = None if form.includes_carrier else learner.family
            scores: Any = partial(_background_scores, learner.background, carried)
            if self.rows.whole is None:
                scores = self._once((learner.background, carried is None), scores)
            rival = partial(_shifted, scores, np.log1p(-mixture.weights.sum()))
        total, summary = sweep.sweep(self._exact, form, hard, learner.resolution, rival)
        if not form.includes_carrier:
            total += self.carrier_total
        return total / self.rows.whole_weight, summary

    def form(self, mixture: Mixture) -> Form:
        return self.learner.training_form(mixture.components, mixture.log_weights)

    def maximise(self, summary: Summary) -> Mixture:
        """The likeliest mixture. An empty component gets weight 0, and the fit of all the rows.

        With a background, the weights leave out its share, and so sum to less than 1.
        """
        total = summary.count.sum()
        weights = summary.count / total if total else np.full(len(summary), 1 / len(summary))
        if self.learner.background is not None:
            stray = min(1 - total / self.rows.whole_weight, self.learner.most_stray)
            weights *= 1 - max(stray, min(0.5 / self.learner.rows.size, 0.01))
        return Mixture.unchecked(weights, self.learner.estimate(self.filled(summary)))

    def filled(self, summary: Summary) -> Summary:
        if summary.count.all():
            return summary
        filler = self.learner.pooled[np.zeros(len(summary), dtype=int)]
        return summary.merge(filler.with_count(1.0 * (summary.count == 0))).with_count(
            summary.count
        )

    def summarise_labels(self, labels: Array) -> Summary:
        return self.learner.summarise(self.rows, self.k, sweep.by_label(labels, self.k))

    @property
    def carrier_total(self) -> float:
        if "carriers" not in self.memo:
            family, total = self.learner.family, 0.0
            if family.has_carrier:
                total = self._exact.across(partial(_carrier_total, family), operator.add)
            self.memo["carriers"] = total
        return self.memo["carriers"]

    @property
    def _exact(self) -> Rows:
        if "rows" not in self.memo:
            rows, is_sorted = self.rows.exact, self.rows.has_gaps and self.rows.whole is None
            self.memo["rows"] = rows.take(pattern_order(rows.table)) if is_sorted else rows
        return self.memo["rows"]

    def _once(self, key: Any, scores: sweep.Rival) -> sweep.Rival:
        if key not in self.memo:
            self.memo[key] = scores(self._exact)
        return lambda _: self.memo[key]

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


def _carrier_total(family: Family, rows: Rows) -> float:
    def total(span: slice, carriers: Array) -> float:
        return float(carriers @ rows.block_weights(span))

    return sum(family.learner_type.map_carriers(family, rows, total))


def _background_scores(
    background: Callable[[Array], Array], less: Family | None, rows: Rows
) -> Array:
    """Less a family's carriers, if its own scores leave them out."""
    scores = background(block := rows.block())
    return scores - less.learner_type.carriers(less, block) if less and less.has_carrier else scores


def _shifted(scores: sweep.Rival, shift: float, rows: Rows) -> Array:
    return scores(rows) + shift
