"""Which of several runs is best.

A component that shrinks onto tied values, or onto a handful of rows, can gain any amount of
likelihood, so the likeliest run is often a bad one. Runs are ranked first by such faults, and
only then by their objective. A fault that most independent starts share is the data's own (a
distant row, a 0/1 column), and counts against none.
"""

from collections.abc import Iterable

import numpy as np

from dualflat.mixtures.run import Run


class Judge:
    def __init__(self, independent_runs: list[Run]) -> None:
        faults = np.sort([_faults(run) for run in independent_runs], axis=0)
        self._allowed = faults[(len(faults) - 1) // 2]

    def best(self, runs: Iterable[Run]) -> Run:
        """The best run, or the first of those that differ by rounding."""
        runs = list(runs)
        marks = [self._marks(run) for run in runs]
        soundest = [run for run, mark in zip(runs, marks, strict=True) if mark == min(marks)]
        objectives = np.array([run.objective for run in soundest])
        return soundest[int((objectives >= objectives.max() - 1e-7).argmax())]

    def _marks(self, run: Run) -> tuple[int, ...]:
        empty = int((run.mixture.weights == 0).sum())
        return (empty, *np.maximum(np.array(_faults(run)) - self._allowed, 0).tolist())


def _faults(run: Run) -> tuple[int, int, int]:
    """How many components are single points or short of rows, and whether any is flat."""
    learner, weights = run.problem.learner, run.mixture.weights
    flat = run.collapsed_directions()
    is_flat = flat > (learner.flat_directions if flat.any() else 0)
    is_point = is_flat & (flat == learner.rows.columns)
    is_short = (weights > 0) & (weights * learner.rows.size < 1.5 * learner.least_rows - 0.5)
    return int(is_point.sum()), int(is_short.sum()), int(is_flat.any())
