"""k-MLE++ starts."""

import functools

import numpy as np

from dualflat.cluster import euclidean
from dualflat.cluster.seeding import greedy_trials, plus_plus, seed_rows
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
            *map(euclidean.without_units, learner.embeddings(problem.rows)),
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
        trials = greedy_trials(k) if greedy else 1
        if not isinstance(metric, float):
            points = euclidean.as_points(metric[among], weights)
            centres = points.rows.block(seed_rows(points, k, rng, trials))
            return euclidean.labels_from(points, centres, 10 if greedy else 2, 1e-3)

        learner, peaks = self.problem.learner, self._peaks(metric)[among]
        rows = self.problem.rows if isinstance(among, slice) else self.problem.rows.take(among)
        features = learner.lift(1).features(rows, slice(None))

        def scores(seeds: Array) -> Array:
            return learner.seeds(rows.take(seeds), metric).scores(rows, slice(None), features)

        seeds = plus_plus(
            lambda seeds: np.maximum(peaks - scores(seeds), 0), weights, k, rng, trials
        )
        return scores(seeds).argmax(axis=0)

    def _shrunk(self, summary: Summary, share: float) -> Summary:
        prior = self.problem.learner.pooled.with_count(summary.count * share / (1 - share))
        return summary.merge(prior)
