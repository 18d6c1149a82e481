"""Regularised discriminant analysis (Friedman, 1989)."""

from typing import Any

import numpy as np

from dualflat.classify import validation
from dualflat.classify.base import Classifier, Model, as_dense, log_frequencies
from dualflat.classify.scaling import SCALINGS, Scaler
from dualflat.classify.spectrum import Classes, Spectrum
from dualflat.engine.threads import gather
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array, Matrix

_POOLINGS, _SHRINKAGES = (1, 0.65, 0.354, 0.125, 0), (0.5, 0.25, 0.75, 1, 0)  # safest first


class RDA(Classifier):
    """Gaussian classes, whose covariances are drawn towards the pooled one and towards a sphere.

    Parameters that are not listed are those of `BayesianQDA`.

    Parameters
    ----------
    pooling, shrinkage : "cv" or float from 0 to 1
        Friedman's λ and γ: (0, 0) is QDA and (1, 0) LDA. "cv" cross-validates five values.

    Attributes
    ----------
    pooling_, shrinkage_ : float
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

    def _train(self, table: Matrix, codes: Array) -> Model:
        if self.scaling is not None:
            checks.check_choice(self.scaling, "scaling", SCALINGS)
        poolings = _values(self.pooling, "pooling", _POOLINGS)
        shrinkages = _values(self.shrinkage, "shrinkage", _SHRINKAGES)
        x, best = as_dense(table), 0
        scaler = Scaler(x, self.scaling)
        z, prior = scaler(x), log_frequencies(np.bincount(codes))

        def train(rows: Array, labels: Array) -> validation.Scorer:
            classes = Classes(rows, labels)
            models = [_Gaussians(classes, pooling) for pooling in poolings]
            return lambda queries: np.concatenate(
                [m.scores(queries, shrinkages) for m in models], 2
            )

        if len(poolings) * len(shrinkages) > 1:
            scores, truth = validation.held_out(train, z, codes)
            best = validation.best_member(scores + prior[:, None], truth) if len(truth) else 0
        row, column = divmod(best, len(shrinkages))
        self.pooling_, self.shrinkage_ = float(poolings[row]), float(shrinkages[column])
        return _Chosen(scaler, _Gaussians(Classes(z, codes), self.pooling_), self.shrinkage_, prior)


class _Gaussians:
    """With covariances ((1 − λ)·S + λ·S_all) / ((1 − λ)·n + λ·N)."""

    def __init__(self, classes: Classes, pooling: float) -> None:
        (n, d), self._means = classes.residuals.shape, classes.means
        self._counts = (1 - pooling) * classes.counts + pooling * n
        shared = pooling * classes.residuals.T @ classes.residuals if d <= n and pooling else None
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
        d, scores = z.shape[1], []
        for spectrum, mean, n in zip(self._spectra, self._means, self._counts, strict=True):
            # The covariance is factor·(S + ridge·I).
            factors = np.maximum(1 - shrinkages, 1e-12) / n
            ridges = (shrinkages * spectrum.values.sum() / (n * d) + self._floor) / factors
            log_dets = spectrum.log_dets(ridges) + d * np.log(factors)
            scores.append(-0.5 * (log_dets + spectrum.squares(z - mean, ridges) / factors))
        return np.stack(scores, axis=1)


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

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        scores = self._gaussians.scores(self._scaler(x), np.array([self._shrinkage]))[..., 0]
        return scores + (self._prior if log_prior is None else log_prior)


def _values(setting: float | str, name: str, grid: tuple[float, ...]) -> Array:
    if isinstance(setting, str):
        checks.check_choice(setting, name, ["cv"])
        return np.array(grid, dtype=float)
    checks.check_number(setting, name, 0)
    checks.check_values(np.array(setting), domains.PROBABILITY, 0, "RDA", name)
    return np.array([setting], dtype=float)
