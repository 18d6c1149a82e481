"""The one loop: a run of a fitting algorithm, which can be stopped, compared and resumed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from dualflat.engine import effort
from dualflat.engine.shortlists import Distances
from dualflat.engine.summary import Summary
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep, Iterate, Step, estimate_of, plain_em
from dualflat.fitting.small import SmallStep
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

Algorithm = Callable[[EMStep, Mixture], Iterator[Step | SmallStep]]
SOFT = plain_em, accelerated_em  # the algorithms whose objective is the likelihood
Watcher = Callable[[list[float]], None]  # sees the trace after each step


class Run:
    def __init__(
        self, em: EMStep, start: Mixture, algorithm: Algorithm, previous: float = -math.inf
    ) -> None:
        """`previous` is the objective before the start, if this run continues an earlier fit."""
        if em.has_prior and not isinstance(
            start, Iterate
        ):  # it has no posterior, and so no penalty
            start = em.step(start).mixture
        self.em, self.mixture, self.algorithm = em, start, algorithm
        self.summary: Summary | None = None
        self.trace: list[float] = []
        self.converged = False
        self._distances, self._previous = Distances(), previous
        self._steps = algorithm(replace(em, distances=self._distances), start)
        self._flat: Array | None = None
        self.faults: tuple[int, ...] | None = None  # of this mixture, once a ranking has looked
        self._can_stop = True

    @property
    def objective(self) -> float:
        return self.trace[-1] if self.trace else -math.inf

    @property
    def work(self) -> float:
        return len(self.trace) * self.em.step_cost

    def advance(self, max_iter: int, tol: float | None, watcher: Watcher | None = None) -> Self:
        """Go on until a step changes the objective by under `tol`, or to `max_iter` in all.

        With no `tol`, a cheap run goes on to rounding and a costly one stops sooner.
        """
        self.converged, last = self._has_settled(tol), None
        while not self.converged and len(self.trace) < max_iter:
            step = next(self._steps, None)
            if step is not None:
                last = step
                self.trace.append(step.objective)
                self._can_stop = step.can_stop
                if watcher is not None:
                    watcher(self.trace)
            self.converged = step is None or self._has_settled(tol)
        if last is not None:
            self.summary, self.mixture, self._flat = last.summary, last.mixture, None
            self.faults = None
        self._distances.forget()  # a search keeps many runs paused
        if tol is None and not self.converged:  # out of steps, but perhaps only polishing
            self.converged = self._recent_gain() < effort.SETTLED_GAIN
        return self

    def log_likelihood(self) -> float:
        """The mean one of the last mixture, which has not been scored yet."""
        gain = abs(self.trace[-1] - self.trace[-2]) if len(self.trace) > 1 else math.inf
        is_final = self.algorithm in SOFT and not self.em.has_prior and gain < effort.FINAL_GAIN
        return self.objective if is_final else self.em.log_likelihood(self.mixture)

    def flat_directions(self) -> Array:
        """For each component, in how many directions only the floor gives it any spread."""
        if self.summary is None:
            return np.zeros(self.em.k, dtype=int)
        if self._flat is None:
            self._flat = estimate_of(self.mixture).collapsed()
        return self._flat

    def collapsed(self) -> Array:
        """Whether each component is flat in more directions than the rows as a whole."""
        flat = self.flat_directions()
        return flat > (self.em.emission.flat_directions if flat.any() else 0)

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
        rows = self.em.rows
        if self.work < effort.POLISH_WORK and len(self.trace) * len(rows) < effort.POLISH_ROWS:
            return effort.POLISH_GAIN
        return (
            min(effort.CAREFUL_TOTAL_GAIN / rows.size, effort.LAST_GAIN)
            if self.work < effort.CAREFUL_WORK
            else max(effort.LAST_GAIN, self.em.emission.negligible_gain(self.em.k))
        )
