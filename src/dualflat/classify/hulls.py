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

    A class's likelihood is taken as 1/r².

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        "auto" averages over the sizes 2, 4, 8, …, and "cv" picks one of them by cross-validation.
    average : {"auto", "posteriors", "likelihoods", "weighted"}
        How sizes are combined. "weighted" is by how they do on held-out rows.
    scaling : {"auto", "range", "standard", None}
        "auto" gives every column the same range.
    class_prior : {"uniform", "frequency"}, array or dict, optional
        The classes' probabilities among new rows, if they differ from those in training.
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import LocalNearestMeans
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LocalNearestMeans().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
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
    """By the distance r to the hyperplane through each class's nearest rows.

    A class's likelihood is taken as 1/r² (Vincent and Bengio, 2001).

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        "auto" averages over the sizes 2, 4, 8, …, and "cv" picks one of them by cross-validation.
    penalty : float
        The cost of going along the hyperplane, away from those rows.
    average : {"auto", "posteriors", "likelihoods", "weighted"}
        How sizes are combined. "weighted" is by how they do on held-out rows.
    scaling : {"auto", "range", "standard", None}
        "auto" gives every column the same range.
    class_prior : {"uniform", "frequency"}, array or dict, optional
        The classes' probabilities among new rows, if they differ from those in training.
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import HKNN
    >>> X, y = load_iris(return_X_y=True)
    >>> model = HKNN().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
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
