"""Classifiers by the distance to a summary of each class's nearest rows."""

from functools import partial
from typing import Any

import numpy as np

from dualflat.classify.examples import Examples
from dualflat.classify.lazy import LazyClassifier
from dualflat.classify.neighbourhoods import Neighbourhood, by_class
from dualflat.classify.validation import Scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class LocalNearestMeans(LazyClassifier):
    """By the distance r to the mean of each class's nearest rows (Mitani and Hamamoto, 2000).

    A class's likelihood is taken as 1/r². The parameters are those of `LocalBDA`.
    """

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        return partial(_by_means, by_class(examples, sizes))


class HKNN(LazyClassifier):
    """By the distance r to the hyperplane through each class's nearest rows, where going along it
    costs `penalty` (Vincent and Bengio, 2001).

    A class's likelihood is taken as 1/r². The other parameters are those of `LocalBDA`.
    """

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        penalty: float = 1.0,
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.penalty = penalty
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        checks.check_number(self.penalty, "penalty", 0, exclusive=True)
        return partial(_by_hyperplanes, by_class(examples, sizes), float(self.penalty))


def _by_means(classes: list[Neighbourhood], queries: Array) -> Array:
    def squares(sizes: Array, gaps: Array) -> Array:
        means = (np.arange(gaps.shape[1]) < sizes[:, None]) / sizes[:, None] @ gaps
        return np.vecdot(means, means)

    return _inverted([own.map(queries, partial(squares, own.sizes)) for own in classes])


def _by_hyperplanes(classes: list[Neighbourhood], penalty: float, queries: Array) -> Array:
    return _inverted(
        [penalty * own.terms(queries, np.array([penalty]))[:, 1, 0] for own in classes]
    )


def _inverted(squares: list[Array]) -> Array:
    stacked = np.stack(squares, axis=1)
    return -np.log(np.maximum(stacked, 1e-12 * stacked.mean(axis=1, keepdims=True)) + 1e-300)
