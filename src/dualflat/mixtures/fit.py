"""A whole fit: find a start, run to convergence, put the components in order, report faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.families.learner import Learner
from dualflat.mixtures import em, kmle
from dualflat.mixtures.judge import Judge
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Algorithm, Run
from dualflat.mixtures.sampling import sampled, search_size
from dualflat.mixtures.search import CHECK_SAMPLE, Search
from dualflat.mixtures.starts import Seeder
from dualflat.numeric.arrays import Array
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
    _check_rows(learner, plan.k)
    problem = Problem(learner, learner.rows, plan.k)
    if isinstance(plan.start, Mixture):
        _check_start(problem, plan.start)
        run = Run(problem, plan.start, plan.algorithm, plan.previous)
    elif plan.k == 1 and plan.start is None:
        run = Run(problem, problem.maximise(learner.pooled), plan.algorithm)
    else:
        run = _best_run(problem, plan, rng, progress)
    run.advance(plan.max_iter, plan.tol, partial(progress.step, "fitting", None))
    progress.finish(run.converged, run.trace)

    order = np.arange(plan.k) if plan.keep_order else _stable_order(run.mixture)
    mixture = run.mixture.reordered(order)
    fit = Fit(mixture, run.trace, run.converged, run.collapsed_directions()[order] > 0)
    _report(fit, learner, plan)
    return fit


def _best_run(problem: Problem, plan: Plan, rng: np.random.Generator, progress: Progress) -> Run:
    if plan.start is None and plan.n_init is None:
        # Hartigan's moves polish an optimum, and Lloyd's find one sooner.
        scout = kmle.lloyd if plan.algorithm is kmle.hartigan else plan.algorithm
        run = Search(problem, scout, max(plan.max_iter, 1), rng, progress).explore()
    else:
        run = _restarted(problem, plan, rng, progress)
    if run.problem is problem and run.algorithm is plan.algorithm and plan.max_iter > 0:
        return run
    return Run(problem, run.mixture, plan.algorithm)


def _restarted(problem: Problem, plan: Plan, rng: np.random.Generator, progress: Progress) -> Run:
    search, recipe = Search(problem, plan.algorithm, plan.max_iter, rng, progress), plan.start
    sample = sampled(problem, CHECK_SAMPLE * search_size(problem), rng)
    if callable(recipe):
        return search.restarts(lambda _, rng: recipe(sample, rng), plan.n_init or 1, plan.tol)
    seeder = Seeder(sample)
    run = search.restarts(seeder.start, plan.n_init or 1, plan.tol)
    if run.mixture.weights.all() or plan.max_iter == 0:
        return run
    run = Run(sample, run.mixture, plan.algorithm).advance(1, 0.0)
    return search.improve(run, Judge([run]), seeder)[0]  # the first move restarts an empty one


def _stable_order(mixture: Mixture) -> Array:
    """By mean in one dimension. Otherwise heaviest first, and by mean among equal weights."""
    means = mixture.components.mean().reshape(len(mixture), -1)
    if means.shape[1] == 1:
        return np.argsort(means[:, 0], kind="stable")
    return np.lexsort([*means.T[7::-1], -np.round(mixture.weights, 6)])


def _check_rows(learner: Learner, k: int) -> None:
    rows = learner.rows
    n = len(rows) if rows.weights is None else np.count_nonzero(rows.weights)
    if n < k:
        found = "one row" if n == 1 else f"{n} rows"
        raise ValueError(
            f"X has {found}{'' if n == len(rows) else ' of weight above 0'} (n_samples={n}), "
            f"which is too few for n_components={k}. Each row must be one observation"
        )
    learner.check_size(k)


def _check_start(problem: Problem, start: Mixture) -> None:
    if start.n_columns != problem.rows.columns or len(start) != problem.k:
        raise ValueError(
            f"the start has {len(start)} component(s) in {start.n_columns} column(s), but "
            f"n_components is {problem.k} and X has {problem.rows.columns} column(s)"
        )
    if start.family.support.whole:  # only a count can be impossible inside the support
        impossible = (start.log_densities(problem.rows) == -np.inf) & (
            problem.rows.block_weights() > 0
        )
        if impossible.any():
            raise ValueError(f"the start gives row {impossible.argmax()} of X a probability of 0")


def _report(fit: Fit, learner: Learner, plan: Plan) -> None:
    if not fit.converged and plan.max_iter > 0:
        warn(
            f"the fit did not converge in {plan.max_iter} iteration(s); raise max_iter or tol",
            ConvergenceWarning,
        )
    empty = fit.mixture.weights == 0
    if empty.any():
        warn(
            f"component(s) {np.flatnonzero(empty).tolist()} collapsed to weight 0, as no row "
            f"belongs to them; try fewer components",
            CollapseWarning,
        )
    if (collapsed := fit.collapsed & ~empty).any():
        cause = (
            "X itself has no spread there (a constant or repeated column, or too few rows)"
            if learner.flat_directions
            else "they sit on tied values or on too few rows"
        )
        warn(
            f"component(s) {np.flatnonzero(collapsed).tolist()} collapsed in some direction: "
            f"{cause}. Their density there is set by the variance floor, not by the data",
            CollapseWarning,
        )
