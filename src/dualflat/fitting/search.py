"""Finding a good optimum: plain restarts, or the default search with its moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dualflat.emissions.emission import DegenerateComponent
from dualflat.engine import effort
from dualflat.engine.effort import CLOSER_LOOK, GLANCE, WAVE, Limits
from dualflat.engine.threads import gather
from dualflat.fitting.em import EMStep
from dualflat.fitting.moves import Moves
from dualflat.fitting.progress import Progress
from dualflat.fitting.ranking import RunRanking
from dualflat.fitting.run import Algorithm, Run
from dualflat.fitting.sampling import sampled, search_size, statistics_per_column
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture

Start = Callable[[int, np.random.Generator], Mixture]  # from its number in the sequence


class Leaders(NamedTuple):
    runs: list[Run]  # the best few, best first
    ranking: RunRanking
    seeder: Seeder | None = None  # for moves and finalists, unless the search is over


@dataclass
class Search:
    """The default one is `confirm(improve(explore()))`, within a budget."""

    em: EMStep
    algorithm: Algorithm
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    spent: float = 0.0

    def __post_init__(self) -> None:
        least, care = self.em.emission.negligible_gain(self.em.k), self.em.emission.thoroughness**2
        self._glance, self._closer_look = (
            Limits(steps, max(tol / care, least)) for steps, tol in (GLANCE, CLOSER_LOOK)
        )

    def restarts(self, start: Start, count: int, tol: float | None) -> Leaders:
        """The best of `count` independent runs on all the rows."""
        # With no tolerance of the caller's, only the winner is taken to the last digits.
        limits = Limits(self.max_iter, self._closer_look.tol if tol is None else tol)
        ranking = RunRanking(runs := self._advance(self.em, range(count), limits, start, "start"))
        return Leaders(ranking.top(runs), ranking)

    def explore(self) -> Leaders:
        """Short runs from many starts, on a sample."""
        seeder = Seeder(sample := sampled(self.em, search_size(self.em), self.rng))
        runs = self._advance(sample, range(WAVE), self._glance, seeder.start, "start")
        if len(sample.rows) >= effort.FEW_ROWS and _agree(runs, self._closer_look.tol):
            ranking = RunRanking(runs)
            return Leaders([ranking.best(runs)], ranking)
        for first in range(WAVE, effort.STARTS * self._breadth, WAVE):
            if self.spent < self._budget / 2:
                numbers = range(first, first + WAVE)
                runs += self._advance(sample, numbers, self._glance, seeder.start, "start", False)
        ranking = RunRanking(runs)
        if self.em.is_thin and ranking.consensus:  # likelihood would only reward even sizes
            return Leaders([ranking.consensus], ranking)
        return Leaders(self._advance(sample, ranking.top(runs), self._closer_look), ranking, seeder)

    def improve(self, leaders: Leaders) -> Leaders:
        """Split-and-merge moves from the best run so far, until they stop gaining."""
        if (seeder := leaders.seeder) is None or not self.em.assignment.is_exchangeable:
            return leaders
        best = (ranking := leaders.ranking).best(leaders.runs)
        em, moves, tried, failures = best.em, Moves(best, seeder), list[Run](), 0
        patience = self._allowance(*effort.FAILED_MOVES)
        for first in range(0, self._allowance(*effort.MOVES), 2):
            if failures >= patience or self.spent > self._budget:
                break
            runs = self._advance(
                em, range(first, first + 2), self._glance, moves.propose, "move", False
            )
            close = [run for run in runs if run.objective > best.objective - effort.NEAR_MISS]
            runs = [run for run in runs if run not in close]
            runs += self._advance(em, close, self._closer_look, required=False)
            winner = ranking.best([best, *runs])
            failures = (
                failures + 2 if abs(winner.objective - best.objective) < self._glance.tol else 0
            )
            if winner is not best:
                best, moves = winner, Moves(winner, seeder)
            tried = ranking.top(tried + runs)
        return Leaders(ranking.top([*leaders.runs, best, *tried]), ranking, seeder)

    def confirm(self, leaders: Leaders) -> Leaders:
        """The best on a small sample owe something to it, so they meet again on a larger one."""
        runs, ranking, seeder = leaders
        if seeder is None or len(seeder.em.rows) == len(self.em.rows):
            return leaders
        check = sampled(self.em, effort.CHECK_SAMPLE * search_size(self.em), self.rng)
        again = self._advance(
            check, range(len(runs)), self._glance, lambda i, _: runs[i].mixture, "finalist"
        )
        return Leaders(ranking.top(again), ranking)

    def _allowance(self, base: int, each: int, most: int) -> int:
        return min(base + each * self.em.k, most) * self._breadth

    @property
    def _breadth(self) -> int:
        """Covariances between many columns make for many more optima."""
        return max(2 if statistics_per_column(self.em) > 4 else 1, self.em.emission.thoroughness)

    @property
    def _budget(self) -> float:
        return max(effort.LEAST_BUDGET, effort.BUDGET_STEPS * self.em.sweep_cost)

    def _advance(
        self,
        em: EMStep,
        jobs: Sequence[Run | int],
        limits: Limits,
        start: Start | None = None,
        stage: str = "",
        required: bool = True,
    ) -> list[Run]:
        """Go on with some runs, or begin those of some numbers. One is lost if it has a component
        that no floor was there to catch."""
        seeds = self.rng.integers(2**63, size=len(jobs) if start else 0)

        def attempt(place: int) -> Run | DegenerateComponent:
            try:
                if isinstance(job := jobs[place], Run):
                    return job.advance(*limits.within(self.max_iter))
                assert start is not None
                first = em.assignment.arranged(start(job, np.random.default_rng(seeds[place])))
                watcher = partial(self.progress.step, stage, job)
                return Run(em, first, self.algorithm).advance(
                    *limits.within(self.max_iter), watcher
                )
            except DegenerateComponent as error:
                return error

        before = sum(job.work for job in jobs if isinstance(job, Run))
        is_shared = em.step_cost > effort.WORTH_A_THREAD and len(jobs) % 2 == 0 and not em.rows.full
        outcomes = list((gather if is_shared else map)(attempt, range(len(jobs))))
        runs = [outcome for outcome in outcomes if isinstance(outcome, Run)]
        if required and not runs:
            assert isinstance(outcomes[0], DegenerateComponent)
            raise outcomes[0]
        self.spent += sum(run.work + 2 * em.step_cost * bool(start) for run in runs) - before
        return runs


def _agree(runs: list[Run], tol: float) -> bool:
    """Whether every start, whatever its metric, has come to rest at one optimum."""
    at_rest = [run.objective for run in runs if run.converged and run.mixture.weights.all()]
    return len(at_rest) == WAVE and max(at_rest) - min(at_rest) < tol
