"""Finding a good optimum: plain restarts, or the default search with its moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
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
    reserves: Sequence[Run] = ()  # other starts on all the rows, should those all collapse late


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
        runs: list[Run] = []
        # Where a start is costly, two show whether more can pay.
        first = 2 if sample.step_cost > effort.COSTLY_STEP else WAVE
        edges, best, idle = [0, *range(first, WAVE, 2), WAVE], -np.inf, 0
        edges += range(2 * WAVE, effort.STARTS * self._breadth + 1, WAVE)
        for low, high in pairwise(edges):
            if low >= WAVE and (self.spent >= self._budget / 2 or idle >= self._patience):
                break
            runs += self._advance(
                sample,
                range(low, high),
                self._glance,
                seeder.start,
                "start",
                high == WAVE and not runs,
            )
            if not runs:
                continue
            ranking = RunRanking(runs)
            leader = ranking.best(runs)
            if len(runs) == high <= WAVE and self._is_decided(leader, runs):
                return Leaders(ranking.top(runs), ranking)
            idle = 0 if abs(leader.objective - best) > self._worth(leader) else idle + high - low
            best = leader.objective
        if self.em.is_thin and ranking.consensus:  # likelihood would only reward even sizes
            return Leaders([ranking.consensus], ranking)
        top = ranking.top(runs)
        reserves = [run for run in runs if run not in top] if sample is self.em else []
        return Leaders(self._advance(sample, top, self._closer_look), ranking, seeder, reserves)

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
            has_paid = abs(winner.objective - best.objective) >= self._worth(best)
            failures = 0 if has_paid else failures + 2
            if winner is not best:
                best, moves = winner, Moves(winner, seeder)
            tried = ranking.top(tried + runs)
        return leaders._replace(runs=ranking.top([*leaders.runs, best, *tried]))

    def confirm(self, leaders: Leaders) -> Leaders:
        """The best on a small sample owe something to it, so they meet again on a larger one."""
        runs, ranking, seeder, _ = leaders
        if seeder is None or len(seeder.em.rows) == len(self.em.rows):
            return leaders
        check = sampled(self.em, effort.CHECK_SAMPLE * search_size(self.em), self.rng)
        again = self._advance(
            check, range(len(runs)), self._glance, lambda i, _: runs[i].mixture, "finalist"
        )
        return Leaders(ranking.top(again), ranking)

    def _worth(self, run: Run) -> float:
        """The least gain that pays. A smaller one is what any other optimum gains by chance, and
        does not carry over to new rows."""
        chance = (
            effort.LEAST_GAIN_PER_PARAMETER * run.mixture.n_parameters / self.em.emission.rows.size
        )
        return max(self._glance.tol, chance / self.em.emission.thoroughness**2)

    def _is_decided(self, leader: Run, runs: list[Run]) -> bool:
        """Whether the first starts show that more would not pay: two are about as good as each
        other, or most of a wave have come to rest at the best optimum."""
        gaps = np.array([abs(run.objective - leader.objective) for run in runs])
        if len(leader.em.rows) < effort.FEW_ROWS or not leader.mixture.weights.all():
            return False
        if len(runs) < WAVE:
            return bool(gaps.max() < self._worth(leader) - self._glance.tol)
        near = max(self._closer_look.tol, effort.SAME_OPTIMUM * self._worth(leader))
        is_at_rest = np.array([run.converged for run in runs])
        return bool(np.count_nonzero(is_at_rest & (gaps < near)) >= effort.QUORUM)

    @property
    def _patience(self) -> int:
        """Starts in a row that may fail to pay."""
        return effort.IDLE_STARTS * self.em.emission.thoroughness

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
