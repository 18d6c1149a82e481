"""Finding a good optimum: plain restarts, or the default search with its moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from dualflat.engine.threads import gather
from dualflat.families.gaussian_learner import SingularCovariance
from dualflat.mixtures.judge import Judge
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.moves import Moves
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Algorithm, Run
from dualflat.mixtures.sampling import sampled, search_size, statistics_per_column
from dualflat.mixtures.starts import Seeder

T = TypeVar("T")
Start = Callable[[int, np.random.Generator], Mixture]  # from its number in the sequence

_GLANCE, _CLOSER_LOOK = (30, 1e-3), (70, 1e-4)  # the steps and tolerance of a short run
_WAVE, _STARTS, _FINALISTS = 4, 16, 3
_LEAST_BUDGET, _BUDGET_STEPS = 2e11, 40  # the larger: this work, or that many steps on all rows
_WORTH_A_THREAD = 1.2e7  # cheaper steps are mostly Python, which threads cannot share
CHECK_SAMPLE = 12  # finalists meet on a sample this many times the size


@dataclass
class Search:
    problem: Problem
    algorithm: Algorithm
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    spent: float = 0.0

    def restarts(self, start: Start, count: int, tol: float | None) -> Run:
        """The best of `count` independent runs on all the rows."""
        # With no tolerance of the caller's, only the winner is taken to the last digits.
        limits = self.max_iter, _CLOSER_LOOK[1] if tol is None else tol
        runs = self._launch(self.problem, start, range(count), limits, "starts")
        if count == 1 and runs[0].mixture.weights.all():
            return runs[0]
        return Judge(runs).best(runs)

    def explore(self) -> Run:
        """Short runs from many starts on a sample, then moves from the best, within a budget."""
        size = search_size(self.problem)
        sample = sampled(self.problem, size, self.rng)
        seeder = Seeder(sample)
        runs = self._launch(sample, seeder.start, range(_WAVE), _GLANCE, "starts")
        if self._agree(runs):
            return Judge(runs).best(runs)
        for first in range(_WAVE, _STARTS * self._effort, _WAVE):
            if self.spent < self._budget / 2:
                numbers = range(first, first + _WAVE)
                runs += self._launch(
                    sample, seeder.start, numbers, _GLANCE, "starts", optional=True
                )

        judge = Judge(runs)
        leaders = self._each(sample, self._look_closer, _top(judge, runs))
        leaders += self.improve(judge.best(leaders), judge, seeder)
        if len(sample.rows) == len(self.problem.rows):
            return judge.best(leaders)

        # The best on a small sample owes something to that sample.
        check, finalists = (
            sampled(self.problem, CHECK_SAMPLE * size, self.rng),
            _top(judge, leaders),
        )
        numbers = range(len(finalists))
        return judge.best(
            self._launch(check, lambda i, _: finalists[i].mixture, numbers, _GLANCE, "finalists")
        )

    def improve(self, best: Run, judge: Judge, seeder: Seeder) -> list[Run]:
        """The runs of split-and-merge moves from the best so far, until they stop gaining."""
        problem, tried, failures = best.problem, list[Run](), 0
        moves = Moves(best, seeder)
        patience, most = (
            min(4 + 2 * problem.k, 16) * self._effort,
            min(12 + 4 * problem.k, 40) * self._effort,
        )
        for first in range(0, most, 2):
            if failures >= patience or self.spent > self._budget:
                break
            numbers = range(first, first + 2)
            runs = self._launch(problem, moves.propose, numbers, _GLANCE, "moves", optional=True)
            close = [run for run in runs if run.objective > best.objective - 0.01]
            self._each(problem, self._look_closer, close)
            tried += runs
            winner = judge.best([best, *runs])
            stalled = abs(winner.objective - best.objective) < _GLANCE[1]
            failures = failures + 2 if stalled else 0
            if winner is not best:
                best, moves = winner, Moves(winner, seeder)
            tried = _top(judge, tried)
        return [best, *tried]

    @property
    def _effort(self) -> int:
        """Covariances between many columns make for many more optima."""
        return 2 if statistics_per_column(self.problem) > 4 else 1

    @property
    def _budget(self) -> float:
        return max(_LEAST_BUDGET, _BUDGET_STEPS * self.problem.step_cost)

    def _launch(
        self,
        problem: Problem,
        start: Start,
        numbers: range,
        limits: tuple[int, float],
        label: str,
        optional: bool = False,
    ) -> list[Run]:
        """Runs from numbered starts, less any that a fixed ridge could not keep in shape."""
        rngs = dict(zip(numbers, self.rng.spawn(len(numbers)), strict=True))
        errors: list[SingularCovariance] = []

        def attempt(number: int) -> Run | None:
            try:
                run = Run(problem, start(number, rngs[number]), self.algorithm)
                watcher = partial(self.progress.step, label, number)
                return run.advance(min(limits[0], self.max_iter), limits[1], watcher)
            except SingularCovariance as error:
                errors.append(error)
                return None

        runs = self._each(problem, attempt, numbers)
        if not runs and not optional:
            raise errors[0]
        self.spent += sum(run.work for run in runs)
        return runs

    def _look_closer(self, run: Run) -> Run:
        return run.advance(min(_CLOSER_LOOK[0], self.max_iter), _CLOSER_LOOK[1])

    @staticmethod
    def _each(problem: Problem, work: Callable[[T], Run | None], items: Sequence[T]) -> list[Run]:
        share = problem.step_cost > _WORTH_A_THREAD and len(items) % 2 == 0
        return [run for run in (gather(work, items) if share else map(work, items)) if run]

    @staticmethod
    def _agree(runs: list[Run]) -> bool:
        """Whether every start, whatever its metric, has come to rest at one optimum."""
        if len(runs) < _WAVE or not all(
            run.converged and run.mixture.weights.all() for run in runs
        ):
            return False
        objectives = [run.objective for run in runs]
        return bool(np.ptp(objectives) < _CLOSER_LOOK[1])


def _top(judge: Judge, runs: list[Run]) -> list[Run]:
    """The best few runs, each at an optimum of its own."""
    top: list[Run] = []
    while runs and len(top) < _FINALISTS:
        top.append(judge.best(runs))
        runs = [
            run
            for run in runs
            if run is not top[-1] and not abs(run.objective - top[-1].objective) < 1e-5
        ]
    return top
