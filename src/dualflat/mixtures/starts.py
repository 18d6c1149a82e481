"""First guesses: k-MLE++ seeding, and the four starts that scikit-learn names."""

import functools
from collections.abc import Callable

import numpy as np

from dualflat.cluster import euclidean
from dualflat.cluster.seeding import plus_plus
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.numeric.arrays import Array

# Shares of the pooled fit that are mixed into each component over the first steps. While they
# are large, no row is tied to its seed by a count that the other components lack.
_SHRINKAGE = (0.5, 0.5, 0.5, 0.3, 0.3, 0.1, 0.1, 0.03)


class Seeder:
    """k-MLE++ starts for one problem. Numbered starts take its metrics in turn."""

    def __init__(self, problem: Problem) -> None:
        learner, self.problem = problem.learner, problem
        # Each is a smoothing for the family's own divergence, or Euclidean coordinates.
        self._metrics: list[float | Array] = [
            *learner.seed_smoothings,
            *learner.embeddings(problem.rows),
        ]
        self._peaks = functools.cache(functools.partial(learner.peak_scores, problem.rows))

    def start(self, number: int, rng: np.random.Generator) -> Mixture:
        problem, metric = self.problem, self._metrics[number % len(self._metrics)]
        labels = self.partition(slice(None), problem.rows.block_weights(), problem.k, number, rng)
        summary = problem.summarise_labels(labels)
        if isinstance(metric, float) and metric >= _SHRINKAGE[0] and problem.rows.columns > 1:
            for share in _SHRINKAGE:
                summary = problem.expect(problem.maximise(self._shrunk(summary, share)))[1]
        return problem.maximise(summary)

    def partition(
        self, among: Array | slice, weights: Array, k: int, number: int, rng: np.random.Generator
    ) -> Array:
        """Labels that divide some of the rows among k seeds."""
        metric = self._metrics[number % len(self._metrics)]
        # Greedy seeds are better one by one, but too much alike to make a search.
        greedy = number < 2 * len(self._metrics)
        if not isinstance(metric, float):
            points = Rows(metric[among], weights)
            centres = points.table[euclidean.seed_rows(points, k, rng, greedy)]
            centres = euclidean.lloyd(points, centres, 10 if greedy else 2, 1e-3)
            return euclidean.nearest(points, centres)

        learner, peaks = self.problem.learner, self._peaks(metric)[among]
        rows = self.problem.rows if isinstance(among, slice) else self.problem.rows.take(among)
        features = learner.lift(1).features(rows, slice(None))

        def scores(seeds: Array) -> Array:
            return learner.seeds(rows.take(seeds), metric).scores(rows, slice(None), features)

        seeds = plus_plus(
            lambda seeds: np.maximum(peaks - scores(seeds), 0), weights, k, rng, greedy
        )
        return scores(seeds).argmax(axis=0)

    def _shrunk(self, summary: Summary, share: float) -> Summary:
        prior = self.problem.learner.pooled.with_count(summary.count * share / (1 - share))
        return summary.merge(prior)


def kmeans(problem: Problem, rng: np.random.Generator) -> Mixture:
    """The clusters of Euclidean k-means, in the data's own units."""
    points = _centred(problem)
    centres = points.table[euclidean.seed_rows(points, problem.k, rng)]
    labels = euclidean.nearest(points, euclidean.lloyd(points, centres, 300, 1e-6))
    return problem.maximise(problem.summarise_labels(labels))


def kmeans_plus_plus(problem: Problem, rng: np.random.Generator) -> Mixture:
    """A component on each k-means++ seed."""
    return _on_rows(problem, euclidean.seed_rows(_centred(problem), problem.k, rng))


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
    labels = euclidean.nearest(points, (centres - pooled.mean) / scale)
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
