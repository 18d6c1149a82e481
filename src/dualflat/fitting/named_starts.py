"""The starts that scikit-learn names, and a start from given means."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster import euclidean, starts
from dualflat.cluster.lloyd import lloyd
from dualflat.cluster.points import Points
from dualflat.cluster.seeding import greedy_trials, seed_rows
from dualflat.engine import sweep
from dualflat.engine.effort import KMEANS_START
from dualflat.fitting.em import EMStep
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


def kmeans(em: EMStep, rng: np.random.Generator) -> Mixture:
    """The clusters of Euclidean k-means, in the data's own units."""
    points = _points(em)
    centres = points.rows.block(seed_rows(points, em.k, rng, greedy_trials(em.k)))
    labels = lloyd(points, centres, KMEANS_START.steps, euclidean.settled(KMEANS_START.tol)).labels
    return em.maximise(em.summarise_labels(labels))


def kmeans_plus_plus(em: EMStep, rng: np.random.Generator) -> Mixture:
    """A component on each k-means++ seed."""
    return _on_rows(em, seed_rows(_points(em), em.k, rng, greedy_trials(em.k)))


def random_rows(em: EMStep, rng: np.random.Generator) -> Mixture:
    """A component on each of k random rows."""
    return _on_rows(em, starts.random_rows(em.rows, em.k, rng))


def random_shares(em: EMStep, rng: np.random.Generator) -> Mixture:
    """Random responsibilities."""
    seed = rng.integers(2**63)

    def shares(span: slice) -> Array:
        table = np.random.default_rng([seed, span.start]).random((em.k, span.stop - span.start))
        return table / table.sum(axis=0)

    return em.maximise(em.summarise(em.rows, shares))


def nearest_centres(em: EMStep, centres: Array) -> Mixture:
    """The clusters of the rows nearest to each centre, in standard deviations."""
    pooled = em.emission.pooled
    scale = np.sqrt(np.maximum(pooled.variances[0], 0))
    scale[scale == 0] = 1
    both = (np.vstack([centres, em.rows.block()]) - pooled.mean) / scale
    c, x = np.split(euclidean.without_units(both), [em.k])
    labels = lloyd(euclidean.as_points(x), c, 0).labels
    summary = em.summarise_labels(labels)
    # One average row's worth of the pooled fit keeps a centre with few rows or none in play.
    prior = np.full(em.k, em.rows.total_weight / len(em.rows))
    return em.maximise(summary.merge(pooled.with_count(prior)))


NAMED_STARTS: dict[str, Callable[[EMStep, np.random.Generator], Mixture]] = {
    "kmeans": kmeans,
    "k-means++": kmeans_plus_plus,
    "random": random_shares,
    "random_from_data": random_rows,
}


def _points(em: EMStep) -> Points:
    centred = em.rows.block() - em.emission.pooled.mean
    return euclidean.as_points(euclidean.without_units(centred), em.rows.weights)


def _on_rows(em: EMStep, chosen: Array) -> Mixture:
    rows, k = em.rows.take(chosen, np.ones(em.k)), em.k
    return em.maximise(em.summarise(rows, sweep.by_label(np.arange(k), k)))
