"""Regularised discriminant analysis (Friedman, 1989)."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from dualflat.classify import validation
from dualflat.classify.base import Classifier, Model, log_frequencies
from dualflat.classify.examples import Examples
from dualflat.classify.scaling import SCALINGS, Scaler
from dualflat.classify.spectrum import Classes, Spectrum, squared_distances
from dualflat.engine.threads import gather
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array

_POOLINGS, _SHRINKAGES = (1, 0.65, 0.354, 0.125, 0), (0.5, 0.25, 0.75, 1, 0)  # safest first


class RDA(Classifier):
    """Gaussian classes, whose covariances are drawn towards the pooled one and towards a sphere.

    Parameters
    ----------
    pooling, shrinkage : "cv" or float from 0 to 1
        Friedman's λ and γ: (0, 0) is QDA and (1, 0) LDA. "cv" cross-validates five values.
    scaling : {"standard", "range", None}
        Whether the columns get the same variance, the same range, or are left as they are.
    class_prior : {"uniform", "frequency"}, array or dict, optional
        The classes' probabilities among new rows, if they differ from those in training.
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    pooling_, shrinkage_ : float
        The values in use.
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import RDA
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RDA().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    """

    def __init__(
        self,
        pooling: float | str = "cv",
        shrinkage: float | str = "cv",
        *,
        scaling: str | None = "standard",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _train(self, examples: Examples) -> Model:
        if self.scaling is not None:
            checks.check_choice(self.scaling, "scaling", SCALINGS)
        poolings = _values(self.pooling, "pooling", _POOLINGS)
        shrinkages = _values(self.shrinkage, "shrinkage", _SHRINKAGES)
        examples, best = examples.dense(), 0
        scaler = Scaler(examples, self.scaling)
        examples, prior = examples.at(scaler(examples.x)), log_frequencies(examples.counts)

        def train(rows: Examples) -> validation.Scorer:
            classes = Classes(rows)
            models = [_Gaussians(classes, pooling) for pooling in poolings]
            return lambda queries: np.concatenate(
                [m.scores(queries, shrinkages) for m in models], 2
            )

        if len(poolings) * len(shrinkages) > 1:
            held = validation.held_out(train, examples)
            best = held._replace(scores=held.scores + prior[:, None]).best_member()
        row, column = divmod(best, len(shrinkages))
        self.pooling_, self.shrinkage_ = float(poolings[row]), float(shrinkages[column])
        return _Chosen(scaler, _Gaussians(Classes(examples), self.pooling_), self.shrinkage_, prior)


class _Gaussians:
    """With covariances ((1 − λ)·S + λ·S_all) / ((1 − λ)·n + λ·N)."""

    def __init__(self, classes: Classes, pooling: float) -> None:
        (rows, d), n, self._means = classes.residuals.shape, classes.size, classes.means
        self._counts = (1 - pooling) * classes.counts + pooling * n
        shared = (
            pooling * classes.residuals.T @ classes.residuals if d <= rows and pooling else None
        )
        total = np.vdot(classes.residuals, classes.residuals) / n + classes.means.var(0).sum()
        self._floor = 1e-9 * (total / d or 1)

        def spectrum(part: Array) -> Spectrum:
            if shared is not None:
                return Spectrum.of_matrix((1 - pooling) * part.T @ part + shared)
            others = classes.residuals * pooling**0.5 if pooling else part[:0]
            return Spectrum.of_rows(np.vstack([(1 - pooling) ** 0.5 * part, others]))

        parts = classes.parts
        self._spectra = (
            [spectrum(parts[0])] * len(parts) if pooling == 1 else gather(spectrum, parts)
        )

    def scores(self, z: Array, shrinkages: Array) -> Array:
        """(rows, classes, shrinkages) log-densities, less a constant."""
        factors, ridges, log_dets = self.terms(shrinkages)
        parts = zip(self._spectra, self._means, ridges, strict=True)
        squares = np.stack([own.squares(z - mean, c) for own, mean, c in parts], axis=1)
        return -0.5 * (log_dets + squares / factors)

    def terms(self, shrinkages: Array) -> tuple[Array, Array, Array]:
        """Each covariance is factor·(S + ridge·I). These are (classes, shrinkages) factors, ridges
        and log-determinants."""
        d, n = self._means.shape[1], self._counts[:, None]
        factors = np.maximum(1 - shrinkages, 1e-12) / n
        traces = np.array([[own.values.sum()] for own in self._spectra])
        ridges = (shrinkages * traces / (n * d) + self._floor) / factors
        log_dets = np.array(list(map(Spectrum.log_dets, self._spectra, ridges)))
        return factors, ridges, log_dets + d * np.log(factors)

    def distances(self, ridges: Array) -> Callable[[Array], Array]:
        return squared_distances(self._means, np.ones_like(self._means), self._spectra, ridges)


class _Chosen:
    block = 8192

    def __init__(
        self, scaler: Scaler, gaussians: _Gaussians, shrinkage: float, prior: Array
    ) -> None:
        self._scaler, self._gaussians, self._shrinkage, self._prior = (
            scaler,
            gaussians,
            shrinkage,
            prior,
        )

    @cached_property
    def _terms(self) -> tuple[Array, Callable[[Array], Array], Array]:
        factors, ridges, log_dets = np.squeeze(
            self._gaussians.terms(np.array([self._shrinkage])), 2
        )
        return factors, self._gaussians.distances(ridges), log_dets

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        factors, squares, log_dets = self._terms
        scores = -0.5 * (log_dets + squares(self._scaler(x)) / factors)
        return scores + (self._prior if log_prior is None else log_prior)


def _values(setting: float | str, name: str, grid: tuple[float, ...]) -> Array:
    if isinstance(setting, str):
        checks.check_choice(setting, name, ["cv"])
        return np.array(grid, dtype=float)
    checks.check_number(setting, name, 0)
    checks.check_values(np.array(setting), domains.PROBABILITY, 0, "RDA", name)
    return np.array([setting], dtype=float)
