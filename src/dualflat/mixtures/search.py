"""Finding a good optimum: plain restarts, or the default search with its moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from dualflat.engine.threads import gather
from dualflat.families.learner import DegenerateComponent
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
_WAVE, _STARTS = 4, 16
_FEW_ROWS = 200  # on fewer, starts agree by chance, and a whole search costs little
_LEAST_BUDGET, _BUDGET_STEPS = 2e11, 24  # the larger: this work, or that many steps on all rows
_WORTH_A_THREAD = 1.2e7  # cheaper steps are mostly Python, which threads cannot share
CHECK_SAMPLE = 12  # finalists meet on a sample this many times the size


class Found(NamedTuple):
    runs: list[Run]  # the best few, best first
    judge: Judge


@dataclass
class Search:
    problem: Problem
    algorithm: Algorithm
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    spent: float = 0.0

    def restarts(self, start: Start, count: int, tol: float | None) -> Found:
        """The best of `count` independent runs on all the rows."""
        # With no tolerance of the caller's, only the winner is taken to the last digits.
        limits = self.max_iter, _CLOSER_LOOK[1] if tol is None else tol
        runs = self._launch(self.problem, start, range(count), limits, "start")
        judge = Judge(runs)
        return Found(judge.top(runs), judge)

    def explore(self) -> Found:
        """Short runs from many starts on a sample, then moves from the best, within a budget."""
        size = search_size(self.problem)
        sample = sampled(self.problem, size, self.rng)
        seeder = Seeder(sample)
        runs = self._launch(sample, seeder.start, range(_WAVE), _GLANCE, "start")
        if len(sample.rows) >= _FEW_ROWS and _agree(runs):
            judge = Judge(runs)
            return Found([judge.best(runs)], judge)
        for first in range(_WAVE, _STARTS * self._effort, _WAVE):
            if self.spent < self._budget / 2:
                numbers = range(first, first + _WAVE)
                runs += self._launch(sample, seeder.start, numbers, _GLANCE, "start", False)

        judge = Judge(runs)
        if self.problem.is_thin and judge.consensus:  # likelihood would only reward even sizes
            return Found([judge.consensus], judge)
        leaders = self._look_closer(sample, judge.top(runs), required=True)
        leaders = judge.top(leaders + self.improve(judge.best(leaders), judge, seeder))
        if len(sample.rows) == len(self.problem.rows):
            return Found(leaders, judge)

        # The best on a small sample owes something to that sample.
        check, numbers = sampled(self.problem, CHECK_SAMPLE * size, self.rng), range(len(leaders))
        runs = self._launch(check, lambda i, _: leaders[i].mixture, numbers, _GLANCE, "finalist")
        return Found(judge.top(runs), judge)

    def improve(self, best: Run, judge: Judge, seeder: Seeder) -> list[Run]:
        """The best runs of split-and-merge moves from the best so far, until they stop gaining."""
        problem, tried, failures = best.problem, list[Run](), 0
        moves = Moves(best, seeder)
        patience = min(4 + 2 * problem.k, 16) * self._effort
        for first in range(0, min(12 + 4 * problem.k, 40) * self._effort, 2):
            if failures >= patience or self.spent > self._budget:
                break
            numbers = range(first, first + 2)
            runs = self._launch(problem, moves.propose, numbers, _GLANCE, "move", False)
            close = [run for run in runs if run.objective > best.objective - 0.01]
            runs = [run for run in runs if run not in close] + self._look_closer(problem, close)
            winner = judge.best([best, *runs])
            failures = failures + 2 if abs(winner.objective - best.objective) < _GLANCE[1] else 0
            if winner is not best:
                best, moves = winner, Moves(winner, seeder)
            tried = judge.top(tried + runs)
        return [best, *tried]

    @property
    def _effort(self) -> int:
        """Covariances between many columns make for many more optima."""
        return 2 if statistics_per_column(self.problem) > 4 else 1

    @property
    def _budget(self) -> float:
        return max(_LEAST_BUDGET, _BUDGET_STEPS * self.problem.sweep_cost)

    def _launch(
        self,
        problem: Problem,
        start: Start,
        numbers: range,
        limits: tuple[int, float],
        label: str,
        required: bool = True,
    ) -> list[Run]:
        seeds = dict(zip(numbers, self.rng.integers(2**63, size=len(numbers)), strict=True))

        def attempt(number: int) -> Run:
            run = Run(problem, start(number, np.random.default_rng(seeds[number])), self.algorithm)
            watcher = partial(self.progress.step, label, number)
            return run.advance(min(limits[0], self.max_iter), limits[1], watcher)

        runs = _survivors(problem, attempt, numbers, required)
        self.spent += sum(run.work + 2 * problem.step_cost for run in runs)
        return runs

    def _look_closer(self, problem: Problem, runs: list[Run], required: bool = False) -> list[Run]:
        steps, before = min(_CLOSER_LOOK[0], self.max_iter), sum(run.work for run in runs)
        kept = _survivors(problem, lambda run: run.advance(steps, _CLOSER_LOOK[1]), runs, required)
        self.spent += sum(run.work for run in runs) - before
        return kept


def _survivors(
    problem: Problem, work: Callable[[T], Run], items: Sequence[T], required: bool
) -> list[Run]:
    """The runs, less any with a component that no floor was there to catch."""

    def guarded(item: T) -> Run | DegenerateComponent:
        try:
            return work(item)
        except DegenerateComponent as error:
            return error

    share = problem.step_cost > _WORTH_A_THREAD and len(items) % 2 == 0 and not problem.rows.whole
    outcomes = gather(guarded, items) if share else list(map(guarded, items))
    runs = [outcome for outcome in outcomes if isinstance(outcome, Run)]
    if required and not runs:
        assert isinstance(outcomes[0], DegenerateComponent)
        raise outcomes[0]
    return runs


def _agree(runs: list[Run]) -> bool:
    """Whether every start, whatever its metric, has come to rest at one optimum."""
    at_rest = [run.objective for run in runs if run.converged and run.mixture.weights.all()]
    return len(at_rest) == _WAVE and max(at_rest) - min(at_rest) < _CLOSER_LOOK[1]
