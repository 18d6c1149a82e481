"""The emission of any exponential family, whose update is the member with the rows' mean t(x)."""

from functools import cache, cached_property, partial

import numpy as np

from dualflat.emissions.emission import Emission, Estimate, Seeds
from dualflat.emissions.scoring import Scoring
from dualflat.engine import sweep
from dualflat.engine.forms import Affine
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Family
from dualflat.families.scale import SAMPLE_ROWS, column_widths
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, dense, row_sums, standardised

_NARROW = 20  # columns


class ExponentialEmission(Emission):
    """It needs nothing but the family's formulas. Subclasses do better where they can."""

    scoring = Scoring()

    def __init__(self, family: Family, rows: Rows) -> None:
        self.family, self.rows = family, rows

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        return Estimate(self._likeliest(summary), partial(self._collapsed, summary))

    def _likeliest(self, summary: Summary) -> Distribution:
        return Distribution.at_expectation(self.family, self._floored(summary))

    def lift(self, k: int) -> Lift:
        return Lift.linear(k, self._n_features, self.scoring.statistic(self.family))

    @cached_property
    def pooled(self) -> Summary:
        return sweep.summarise(self.rows, self.lift(1))

    def summary_of(self, members: Distribution) -> Summary:
        return Summary(np.ones(len(members)), members.expectation.reshape(len(members), -1))

    def exact(self, summary: Summary) -> Distribution:
        return Distribution.at_expectation(self.family, self._expectation(summary.mean))

    def check(self, k: int) -> None:
        job = f"a fit of {k:,} component(s) to {self.rows.columns:,} columns"
        checks.check_memory(24 * k * self.lift(1).width, job, "use fewer of either")
        faint = not self.family.support.whole and 0 < np.abs(self.pooled.mean).max() < 1e-200
        if faint or not self.is_possible(self.pooled):
            raise ValueError(
                f"no {self.family.name} fits these rows: the mean of its statistic is "
                f"{np.array2string(self.pooled.mean[0], threshold=6)}. If values are extremely "
                f"small or large, change their units"
            )

    @property
    def least_rows(self) -> int:
        return 1 if self.family.support.whole or self.family.factor.scalar_statistic else 2

    def _collapsed(self, summary: Summary) -> Array:
        if self.family.support.whole:
            return np.zeros(len(summary), dtype=int)
        return (self._floored(summary).reshape(summary.mean.shape) != summary.mean).sum(axis=1)

    @cached_property
    def flat_directions(self) -> int:
        return int(self._collapsed(self.pooled)[0])

    def stands_apart(self, summary: Summary, which: Array) -> Array:
        return np.zeros(len(summary), dtype=bool)

    def seeding_metrics(self, rows: Rows) -> list[Seeds | Array]:
        seeds = [
            Seeds(s, partial(self._seeds, s), cache(partial(self._peaks, s, rows)))
            for s in self._seed_smoothings
        ]
        return [*seeds, *self._embeddings(rows)]

    def log_likelihoods(self, summary: Summary) -> Array:
        theta, offset = self.scoring.affine(self._likeliest(summary))
        return summary.count * (np.vecdot(theta, summary.mean) + offset)

    def tangent(self, summary: Summary, at: Summary) -> tuple[Array, Array]:
        return self.scoring.affine(self._likeliest(summary))[0], summary.mean

    def is_possible(self, summary: Summary) -> bool:
        try:
            self.family.from_expectation(self._floored(summary))
        except ValueError:
            return False
        return True

    def move_gains(self, summary: Summary, rows: Rows, span: slice, change: Array) -> Array:
        t = self._dense_features(rows, span)
        gains = np.empty(change.shape)
        for j, before in enumerate(self.log_likelihoods(summary)):
            moved = summary[[j]].merge(Summary(change[j], t))
            gains[j] = self.log_likelihoods(moved) - before
        return gains

    @cached_property
    def _n_features(self) -> int:
        statistic = self.scoring.statistic(self.family)
        return self.rows.columns if statistic is None else statistic(self.rows.block(slice(1))).size

    @cached_property
    def _widths(self) -> Array:
        """The within-cluster scale of each entry of t(x); inf where it is constant."""
        sample = self.rows.thinned(max(64, min(SAMPLE_ROWS, (1 << 22) // self.lift(1).width)))
        return column_widths(self._dense_features(sample))

    @property
    def _is_wide(self) -> bool:
        return self.rows.columns > _NARROW

    def _embeddings(self, rows: Rows) -> list[Array]:
        if self.family.support.low > 0 and self.family.support.high > 1:
            return [standardised(np.log(rows.block()))]
        return [] if self._is_wide else [standardised(self._dense_features(rows))]

    @property
    def _seed_smoothings(self) -> tuple[float, ...]:
        """One wide row is too noisy to stand alone, and a large share hides tight groups."""
        return (0.5, 1e-9, 0.1) if self._is_wide else (1e-9, 0.1, 0.5)

    def _seeds(self, smoothing: float, rows: Rows) -> Affine:
        mean = (1 - smoothing) * self._dense_features(rows) + smoothing * self.pooled.mean
        members = self._likeliest(Summary(np.ones(len(mean)), mean))
        return Affine(*self.scoring.affine(members), self.scoring.statistic(self.family))

    def _peaks(self, smoothing: float, rows: Rows) -> Array:
        """For a density, which has no best member for one row, that under the row's own seed."""
        family = self.family
        if family.support.whole and family.identity_statistic and not family.factor.event_ndim:
            return row_sums(self._conjugate, rows.block(keep_sparse=True))
        theta = self._seeds(smoothing, rows).theta
        return theta[:, 0] + np.vecdot(theta[:, 1:], self._dense_features(rows))

    def _conjugate(self, x: Array) -> Array:
        """F*(x), for one count."""
        factor = self.family.factor
        floored = Distribution.at_expectation(factor, factor.floored(x, lambda: self._widths))
        return floored.logpdf(x) - factor.carrier(x)

    def _dense_features(self, rows: Rows, span: slice = slice(None)) -> Array:
        return dense(self.lift(1).features(rows, span))

    def _expectation(self, mean: Array) -> Array:
        return mean[:, 0] if self.family.scalar_statistic else mean

    def _floored(self, summary: Summary) -> Array:
        return self.family.floored(self._expectation(summary.mean), lambda: self._widths)
