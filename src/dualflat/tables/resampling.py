"""Fitting again, to rows that are resampled or held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize

from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.ranking import RunRanking
from dualflat.fitting.run import Run
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.groups import FittedModel
from dualflat.tables.weighting import held_shares, observations_in

MOST_ROWS, _ENTRIES = 10_000, 1 << 21  # the most that are kept


@dataclass(frozen=True, eq=False)
class RetainedSample:
    """A copy of the rows that a model was fitted to, or of an even sample of many."""

    rows: Rows
    size: float  # how many observations all of them stood for
    is_counted: bool  # whether weights are frequencies
    is_survey: bool = False  # whether those chose the number of groups by their effective size
    sums: list[Array] | None = None  # a Profiler's, of all the rows, if these are not all

    @classmethod
    def of(cls, rows: Rows, weight_type: str) -> Self:
        is_counted = rows.counts_rows(weight_type)
        width = rows.table.nnz // len(rows) + 1 if rows.is_sparse else rows.columns
        kept = rows.spread(max(200, min(MOST_ROWS, _ENTRIES // width)))
        sample = rows.take(kept)
        size = sample.total_weight if is_counted else sample.effective_size
        return cls(replace(sample, observations=size), rows.size, is_counted)

    def bootstrap(
        self, groups: FittedModel, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[FittedModel, Rows, Array]]:
        """Fits to resampled rows with the groups' own numbers, those rows, and each group's Jaccard
        overlap with its match. A fresh start competes with the fit, so that a rival can show."""
        rows, em = self.rows, groups.model.em_step(self.rows, len(groups.mixture))
        weights, labels, k = rows.block_weights(), groups.labels(rows), len(groups.weights)
        for number, resampled in self._resampled(em, count, rng):
            run = refit(resampled, [groups.start], range(number, number + 1), rng)
            fit, shared = (
                FittedModel.of(groups.model, run.mixture, groups.scales),
                np.zeros((k, em.k)),
            )
            np.add.at(shared, (labels, fit.labels(rows)), weights)
            # Each group gets a component, by its place if it has no row. Others follow their rows.
            by_place = 1e-9 * (groups.groups == np.arange(k)[:, None])
            matched, owners = _jaccard(shared) + by_place, shared.argmax(axis=0)
            owners[optimize.linear_sum_assignment(matched, maximize=True)[1]] = np.arange(k)
            overlaps = _jaccard(shared @ np.eye(k)[owners]).diagonal()
            yield replace(fit, component_groups=owners), resampled.rows, overlaps

    def nearby(
        self, groups: FittedModel, count: int, rng: np.random.Generator
    ) -> Iterator[FittedModel]:
        """Fits to resampled rows that go on from the fit itself, and so keep its groups."""
        limits = effort.NEARBY.per_row(self.rows.size)
        for _, em in self._resampled(
            groups.model.em_step(self.rows, len(groups.mixture)), count, rng
        ):
            run = Run(em, groups.start, accelerated_em).advance(*limits)
            fit = FittedModel.of(groups.model, run.mixture, groups.scales)
            yield replace(fit, component_groups=groups.component_groups)

    def _resampled(
        self, em: EMStep, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, EMStep]]:
        weights = self.rows.block_weights()
        for number in range(count):
            drawn = (
                rng.poisson(weights) if self.is_counted else weights * rng.poisson(1, len(weights))
            )
            if np.count_nonzero(drawn) >= em.k:
                yield number, _reweighted(em, drawn)

    def folds(
        self, groups: FittedModel, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Mixture, Rows]]:
        """Fits that have each not seen some of the rows, and those rows."""
        rows, em = self.rows, groups.model.em_step(self.rows, len(groups.mixture))
        weights = rows.block_weights()
        for held in weights * held_shares(*observations_in(rows, self.is_counted), count, rng):
            if held.any() and (weights - held).any():
                run = Run(_reweighted(em, weights - held), groups.start, accelerated_em)
                run.advance(*effort.HELD_OUT)
                kept = np.flatnonzero(held)
                yield FittedModel.of(groups.model, run.mixture).mixture, rows.take(kept, held[kept])


def _jaccard(shared: Array) -> Array:
    return shared / np.maximum(shared.sum(0) + shared.sum(1)[:, None] - shared, 1e-300)


def _reweighted(em: EMStep, weights: Array) -> EMStep:
    kept = np.flatnonzero(weights)
    return em.on(em.rows.take(kept, weights[kept] * 1.0))


def refit(em: EMStep, starts: list[Mixture], fresh: range, rng: np.random.Generator) -> Run:
    """The best run from these starts, and from fresh ones of these numbers."""
    if em.k == 1:
        starts = starts or [em.maximise(em.emission.pooled)]
    elif fresh:
        seeder = Seeder(em)
        starts = [
            *starts,
            *(em.assignment.arranged(seeder.start(number % 6, rng)) for number in fresh),
        ]
    size = em.emission.rows.size
    runs = [
        Run(em, start, accelerated_em).advance(*effort.RESAMPLE_START.per_row(size))
        for start in starts
    ]
    return RunRanking(runs).best(runs).advance(*effort.RESAMPLE.per_row(size))
