"""A whole fit: find a start, run to convergence, put the components in order, report faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.assignments.weights import Assignment
from dualflat.emissions.emission import DegenerateComponent
from dualflat.engine import effort
from dualflat.engine.forms import IMPOSSIBLE
from dualflat.families import Gaussian
from dualflat.families.student import core_family
from dualflat.fitting import kmle
from dualflat.fitting.em import EMStep, plain_em
from dualflat.fitting.piles import start_without_piles
from dualflat.fitting.progress import Progress
from dualflat.fitting.run import SOFT, Algorithm, Run
from dualflat.fitting.sampling import sampled, search_size
from dualflat.fitting.search import Leaders, Search
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, InPython, Message, Place, Setting
from dualflat.numeric.warnings import CollapseWarning, warn

ALGORITHMS: dict[str, Algorithm] = {"em": plain_em, "kmle": kmle.hard_em, "hartigan": kmle.hartigan}

# Programs filter scikit-learn's warning by how it starts, so ours starts with its phrase.
_NOT_CONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, or increase "
    "max_iter, tol, or check for degenerate data. Here "
)

Recipe = Callable[[EMStep, np.random.Generator], Mixture]


@dataclass(frozen=True)
class Plan:
    algorithm: Algorithm
    max_iter: int
    tol: float | None  # None is automatic
    n_init: int | None = None  # None searches, unless there is a start
    start: Mixture | Recipe | None = None  # None is k-MLE++
    keep_order: bool = False
    is_in_turn: bool = False  # whether the recipe has a random state, which threads must not share
    previous: float = -math.inf  # the objective that a continued fit had reached


class Fit(NamedTuple):
    mixture: Mixture
    trace: list[float]
    converged: bool
    collapsed: Array  # (k,) booleans
    order: Array  # the place that each component had in the run


def best_run(em: EMStep, plan: Plan, rng: np.random.Generator, progress: Progress) -> Run:
    check_rows(em, plan)
    watcher = partial(progress.step, "fitting", None)
    finish = partial(Run.advance, max_iter=plan.max_iter, tol=plan.tol, watcher=watcher)
    if isinstance(plan.start, Mixture):
        _check_start(em, plan.start)
        return finish(Run(em, plan.start, plan.algorithm, plan.previous))
    if em.k == 1 and plan.start is None:
        return finish(Run(em, em.maximise(em.emission.pooled), plan.algorithm))
    if plan.start is None and plan.n_init is None:
        search = Search(em, plan.algorithm, max(plan.max_iter, 1), rng, progress)
        leaders = search.confirm(search.improve(search.explore()))
    else:
        leaders = _restarts(em, plan, rng, progress)
    run = _best_finished(em, plan, leaders, finish)
    if plan.start is None and (start := start_without_piles(run, rng)):
        other = finish(Run(em, em.assignment.arranged(start), plan.algorithm))
        return run if other.collapsed().any() else other
    return run


def concluded(
    run: Run, plan: Plan, floors_are_expected: bool = False, is_quiet: bool = False
) -> Fit:
    is_ordered = plan.keep_order or not run.em.assignment.is_exchangeable
    order = np.arange(run.em.k) if is_ordered else stable_order(run.mixture)
    fit = Fit(run.mixture.reordered(order), run.trace, run.converged, run.collapsed()[order], order)
    if not is_quiet:
        _report(fit, run, plan, floors_are_expected)
    return fit


def _restarts(em: EMStep, plan: Plan, rng: np.random.Generator, progress: Progress) -> Leaders:
    search, recipe = Search(em, plan.algorithm, plan.max_iter, rng, progress), plan.start
    sample = sampled(em, effort.CHECK_SAMPLE * search_size(em), rng)
    if callable(recipe) and plan.is_in_turn:
        starts = [recipe(sample, rng) for _ in range(plan.n_init or 1)]
        return search.restarts(lambda number, _: starts[number], len(starts), plan.tol)
    if callable(recipe):
        return search.restarts(lambda _, rng: recipe(sample, rng), plan.n_init or 1, plan.tol)
    seeder = Seeder(sample)
    found = search.restarts(seeder.start, plan.n_init or 1, plan.tol)
    if found.runs[0].mixture.weights.all() or not plan.max_iter:
        return found
    run = Run(sample, found.runs[0].mixture, plan.algorithm).advance(1, 0)
    return search.improve(Leaders([run], found.ranking, seeder))  # a move restarts an empty one


def _best_finished(em: EMStep, plan: Plan, found: Leaders, finish: Callable[[Run], Run]) -> Run:
    """Finish the best run; and if it collapses only on the way, the next best too."""
    finished: list[Run] = []
    # Reserves are ranked only if they are reached.
    reserves = (run for own in [found.reserves] for run in found.ranking.top(list(own)))
    for run in chain(found.runs, reserves):
        before = found.ranking.marks(run) if len(found.runs) > 1 or found.reserves else None
        is_whole = run.em is em and plan.max_iter > 0
        try:
            finished.append(finish(run if is_whole else Run(em, run.mixture, plan.algorithm)))
        except DegenerateComponent:
            if run is found.runs[-1] and not finished:
                raise
        else:
            if before is None or found.ranking.marks(finished[-1]) <= before:
                break
    return found.ranking.best(finished)


def stable_order(mixture: Mixture) -> Array:
    """By mean in one dimension. Otherwise heaviest first, and by mean among equal weights."""
    components = mixture.components
    try:
        means = components.mean().reshape(len(mixture), -1)
    except NotImplementedError:  # a user's family of vectors need not know its mean
        means = components.expectation
    if means.shape[1] == 1:
        return np.argsort(means[:, 0], kind="stable")
    return np.lexsort([*means.T[7::-1], -np.round(mixture.weights, 6)])


def check_rows(em: EMStep, plan: Plan) -> None:
    rows, k, is_em = em.rows, em.k, plan.algorithm in SOFT
    if plan.algorithm is kmle.hartigan and type(em.assignment) is not Assignment:
        raise ValueError(
            "algorithm='hartigan' needs free weights and no labels; use 'em' or 'kmle'"
        )
    if em.has_prior and not is_em:
        raise ValueError("pooled covariances and priors need algorithm='em'")
    if rows.actual is not None and not is_em:
        raise ValueError(
            "censored or missing values (NaN) in X, or a background, need algorithm='em'"
        )
    if rows.full is not None and not is_em:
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
            InPython(". Expected n_samples >= n_components"),  # as programs match in scikit-learn
        )
    em.emission.check(k)


def _check_start(em: EMStep, start: Mixture) -> None:
    if start.n_columns != em.rows.columns or len(start) != em.k:
        raise ValueError(
            f"the start has {len(start)} component(s) in {start.n_columns} column(s), but "
            f"n_components is {em.k} and X has {em.rows.columns} column(s)"
        )
    family = em.emission.family
    if not family.is_like(start.family):
        raise ValueError(
            f"the start is a mixture of {start.family!r}, but the fit is of {family!r}"
        )
    form = getattr(core_family(family), "form", None)
    if form and form.is_shared and np.ptp(start.components.values[1], axis=0).any():
        raise ValueError("the start's covariances are tied, so they must all be equal")
    if not isinstance(family.factor, Gaussian):
        impossible = (scorer(start).log_densities(em.rows) == -np.inf) & (
            em.rows.block_weights() > 0
        )
        if impossible.any():
            raise InputError(
                "the start gives ", Place(row=int(impossible.argmax())), " a probability of 0"
            )
    if em.rows.aligned and em.log_likelihood(start) < IMPOSSIBLE / em.rows.full_weight:
        raise ValueError(
            "the start gives some row a probability of 0 in the component of its label"
        )


def _report(fit: Fit, run: Run, plan: Plan, floors_are_expected: bool) -> None:
    if not fit.converged and plan.max_iter > 0:
        warn(
            Message(
                InPython(_NOT_CONVERGED),
                f"the fit did not converge in {plan.max_iter} iteration(s)",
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
    emission, rows = run.em.emission, fit.mixture.weights * run.em.emission.rows.size
    if (
        emission.least_rows > emission.rows.columns > 1
        and (rows < emission.least_rows)[~empty].any()
    ):
        floored += ". With so few rows for each column, use 'pooled' or 'low_rank' covariances"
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
