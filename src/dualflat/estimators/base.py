"""What every mixture estimator does with its settings, and with the Mixture that it has fitted."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from dualflat.engine.rows import Rows
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.families import Family, gaps
from dualflat.mixtures import criteria, em
from dualflat.mixtures.fit import ALGORITHMS, Fit, Plan
from dualflat.mixtures.imputation import impute
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.progress import Progress, progress
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed

T = TypeVar("T")
_MAX_ITER = 1000


class MixtureEstimator(DensityMixin, BaseEstimator, ABC):
    n_components: Any
    tol: float | str
    max_iter: int | str
    n_init: int | str
    accelerate: bool | str
    random_state: Seed
    n_jobs: int | None
    verbose: int
    mixture_: Mixture

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to the rows of X, each counted `sample_weight` times. `y` is ignored.

        A NaN is a value that is missing at random.
        """
        self._check_settings()
        if sparse.issparse(X) and not self._takes_sparse():
            raise ValueError(
                "this Gaussian mixture needs dense rows, and X is sparse. Pass X.toarray(), or "
                "use MixtureModel with a family such as 'multinomial', 'poisson' or 'normal'"
            )
        with (
            parallel(self.n_jobs),
            progress(self.verbose, getattr(self, "verbose_interval", 10)) as bar,
        ):
            fit = self._fit(X, sample_weight, bar)
        self.converged_, self.collapsed_, self.n_iter_ = (
            fit.converged,
            fit.collapsed,
            len(fit.trace),
        )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and give each row's most probable component."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """Each row's most probable component."""
        return self._ask(lambda rows: self.mixture_.labels(rows), X)

    def predict_proba(self, X: Any) -> Array:
        """Each component's probability given each row, shape (rows, n_components)."""
        return self._ask(lambda rows: self.mixture_.posteriors(rows), X)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-density: −inf outside the family's support."""
        return self._ask(lambda rows: self._density.log_densities(rows), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        return self._ask(
            lambda rows: criteria.mean_log_likelihood(self._density, rows), X, sample_weight
        )

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion, −2L + 2P. Lower is better."""
        return self._ask(lambda rows: criteria.aic(self._density, rows), X, sample_weight)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion, −2L + P log n. Lower is better."""
        return self._ask(lambda rows: criteria.bic(self._density, rows), X, sample_weight)

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """BIC plus a penalty for rows whose component is in doubt. Lower is better."""
        return self._ask(lambda rows: criteria.icl(self._density, rows), X, sample_weight)

    def impute(self, X: Any) -> Any:
        """An array of X with each NaN's conditional mean: rounded for a count, and for a category
        its likeliest value."""
        return self._ask(lambda rows: impute(self.mixture_, rows), X)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows drawn from the mixture, grouped by component, and the component of each."""
        check_is_fitted(self)
        checks.check_number(n_samples, "n_samples", 1, whole=True)
        draws, labels = self.mixture_.sample(n_samples, self.random_state, return_labels=True)
        order = np.argsort(labels, kind="stable")
        return draws[order] if draws.ndim > 1 else draws[order, None], labels[order]

    def simplify(self, k: int | None = None, **options: Any) -> Self:
        """A copy of the estimator that holds `mixture_.simplify(k, **options)`."""
        check_is_fitted(self)
        smaller = copy.copy(self)
        smaller._hold(self.mixture_.simplify(k, **options))
        smaller.n_components = len(smaller.mixture_)
        smaller.collapsed_ = np.zeros(len(smaller.mixture_), dtype=bool)
        return smaller

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings = super().__repr__(N_CHAR_MAX)
        if not hasattr(self, "mixture_"):
            return settings
        m = self.mixture_
        weights = np.array2string(m.weights, 200, precision=3, threshold=10, separator=", ")
        return f"{settings}\n# fitted: {len(m)} of {m.family!r}, with weights {weights}"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mixture_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse()
        tags.input_tags.allow_nan = gaps.takes_gaps(self._family())
        return tags

    def _hold(self, mixture: Mixture) -> None:
        self.mixture_ = mixture

    def _takes_sparse(self) -> bool:
        return False

    @abstractmethod
    def _family(self) -> Family: ...

    @abstractmethod
    def _fit(self, X: Any, sample_weight: Any, bar: Progress) -> Fit:
        """Stores nothing until the end, so that a failed fit leaves the last one whole."""

    @property
    def _density(self) -> criteria.Density:
        return self.mixture_

    def _check_settings(self) -> None:
        checks.check_number(self.tol, "tol", 0, auto=True)
        checks.check_number(self.max_iter, "max_iter", 0, whole=True, auto=True)
        checks.check_number(self.n_init, "n_init", 1, whole=True, auto=True)
        checks.check_choice(self.accelerate, "accelerate", ("auto", True, False))
        if not isinstance(self.verbose, np.bool_):
            checks.check_number(self.verbose, "verbose", 0, whole=True)
        shell.check_n_jobs(self.n_jobs)

    def _plan_for(self, k: int, algorithm: str, **start: Any) -> Plan:
        checks.check_number(k, "n_components", 1, whole=True)
        accelerate = self.tol != 0 if self.accelerate == "auto" else self.accelerate
        return Plan(
            k=int(k),
            algorithm=em.accelerated_em
            if algorithm == "em" and accelerate
            else ALGORITHMS[algorithm],
            max_iter=_MAX_ITER if isinstance(self.max_iter, str) else self.max_iter,
            tol=None if isinstance(self.tol, str) else self.tol,
            n_init=None if isinstance(self.n_init, str) else self.n_init,
            **start,
        )

    def _numbers(self, X: Any) -> Any:
        return X

    def _rows(self, X: Any, sample_weight: Any = None) -> Rows:
        shell.check_names(self, X)
        rows = self.mixture_.table_rows(self._numbers(X))
        shell.check_columns(self, rows.table, self.mixture_.n_columns)
        if sample_weight is None:
            return rows
        return replace(rows, weights=checks.as_weights(sample_weight, len(rows)))

    def _ask(self, question: Callable[[Rows], T], X: Any, sample_weight: Any = None) -> T:
        rows = self._rows(X, sample_weight)
        with nullcontext() if self.n_jobs is None else parallel(self.n_jobs):
            return question(rows)
