"""Choosing the number of components, and the covariance form, by BIC or ICL."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.mixtures.criteria import bic
from dualflat.mixtures.fit import Plan, check_rows
from dualflat.mixtures.kmle import complete_log_likelihoods
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Run
from dualflat.mixtures.sampling import sampled
from dualflat.mixtures.search import Search
from dualflat.mixtures.starts import Seeder
from dualflat.tables.groups import Groups, Model

_SAMPLE, _STARTS = 2500, 3
_PATIENCE = 2  # larger sizes that must fail to do better
_FEW = 20  # rows; fewer may be tied by chance


class Candidate(NamedTuple):
    """One size and covariance form that the search tried."""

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

    def record(run: Run, form: str | None) -> None:
        k = run.problem.k
        if sample is not whole:
            run = Run(whole.resized(learners[form], k), run.mixture, plan.algorithm)
            slight = 1 + 0.02 * run.mixture.n_parameters / k  # nats, beside a component's penalty
            run.advance(min(plan.max_iter, 15), slight / rows.size)
        new = _judged(run, form, shift)
        old = next((candidate for candidate in found if candidate[:2] == new[:2]), None)
        if old is None or rank(new) < rank(old):
            found.pop(old or new, None)
            found[new] = run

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
            if len(sizes) == 1 and k > 1 and plan.n_init is None:  # there is time for a full search
                search = Search(problem, plan.algorithm, plan.max_iter, rng, progress)
                start = min(search.explore().runs, key=_has_thin_group).mixture
                run = Run(problem, start, plan.algorithm)
                run.advance(*_limits(problem, plan))
            else:
                run = _on_sample(problem, smaller.get(form), plan, rng, progress)
            smaller[form] = Groups.of(models[form], run.mixture)
            record(run, form)
    best, last = min(found, key=rank), None
    while best is not last and best.n_components > sizes[0]:  # it may hold a spare component
        problem = sample.resized(learners[best.covariance], best.n_components - 1)
        record(_pruned(problem, found[best].mixture, plan), best.covariance)
        best, last = min(found, key=rank), best
    run = found[best].advance(plan.max_iter, plan.tol)
    run, model = without_needless_strays(run, models[best.covariance], plan)
    final = _judged(run, best.covariance, shift)
    rivals = {c.covariance: found[c].mixture for c in sorted(found, key=rank, reverse=True)}
    tried = [final if candidate is best else candidate for candidate in found]
    tried.sort(key=lambda candidate: candidate.n_components)
    return Choice(run, model, tried, list(rivals.values()))


def without_needless_strays(run: Run, model: Model, plan: Plan) -> tuple[Run, Model]:
    """A background gains a little on any data. Unless BIC favours its weight, that is held at half
    a row's, which is still enough for a few typos."""
    if model.background is None:
        return run, model
    fitted, size, fixed = run.mixture, run.problem.rows.size, replace(model, most_stray=0)
    problem = run.problem.resized(fixed.learner(run.problem.rows), run.problem.k)
    other = Run(problem, problem.step(fitted).mixture, plan.algorithm)
    other.advance(min(plan.max_iter, 30), 0.05 / size)
    if 2 * size * (run.objective - other.objective) > math.log(size):
        return run, model
    return other.advance(plan.max_iter, plan.tol), fixed


def _on_sample(
    problem: Problem,
    smaller: Groups | None,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
) -> Run:
    steps, tol = _limits(problem, plan)
    if problem.k == 1:
        return Run(problem, problem.maximise(problem.learner.pooled), plan.algorithm).advance(
            steps, tol
        )
    search = Search(problem, plan.algorithm, min(steps, 20), rng, progress)
    seeder, count = Seeder(problem), plan.n_init or _STARTS
    starts = [partial(seeder.start, number) for number in range(count)]
    if smaller is not None:
        starts += _growths(smaller, seeder)
    found = search.restarts(lambda number, rng: starts[number](rng), len(starts), 1e-3)
    return found.runs[0].advance(steps, tol)


def _pruned(problem: Problem, larger: Mixture, plan: Plan) -> Run:
    """From a fit with one more component, less the one that is missed the least."""

    def without(j: int) -> Run:
        kept = np.delete(np.arange(len(larger)), j)
        weights = larger.weights[kept] + larger.weights[j] / len(kept)
        start = Mixture.unchecked(weights, larger.components[kept])
        return Run(problem, start, plan.algorithm).advance(2, 0)

    best = max(map(without, range(len(larger))), key=lambda run: run.objective)
    return best.advance(*_limits(problem, plan))


def _limits(problem: Problem, plan: Plan) -> tuple[int, float]:
    return min(plan.max_iter, 100), 0.05 / min(problem.learner.rows.size, _SAMPLE)


def _growths(smaller: Groups, seeder: Seeder) -> list[Any]:
    """Starts that build on a smaller fit: its best split, and fresh ones without its strays."""
    problem, rows = seeder.problem, seeder.problem.rows
    labels = smaller.mixture.labels(rows)

    def split(rng: np.random.Generator) -> Mixture:
        summaries = [problem.summarise_labels(labels)]
        for j in np.flatnonzero(np.bincount(labels) > 1):
            among, divided = np.flatnonzero(labels == j), labels.copy()
            sides = seeder.partition(among, rows.block_weights()[among], 2, 0, rng)
            divided[among[sides == 1]] = problem.k - 1
            summaries.append(problem.summarise_labels(divided))
        return problem.maximise(
            max(summaries, key=lambda s: complete_log_likelihoods(problem, s).sum())
        )

    grouped = np.flatnonzero(smaller.stray_probabilities(rows) < 0.5)
    if not problem.k <= len(grouped) < len(rows) - 1:
        return [split]
    trimmed = Seeder(Problem(problem.learner, rows.take(grouped), problem.k))

    def without_strays(number: int, rng: np.random.Generator) -> Mixture:
        found = trimmed.start(number, rng)
        return Mixture.unchecked(found.weights * (1 - smaller.stray), found.components)

    return [split, partial(without_strays, 0), partial(without_strays, 1)]


def _has_thin_group(run: Run) -> bool:
    """Whether a component has so few rows that it may fit them by chance."""
    learner = run.problem.learner
    members = run.mixture.weights * learner.rows.size
    is_short = members < 2 * learner.least_rows - 0.5
    return bool((is_short | (run.collapsed() & (members < _FEW))).any())


def _judged(run: Run, form: str | None, shift: float) -> Candidate:
    problem, mixture = run.problem, run.mixture
    learner, n = problem.learner, problem.learner.rows.size
    count = mixture.n_parameters + bool(learner.background and learner.most_stray)
    soft, hard = run.objective + shift, problem.expect(mixture, hard=True)[0] + shift
    sound = problem.k == 1 or not _has_thin_group(run)
    return Candidate(
        problem.k, form, n * soft, count, bic(soft, n, count), bic(hard, n, count), sound
    )
