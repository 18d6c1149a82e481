"""One run of a fitting algorithm, which can be stopped, compared and resumed."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from dualflat.engine.summary import Summary
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem, Step
from dualflat.numeric.arrays import Array

Algorithm = Callable[[Problem, Mixture], Iterator[Step]]
Watcher = Callable[[list[float]], None]  # sees the trace after each step

# With no tolerance given, it loosens as work is spent. Each is a gain over three steps.
_POLISH_WORK, _POLISH_ROWS, _ROUNDING = 2e9, 400_000, 1e-13  # of the mean log-likelihood
_CAREFUL_WORK, _SLIGHT = 5e10, 0.02  # of the total
_ENOUGH = 3e-5  # of the mean
_SETTLED = 3e-4  # of the mean: a run that is cut short here has converged for most purposes


class Run:
    def __init__(
        self, problem: Problem, start: Mixture, algorithm: Algorithm, previous: float = -math.inf
    ) -> None:
        """`previous` is the objective before the start, if this run continues an earlier fit."""
        self.problem, self.mixture, self.algorithm = problem, start, algorithm
        self.summary: Summary | None = None
        self.trace: list[float] = []
        self.converged = False
        self._steps, self._previous = algorithm(problem, start), previous
        self._flat: Array | None = None
        self._can_stop = True

    @property
    def objective(self) -> float:
        return self.trace[-1] if self.trace else -math.inf

    @property
    def work(self) -> float:
        return len(self.trace) * self.problem.step_cost

    def advance(self, max_iter: int, tol: float | None, watcher: Watcher | None = None) -> Self:
        """Go on until a step changes the objective by under `tol`, or to `max_iter` in all.

        With no `tol`, a cheap run goes on to rounding and a costly one stops sooner.
        """
        self.converged = self._has_settled(tol)
        while not self.converged and len(self.trace) < max_iter:
            step = next(self._steps, None)
            if step is not None:
                self.summary, self.mixture, self._flat = step.summary, step.mixture, None
                self.trace.append(step.objective)
                self._can_stop = step.can_stop
                if watcher is not None:
                    watcher(self.trace)
            self.converged = step is None or self._has_settled(tol)
        if tol is None and not self.converged:  # out of steps, but perhaps only polishing
            self.converged = self._recent_gain() < _SETTLED
        return self

    def flat_directions(self) -> Array:
        """For each component, in how many directions only the floor gives it any spread."""
        if self.summary is None:
            return np.zeros(self.problem.k, dtype=int)
        if self._flat is None:
            self._flat = self.problem.learner.collapsed_directions(
                self.problem.filled(self.summary)
            )
        return self._flat

    def collapsed(self) -> Array:
        """Whether each component is flat in more directions than the rows as a whole."""
        flat = self.flat_directions()
        return flat > (self.problem.learner.flat_directions if flat.any() else 0)

    def _has_settled(self, tol: float | None) -> bool:
        if not self.trace or not self._can_stop:
            return False
        last = abs(self.trace[-1] - (self.trace[-2] if len(self.trace) > 1 else self._previous))
        if tol is not None:
            return last < tol or (tol > 0 and self._is_noise())
        return last == 0 or self._recent_gain() < self._automatic_tolerance() or self._is_noise()

    def _is_noise(self) -> bool:
        """Whether rounding, as of a nearly singular covariance, moves the objective more than
        EM."""
        rises = [b > a for a, b in pairwise(self.trace[-9:])]
        return sum(a != b for a, b in pairwise(rises)) >= 4

    def _recent_gain(self) -> float:
        return abs(self.trace[-1] - self.trace[-4]) if len(self.trace) > 3 else math.inf

    def _automatic_tolerance(self) -> float:
        rows = self.problem.rows
        if self.work < _POLISH_WORK and len(self.trace) * len(rows) < _POLISH_ROWS:
            return _ROUNDING
        return min(_SLIGHT / rows.size, _ENOUGH) if self.work < _CAREFUL_WORK else _ENOUGH
