"""Local Bayesian discriminant analysis (Garcia, Feldman, Gupta and Srivastava, 2010)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from dualflat.bayes.student import log_density, ridged_diagonal, usual_exponent
from dualflat.classify.lazy import LazyClassifier
from dualflat.classify.neighbourhoods import Neighbourhood, by_class, ridge_terms
from dualflat.classify.spectrum import Classes, Pooled
from dualflat.classify.validation import Scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

_RIDGES = np.array([0.25, 4.0])
_GLOBAL_SHARE = 0.25


class LocalBDA(LazyClassifier):
    """Scores each class by the Bayesian predictive density of its nearest rows.

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        Of each class. "auto" averages over sizes, and "cv" picks one by cross-validation.
    prior : {"auto", "identity", "trace", "diagonal"} or float
        The inverse Wishart prior's matrix B. The last three names are the published settings, and
        a number b means bI. "auto" combines two of those, two metrics and a linear discriminant.
    average : {"auto", "weighted", "posteriors", "likelihoods"}
        "auto" is "weighted", by cross-validation, for the default prior, and else "posteriors".
    scaling : {"auto", "range", "standard", None}
        "auto" is "standard" for a published prior, and else "range".
    class_prior : {"uniform", "frequency"}, array or dict, optional
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
    """

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        prior: str | float = "auto",
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.prior = prior
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    def _check_settings(self) -> None:
        super()._check_settings()
        if isinstance(self.prior, str):
            checks.check_choice(self.prior, "prior", ("auto", "identity", "trace", "diagonal"))
        else:
            checks.check_number(self.prior, "prior", 0, exclusive=True)
        if self.prior == "auto" and self.average == "likelihoods":
            raise ValueError("average='likelihoods' needs one prior, such as prior='diagonal'")

    def _scaling(self) -> str | None:
        is_published = isinstance(self.prior, str) and self.prior != "auto"
        return "standard" if is_published and self.scaling == "auto" else super()._scaling()

    def _average(self) -> str:
        return "weighted" if self.prior == self.average == "auto" else super()._average()

    def _default_sizes(self, n: int, d: int) -> Array:
        return 2 ** np.arange(1, 7) if self.prior == "auto" else super()._default_sizes(n, d)

    def _shares(self, members: int) -> Array:
        if self.prior != "auto":
            return super()._shares(members)
        return np.append((1 - _GLOBAL_SHARE) * super()._shares(members - 1), _GLOBAL_SHARE)

    def _scorer(self, z: Array, codes: Array, sizes: Array) -> Scorer:
        if self.prior == "auto":
            return _Ensemble(z, codes, sizes)
        if self.prior in ("trace", "diagonal"):
            return partial(_with_local_priors, by_class(z, codes, sizes), self.prior)
        ridge = 1.0 if self.prior == "identity" else float(self.prior)
        return partial(_with_ridges, by_class(z, codes, sizes), np.array([ridge]))


class _Ensemble:
    """Local models in the given metric and in that of the covariance within classes, and one
    linear discriminant. The first suits pixels, the second correlated columns, and the third
    classes that merely overlap."""

    def __init__(self, z: Array, codes: Array, sizes: Array) -> None:
        classes, self._sd = Classes(z, codes), z.std(axis=0)
        self._sd[np.ptp(z, axis=0) == 0] = 1  # rounding can give these a tiny deviation
        self._pooled, self._linear = (
            Pooled(classes.residuals, 0.1),
            Pooled(classes.residuals / self._sd),
        )
        self._means, white = self._linear(classes.means / self._sd), self._pooled(z)
        self._unit = np.sqrt(white.var(axis=0).mean()) or 1
        self._local = by_class(z, codes, sizes), by_class(white / self._unit, codes, sizes)

    def __call__(self, queries: Array) -> Array:
        linear = -0.5 * cdist(self._linear(queries / self._sd), self._means, "sqeuclidean")
        plain = _with_ridges(self._local[0], _RIDGES, queries)
        white = _with_ridges(self._local[1], _RIDGES, self._pooled(queries) / self._unit)
        return np.concatenate([plain, white, linear[..., None]], axis=2)


def _with_ridges(classes: list[Neighbourhood], ridges: Array, queries: Array) -> Array:
    d, scores = queries.shape[1], []
    for own in classes:
        log_dets, squares = own.terms(queries, ridges).swapaxes(0, 1)
        log_dets = log_dets + d * np.log(ridges)[:, None]
        scores.append(log_density(own.sizes, d, usual_exponent(own.sizes, d), log_dets, squares))
    return np.stack(scores, axis=1).reshape(len(queries), len(classes), -1)


def _with_local_priors(classes: list[Neighbourhood], prior: str, queries: Array) -> Array:
    """Each size has a diagonal B of its own, which is whitened away."""
    d = queries.shape[1]

    def scores(sizes: Array, gaps: Array) -> Array:
        columns = []
        for k in sizes:
            variances = gaps[:, :k].var(axis=1)
            if prior == "diagonal":
                b = ridged_diagonal(variances, d + 3)
            else:
                b = np.maximum(variances.mean(axis=1, keepdims=True), 1e-6).repeat(d, axis=1)
            terms = ridge_terms(gaps[:, :k] / np.sqrt(b)[:, None], k[None], np.ones(1))[..., 0, 0]
            columns.append(
                log_density(k, d, usual_exponent(k, d), terms[:, 0] + np.log(b).sum(1), terms[:, 1])
            )
        return np.column_stack(columns)

    return np.stack([own.map(queries, partial(scores, own.sizes)) for own in classes], axis=1)
