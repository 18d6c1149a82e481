"""One step of EM, for any emission and any assignment."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.assignments.weights import Assignment
from dualflat.emissions.dispatch import scoring_for
from dualflat.emissions.emission import Emission, Estimate
from dualflat.engine import effort, sweep
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.engine.shortlists import Distances
from dualflat.engine.summary import Summary
from dualflat.families import Family
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric.arrays import Array


class Iterate(Mixture):
    """A mixture in the course of a fit, with all that its update found."""

    estimate: Estimate
    bias: Array | None  # for each component's score, unless that is the logarithm of its weight
    penalty: float

    @classmethod
    def of(
        cls, weights: Array, estimate: Estimate, bias: Array | None, penalty: float
    ) -> "Iterate":
        found: Any = unchecked_mixture(weights, estimate.members, cls)
        found.estimate, found.bias, found.penalty = estimate, bias, penalty + estimate.penalty
        return found


def plain(mixture: Mixture) -> Mixture:
    """Without what ties it to the rows of a fit."""
    return unchecked_mixture(mixture.weights, mixture.components)


def estimate_of(mixture: Mixture) -> Estimate:
    return mixture.estimate if isinstance(mixture, Iterate) else Estimate.given(mixture.components)


class Step(NamedTuple):
    objective: float  # per unit of weight, of the mixture that went into the step
    summary: Summary
    mixture: Mixture  # the one that came out
    can_stop: bool = True  # whether a small gain at this step means that the run has settled


@dataclass(frozen=True, eq=False)
class EMStep:
    """k components for some rows: those of the emission, or a weighted sample of them."""

    emission: Emission
    rows: Rows
    k: int
    assignment: Assignment = field(default_factory=Assignment)
    distances: Distances | None = None  # which is one run's own

    def on(self, rows: Rows, k: int | None = None) -> Self:
        """The same model for other rows, or with another number of components."""
        return replace(self, rows=rows, k=k or self.k, distances=None)

    def step(self, mixture: Mixture, hard: bool = False) -> Step:
        objective, summary = self.expect(mixture, hard)
        return Step(objective, summary, self.maximise(summary, mixture))

    def expect(self, mixture: Mixture, hard: bool = False) -> tuple[float, Summary]:
        """The mean log-likelihood (complete, if `hard`), and the rows' summary."""
        if journal := self.rows.journal:
            kinds = mixture.family, hard, type(self.assignment).__name__
            key = *kinds, mixture.weights, *mixture.components.values
            if (known := journal.recall(key)) is not None:
                arrays = iter(known[1])
                return known[0], self.emission.pooled.combine(lambda _: next(arrays))
        form, rows = self.form(mixture), self.rows.for_sweeps
        infer = self.assignment.inference(mixture, form, rows)
        total, summary = sweep.sweep(
            rows, form, hard, self.emission.resolution, infer, self.distances
        )
        objective = self._mean(total - getattr(mixture, "penalty", 0) / self._per_weight, form)
        if journal:
            journal.note(key, (objective, summary.arrays()))
        return objective, summary

    def maximise(self, summary: Summary, previous: Mixture | None = None) -> Iterate:
        """The likeliest mixture. An empty component gets weight 0, and the fit of all the rows."""
        last = None if previous is None else estimate_of(previous)
        counted = self.counted(summary)
        estimate = self.emission.update(self.filled(counted), last)
        weights = self.assignment.update(
            counted if self.assignment.has_prior else summary, self.rows
        )
        return Iterate.of(weights, estimate, *self.assignment.posterior(counted))

    def counted(self, summary: Summary) -> Summary:
        """A prior is weighed against observations, whatever the scale of their weights."""
        return summary.with_count(summary.count * self._per_weight) if self.has_prior else summary

    @cached_property
    def _per_weight(self) -> float:
        return self.emission.rows.size / self.emission.rows.full_weight if self.has_prior else 1.0

    def log_likelihood(self, mixture: Mixture) -> float:
        """The mean one, with no penalty."""
        form, rows = self.form(plain(mixture)), self.rows.for_sweeps
        infer = self.assignment.inference(mixture, form, rows)
        return self._mean(sweep.log_likelihood(rows, form, infer), form)

    def form(self, mixture: Mixture) -> Form:
        if not (self.has_prior and isinstance(mixture, Iterate)):
            return self.emission.prepare(mixture.components, mixture.log_weights)
        estimate, bias = (
            mixture.estimate,
            mixture.log_weights if mixture.bias is None else mixture.bias,
        )
        return self.emission.prepare(estimate.scored or estimate.members, bias + estimate.offsets)

    @cached_property
    def has_prior(self) -> bool:
        """If so, the objective is the variational lower bound, and not the likelihood."""
        return self.emission.has_prior or self.assignment.has_prior

    def filled(self, summary: Summary) -> Summary:
        if summary.count.all():
            return summary
        filler = self.emission.pooled[np.zeros(len(summary), dtype=int)]
        merged = summary.merge(filler.with_count(1.0 * (summary.count == 0)))
        return merged.with_count(summary.count)

    def summarise(self, rows: Rows, shares: sweep.Shares, k: int | None = None) -> Summary:
        return sweep.summarise(
            rows, self.emission.lift(k or self.k), shares, self.emission.resolution
        )

    def summarise_labels(self, labels: Array) -> Summary:
        return self.summarise(self.rows, sweep.by_label(labels, self.k))

    def n_parameters(self, mixture: Mixture) -> int:
        """Those that are free, less any that a prior has taken the place of."""
        own = self.emission.n_parameters(mixture.components) - round(estimate_of(mixture).shrunk)
        return self.assignment.n_parameters(self.k) + own

    @cached_property
    def carrier_total(self) -> float:
        family = self.emission.family
        if not family.has_carrier:
            return 0.0
        work = partial(_carrier_total, family)
        # A form of covariance changes no carrier, so a search over them takes this pass once.
        return self.rows.once(("carriers", family.name), lambda own: own.across(work, operator.add))

    @property
    def is_thin(self) -> bool:
        """Whether rows are too few for every component to have a fit of its own."""
        return self.emission.rows.size < self.k * self.emission.least_rows

    @cached_property
    def sweep_cost(self) -> float:
        return sweep.cost(self.rows, self.emission.lift(self.k))

    @cached_property
    def step_cost(self) -> float:
        return self.sweep_cost + self.emission.update_cost(self.k) + effort.STEP_OVERHEAD

    def _mean(self, total: float, form: Form) -> float:
        return (
            total + (0 if form.includes_carrier else self.carrier_total)
        ) / self.rows.full_weight


def plain_em(em: EMStep, mixture: Mixture) -> Iterator[Step]:
    """The objective never falls, unless a fixed ridge bends the update."""
    while True:
        yield (step := em.step(mixture))
        mixture = step.mixture


def _carrier_total(family: Family, rows: Rows) -> float:
    def total(span: slice, carriers: Array) -> float:
        return float(carriers @ rows.block_weights(span))

    return sum(scoring_for(family).map_carriers(family, rows, total))
