"""Classifiers in which the nearest rows of any class vote."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dualflat.catalogue.lookup import as_loss
from dualflat.classify.examples import Examples
from dualflat.classify.lazy import LazyClassifier
from dualflat.classify.validation import Scorer
from dualflat.classify.weights import lime, tricube
from dualflat.engine.kernels.margins import answers_at_origin
from dualflat.engine.sampling import distinct_rows
from dualflat.estimators.neighbors import BregmanNeighbors
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

_CUBIC_SIZES = 7  # so up to 128 neighbours, where the work grows as their cube
# DANN's metric needs rows in proportion to the columns, and more only make it quadratic in time.
_ENOUGH, _PER_COLUMN, _MOST_PUBLISHED = 200, 4, 5000


class MinimumRiskKNN(LazyClassifier):
    """Weighted k-NN with Bayesian probabilities (Gupta, Cazzanti and Srivastava, 2005).

    A class with a share W of the weight has probability (kW + alpha) / (k + alpha · classes).

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        "auto" averages over the sizes 2, 4, 8, …, and "cv" picks one of them by cross-validation.
    weights : {"uniform", "tricube", "lime"}
        LIME's weights rebuild the query from its neighbours.
    alpha : float
        0 gives plain k-NN.
    entropy : float
        LIME's reward for keeping the weights even.
    divergence, side, divergence_params
        As for `BregmanNeighbors`. Only the default divergence scales the columns, and takes missing
        values.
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
    >>> from dualflat import MinimumRiskKNN
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MinimumRiskKNN(5).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    """

    per_class = False

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        weights: str = "uniform",
        alpha: float = 1.0,
        entropy: float = 1.0,
        divergence: Generator | str = "squared_euclidean",
        side: str = "right",
        divergence_params: dict[str, Any] | None = None,
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.alpha = alpha
        self.entropy = entropy
        self.divergence = divergence
        self.side = side
        self.divergence_params = divergence_params
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _check_settings(self) -> None:
        super()._check_settings()
        checks.check_choice(self.weights, "weights", ("uniform", "tricube", "lime"))
        checks.check_number(self.alpha, "alpha", 0)
        checks.check_number(self.entropy, "entropy", 0, exclusive=True)

    def _checked(self, X: Any) -> Any:
        table = super()._checked(X)
        if self.divergence != "squared_euclidean" and self._scaling() is None:
            # Now, while an error can name the row. An imputed value might be out of the domain.
            checks.as_table(table)
            as_rows(table, as_loss(self.divergence, self.side, self.divergence_params, 1))
        return table

    def _default_sizes(self, n: int, d: int) -> Array:
        return super()._default_sizes(n, d)[: _CUBIC_SIZES if self.weights == "lime" else None]

    def _scaling(self) -> str | None:
        is_raw = self.scaling == "auto" and self.divergence != "squared_euclidean"
        return None if is_raw else super()._scaling()

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        options: dict[str, Any] = {"side": self.side, "divergence_params": self.divergence_params}
        search = BregmanNeighbors(
            min(int(sizes[-1]) + 1, len(examples.x)), self.divergence, **options
        )
        return _Weighted(search, examples, sizes, self.weights, self.alpha, self.entropy)


class DANN(LazyClassifier):
    """k-NN in a metric that is fitted to each query (Hastie and Tibshirani, 1996).

    The metric is W⁻¹BW⁻¹ + εW⁻¹, for the covariances within and between classes of the rows near
    the query. W is shrunk towards its diagonal, and past 100 columns is that alone.

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        "auto" averages over the sizes 2, 4, 8, …, and "cv" picks one of them by cross-validation.
    epsilon : float
        The ε of the metric.
    metric_neighbors : "auto", "published" or int
        The rows that the metric is fitted to. "published" is a fifth of all, from 50 to 5,000, so
        each query costs more as the table grows. "auto" stops at 200, or at 4 for each column.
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
    >>> from dualflat import DANN
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DANN().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.97
    """

    per_class = False

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        epsilon: float = 1.0,
        metric_neighbors: int | str = "auto",
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.epsilon = epsilon
        self.metric_neighbors = metric_neighbors
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        checks.check_number(self.epsilon, "epsilon", 0)
        (n, d), count = examples.x.shape, self.metric_neighbors
        if isinstance(count, str):
            checks.check_choice(count, "metric_neighbors", ("auto", "published"))
            most = _MOST_PUBLISHED if count == "published" else max(_ENOUGH, _PER_COLUMN * d)
            count = max(min(n // 5, most), 50)
        checks.check_number(count, "metric_neighbors", 2, whole=True)
        count = min(max(count, int(sizes[-1])), n)
        return _Adaptive(BregmanNeighbors(count), examples, sizes, self.epsilon)


class SVMKNN(LazyClassifier):
    """A linear SVM on each query's nearest rows, unless they agree (Zhang and others, 2006).

    The SVM's answer has the votes of all k rows.

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        "auto" averages over the sizes 2, 4, 8, …, and "cv" picks one of them by cross-validation.
    C : float
        The SVM's cost of a row inside its margin.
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
    >>> from dualflat import SVMKNN
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVMKNN().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.95
    """

    per_class = False

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        C: float = 1.0,
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _default_sizes(self, n: int, d: int) -> Array:
        return super()._default_sizes(n, d)[:_CUBIC_SIZES]

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        checks.check_number(self.C, "C", 0, exclusive=True)
        return _Margins(
            BregmanNeighbors(min(int(sizes[-1]), len(examples.x))), examples, sizes, self.C
        )


class _Vote(ABC):
    def __init__(self, search: BregmanNeighbors, examples: Examples, sizes: Array) -> None:
        # Ties go to the earlier row, so the classes take turns, in proportion to their rows: among
        # the copies of a row, and then over the whole table.
        z, codes = examples.x, examples.codes
        copies = distinct_rows(z)[1] * (codes.max() + 1) + codes
        order = np.lexsort([codes, _turns(codes), _turns(copies)])
        self._z, self._codes = z[order], codes[order]
        self._weights, self._counts = examples.row_weights[order], examples.counts
        self._search = search.fit(self._z)
        self._sizes, self._n_classes = np.minimum(sizes, len(z)), int(codes.max()) + 1
        self._alpha = 1 / self._n_classes  # one vote, shared among all

    def __call__(self, queries: Array, log_prior: Array | None = None) -> Array:
        """Under a prior, the votes are scaled to it, and so is the smoothing."""
        width = self._search.n_neighbors
        step, votes = (
            max(1, (1 << 20) // (width * max(queries.shape[1], self._n_classes, min(width, 256)))),
            [],
        )
        losses, near = self._search.kneighbors(queries)
        for span in (slice(start, start + step) for start in range(0, len(queries), step)):
            votes.append(self._votes(queries[span], np.sqrt(losses[span].clip(0)), near[span]))
        shares, smoothing = np.concatenate(votes), np.full(1, self._alpha)
        if log_prior is not None:
            shares = shares * np.exp(log_prior - np.log(self._counts))[:, None]
            smoothing = smoothing * self._n_classes * np.exp(log_prior)
        shares = shares * (self._sizes / shares.sum(axis=1, keepdims=True))
        shares = shares + smoothing[:, None] + 1e-100
        return np.log(shares / shares.sum(axis=1, keepdims=True))

    @abstractmethod
    def _votes(self, queries: Array, distances: Array, near: Array) -> Array:
        """(queries, classes, sizes), in any unit."""

    def _gaps(self, queries: Array, near: Array) -> Array:
        return self._z.take(near, axis=0) - queries[:, None]

    def _ballots(self, near: Array) -> Array:
        """(queries, classes, neighbours): each one's weight, under its class."""
        is_own = self._codes[near][:, None] == np.arange(self._n_classes)[:, None]
        return is_own * self._weights[near][:, None]


def _turns(groups: Array) -> Array:
    """How far through its group each row comes, from 0 to 1."""
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sizes = np.diff(starts, append=len(groups))
    turns[order] = (np.arange(len(groups)) - starts.repeat(sizes) + 0.5) / sizes.repeat(sizes)
    return turns


class _Weighted(_Vote):
    def __init__(
        self,
        search: BregmanNeighbors,
        examples: Examples,
        sizes: Array,
        kind: str,
        alpha: float,
        entropy: float,
    ) -> None:
        super().__init__(search, examples, sizes)
        self._kind, self._alpha, self._entropy = kind, alpha, entropy

    def _votes(self, queries: Array, distances: Array, near: Array) -> Array:
        weights = np.zeros((*near.shape, len(self._sizes)))
        for column, k in enumerate(self._sizes):
            if self._kind == "tricube":
                weights[:, :k, column] = k * tricube(distances[:, :k], distances[:, : k + 1][:, -1])
            elif self._kind == "lime":
                weights[:, :k, column] = k * lime(self._gaps(queries, near[:, :k]), self._entropy)
            else:
                weights[:, :k, column] = 1
        weights *= self._weights[near][..., None]
        votes = np.zeros((len(near), self._n_classes, len(self._sizes)))
        places = np.arange(len(near))[:, None] * self._n_classes + self._codes[near]
        flat = places[..., None] * len(self._sizes) + np.arange(len(self._sizes))
        np.add.at(votes.reshape(-1), flat.ravel(), weights.ravel())
        return votes


class _Adaptive(_Vote):
    def __init__(
        self, search: BregmanNeighbors, examples: Examples, sizes: Array, epsilon: float
    ) -> None:
        super().__init__(search, examples, sizes)
        self._epsilon = epsilon

    def _votes(self, queries: Array, distances: Array, near: Array) -> Array:
        gaps, ballots = self._gaps(queries, near), np.sign(self._ballots(near))
        n, d = gaps.shape[1:]
        weights = (tricube(distances, distances[:, -1]) * self._weights[near])[:, None]
        weights /= weights.sum(axis=2, keepdims=True)
        shares = ballots @ weights.mT
        means = (ballots * weights) @ gaps / np.maximum(shares, 1e-300)
        between = np.sqrt(shares) * (means - weights @ gaps)
        residuals = (gaps - ballots.mT @ means) * np.sqrt(weights.mT)
        variances = np.einsum("qia,qia->qa", residuals, residuals)[:, None]
        variances += 0.01 * variances.mean(axis=2, keepdims=True) + 1e-12
        if d > 100:
            pulled = gaps / variances
        else:
            shrunk = n / (n + d) * residuals.mT @ residuals + d / (n + d) * variances * np.eye(d)
            pulled = gaps @ np.linalg.inv(shrunk)
        across = pulled @ between.mT
        order = (np.vecdot(across, across) + self._epsilon * np.vecdot(pulled, gaps)).argsort(
            kind="stable"
        )
        nearest = np.take_along_axis(near, order[:, : self._sizes[-1]], 1)
        return self._ballots(nearest).cumsum(axis=2)[..., self._sizes - 1]


class _Margins(_Vote):
    def __init__(
        self, search: BregmanNeighbors, examples: Examples, sizes: Array, C: float
    ) -> None:
        super().__init__(search, examples, sizes)
        self._C = float(C)

    def _votes(self, queries: Array, distances: Array, near: Array) -> Array:
        gaps, answers = self._gaps(queries, near), np.empty((len(near), len(self._sizes)), np.int64)
        bounds = self._C * self._weights[near] * (len(self._z) / self._counts.sum())
        answers_at_origin(
            gaps @ gaps.mT, self._codes[near], self._sizes, bounds, self._n_classes, answers
        )
        return (answers[:, None] == np.arange(self._n_classes)[:, None]) * self._sizes
