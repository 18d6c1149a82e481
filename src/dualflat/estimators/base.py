"""What every mixture estimator does with its settings, and with the Mixture that it has fitted."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from dualflat.assignments.labelled import LABELS, as_labels, check_numbering
from dualflat.data.learning import Wanted
from dualflat.data.schema import Schema, Values
from dualflat.data.tables import as_table, unwrapped
from dualflat.emissions import observations
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.sources.full_data import both, weights_of
from dualflat.engine.sources.parts import Parted, Parts
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Chunk, Shape, Source
from dualflat.engine.threads import parallel
from dualflat.engine.totals import RowTotals
from dualflat.estimators import shell
from dualflat.estimators.attributes import MixtureAttributes
from dualflat.estimators.covariates import CovariateAttributes, covariates_of
from dualflat.estimators.devices import DensityOn, device_for
from dualflat.estimators.searching import SearchSettings
from dualflat.estimators.sources import (
    by_chunk,
    check_same_size,
    counts_as_chunk,
    for_every_chunk,
    portable,
    source_of,
    source_with,
    to_fit,
    unpaired,
)
from dualflat.families import Family
from dualflat.fitting import criteria
from dualflat.fitting.adaptation import adapted
from dualflat.fitting.progress import progress
from dualflat.fitting.ranks import has_open_rank, with_rank
from dualflat.fitting.stream import MixtureStream
from dualflat.io.journal import reserved
from dualflat.mixtures.draws import grouped_draws
from dualflat.mixtures.imputation import impute
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.mixtures.scorer import MixtureScorer
from dualflat.numeric import checks, interpreted
from dualflat.numeric.arrays import Array, Seed, as_rng, is_tensor
from dualflat.numeric.messages import InputError, Setting
from dualflat.tables.covariates import rows_with
from dualflat.tables.fitting import Beside, Request, Result, fit_table
from dualflat.tables.groups import FittedModel

T = TypeVar("T")
_DRAWS = 255  # that show how likely a typical row is


class MixtureEstimator(
    SearchSettings, MixtureAttributes, CovariateAttributes, DensityMixin, BaseEstimator, ABC
):
    n_components: Any
    random_state: Seed
    half_life: float | None
    checkpoint: Any
    device: Any = None
    _stream: MixtureStream | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the mixture to the rows of X, each counted `sample_weight` times. `y` is ignored.

        A NaN is a value that is missing at random, and censored values come as `Intervals`, or as
        cells such as <0.5. X may be too large for memory: see `Chunks`.

        `labels` has each row's component where that is known, and −1 or NaN elsewhere. They
        settle the components' numbers, unless a whole start is given.

        `covariates` is a table, or the names of some of X's columns, on which the weights depend by
        a multinomial logit. `predict`, `score` and their kin then need them too.
        """
        self._check_settings()
        if sparse.issparse(X) and not self._takes_sparse():
            raise ValueError(
                "this Gaussian mixture needs dense rows, and X is sparse. Pass X.toarray(), or "
                "use MixtureModel with a family such as 'multinomial', 'poisson' or 'normal'"
            )
        with (
            reserved(self.checkpoint),
            parallel(self.n_jobs),
            progress(self.verbose, getattr(self, "verbose_interval", 10)) as bar,
        ):
            is_hard = getattr(self, "algorithm", "em") != "em"
            X, weights, device = to_fit(self, X, sample_weight, self._takes_sparse(), is_hard)
            if covariates is None:
                training, beside = reading.read_observations(X, weights, self._wanted()), None
            else:
                training, beside = _read_with_covariates(X, weights, self._wanted(), covariates)
            training, least = _with_labels(training, X, labels)
            request = replace(self._request(least), device=device)
            if self.n_components is None and getattr(self, "init", None) is None:
                check_numbering(training.aligned)
            found = fit_table(training, request, self.checkpoint, self.random_state, bar, beside)
            self._store(found, training)  # only now, so that a failed fit leaves the last one whole
        self._covariates = found.covariates
        self._stream, self.n_samples_seen_ = None, found.rows.full_weight
        self.converged_, self.n_iter_ = found.fit.converged, len(found.fit.trace)
        self.collapsed_, self.log_likelihood_ = found.fit.collapsed, found.log_likelihood
        self.n_parameters_ = found.run.em.n_parameters(found.run.mixture)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows, which need never be given again."""
        self._check_settings()
        self._check_can_stream()
        device_for(self.device)
        self._refuse_covariates("partial_fit")
        stream, is_fitted = self._stream, self.__sklearn_is_fitted__()
        if is_fitted:
            check_same_size("n_components", self.n_components, len(self.mixture_))
        if not counts_as_chunk(self, X := unwrapped(X, self._takes_sparse()), sample_weight):
            return self
        with parallel(self.n_jobs):
            family = self.mixture_.family if is_fitted else self._family()
            schema, X = shell.chunk_to_learn(self, X, is_fitted, self._wanted())
            if is_fitted and np.ndim(X) == 2:
                shell.check_columns(self, np.empty((0, np.shape(X)[1])), self.mixture_.n_columns)
            rows = observations.chunk_rows(family, None, X, sample_weight)
            if stream is None or stream.model is not self.mixture_:
                request = self._request()
                k = len(self.mixture_) if is_fitted else request.sizes[0]
                plan, rng = request.plan(rows), as_rng(self.random_state)
                family = observations.family_of(family, rows)
                least = effort.RANK_LEAST_ROWS * k
                if has_open_rank(family) and plan.start is None and len(rows) < least:
                    raise ValueError(
                        f"rank='auto' is settled by the first chunk, which then needs {least} "
                        f"rows, not {len(rows)}; or give a number for the rank"
                    )
                first = request.em_step(
                    with_rank(family, plan.start, rows, k, request.em_step, rng), rows, k
                )
                stream = MixtureStream(first, request.em_step, plan, rng)
                if is_fitted:
                    stream.go_on_from(
                        self.mixture_, getattr(self, "n_samples_seen_", rows.total_weight)
                    )
            stream.add(rows, self.half_life)
        shell.record_columns(self, schema, rows.columns, X)
        self._hold_stream(stream)
        em, last = stream.posterior
        self.log_likelihood_, self.n_parameters_ = np.nan, em.n_parameters(last)
        for name in "lower_bound_", "lower_bounds_":
            self.__dict__.pop(name, None)
        self._stream, self.n_samples_seen_ = stream, stream.weight
        self.collapsed_ = stream.collapsed()
        self.converged_, self.n_iter_ = False, getattr(self, "n_iter_", 0) + 1
        return self

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        covariates: Any = None,
    ) -> Array:
        """Fit, and give each row's most probable group. In an array, known labels stay."""
        self.fit(X, y, sample_weight, labels=labels, covariates=covariates)
        found = self.predict(X, covariates=covariates)
        if labels is None or not isinstance(found, np.ndarray):
            return found
        return np.where((known := as_labels(labels, len(found))) >= 0, known, found)

    @by_chunk(lambda _: Shape((), np.int64))
    def predict(self, X: Any, *, covariates: Any = None) -> Array:
        """Each row's most probable group. Outside an automatic fit, each component is one."""
        return self._ask(lambda rows: self._answering.labels(rows), X, z=self._z(X, covariates))

    @by_chunk(lambda self: Shape((len(self.weights_),)))
    def predict_proba(self, X: Any, *, covariates: Any = None) -> Array:
        """Each group's probability given each row, shape (rows, n_components)."""
        return self._ask(lambda rows: self._answering.posteriors(rows), X, z=self._z(X, covariates))

    @by_chunk(lambda _: Shape())
    def score_samples(self, X: Any, *, covariates: Any = None) -> Array:
        """Each row's log-density: −inf outside the family's support.

        A row with no value at all has no density, and gets that of a typical row.
        """
        return self._log_densities(X, self._z(X, covariates))

    def _log_densities(self, X: Any, z: Array | None) -> Array:
        def answer(rows: Rows) -> Array:
            logs = self._answering.log_densities(rows_with(rows, z))
            if (is_empty := rows.are_empty).any():
                draws = np.reshape(self.mixture_.sample(_DRAWS, 0), (_DRAWS, -1))
                logs[is_empty] = np.median(self._density.log_densities(Rows(draws)))
            return logs

        return self._ask(answer, X)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None
    ) -> float:
        """The mean log-density of the rows."""
        return self._likelihood(X, sample_weight, covariates)[0]

    def aic(self, X: Any, sample_weight: Any = None, *, covariates: Any = None) -> float:
        """Akaike's information criterion, −2L + 2P. Lower is better."""
        return criteria.aic(*self._likelihood(X, sample_weight, covariates), self.n_parameters_)

    def bic(self, X: Any, sample_weight: Any = None, *, covariates: Any = None) -> float:
        """The Bayesian information criterion, −2L + P log n. Lower is better."""
        return criteria.bic(*self._likelihood(X, sample_weight, covariates), self.n_parameters_)

    def icl(self, X: Any, sample_weight: Any = None, *, covariates: Any = None) -> float:
        """BIC plus a penalty for rows whose component is in doubt. Lower is better."""
        return criteria.bic(
            *self._likelihood(X, sample_weight, covariates, True), self.n_parameters_
        )

    @by_chunk(lambda _: Shape(None))
    def impute(self, X: Any) -> Any:
        """An array of X with each NaN's conditional mean: rounded for a count, and for a category
        its likeliest value."""
        return self._ask(lambda rows: impute(self.mixture_, rows), X)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows drawn from the mixture, grouped by component, and the component of each."""
        check_is_fitted(self)
        if not (isinstance(n_samples, Integral) and n_samples > 0):  # in scikit-learn's phrase
            raise ValueError(
                f"Invalid value for 'n_samples': it must be a whole number of 1 or more, not "
                f"{n_samples!r}"
            )
        draws, labels = grouped_draws(
            self.mixture_.components, self.mixture_.weights, n_samples, as_rng(self.random_state)
        )
        return draws if draws.ndim > 1 else draws[:, None], labels

    def simplify(self, k: int | None = None, **options: Any) -> Self:
        """A copy of the estimator that holds `mixture_.simplify(k, **options)`."""
        check_is_fitted(self)
        self._refuse_covariates("simplify")
        smaller = copy.copy(self)
        with parallel(self.n_jobs):
            smaller._hold(self.mixture_.simplify(k, **options))
        smaller.log_likelihood_ = np.nan
        smaller.n_components = len(smaller.mixture_)
        smaller.collapsed_ = np.zeros(len(smaller.mixture_), dtype=bool)
        return smaller

    def adapt(self, X: Any, relevance: float = 16, sample_weight: Any = None) -> Self:
        """A copy whose components have moved towards a small sample, in one pass over it.

        Parameters
        ----------
        X : table in memory
            It may have fewer rows than there are components.
        relevance : float
            How many of its rows a component needs, to move half of the way to them.
        sample_weight : array, optional
        """
        check_is_fitted(self)
        self._refuse_covariates("adapt")
        checks.check_number(relevance, "relevance", 0, exclusive=True, below=np.inf)
        if not is_tensor(X) and source_of(self, X) is not None:
            raise ValueError("adapt takes one table in memory")
        moved = copy.copy(self)
        with parallel(self.n_jobs):
            rows = self._without_outliers(self._rows(X, sample_weight))
            moved._hold(adapted(self.mixture_, rows, relevance))
        moved.log_likelihood_ = np.nan
        return moved

    def _refuse_covariates(self, job: str) -> None:
        if self._covariates is not None:
            raise ValueError(f"{job} does not take a model that was fitted with covariates")

    def _without_outliers(self, rows: Rows) -> Rows:
        return rows

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings = super().__repr__(N_CHAR_MAX)
        try:
            m = self.mixture_
        except (AttributeError, ValueError):  # it is unfitted, or only partly pruned
            return settings
        weights = np.array2string(m.weights, 200, precision=3, threshold=10, separator=", ")
        return f"{settings}\n# fitted: {len(m)} of {m.family!r}, with weights {weights}"

    def __getstate__(self) -> dict[str, Any]:
        return shell.without_rows(super().__getstate__())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mixture_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse()
        tags.input_tags.allow_nan = observations.takes_missing(self._family())
        return tags

    def _hold(self, mixture: Mixture) -> None:
        self.mixture_ = mixture

    def _hold_stream(self, stream: MixtureStream) -> None:
        self._hold(stream.model)

    def _takes_matrices(self) -> bool:
        return self._family().event_ndim == 2

    def _wanted(self) -> Wanted:
        return Wanted(takes_intervals=True)

    def _check_can_stream(self) -> None:
        pass

    def _likelihood(
        self, X: Any, weights: Any, covariates: Any, hard: bool = False
    ) -> tuple[float, float]:
        """The mean log-likelihood, and the number of observations."""

        def answer(rows: Rows) -> tuple[float, float]:
            return criteria.mean_log_likelihood(self._answering, rows, hard), rows.size

        beside = {"covariates": covariates}
        if (source := source_with(self, X, weights, beside)) is None:
            with interpreted.allowed_for(X):
                return self._ask(answer, X, weights, self._z(X, covariates))
        work = partial(_scored, portable(self), hard, for_every_chunk(beside))
        total, totals = source.fold(work, partial(both, operator.add, RowTotals.plus))
        return total / totals.total_weight, totals.size(getattr(self, "weight_type", "auto"))

    def _takes_sparse(self) -> bool:
        return False

    @abstractmethod
    def _family(self) -> Family: ...

    @abstractmethod
    def _request(self, least: int = 1) -> Request:
        """`least` is the number of components that the labels need."""

    @abstractmethod
    def _store(self, found: Result, training: Training) -> None: ...

    @property
    def _scorer(self) -> MixtureScorer:
        return scorer(self.mixture_)

    @property
    def _density(self) -> criteria.Density:
        return self._scorer

    @property
    def _given_density(self) -> MixtureScorer | FittedModel:
        """For rows that have any covariates after them."""
        return scorer(self._covariates.given(self.mixture_)) if self._covariates else self._scorer

    @property
    def _answering(self) -> DensityOn | MixtureScorer | FittedModel:
        density = self._given_density
        return (
            density if self.device is None else DensityOn(self.device, density, len(self.mixture_))
        )

    def _check_settings(self) -> None:
        self._check_search()
        shell.check_half_life(self.half_life)

    def _size(self, k: Any, least: int) -> int:
        checks.check_number(k, "n_components", 1, whole=True)
        if k < least:
            needed = f"the labels go up to {least - 1}, so they need {least} components, not "
            raise InputError(needed, Setting("n_components", k))
        return int(k)

    def _completed(self, X: Any) -> dict[Any, Array]:
        """Each column of some Values, with no gaps."""
        return dict(zip(shell.asked(self, X).columns, self.impute(X).T, strict=True))

    def _rows(self, X: Any, sample_weight: Any = None) -> Rows:
        X = shell.asked(self, X)
        rows = scorer(self.mixture_).table_rows(X)
        shell.check_columns(self, rows.table, self.mixture_.n_columns)
        if sample_weight is None:
            return rows
        return replace(rows, weights=checks.as_weights(sample_weight, len(rows)))

    def _ask(
        self,
        question: Callable[[Rows], T],
        X: Any,
        sample_weight: Any = None,
        z: Array | None = None,
    ) -> T:
        with nullcontext() if self.n_jobs is None else parallel(self.n_jobs):
            return question(rows_with(self._rows(X, sample_weight), z))


def _read_with_covariates(
    X: Any, weights: Any, wanted: Wanted, given: Any
) -> tuple[Training, Beside]:
    if sparse.issparse(X):
        raise ValueError("covariates need dense rows, and X is sparse; pass X.toarray()")
    parted = Parted(X, {"covariates": given})
    first = own.first() if isinstance(own := parted["X"], Source) else own
    checks.check_shape(np.shape(first)[:2], "X")
    training = reading.read(own, weights, wanted)
    columns = partial(_columns, training.schema)
    return training, Beside(
        parted.whole(), columns, np.shape(first)[1], covariates_of(parted, weights)
    )


def _columns(schema: Schema, parts: Parts) -> Any:
    is_read = isinstance(X := parts["X"], Values) or not schema.fields
    return X if is_read else schema.values(as_table(X))


def _with_labels(training: Training, X: Any, labels: Any) -> tuple[Training, int]:
    """Also gives the number of components that the labels need."""
    if labels is None:
        return training, 1
    if isinstance(X, Source):
        known = as_labels(labels, X.fold(_size, operator.add))
    else:
        known = as_labels(labels, np.shape(X)[0])[: np.shape(training.X)[0]]  # less any totals
    least = 1 + int(known.max(initial=-1))
    return (training._replace(aligned={LABELS: known}), least) if least else (training, 1)


def _size(chunk: Chunk) -> int:
    return int(np.shape(chunk.data)[0])


def _scored(
    estimator: MixtureEstimator, hard: bool, common: dict[str, Any], chunk: Chunk
) -> tuple[float, RowTotals] | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    X, beside = unpaired(chunk.data, common)
    z = estimator._z(X, **beside)
    rows = rows_with(estimator._rows(X, weights), z)
    mean = criteria.mean_log_likelihood(estimator._answering, rows, hard)
    return mean * rows.total_weight, rows.totals()
