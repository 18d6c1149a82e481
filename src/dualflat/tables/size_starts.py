"""Where a fit of some size begins, given the fits of other sizes and shapes."""

from functools import partial
from typing import Any

import numpy as np

from dualflat.engine import effort
from dualflat.fitting.em import EMStep, plain
from dualflat.fitting.fit import Plan
from dualflat.fitting.kmle import complete_log_likelihoods
from dualflat.fitting.progress import Progress
from dualflat.fitting.run import Run
from dualflat.fitting.search import Search
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.tables.groups import FittedModel


def started(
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
        starts[1:] = [lambda _: from_clusters(em, rival)]
    if smaller is not None:
        starts += _growths(smaller, seeder)
    leaders = search.restarts(lambda number, rng: starts[number](rng), len(starts), limits.tol)
    runs = [run.advance(*effort.SIZE_FINALIST.within(plan.max_iter)) for run in leaders.runs[:2]]
    return leaders.ranking.best(runs)


def from_clusters(em: EMStep, other: Mixture) -> Mixture:
    return em.maximise(em.summarise_labels(scorer(plain(other)).labels(em.rows)))


def pruned(em: EMStep, larger: Mixture, plan: Plan) -> Run:
    """From a fit with one more component, less the one that is missed the least."""

    def without(j: int) -> Run:
        kept = np.delete(np.arange(len(larger)), j)
        weights = larger.weights[kept] + larger.weights[j] / len(kept)
        start = unchecked_mixture(weights, larger.components[kept])
        return Run(em, em.assignment.arranged(start), plan.algorithm).advance(*effort.PRUNING)

    best = max(map(without, range(len(larger))), key=lambda run: run.objective)
    return best.advance(*sample_limits(em, plan))


def sample_limits(em: EMStep, plan: Plan) -> effort.Limits:
    size = min(em.emission.rows.size, effort.SIZE_ROWS)
    return effort.SIZE_ON_SAMPLE.within(plan.max_iter).per_row(size)


def best_split(smaller: FittedModel, seeder: Seeder, rng: np.random.Generator) -> Mixture:
    """A fit with one component fewer, with the one divided that gains the most."""
    em, rows = seeder.em, seeder.em.rows
    labels = scorer(smaller.mixture).labels(rows)
    summaries = [em.summarise_labels(labels)]
    for j in np.flatnonzero(np.bincount(labels) > 1):
        among, divided = np.flatnonzero(labels == j), labels.copy()
        sides = seeder.partition(among, rows.block_weights()[among], 2, 0, rng)
        divided[among[sides == 1]] = em.k - 1
        summaries.append(em.summarise_labels(divided))
    return em.maximise(max(summaries, key=lambda s: complete_log_likelihoods(em, s).sum()))


def _growths(smaller: FittedModel, seeder: Seeder) -> list[Any]:
    """Starts that build on a smaller fit: its best split, and fresh ones without its outliers."""
    em, rows = seeder.em, seeder.em.rows
    split = partial(best_split, smaller, seeder)
    grouped = np.flatnonzero(smaller.background_probabilities(rows) < 0.5)
    if not em.k <= len(grouped) < len(rows) - 1:
        return [split]
    trimmed = Seeder(em.on(rows.take(grouped)))

    def without_outliers(number: int, rng: np.random.Generator) -> Mixture:
        found = trimmed.start(number, rng)
        return unchecked_mixture(found.weights * (1 - smaller.background), found.components)

    return [split, partial(without_outliers, 0), partial(without_outliers, 1)]
