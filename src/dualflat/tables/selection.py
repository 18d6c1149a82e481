"""Choosing the number of components, and the covariance form, by BIC or ICL."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.mixtures.fit import Plan, check_rows
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Run
from dualflat.mixtures.sampling import sampled
from dualflat.mixtures.search import Search
from dualflat.mixtures.starts import Seeder
from dualflat.tables.groups import Groups, Model

_SAMPLE, _STARTS = 2500, 4
_PATIENCE = 2  # larger sizes that must fail to do better
_FEW = 20  # rows; fewer may be tied by chance


class Candidate(NamedTuple):
    n_components: int
    covariance: str | None
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    sound: bool  # False if a component has too few rows to count as a group


class Choice(NamedTuple):
    run: Run  # finished
    model: Model
    candidates: list[Candidate]
    rivals: list[Mixture]  # the best of each covariance form


def select(
    models: Mapping[str | None, Model],
    rows: Rows,
    sizes: range,
    criterion: str,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
    shift: float = 0.0,
) -> Choice:
    """`shift` is a mean log-Jacobian.

    Starts meet on a sample, and the best of them is then taken to all the rows.
    """
    learners = {form: model.learner(rows) for form, model in models.items()}
    first = list(learners.values())[-1]  # the cheapest form
    check_rows(first, sizes[0], plan)
    whole = Problem(first, rows, 1)
    sample = sampled(whole, max(_SAMPLE, 20 * rows.columns), rng)
    found: dict[Candidate, Run] = {}
    smaller: dict[str | None, Groups] = {}

    def rank(candidate: Candidate) -> tuple[bool, float]:
        return not candidate.sound, getattr(candidate, criterion)

    for k in sizes:
        for form, learner in learners.items():
            own = [candidate for candidate in found if candidate.covariance == form]
            if k == 1 and form == "tied":  # the same as "full"
                continue
            if own and k > min(own, key=rank).n_components + _PATIENCE:
                continue
            if learner is not first and rows.size < k * learner.least_rows:
                continue
            learner.check_size(k)
            problem = sample.resized(learner, k)
            run = _on_sample(problem, smaller.get(form), plan, rng, progress)
            smaller[form] = Groups.of(models[form], run.mixture)
            if sample is not whole:
                run = Run(whole.resized(learner, k), run.mixture, plan.algorithm)
                run.advance(
                    min(plan.max_iter, 15), (1 + 0.02 * run.mixture.n_parameters / k) / rows.size
                )
            found[_judged(run, form, shift)] = run
    best = min(found, key=rank)
    run = found[best].advance(plan.max_iter, plan.tol)
    final = _judged(run, best.covariance, shift)
    rivals = {c.covariance: found[c].mixture for c in sorted(found, key=rank, reverse=True)}
    tried = [final if candidate is best else candidate for candidate in found]
    return Choice(run, models[best.covariance], tried, list(rivals.values()))


def _on_sample(
    problem: Problem,
    smaller: Groups | None,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
) -> Run:
    steps, tol = min(plan.max_iter, 100), 0.05 / min(problem.learner.rows.size, _SAMPLE)
    if problem.k == 1:
        return Run(problem, problem.maximise(problem.learner.pooled), plan.algorithm).advance(
            steps, tol
        )
    search = Search(problem, plan.algorithm, min(steps, 20), rng, progress)
    seeder, count = Seeder(problem), plan.n_init or _STARTS
    rows, learner = problem.rows, problem.learner
    if smaller is None or smaller.stray * learner.rows.size < 2:
        return search.restarts(seeder.start, count, 1e-3).runs[0].advance(steps, tol)
    # Rows that a smaller fit left over may be a new group or mere strays, so try both.
    grouped = np.flatnonzero(smaller.stray_probabilities(rows) < 0.5)
    trimmed = Seeder(Problem(learner, rows.take(grouped), problem.k))

    def start(number: int, rng: np.random.Generator) -> Mixture:
        if number < count or len(grouped) < problem.k:
            return seeder.start(number, rng)
        found = trimmed.start(number - count, rng)
        return Mixture.unchecked(found.weights * (1 - smaller.stray), found.components)

    return search.restarts(start, count + 2, 1e-3).runs[0].advance(steps, tol)


def _judged(run: Run, form: str | None, shift: float) -> Candidate:
    problem, mixture = run.problem, run.mixture
    learner, n = problem.learner, problem.learner.rows.size
    count = mixture.n_parameters + (learner.background is not None)
    members = mixture.weights * n
    is_thin = (members < learner.least_rows + 0.5) | (run.collapsed() & (members < _FEW))
    soft, hard = n * (run.objective + shift), n * (problem.expect(mixture, hard=True)[0] + shift)
    penalty = count * math.log(n)
    sound = problem.k == 1 or not is_thin.any()
    return Candidate(problem.k, form, soft, count, penalty - 2 * soft, penalty - 2 * hard, sound)
