"""The choices by which a variational fit takes the very steps of scikit-learn's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from dualflat.assignments.dirichlet import log_beta
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.fitting.em import EMStep, Iterate, Step
from dualflat.mixtures.mixture import Mixture
from dualflat.tables.groups import ModelSpec


class _Step(EMStep):
    def step(self, mixture: Any, hard: bool = False) -> Step:
        """scikit-learn's bound is taken after the update, and has no constant terms."""
        step: Any = super().step(mixture, hard)
        if not isinstance(mixture, Iterate):  # a start, which has no posterior
            return step._replace(objective=-np.inf)
        emission: Any = self.emission
        summary, size = self.filled(self.counted(step.summary)), emission.rows.size
        expected = emission.expected_total(summary, mixture.estimate) + summary.count @ mixture.bias
        entropy = step.objective * size + mixture.penalty - expected
        weights: Any = getattr(self.assignment, "inner", self.assignment)
        normalizers = emission.log_normalizer(step.mixture.estimate.state)
        normalizers += log_beta(weights.concentrations(summary.count))
        return step._replace(objective=(entropy + normalizers) / size)


@dataclass(frozen=True, eq=False)
class VariationalSpec(ModelSpec):
    def em_step(self, rows: Rows, k: int) -> EMStep:
        em = super().em_step(rows, k)
        return _Step(em.emission, rows, k, em.assignment)


class NamedStart:
    """The start that scikit-learn makes under this name, from the same random state."""

    def __init__(self, name: str, seed: Any) -> None:
        is_own = isinstance(seed, np.random.Generator | np.random.SeedSequence)
        self._name = name
        self._state = check_random_state(
            int(np.random.default_rng(seed).integers(2**32)) if is_own else seed
        )

    def __call__(self, em: EMStep, rng: np.random.Generator) -> Mixture:
        from sklearn import cluster

        rows, k, state = em.emission.rows.local, em.k, self._state
        if self._name == "random":
            table = state.uniform(size=(len(rows), k))
            table /= table.sum(axis=1, keepdims=True)
            return em.maximise(em.summarise(rows, lambda span: table[span].T))
        if self._name == "kmeans":
            model = cluster.KMeans(k, n_init=1, random_state=state)
            labels = model.fit(rows.table, sample_weight=rows.weights).labels_
            return em.maximise(em.summarise(rows, sweep.by_label(labels, k)))
        if self._name == "k-means++":
            seeds = cluster.kmeans_plusplus(
                rows.table, k, sample_weight=rows.weights, random_state=state
            )[1]
        else:
            seeds = rows.counted()[state.choice(len(rows.counted()), k, replace=False)]
        return em.maximise(
            em.summarise(rows.take(seeds, np.ones(k)), sweep.by_label(np.arange(k), k))
        )
