"""Bayesian quadratic discriminant analysis (Srivastava, Gupta and Frigyik, 2007)."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dualflat.bayes import student
from dualflat.classify import validation
from dualflat.classify.base import Classifier, Model, log_frequencies
from dualflat.classify.examples import Examples, as_dense
from dualflat.classify.scaling import SCALINGS, Scaler
from dualflat.classify.spectrum import Classes, Pooled, Spectrum, each_class, squared_distances
from dualflat.engine.rows import Rows
from dualflat.numeric import checks, domains, linalg
from dualflat.numeric.arrays import Array

_LEFT_OUT = 2000  # rows at most


class Prior(NamedTuple):
    """An inverse Wishart prior with q degrees of freedom, and `scale` times `matrix` as B."""

    matrix: str
    scale: float
    q: float


# From d and the given or default q, to the priors among which leave-one-out chooses.
_PRIORS: dict[str, Callable[[int, float], list[Prior]]] = {
    "identity": lambda d, q: [Prior("identity", 1, q)],
    "trace": lambda d, q: [Prior("trace", 1, q)],
    "diagonal": lambda d, q: [Prior("ridged_diagonal", 1, q)],
    "plain_diagonal": lambda d, q: [Prior("diagonal", q, q)],
    "pooled": lambda d, q: [Prior("pooled", q, q)],
    "quadratic_bayes": lambda d, q: [
        Prior("identity", n * d * 4.0**-i, n * d) for n in range(1, 7) for i in range(7)
    ],
    "bda7": lambda d, q: [
        prior
        for q in range(d, 7 * d, d)
        for prior in (
            *(Prior(name, c, q) for name in ("diagonal", "pooled_diagonal") for c in (q, 1, 1 / q)),
            Prior("pooled_trace", d / q, q),
        )
    ],
    "auto": lambda d, q: [
        Prior(name, (n * d + 3) * share, n * d + 3)
        for name in ("pooled", "pooled_diagonal", "pooled_range", "diagonal")
        for n in (1, 2, 4, 8, 32, 256)
        for share in (2, 1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 256)
    ],
}


class BayesianQDA(Classifier):
    """Scores each class by its Gaussian's posterior predictive density, which is Student's t.

    It fits any number of rows and columns, collinear or constant ones too, and stores no rows.

    Parameters
    ----------
    prior : str, float or array
        The inverse Wishart prior's matrix B. "auto", "bda7" and "quadratic_bayes" choose it, and q,
        by leave-one-out. "identity", "trace", "diagonal", "plain_diagonal" and "pooled" are fixed.
        A number c means cI, and a matrix is B itself, which alone is in the units of X.
    q : float, optional
        The degrees of freedom of a fixed prior: by default d + 3, or 2d + 3 for "parameter".
    estimate : {"distribution", "parameter"}
        The posterior is over distributions, in the Fisher measure, or over parameters (Geisser).
    scaling : {"standard", "range", None}
        Whether the columns get the same variance, the same range, or are left as they are.
    class_prior : {"uniform", "frequency"}, array or dict, optional
        By default (rows of the class + 1) / (rows + classes).
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    prior_ : tuple
        The `matrix`, `scale` and `q` in use.
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import BayesianQDA
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BayesianQDA().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.97
    """

    def __init__(
        self,
        prior: Any = "auto",
        *,
        q: float | None = None,
        estimate: str = "distribution",
        scaling: str | None = "standard",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior = prior
        self.q = q
        self.estimate = estimate
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    @property
    def prior_(self) -> Prior:
        assert isinstance(self._model, _Students)
        return self._model.prior

    def log_likelihoods(self, X: Any) -> Array:
        """The predictive log-density of each row in each class, over the columns that vary."""
        x = as_dense(self._asked(X).table)
        assert isinstance(self._model, _Students)
        return self._model.log_likelihoods(x)

    def _check_settings(self) -> None:
        super()._check_settings()
        checks.check_choice(self.estimate, "estimate", student.ESTIMATES)
        if self.scaling is not None:
            checks.check_choice(self.scaling, "scaling", SCALINGS)
        if self.q is not None:
            checks.check_number(self.q, "q", 0, exclusive=True)

    def _train(self, examples: Examples) -> Model:
        examples = examples.dense()
        given = self._given_matrix(examples)
        scaler = Scaler(examples, self.scaling if given is None else None)
        examples = examples.at(z := scaler(examples.x))
        classes = Classes(examples)
        priors = self._priors(z.shape[1], classes.counts.min())
        names = list(dict.fromkeys(prior.matrix for prior in priors))
        shapes = [_Shape(name, classes, z, priors[0].q, given) for name in names]
        if len(priors) == 1:
            return _Students(scaler, shapes[0], priors[0], self.estimate)
        priors.sort(key=lambda prior: names.index(prior.matrix))

        def scores(shapes: list[_Shape], queries: Array, own: Examples | None = None) -> Array:
            tables = [
                shape.scores(queries, [p for p in priors if p.matrix == name], self.estimate, own)
                for name, shape in zip(names, shapes, strict=True)
            ]
            return np.concatenate(tables, axis=2) + log_frequencies(classes.counts)[:, None]

        def train(rows: Examples) -> validation.Scorer:
            fewer = Classes(rows)
            return partial(scores, [_Shape(name, fewer, rows.x, 0, None) for name in names])

        can_leave = np.bincount(examples.codes)[examples.codes] > 1
        if self.prior == "auto" and len(z) < 10 * z.shape[1]:
            # A row left out would still show in B, and false certainty can be right by luck.
            best = priors[validation.held_out(train, examples).best_member("log_loss")]
        elif can_leave.any():
            own = examples.take(Rows(z, can_leave.astype(float)).spread(_LEFT_OUT))
            left_out = validation.HeldOut(scores(shapes, own.x, own), own.codes, own.row_weights)
            best = priors[left_out.best_member("brier" if self.prior == "auto" else "errors")]
        else:
            best = priors[0]
        return _Students(scaler, shapes[names.index(best.matrix)], best, self.estimate)

    def _given_matrix(self, examples: Examples) -> Array | None:
        if np.ndim(self.prior) == 0:
            return None
        if examples.levels.any() or np.isnan(examples.x).any():
            raise ValueError("a matrix as the prior needs X to be numbers, with none missing")
        matrix, d = checks.as_floats(self.prior, "prior"), examples.x.shape[1]
        if matrix.shape != (d, d):
            raise ValueError(f"prior has shape {matrix.shape}, and X has {d} column(s)")
        checks.check_values(matrix, domains.POSITIVE_DEFINITE, 2, "BayesianQDA", "prior")
        return matrix

    def _priors(self, d: int, fewest: float) -> list[Prior]:
        q = student.default_q(d, self.estimate) if self.q is None else self.q
        if isinstance(self.prior, str):
            checks.check_choice(self.prior, "prior", _PRIORS)
            priors = _PRIORS[self.prior](d, q)
        elif np.ndim(self.prior):
            priors = [Prior("given", 1, q)]
        else:
            checks.check_number(self.prior, "prior", 0, exclusive=True)
            priors = [Prior("identity", self.prior, q)]
        if len(priors) == 1:
            student.check_proper(fewest, d, q, self.estimate)
            return priors
        if self.q is not None:
            raise ValueError(f"prior={self.prior!r} chooses q itself; give q with a fixed prior")
        return [
            p for p in priors if student.exponent(max(fewest - 1, 1), d, p.q, self.estimate) > d
        ]


class _Shape:
    """The classes' scatters, in coordinates where a prior's matrix is I."""

    def __init__(
        self, name: str, classes: Classes, z: Array, q: float, given: Array | None
    ) -> None:
        self._map: Pooled | Array | None = None
        self.counts, parts, self._means, jacobian = (
            classes.counts,
            classes.parts,
            classes.means,
            0.0,
        )
        if name == "pooled":
            self._map = Pooled(classes.residuals, classes.size)
            jacobian = self._map.log_jacobian
        elif given is not None:
            self._map = linalg.whitener(given).T
            jacobian = np.log(self._map.diagonal()).sum()
        parts, self._means = [self._mapped(part) for part in parts], self._mapped(self._means)
        self._units = np.broadcast_to(np.sqrt(_diagonals(name, classes, z, q)), self._means.shape)
        self._log_dets = 2 * (np.log(self._units).sum(axis=1) - jacobian)
        self._spectra = each_class(
            lambda h: Spectrum.of_rows(parts[h] / self._units[h]), self._means
        )

    def scores(
        self, z: Array, priors: list[Prior], estimate: str, own: Examples | None = None
    ) -> Array:
        """(rows, classes, priors) log-densities. A row is left out of its `own` class's mean and
        scatter, though not out of the prior's matrix."""
        (ridges, qs), d = np.array([prior[1:] for prior in priors], dtype=float).T, z.shape[1]
        z = self._mapped(z)

        def of_class(h: int) -> Array:
            n, spectrum = self.counts[h], self._spectra[h]
            squares = spectrum.squares((z - self._means[h]) / self._units[h], ridges)
            log_dets = spectrum.log_dets(ridges) + self._log_dets[h]
            result = student.log_density(
                n, d, student.exponent(n, d, qs, estimate), log_dets, squares
            )
            if own is not None:  # the scatter loses a term of rank one
                weights = own.row_weights[mine := own.codes == h, None]
                rest = np.maximum(n - weights, 1e-9 * n)
                away = squares[mine] * n / rest
                left = np.maximum(1 - weights * away, 1e-15)
                m = student.exponent(rest, d, qs, estimate)
                result[mine] = student.log_density(
                    rest, d, m, log_dets + np.log(left), away * n / rest / left
                )
            return result

        return np.stack(each_class(of_class, self._means), axis=1)

    def scorer(self, prior: Prior, estimate: str) -> Callable[[Array], Array]:
        """`scores` for one prior."""
        d, ridges = self._means.shape[1], np.full(len(self._means), float(prior.scale))
        squares = squared_distances(self._means, self._units, self._spectra, ridges)
        log_dets = np.concatenate([s.log_dets(ridges[:1]) for s in self._spectra]) + self._log_dets
        m = student.exponent(self.counts, d, prior.q, estimate)
        return partial(self._log_densities, squares, log_dets, m)

    def _log_densities(
        self, squares: Callable[[Array], Array], log_dets: Array, m: Array, z: Array
    ) -> Array:
        return student.log_density(self.counts, z.shape[1], m, log_dets, squares(self._mapped(z)))

    def _mapped(self, z: Array) -> Array:
        if self._map is None:
            return z
        return self._map(z) if callable(self._map) else z @ self._map


class _Students:
    block = 2048

    def __init__(self, scaler: Scaler, shape: _Shape, prior: Prior, estimate: str) -> None:
        self._scaler, self._shape, self.prior, self._estimate = scaler, shape, prior, estimate

    @cached_property
    def _scorer(self) -> Callable[[Array], Array]:
        return self._shape.scorer(self.prior, self._estimate)

    def log_likelihoods(self, x: Array) -> Array:
        return self._scorer(self._scaler(x)) + self._scaler.log_jacobian

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        own = log_frequencies(self._shape.counts)
        return self.log_likelihoods(x) + (own if log_prior is None else log_prior)


def _diagonals(name: str, classes: Classes, z: Array, q: float) -> Array:
    """The diagonal of the prior's matrix, for each class or for all. None of it is 0."""
    if name in ("identity", "pooled", "given"):
        return np.ones(1)
    own = np.array([np.einsum("ia,ia->a", part, part) for part in classes.parts])
    own, shares = own / classes.counts[:, None], classes.counts / classes.size
    pooled, between = shares @ own, shares @ (classes.means - shares @ classes.means) ** 2
    total = np.where(pooled + between > 0, pooled + between, (pooled + between).mean() or 1)
    pooled = np.maximum(pooled, 1e-3 * total)
    if name == "pooled_range":
        ranges = np.maximum(np.ptp(z, axis=0) ** 2, total)
        return ranges * (pooled / ranges).mean()
    return {
        "trace": np.maximum(own.mean(axis=1, keepdims=True), 1e-3 * pooled.mean()),
        "diagonal": np.maximum(own, 1e-2 * pooled),
        "ridged_diagonal": student.ridged_diagonal(own, q),
        "pooled_diagonal": pooled,
        "pooled_trace": pooled.mean(keepdims=True),
    }[name]
