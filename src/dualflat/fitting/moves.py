"""Split-and-merge moves: ways out of an optimum that has its components in the wrong places."""

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.sampling import draw
from dualflat.fitting.kmle import complete_log_likelihoods
from dualflat.fitting.run import Run
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


class Moves:
    """Proposes mixtures near a run's, each with two components merged and another split."""

    def __init__(self, run: Run, seeder: Seeder) -> None:
        assert run.summary is not None
        self.em, self.summary, self.seeder = run.em, run.summary, seeder
        em, summary, form = run.em, run.summary, run.em.form(run.mixture)

        def best_two(span: slice) -> Array:
            scores = form.scores(em.rows, span, form.lift.features(em.rows, span))
            first = scores.argmax(axis=0)
            scores[first, np.arange(len(first))] = -np.inf
            return np.stack([first, scores.argmax(axis=0)])

        # Each component's partner is the one that would claim its rows most, were it left out.
        self.labels, second = np.hstack(list(map(best_two, sweep.spans(em.rows, form.lift))))
        self.weights = em.rows.block_weights()
        votes = np.full((em.k, em.k), 1e-9) * run.mixture.weights
        np.add.at(votes, (self.labels, second), self.weights / em.rows.total_weight)
        np.fill_diagonal(votes, -1)
        self.partners = votes.argmax(axis=1)

        self.merged = summary.merge(summary[self.partners])
        alone, together = (complete_log_likelihoods(em, s) for s in (summary, self.merged))
        loss = (alone + alone[self.partners] - together) / em.rows.total_weight
        loss[summary.count == 0] = -np.inf
        self.spare = np.argsort(np.round(loss, 7), kind="stable")

    def propose(self, number: int, rng: np.random.Generator) -> Mixture:
        em, k = self.em, self.em.k
        freed = self.spare[min(rng.geometric(min(0.5, 3 / k)) - 1, k - 1)]
        partner = self.partners[freed]
        labels = np.where(self.labels == freed, partner, self.labels)
        split = labels[draw(self.weights, 1, rng)[0]]
        among = np.flatnonzero(labels == split)
        sides = self.seeder.partition(among, self.weights[among], 2, number, rng)
        halves = em.summarise(em.rows.take(among), sweep.by_label(sides, 2), 2)

        def rearranged(before: Array, merged: Array, parts: Array) -> Array:
            after = before.copy()
            after[partner] = merged[freed]
            after[[split, freed]] = parts
            return after

        return em.maximise(self.summary.combine(rearranged, self.merged, halves))
