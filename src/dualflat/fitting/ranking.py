"""Which of several runs is best.

A component that shrinks onto tied values, or onto a handful of rows, can gain any amount of
likelihood, so the likeliest run is often a bad one. Runs are ranked first by such faults, and
only then by their objective. A fault that the independent starts cannot avoid, or at which they
agree, is the data's own (a distant row, a small distant group, a 0/1 column), and counts against
none.
"""

from functools import cached_property

import numpy as np

from dualflat.cluster.seeding import first_best
from dualflat.engine import effort
from dualflat.fitting.run import Run

# For each kind of fault, the share of the starts that must avoid it for it to be avoidable.
_AVOIDED_BY = np.array([1e-9, 1e-9, 0.25, 0.5])  # one start is enough for the first two
_MANY_ROWS = 50  # fewer may be tied by chance
_QUORUM, _JURY = 3, 8  # starts that must reach one optimum, among the first so many
_FINALISTS = 3


class RunRanking:
    def __init__(self, independent_runs: list[Run]) -> None:
        self._starts = independent_runs
        jury = independent_runs[:_JURY]
        agreed = (
            a
            for a in jury
            if sum(abs(a.objective - b.objective) < effort.AGREED for b in jury) >= _QUORUM
        )
        self.consensus = max(agreed, key=lambda run: round(run.objective, 4), default=None)

    def best(self, runs: list[Run]) -> Run:
        """The best run, or the first of those that differ by rounding."""
        if len(runs) == 1 or runs[0].summary is None:
            return runs[0]
        marks = [self.marks(run) for run in runs]
        soundest = [run for run, mark in zip(runs, marks, strict=True) if mark == min(marks)]
        return soundest[first_best(np.array([run.objective for run in soundest]), effort.TIED)]

    def top(self, runs: list[Run]) -> list[Run]:
        """The best few runs, each at an optimum of its own."""
        top: list[Run] = []
        while runs and len(top) < _FINALISTS:
            top.append(last := self.best(runs))
            runs = [
                run
                for run in runs
                if run is not last and abs(run.objective - last.objective) > effort.DISTINCT
            ]
        return top

    def marks(self, run: Run) -> tuple[int, ...]:
        """Its empty components, and then its avoidable faults. Fewer is better."""
        empty = run.em.k - np.count_nonzero(run.mixture.weights)
        excess = (max(n - most, 0) for n, most in zip(_faults(run), self._allowed, strict=True))
        return (int(empty), *excess)

    @cached_property
    def _allowed(self) -> list[int]:
        faults, self._starts = np.sort([_faults(run) for run in self._starts], axis=0), []
        allowed = faults[np.ceil(_AVOIDED_BY * len(faults)).astype(int) - 1, np.arange(4)]
        if self.consensus is not None:
            allowed = np.maximum(allowed, _faults(self.consensus))
        if allowed[3]:  # where ties are the data's own, a small component may sit on them too
            allowed[1] = np.iinfo(int).max
        return allowed.tolist()


def ample_rows(least: int) -> float:
    """A component with fewer rows is too near the least on which it has a fit at all."""
    return 1.5 * least - 0.5


def _faults(run: Run) -> tuple[int, ...]:
    if run.faults is None:
        run.faults = _find_faults(run)
    return run.faults


def _find_faults(run: Run) -> tuple[int, int, int, int]:
    """Components that are points, flat on few rows, or short of rows; and any flat on many."""
    em, weights = run.em, run.mixture.weights
    emission, is_flat = em.emission, run.collapsed()
    rows = weights * emission.rows.size
    is_point = is_flat & (run.flat_directions() == emission.rows.columns)
    if em.is_thin:  # fewer flat components would only mean a more lopsided split
        return int(is_point.sum()), 0, 0, 0
    is_short = (weights > 0) & (rows < ample_rows(emission.least_rows))
    suspect = is_flat | is_short
    if run.summary is not None and suspect.any():
        # A group far from all the others owes its place to that, and not to being thin.
        suspect &= ~((rows > 2.5) & emission.stands_apart(em.filled(run.summary), suspect))
    is_few = rows < _MANY_ROWS
    kinds = is_point, is_flat & is_few, is_short, is_flat & ~is_few
    points, flat, short, wide = (int((kind & suspect).sum()) for kind in kinds)
    return points, flat, short, min(wide, 1)
