"""First guesses: k-MLE++ seeding, and the four starts that scikit-learn names."""

from collections.abc import Callable
from functools import cached_property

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
    """k-MLE++ starts for one problem. They take its metrics in turn, where it has several."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.views = problem.learner.embeddings(problem.rows)

    def start(self, number: int, rng: np.random.Generator) -> Mixture:
        problem = self.problem
        labels = self.partition(slice(None), problem.rows.weights, problem.k, number, rng)
        summary = problem.summarise_labels(labels)
        if not self.views and problem.rows.columns > 1:
            for share in _SHRINKAGE:
                summary = problem.expect(problem.maximise(self._shrunk(summary, share)))[1]
        return problem.maximise(summary)

    def partition(
        self,
        among: Array | slice,
        weights: Array | None,
        k: int,
        number: int,
        rng: np.random.Generator,
    ) -> Array:
        """Labels that divide some of the rows among k seeds."""
        # Greedy seeds are better one by one, but too much alike to make a search.
        greedy = number < 2 * max(1, len(self.views))
        if self.views:
            points = Rows(self.views[number % len(self.views)][among], weights)
            centres = points.table[euclidean.seed_rows(points, k, rng, greedy)]
            return euclidean.nearest(
                points, euclidean.lloyd(points, centres, 10 if greedy else 2, 1e-3)
            )

        learner = self.problem.learner
        rows = self.problem.rows if isinstance(among, slice) else self.problem.rows.take(among)
        peaks = self._peaks[among]

        def scores(seeds: Array) -> Array:
            form = learner.affine_form(learner.seeds(rows.take(seeds)))
            return form.scores(rows, slice(0, len(rows)), features)

        features = learner.lift(1).features(rows, slice(None))
        chances = np.ones(len(rows)) if weights is None else weights
        seeds = plus_plus(
            lambda seeds: np.maximum(peaks - scores(seeds), 0), chances, k, rng, greedy
        )
        return scores(seeds).argmax(axis=0)

    @cached_property
    def _peaks(self) -> Array:
        return self.problem.learner.peak_scores(self.problem.rows)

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
