"""Split-and-merge moves: ways out of an optimum that has its components in the wrong places."""

import numpy as np

from dualflat.cluster.seeding import draw
from dualflat.engine import sweep
from dualflat.mixtures.kmle import complete_log_likelihoods
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.run import Run
from dualflat.mixtures.starts import Seeder


class Moves:
    """Proposes mixtures near a run's, each with two components merged and another split."""

    def __init__(self, run: Run, seeder: Seeder) -> None:
        assert run.summary is not None
        self.problem, self.seeder = run.problem, seeder
        problem, summary = run.problem, run.summary
        self.shares = np.ascontiguousarray(sweep.posteriors(problem.rows, run.mixture.form)[0].T)
        self.weights = problem.rows.block_weights()

        # Each component's partner is the one that claims its rows most, once it is left out.
        form, span = run.mixture.form, slice(0, len(problem.rows))
        scores = form.scores(problem.rows, span, form.lift.features(problem.rows, span))
        first = scores.argmax(axis=0)
        scores[first, np.arange(len(first))] = -np.inf
        second = scores.argmax(axis=0)
        votes = np.full((problem.k, problem.k), 1e-9) * run.mixture.weights
        np.add.at(votes, (first, second), self.weights / problem.rows.total_weight)
        np.fill_diagonal(votes, -1)
        self.partners = votes.argmax(axis=1)

        alone = complete_log_likelihoods(problem, summary)
        merged = complete_log_likelihoods(problem, summary.merge(summary[self.partners]))
        loss = (alone + alone[self.partners] - merged) / problem.rows.total_weight
        loss[summary.count == 0] = -np.inf
        self.spare = np.argsort(np.round(loss, 7), kind="stable")
        self.sizes = run.mixture.weights

    def propose(self, number: int, rng: np.random.Generator) -> Mixture:
        k, shares = self.problem.k, self.shares.copy()
        freed = self.spare[min(rng.geometric(min(0.5, 3 / k)) - 1, k - 1)]
        partner = self.partners[freed]
        shares[partner] += shares[freed]
        sizes = self.sizes.copy()
        sizes[partner] += sizes[freed]
        shares[freed], sizes[freed] = 0, 0
        split = draw(sizes, 1, rng)[0]
        among = np.flatnonzero(shares[split] > 0.01 * shares[split].max())
        weights = self.weights[among] * shares[split, among]
        leaving = among[self.seeder.partition(among, weights, 2, number, rng) == 1]
        shares[freed, leaving], shares[split, leaving] = shares[split, leaving], 0
        return self.problem.maximise(self.problem.summarise(shares))
