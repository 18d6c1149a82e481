"""Learning from chunks that are seen once.

Each chunk's summary merges into a running one, which is stepwise EM with steps of 1/n. That alone
keeps the first chunks' mistakes, and cannot make room for a new group. So an even sample of all
rows is kept too. Whenever the rows have multiplied or changed, a fresh fit to it may take over.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from scipy import linalg, optimize

from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows, stacked
from dualflat.engine.sampling import uniforms
from dualflat.engine.summary import Summary
from dualflat.engine.threads import parallel
from dualflat.numeric.arrays import Array

Model = TypeVar("Model")
# A steady stream's growth between reviews, until and once the sample is full.
_EARLY, _LATE = 3, 200
_SMALL = 50_000  # entries of a chunk
_PATIENCE = 0.2  # the share of all rows that may come between reviews of a changing one
_SHIFT = 0.05  # of the mean score of all rows, in deviations, that calls for a review at once
_TESTED, _SIGMAS = 100, 5  # rows that are tested together, and how far they must be out


class Reservoir:
    """A priority sample (Duffield, Lund and Thorup, 2007), whose weighted sums are unbiased."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._seen, self._held = capacity, 0, 0
        self._parts: list[tuple[Rows, Array]] = []  # each row has its draw
        self._bar = 0.0  # the greatest priority that has been turned away

    @property
    def has_all(self) -> bool:
        return not self._bar

    def add(self, rows: Rows) -> None:
        weights = rows.block_weights()
        draws = uniforms(np.arange(self._seen + 1, self._seen + 1 + len(rows)))
        kept = np.flatnonzero(weights > self._bar * draws)
        self._parts.append((rows.exact.take(kept, weights[kept]), draws[kept]))
        self._seen, self._held = self._seen + len(rows), self._held + len(kept)
        if self._held > 2 * self.capacity or len(self._parts) > 256:
            self._trim()

    def fade(self, factor: float) -> None:
        self._bar *= factor
        self._parts = [
            (replace(rows, weights=factor * rows.block_weights()), u) for rows, u in self._parts
        ]

    def rows(self) -> Rows:
        self._trim()
        rows = self._parts[0][0]
        return replace(rows, weights=np.maximum(rows.block_weights(), self._bar))

    def _trim(self) -> None:
        rows, draws = (
            stacked([part[0] for part in self._parts]),
            np.concatenate([p[1] for p in self._parts]),
        )
        priorities = rows.block_weights() / np.maximum(draws, 1e-17)
        if len(rows) > self.capacity:
            self._bar = max(
                self._bar, np.partition(priorities, -1 - self.capacity)[-1 - self.capacity]
            )
        kept = np.flatnonzero(priorities > self._bar)
        self._parts, self._held = [(rows.take(kept), draws[kept])], len(kept)


class Stream(ABC, Generic[Model]):
    model: Model
    is_hard = False

    def __init__(self, capacity: int) -> None:
        self._reservoir = Reservoir(capacity)
        self._summary: Summary | None = None
        self._wait = self._since = self._shift = 0.0
        self._recent = np.zeros(1)  # untested rows: their number, total score and counts
        self._stand_ins: Callable[[int], Rows] | None = None
        self._faded = 1.0  # what is left of the weight of the rows that they stand for
        self._is_real = True  # whether the reservoir has only rows that were seen

    @property
    def weight(self) -> float:
        return 0.0 if self._summary is None else float(self._summary.count.sum())

    @abstractmethod
    def form(self, model: Model, rows: Rows) -> Form: ...

    @abstractmethod
    def estimate(self, summary: Summary) -> Model: ...

    @abstractmethod
    def adopt(self, sample: Rows) -> Rows:
        """Take the scale of things from a sample with NaN in its gaps, and return it ready to
        fit."""

    @abstractmethod
    def refit(self, sample: Rows, is_first: bool, is_exact: bool) -> Model | None:
        """A model that suits the sample better: by more than chance, unless it is all the rows."""

    def sample(self) -> Rows:
        if self._stand_ins is not None:
            rows, self._stand_ins = self._stand_ins(self._reservoir.capacity), None
            self._reservoir.add(replace(rows, weights=self._faded * rows.block_weights()))
        return self.adopt(self._reservoir.rows())

    def resume(
        self, model: Model, summary: Summary, typical: Rows | None, stand_ins: Callable[[int], Rows]
    ) -> None:
        """Go on from a fit whose rows are gone. `stand_ins(n)` gives up to n rows in their place.

        They are not asked for until a review needs them. With no `typical` rows by which to notice
        a change, that is once there are as many new rows as components.
        """
        self.model, self._summary, self._is_real = model, summary, False
        self._stand_ins, self._wait = stand_ins, 0.0
        if typical is not None:
            self._calibrate(typical)

    def add(self, rows: Rows, half_life: float | None) -> None:
        if half_life is not None:
            rows = self._aged(rows, half_life)
        self._reservoir.add(rows)
        if self._summary is None:
            return self._review()
        # BLAS's own threads, once woken by the form, would spin on the cores that the sweep needs.
        with parallel() if rows.table.size > _SMALL else nullcontext():
            total, counts, self._summary = self._joined(self._summary, rows)
        self.model, self._since = self.estimate(self._summary), self._since + rows.total_weight
        self._recent = self._recent + np.append([len(rows), total], counts)
        n, k = self._recent[0], len(counts)  # fewer rows than components can show no better fit
        if n >= k and (self._since >= self._wait or (n >= _TESTED and self._has_changed())):
            self._review()

    def _joined(self, summary: Summary, rows: Rows) -> tuple[float, Array, Summary]:
        """The rows' total score, their weight in each component, and the summary with them."""
        total, fresh = self._sweep(self.model, rows)
        return total, fresh.count, summary.merge(fresh)

    def _has_changed(self) -> bool:
        """Whether recent rows differ from the rest, in score or in components, enough to matter."""
        assert self._summary is not None
        (n, total), counts, now = self._recent[:2], self._recent[2:], self.weight
        self._recent, weight, k = np.zeros(1), counts.sum(), len(counts)
        gap = abs(total - weight * self._usual) / self._deviation
        expected = self._summary.count * (n / now)
        misfit = ((counts * (n / weight) - expected) ** 2 / (expected + 1)).sum()
        if gap * n**0.5 <= _SIGMAS * weight and misfit <= 10 + k + _SIGMAS * (2 * k) ** 0.5:
            return False
        self._shift += gap
        return bool(self._since > _PATIENCE * now or self._shift > _SHIFT * now)

    def _sweep(self, model: Model, rows: Rows) -> tuple[float, Summary]:
        return sweep.sweep(rows.exact, self.form(model, rows), self.is_hard, self.resolution)

    def _labels(self, model: Model, rows: Rows) -> Array:
        return sweep.assign(rows.exact, self.form(model, rows))

    def _scores(self, model: Model, rows: Rows) -> Array:
        """Those that `_sweep` totals."""
        return sweep.log_totals(rows.exact, self.form(model, rows), self.is_hard)

    @property
    def resolution(self) -> object:
        return 0.0

    def _aged(self, rows: Rows, half_life: float) -> Rows:
        """Each row's weight halves for every `half_life` of weight that follows it."""
        weights = rows.block_weights()
        factor = max(0.5 ** (rows.total_weight / half_life), 1e-100)
        if self._summary is not None:
            self._summary = self._summary.with_count(self._summary.count * factor)
            self._reservoir.fade(factor)
            self._faded *= factor
        return replace(
            rows,
            weights=weights * 0.5 ** ((rows.total_weight - weights.cumsum()).clip(0) / half_life),
        )

    @parallel()
    def _review(self) -> None:
        sample, is_first = self.sample(), self._summary is None
        better = self.refit(sample, is_first, self._is_real and self._reservoir.has_all)
        if better is not None:
            summary = self._sweep(better, sample)[1]
            if not is_first:  # components keep their numbers
                old, new = (self._labels(model, sample) for model in (self.model, better))
                shared = np.zeros((len(summary),) * 2)
                np.add.at(shared, (old, new), sample.block_weights())
                summary = summary[optimize.linear_sum_assignment(shared, maximize=True)[1]]
                summary = summary.with_count(summary.count * (self.weight / summary.count.sum()))
            self._summary, self.model = summary, self.estimate(summary)
        self._calibrate(sample)

    def _calibrate(self, sample: Rows) -> None:
        scores = self._scores(self.model, sample).clip(-1e250)
        self._usual = np.average(scores, weights=sample.weights)
        shares = np.sqrt(sample.block_weights() / sample.total_weight)
        self._deviation = (
            linalg.norm((scores - self._usual) * shares) or 1e-300
        )  # it cannot overflow
        self._wait = self.weight * (_EARLY if self._reservoir.has_all else _LATE)
        self._since, self._shift, self._recent = 0.0, 0.0, np.zeros(1)
