"""The starts that scikit-learn names, and a start from given means."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster import euclidean
from dualflat.cluster import kmeans as k_means
from dualflat.cluster.points import Points
from dualflat.cluster.seeding import greedy_trials, seed_rows
from dualflat.engine import sweep
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.numeric.arrays import Array


def kmeans(problem: Problem, rng: np.random.Generator) -> Mixture:
    """The clusters of Euclidean k-means, in the data's own units."""
    points = _points(problem)
    centres = points.rows.block(seed_rows(points, problem.k, rng, greedy_trials(problem.k)))
    labels = euclidean.labels_from(points, centres, 300, 1e-5)
    return problem.maximise(problem.summarise_labels(labels))


def kmeans_plus_plus(problem: Problem, rng: np.random.Generator) -> Mixture:
    """A component on each k-means++ seed."""
    return _on_rows(problem, seed_rows(_points(problem), problem.k, rng, greedy_trials(problem.k)))


def random_rows(problem: Problem, rng: np.random.Generator) -> Mixture:
    """A component on each of k random rows."""
    return _on_rows(problem, k_means.random_rows(problem.rows, problem.k, rng))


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
    both = (np.vstack([centres, problem.rows.block()]) - pooled.mean) / scale
    c, x = np.split(euclidean.without_units(both), [problem.k])
    labels = euclidean.labels_from(euclidean.as_points(x), c, 0, 0)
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


def _points(problem: Problem) -> Points:
    centred = problem.rows.block() - problem.learner.pooled.mean
    return euclidean.as_points(euclidean.without_units(centred), problem.rows.weights)


def _on_rows(problem: Problem, chosen: Array) -> Mixture:
    rows, k = problem.rows.take(chosen, np.ones(problem.k)), problem.k
    return problem.maximise(problem.learner.summarise(rows, k, sweep.by_label(np.arange(k), k)))
