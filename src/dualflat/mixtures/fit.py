"""A whole fit: find a start, run to convergence, put the components in order, report faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.families import Gaussian
from dualflat.families.learner import DegenerateComponent, Learner
from dualflat.mixtures import em, kmle
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.piles import start_without_piles
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Algorithm, Run
from dualflat.mixtures.sampling import sampled, search_size
from dualflat.mixtures.search import CHECK_SAMPLE, Found, Search
from dualflat.mixtures.starts import Seeder
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, InPython, Message, Place, Setting
from dualflat.numeric.warnings import CollapseWarning, warn

ALGORITHMS: dict[str, Algorithm] = {
    "em": em.plain_em,
    "kmle": kmle.lloyd,
    "hartigan": kmle.hartigan,
}

Recipe = Callable[[Problem, np.random.Generator], Mixture]


@dataclass(frozen=True)
class Plan:
    k: int
    algorithm: Algorithm
    max_iter: int
    tol: float | None  # None is automatic
    n_init: int | None = None  # None searches, unless there is a start
    start: Mixture | Recipe | None = None  # None is k-MLE++
    keep_order: bool = False
    previous: float = -math.inf  # the objective that a continued fit had reached


class Fit(NamedTuple):
    mixture: Mixture
    trace: list[float]
    converged: bool
    collapsed: Array  # (k,) booleans


def fit_mixture(learner: Learner, plan: Plan, rng: np.random.Generator, progress: Progress) -> Fit:
    run = best_run(learner, plan, rng, progress)
    progress.finish(run.converged, run.trace)
    return concluded(run, plan)


def best_run(learner: Learner, plan: Plan, rng: np.random.Generator, progress: Progress) -> Run:
    check_rows(learner, plan.k, plan)
    problem = Problem(learner, learner.rows, plan.k)

    def finish(run: Run) -> Run:
        return run.advance(plan.max_iter, plan.tol, partial(progress.step, "fitting", None))

    if isinstance(plan.start, Mixture):
        _check_start(problem, plan.start)
        return finish(Run(problem, plan.start, plan.algorithm, plan.previous))
    if plan.k == 1 and plan.start is None:
        return finish(Run(problem, problem.maximise(learner.pooled), plan.algorithm))
    run = _best_finished(problem, plan, _search(problem, plan, rng, progress), finish)
    if plan.start is None and plan.n_init is None and (start := start_without_piles(run, rng)):
        other = finish(Run(problem, start, plan.algorithm))
        return run if other.collapsed().any() else other
    return run


def concluded(
    run: Run, plan: Plan, floors_are_expected: bool = False, is_quiet: bool = False
) -> Fit:
    order = np.arange(plan.k) if plan.keep_order else _stable_order(run.mixture)
    fit = Fit(run.mixture.reordered(order), run.trace, run.converged, run.collapsed()[order])
    if not is_quiet:
        _report(fit, run, plan, floors_are_expected)
    return fit


def _search(problem: Problem, plan: Plan, rng: np.random.Generator, progress: Progress) -> Found:
    if plan.start is None and plan.n_init is None:
        return Search(problem, plan.algorithm, max(plan.max_iter, 1), rng, progress).explore()
    search, recipe = Search(problem, plan.algorithm, plan.max_iter, rng, progress), plan.start
    sample = sampled(problem, CHECK_SAMPLE * search_size(problem), rng)
    if callable(recipe):
        return search.restarts(lambda _, rng: recipe(sample, rng), plan.n_init or 1, plan.tol)
    seeder = Seeder(sample)
    runs, judge = search.restarts(seeder.start, plan.n_init or 1, plan.tol)
    if not runs[0].mixture.weights.all() and plan.max_iter > 0:  # a move restarts an empty one
        runs = search.improve(
            Run(sample, runs[0].mixture, plan.algorithm).advance(1, 0), judge, seeder
        )
    return Found(runs, judge)


def _best_finished(problem: Problem, plan: Plan, found: Found, finish: Callable[[Run], Run]) -> Run:
    """Finish the best run; and if it collapses only on the way, the next best too."""
    finished: list[Run] = []
    for run in found.runs:
        before = found.judge.marks(run) if len(found.runs) > 1 else None
        is_whole = run.problem is problem and plan.max_iter > 0
        try:
            finished.append(finish(run if is_whole else Run(problem, run.mixture, plan.algorithm)))
        except DegenerateComponent:
            if run is found.runs[-1] and not finished:
                raise
        else:
            if before is None or found.judge.marks(finished[-1]) <= before:
                break
    return found.judge.best(finished)


def _stable_order(mixture: Mixture) -> Array:
    """By mean in one dimension. Otherwise heaviest first, and by mean among equal weights."""
    components = mixture.components
    try:
        means = components.mean().reshape(len(mixture), -1)
    except NotImplementedError:  # a user's family of vectors need not know its mean
        means = components.expectation
    if means.shape[1] == 1:
        return np.argsort(means[:, 0], kind="stable")
    return np.lexsort([*means.T[7::-1], -np.round(mixture.weights, 6)])


def check_rows(learner: Learner, k: int, plan: Plan) -> None:
    rows, is_em = learner.rows, plan.algorithm in (em.plain_em, em.accelerated_em)
    if rows.actual is not None and not is_em:
        raise ValueError("missing values (NaN) in X, or a background, need algorithm='em'")
    if rows.whole is not None and not is_em:
        raise ValueError(
            "k-MLE keeps a label for each row, so it needs X in memory; use algorithm='em'"
        )
    n = len(rows) if rows.weights is None else np.count_nonzero(rows.weights)
    if n < k:
        found = "one row" if n == 1 else f"{n} rows"
        raise InputError(
            Place(),
            f" has {found}{'' if n == len(rows) else ' of weight above 0'}",
            InPython(f" (n_samples={n})"),
            ", which is too few for ",
            Setting("n_components", k),
            ". Each row must be one observation",
        )
    learner.check_size(k)
    learner.check_scale()


def _check_start(problem: Problem, start: Mixture) -> None:
    if start.n_columns != problem.rows.columns or len(start) != problem.k:
        raise ValueError(
            f"the start has {len(start)} component(s) in {start.n_columns} column(s), but "
            f"n_components is {problem.k} and X has {problem.rows.columns} column(s)"
        )
    family = problem.learner.family
    if not family.is_like(start.family):
        raise ValueError(
            f"the start is a mixture of {start.family!r}, but the fit is of {family!r}"
        )
    if family == Gaussian("tied") and np.ptp(start.components.values[1], axis=0).any():
        raise ValueError("the start's covariances are tied, so they must all be equal")
    if not isinstance(family.factor, Gaussian):
        impossible = (start.log_densities(problem.rows) == -np.inf) & (
            problem.rows.block_weights() > 0
        )
        if impossible.any():
            raise InputError(
                "the start gives ", Place(row=int(impossible.argmax())), " a probability of 0"
            )


def _report(fit: Fit, run: Run, plan: Plan, floors_are_expected: bool) -> None:
    if not fit.converged and plan.max_iter > 0:
        warn(
            Message(
                f"the fit did not converge in {plan.max_iter} iteration(s)",
                InPython("; raise max_iter or tol"),
            ),
            ConvergenceWarning,
        )
    empty = fit.mixture.weights == 0
    if empty.any():
        warn(
            f"component(s) {np.flatnonzero(empty).tolist()} collapsed to weight 0, as no row "
            f"belongs to them; try fewer components",
            CollapseWarning,
        )
    if floors_are_expected:
        return
    floored = "the density there is set by the variance floor, not by the data"
    if (collapsed := fit.collapsed & ~empty).any():
        warn(
            f"component(s) {np.flatnonzero(collapsed).tolist()} collapsed onto tied values or "
            f"too few rows in some direction; {floored}",
            CollapseWarning,
        )
    elif run.flat_directions()[run.mixture.weights > 0].all():
        warn(
            Message(
                "every component collapsed in a direction where ",
                Place(),
                " itself has no spread (a constant or repeated column, or too few rows); ",
                floored,
            ),
            CollapseWarning,
        )
