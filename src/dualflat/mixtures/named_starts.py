"""The starts that scikit-learn names, and a start from given means."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster import lloyd
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.numeric.arrays import Array


def kmeans(problem: Problem, rng: np.random.Generator) -> Mixture:
    """The clusters of Euclidean k-means, in the data's own units."""
    points = _centred(problem)
    centres = points.table[lloyd.seed_rows(points, problem.k, rng)]
    labels = lloyd.nearest(points, lloyd.lloyd(points, centres, 300, 1e-5))
    return problem.maximise(problem.summarise_labels(labels))


def kmeans_plus_plus(problem: Problem, rng: np.random.Generator) -> Mixture:
    """A component on each k-means++ seed."""
    return _on_rows(problem, lloyd.seed_rows(_centred(problem), problem.k, rng))


def random_rows(problem: Problem, rng: np.random.Generator) -> Mixture:
    """A component on each of k random rows."""
    weights = problem.rows.weights
    chances = None if weights is None else weights / weights.sum()
    return _on_rows(problem, rng.choice(len(problem.rows), problem.k, replace=False, p=chances))


def random_shares(problem: Problem, rng: np.random.Generator) -> Mixture:
    """Random responsibilities."""
    seed = rng.integers(2**63)

    def shares(span: slice) -> Array:
        table = np.random.default_rng([seed, span.start]).random(
            (problem.k, span.stop - span.start)
        )
        return table / table.sum(axis=0)

    return problem.maximise(problem.learner.summarise(problem.rows, problem.k, shares))


def nearest_centres(problem: Problem, centres: Array) -> Mixture:
    """The clusters of the rows nearest to each centre, in standard deviations."""
    pooled = problem.learner.pooled
    scale = np.sqrt(np.maximum(pooled.variances[0], 0))
    scale[scale == 0] = 1
    points = Rows(_centred(problem).table / scale)
    labels = lloyd.nearest(points, (centres - pooled.mean) / scale)
    summary = problem.summarise_labels(labels)
    # One average row's worth of the pooled fit keeps a centre with few rows or none in play.
    prior = np.full(problem.k, problem.rows.total_weight / len(problem.rows))
    return problem.maximise(summary.merge(pooled.with_count(prior)))


NAMED_STARTS: dict[str, Callable[[Problem, np.random.Generator], Mixture]] = {
    "kmeans": kmeans,
    "k-means++": kmeans_plus_plus,
    "random": random_shares,
    "random_from_data": random_rows,
}


def _centred(problem: Problem) -> Rows:
    return Rows(problem.rows.block() - problem.learner.pooled.mean, problem.rows.weights)


def _on_rows(problem: Problem, chosen: Array) -> Mixture:
    rows, k = problem.rows.take(chosen, np.ones(problem.k)), problem.k
    return problem.maximise(problem.learner.summarise(rows, k, sweep.by_label(np.arange(k), k)))
