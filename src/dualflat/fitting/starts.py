"""k-MLE++ starts."""

import numpy as np

from dualflat.cluster import euclidean
from dualflat.cluster.seeding import greedy_trials, plus_plus
from dualflat.emissions.emission import Seeds
from dualflat.engine import effort
from dualflat.engine.summary import Summary
from dualflat.fitting.em import EMStep
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

# Shares of the pooled fit that are mixed into each component over the first steps. While they
# are large, no row is tied to its seed by a count that the other components lack.
_SHRINKAGE = (0.5, 0.5, 0.5, 0.3, 0.3, 0.1, 0.1, 0.03)


class Seeder:
    """k-MLE++ starts for one EM step. Numbered starts take its metrics in turn."""

    def __init__(self, em: EMStep) -> None:
        self.em = em
        self._metrics = [
            metric if isinstance(metric, Seeds) else euclidean.without_units(metric)
            for metric in em.emission.seeding_metrics(em.rows)
        ]

    def start(self, number: int, rng: np.random.Generator) -> Mixture:
        em, metric = self.em, self._metrics[number % len(self._metrics)]
        labels = self.partition(slice(None), em.rows.block_weights(), em.k, number, rng)
        coordinates = None if isinstance(metric, Seeds) else metric
        summary = em.summarise_labels(
            labels := em.assignment.guided(labels, em.k, em.rows, coordinates, number)
        )
        is_smoothed = isinstance(metric, Seeds) and metric.smoothing >= _SHRINKAGE[0]
        if (is_smoothed and em.rows.columns > 1) or labels.min() < 0:
            for share in _SHRINKAGE:
                summary = em.expect(em.maximise(self._shrunk(summary, share)))[1]
        return em.maximise(summary)

    def partition(
        self, among: Array | slice, weights: Array, k: int, number: int, rng: np.random.Generator
    ) -> Array:
        """Labels that divide some of the rows among k seeds."""
        metric = self._metrics[number % len(self._metrics)]
        # Greedy seeds are better one by one, but too much alike to make a search.
        greedy = number < 2 * len(self._metrics)
        trials = greedy_trials(k) if greedy else 1
        if not isinstance(metric, Seeds):
            limits = effort.GREEDY_START if greedy else effort.RANDOM_START
            return euclidean.partitioned(metric[among], weights, k, trials, limits, rng)

        peaks = metric.peaks()[among]
        rows = self.em.rows if isinstance(among, slice) else self.em.rows.take(among)
        features = self.em.emission.lift(1).features(rows, slice(None))

        def scores(seeds: Array) -> Array:
            return metric.at(rows.take(seeds)).scores(rows, slice(None), features)

        def losses(seeds: Array) -> Array:
            return np.maximum(peaks - scores(seeds), 0)

        seeds = plus_plus(losses, weights, k, rng, trials)
        return scores(seeds).argmax(axis=0)

    def _shrunk(self, summary: Summary, share: float) -> Summary:
        prior = self.em.emission.pooled.with_count(summary.count * share / (1 - share))
        return summary.merge(prior)
