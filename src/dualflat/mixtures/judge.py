"""Which of several runs is best.

A component that shrinks onto tied values, or onto a handful of rows, can gain any amount of
likelihood, so the likeliest run is often a bad one. Runs are ranked first by such faults, and
only then by their objective. A fault that the independent starts cannot avoid is the data's own
(a distant row, a 0/1 column), and counts against none.
"""

from functools import cached_property

import numpy as np

from dualflat.cluster.seeding import first_best
from dualflat.mixtures.run import Run
from dualflat.numeric.arrays import Array

# For each kind of fault, the share of the starts that must avoid it for it to be avoidable.
_AVOIDED_BY = np.array([1e-9, 0.25, 0.5])  # one start is enough for a spike
_MANY_ROWS = 50  # fewer may be tied by chance
_FINALISTS = 3


class Judge:
    def __init__(self, independent_runs: list[Run]) -> None:
        self._starts = independent_runs

    def best(self, runs: list[Run]) -> Run:
        """The best run, or the first of those that differ by rounding."""
        if len(runs) == 1 or runs[0].summary is None:
            return runs[0]
        marks = [self.marks(run) for run in runs]
        soundest = [run for run, mark in zip(runs, marks, strict=True) if mark == min(marks)]
        return soundest[first_best(np.array([run.objective for run in soundest]), 1e-7)]

    def top(self, runs: list[Run]) -> list[Run]:
        """The best few runs, each at an optimum of its own."""
        top: list[Run] = []
        while runs and len(top) < _FINALISTS:
            top.append(last := self.best(runs))
            runs = [
                run
                for run in runs
                if run is not last and abs(run.objective - last.objective) > 1e-5
            ]
        return top

    def marks(self, run: Run) -> tuple[int, ...]:
        """Its empty components, and then its avoidable faults. Fewer is better."""
        empty = int((run.mixture.weights == 0).sum())
        return (empty, *np.maximum(np.array(_faults(run)) - self._allowed, 0).tolist())

    @cached_property
    def _allowed(self) -> Array:
        faults, self._starts = np.sort([_faults(run) for run in self._starts], axis=0), []
        return faults[np.ceil(_AVOIDED_BY * len(faults)).astype(int) - 1, np.arange(3)]


def _faults(run: Run) -> tuple[int, int, int]:
    """How many components are spikes, how many are short of rows, and whether any is flat."""
    learner, weights = run.problem.learner, run.mixture.weights
    rows, is_flat = weights * learner.rows.size, run.collapsed()
    is_point = run.flat_directions() == learner.rows.columns
    is_spike = is_flat & (is_point | (rows < _MANY_ROWS))
    is_short = (weights > 0) & (rows < 1.5 * learner.least_rows - 0.5)
    return int(is_spike.sum()), int(is_short.sum()), int(is_flat.any())
