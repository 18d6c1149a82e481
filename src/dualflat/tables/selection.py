"""Choosing the number of components, and the covariance form, by BIC or ICL."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.families.forms import FORMS
from dualflat.fitting.criteria import bic
from dualflat.fitting.em import EMStep, plain
from dualflat.fitting.fit import Plan, check_rows
from dualflat.fitting.kmle import complete_log_likelihoods
from dualflat.fitting.progress import Progress
from dualflat.fitting.run import Run
from dualflat.fitting.sampling import sampled
from dualflat.fitting.search import Search
from dualflat.fitting.sizes import search_sizes
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.tables.groups import FittedModel, ModelSpec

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
    model: ModelSpec
    candidates: list[Candidate]
    rivals: list[Mixture]  # the best of each covariance form


def select(
    models: Mapping[str | None, ModelSpec],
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
    steps = {form: model.em_step(rows, sizes[0]) for form, model in models.items()}
    cheapest = list(steps)[-1]
    check_rows(steps[cheapest], plan)
    sample = sampled(
        steps[cheapest].on(rows, 1), max(effort.SIZE_ROWS, 20 * rows.columns), rng
    ).rows
    found: dict[Candidate, Run] = {}
    smaller: dict[str | None, FittedModel] = {}

    def rank(candidate: Candidate) -> tuple[bool, float]:
        return not candidate.sound, getattr(candidate, criterion)

    def record(run: Run, form: str | None) -> tuple[bool, float]:
        k = run.em.k
        if sample is not rows:
            run = Run(steps[form].on(rows, k), run.mixture, plan.algorithm)
            most, tol = effort.SIZE_ON_ALL.within(plan.max_iter)
            run.advance(most, (1 + tol * run.mixture.n_parameters / k) / rows.size)
        new = _judged(run, form, shift)
        old = next((candidate for candidate in found if candidate[:2] == new[:2]), None)
        if old is None or rank(new) < rank(old):
            found.pop(old or new, None)
            found[new] = run
        return rank(new)

    def attempt(k: int, form: str | None) -> tuple[bool, float] | None:
        em = steps[form].on(sample, k)
        if (
            k == 1
            and form
            and not FORMS[form].is_free
            and any(_are_alike(form, other) for other in steps)
        ):
            return None
        if form != cheapest and em.is_thin:
            return None
        em.emission.check(k)
        if len(sizes) == 1 and k > 1 and plan.n_init is None:  # there is time for a full search
            search = Search(em, plan.algorithm, plan.max_iter, rng, progress)
            leaders = search.confirm(search.improve(search.explore()))
            run = Run(em, min(leaders.runs, key=_has_thin_group).mixture, plan.algorithm)
        else:
            rivals = [c for c in found if c.n_components == k]
            is_explored = len(rivals) >= effort.SIZE_FORMS
            rival = plain(found[min(rivals, key=rank)].mixture) if is_explored else None
            run = _started(em, smaller.get(form), rival, plan, rng, progress)
        smaller[form] = FittedModel.of(models[form], run.advance(*_limits(em, plan)).mixture)
        return record(run, form)

    search_sizes(sizes, attempt, list(steps), effort.SIZE_PATIENCE)
    best, last = min(found, key=rank), None
    while best is not last and best.n_components > sizes[0]:  # it may hold a spare component
        em = steps[best.covariance].on(sample, best.n_components - 1)
        record(_pruned(em, found[best].mixture, plan), best.covariance)
        best, last = min(found, key=rank), best
    run = found[best].advance(plan.max_iter, plan.tol)
    run, model = without_needless_background(run, models[best.covariance], plan)
    final = _judged(run, best.covariance, shift)
    rivals = {c.covariance: plain(found[c].mixture) for c in sorted(found, key=rank, reverse=True)}
    tried = [final if candidate is best else candidate for candidate in found]
    tried.sort(key=lambda candidate: candidate.n_components)
    return Choice(run, model, tried, list(rivals.values()))


def without_needless_background(run: Run, model: ModelSpec, plan: Plan) -> tuple[Run, ModelSpec]:
    """A background gains a little on any data. Unless BIC favours its weight, that is held at half
    a row's, which is still enough for a few typos."""
    if model.background is None:
        return run, model
    fitted, size, fixed = run.mixture, run.em.rows.size, replace(model, most_background=0)
    em = replace(run.em, assignment=fixed.assignment(run.em.rows))
    other = Run(em, em.step(fitted).mixture, plan.algorithm)
    other.advance(*effort.WITHOUT_BACKGROUND.within(plan.max_iter).per_row(size))
    if 2 * size * (run.objective - other.objective) > math.log(size):
        return run, model
    return other.advance(plan.max_iter, plan.tol), fixed


def _started(
    em: EMStep,
    smaller: FittedModel | None,
    rival: Mixture | None,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
) -> Run:
    """The clusters of a `rival` of another form stand in for all fresh starts but one."""
    if em.k == 1:
        return Run(em, em.maximise(em.emission.pooled), plan.algorithm)
    limits = effort.SIZE_START.within(plan.max_iter)
    search = Search(em, plan.algorithm, limits.steps, rng, progress)
    seeder, count = Seeder(em), plan.n_init or effort.SIZE_STARTS
    starts: list[Any] = [partial(seeder.start, number) for number in range(count)]
    if rival is not None:
        labels = scorer(rival).labels(em.rows)
        starts[1:] = [lambda _: em.maximise(em.summarise_labels(labels))]
    if smaller is not None:
        starts += _growths(smaller, seeder)
    return search.restarts(lambda number, rng: starts[number](rng), len(starts), limits.tol).runs[0]


def _pruned(em: EMStep, larger: Mixture, plan: Plan) -> Run:
    """From a fit with one more component, less the one that is missed the least."""

    def without(j: int) -> Run:
        kept = np.delete(np.arange(len(larger)), j)
        weights = larger.weights[kept] + larger.weights[j] / len(kept)
        start = unchecked_mixture(weights, larger.components[kept])
        return Run(em, em.assignment.arranged(start), plan.algorithm).advance(*effort.PRUNING)

    best = max(map(without, range(len(larger))), key=lambda run: run.objective)
    return best.advance(*_limits(em, plan))


def _limits(em: EMStep, plan: Plan) -> effort.Limits:
    size = min(em.emission.rows.size, effort.SIZE_ROWS)
    return effort.SIZE_ON_SAMPLE.within(plan.max_iter).per_row(size)


def _growths(smaller: FittedModel, seeder: Seeder) -> list[Any]:
    """Starts that build on a smaller fit: its best split, and fresh ones without its outliers."""
    em, rows = seeder.em, seeder.em.rows
    labels = scorer(smaller.mixture).labels(rows)

    def split(rng: np.random.Generator) -> Mixture:
        summaries = [em.summarise_labels(labels)]
        for j in np.flatnonzero(np.bincount(labels) > 1):
            among, divided = np.flatnonzero(labels == j), labels.copy()
            sides = seeder.partition(among, rows.block_weights()[among], 2, 0, rng)
            divided[among[sides == 1]] = em.k - 1
            summaries.append(em.summarise_labels(divided))
        return em.maximise(max(summaries, key=lambda s: complete_log_likelihoods(em, s).sum()))

    grouped = np.flatnonzero(smaller.background_probabilities(rows) < 0.5)
    if not em.k <= len(grouped) < len(rows) - 1:
        return [split]
    trimmed = Seeder(em.on(rows.take(grouped)))

    def without_outliers(number: int, rng: np.random.Generator) -> Mixture:
        found = trimmed.start(number, rng)
        return unchecked_mixture(found.weights * (1 - smaller.background), found.components)

    return [split, partial(without_outliers, 0), partial(without_outliers, 1)]


def _are_alike(form: str, other: str | None) -> bool:
    """Whether the other is free, and with one component the same."""
    is_plain = other is not None and other != "pooled" and FORMS[other].is_free
    return is_plain and FORMS[str(other)].structure is FORMS[form].structure


def _has_thin_group(run: Run) -> bool:
    """Whether a component has so few rows that it may fit them by chance."""
    emission = run.em.emission
    members = run.mixture.weights * emission.rows.size
    is_short = members < 2 * emission.least_rows - 0.5
    return bool((is_short | (run.collapsed() & (members < _FEW))).any())


def _judged(run: Run, form: str | None, shift: float) -> Candidate:
    em, mixture = run.em, run.mixture
    n, count = em.emission.rows.size, em.n_parameters(mixture)
    soft = (run.log_likelihood() if em.has_prior else run.objective) + shift
    hard = em.expect(plain(mixture), hard=True)[0] + shift
    sound = em.k == 1 or not _has_thin_group(run)
    return Candidate(em.k, form, n * soft, count, bic(soft, n, count), bic(hard, n, count), sound)
