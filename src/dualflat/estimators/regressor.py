"""Mixtures of regressions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from dualflat.data.schema import Schema, Values
from dualflat.data.tables import Table, is_frame, unwrapped
from dualflat.data.terms import Terms
from dualflat.emissions.regression_forms import evaluated_at
from dualflat.engine.rows import Rows
from dualflat.engine.sources.full_data import weights_of
from dualflat.engine.sources.parts import Parted, Parts, names_in
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Chunk, Shape
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather, parallel
from dualflat.estimators import shell
from dualflat.estimators.covariates import CovariateAttributes, covariates_of
from dualflat.estimators.searching import SearchSettings
from dualflat.estimators.sources import (
    Paired,
    by_chunk,
    for_every_chunk,
    portable,
    source_with,
    to_fit,
    unpaired,
)
from dualflat.families import Distribution, Family
from dualflat.families.conditional import TRIALS
from dualflat.families.registry import as_family
from dualflat.families.responses import At, response_for
from dualflat.fitting import criteria
from dualflat.fitting.progress import progress
from dualflat.io.journal import reserved
from dualflat.mixtures import line
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed
from dualflat.numeric.warnings import CoefficientWarning, warn
from dualflat.tables.cells import Estimate
from dualflat.tables.coefficients import (
    RegressionSummary,
    family_title,
    nuisances,
    separations,
)
from dualflat.tables.covariates import finite_log_weights, rows_with
from dualflat.tables.fitting import Beside, Request, Result, fit_table
from dualflat.tables.information import Uncertainty, uncertainty
from dualflat.tables.regression import Formula, exposure_in

ALIASES = {"gaussian": "normal", "t": "student_t", "binomial": "bernoulli"}
_TABLE = 1 << 16  # entries, for rows × components, that are worked on at once


class MixtureRegressor(SearchSettings, CovariateAttributes, RegressorMixin, BaseEstimator):
    """A mixture of generalised linear models, also called latent class regression.

    Each row belongs to one of several unobserved classes, and each class has its own regression
    of y on X.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of regressions. "auto" chooses it.
    family : str or Family, default="normal"
        The distribution of y. It may be "normal", "student_t" or "log_normal"; "poisson",
        "negative_binomial" or "gamma", with a log link; "binomial", with a logit link; or a
        `ZeroInflated` or `Hurdle` version of one, whose zeros get a logit of their own. "auto" is
        binomial for two values, negative binomial for counts, a gamma hurdle for amounts that are
        often 0, and otherwise normal.
    predictors : list of str, optional
        The columns of X to use. By default, all that no argument of `fit` names.
    max_components : int, default=10
        The largest number of regressions that "auto" tries.
    criterion : {"bic", "icl"}, default="bic"
        What "auto" minimises.
    weight_type, n_init, max_iter, tol, accelerate, random_state, n_jobs, verbose
        As in `MixtureModel`.
    checkpoint, device
        As in `MixtureModel`.

    Attributes
    ----------
    coef_, coef_stderr_ : arrays of shape (n_components, n_terms)
        The coefficients and their standard errors. The components are in the order of their
        predictions for an average row.
    intercept_, weights_ : arrays of shape (n_components,)
        Each component's intercept, and its share of the rows.
    coef_names_ : list of str
        The terms: each numeric column, and each category but a column's first.
    family_ : Family
        The distribution of y that was used.
    aic_, bic_ : float
        The information criteria for the rows of the fit.
    n_components_, log_likelihood_, n_parameters_, candidates_, converged_, collapsed_, n_iter_
        As in `MixtureModel`. So are `covariate_coef_` and the other attributes of covariates.

    Examples
    --------
    Half of these rows lie on a line of slope 2, and half on one of slope −1.

    >>> import numpy as np
    >>> from dualflat import MixtureRegressor
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 10, size=(500, 1))
    >>> y = np.where(rng.random(500) < 0.5, 2 * x[:, 0], 5 - x[:, 0]) + rng.normal(size=500)
    >>> MixtureRegressor(2, random_state=0).fit(x, y).coef_.round(1)
    array([[-1.],
           [ 2.]])
    """

    device: Any = None
    _formula: Formula
    _coef: Array
    _nuisance: Array
    _uncertainty: Uncertainty
    _notes: list[str]

    def __init__(
        self,
        n_components: int | str = 1,
        family: Family | str = "normal",
        *,
        predictors: Sequence[str] | None = None,
        max_components: int = 10,
        criterion: str = "bic",
        weight_type: str = "auto",
        n_init: int | str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        accelerate: bool | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        checkpoint: Any = None,
        device: Any = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.predictors = predictors
        self.max_components = max_components
        self.criterion = criterion
        self.weight_type = weight_type
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the regressions. Every argument after X may instead name some of its columns, which
        is how a file gives them.

        Parameters
        ----------
        X : array, data frame, file or other source
            The predictors. Text is read as categories.
        y : column
        sample_weight : column, optional
        offset : column, optional
            It is added to the linear predictor. "log(days)" is the logarithm of the column "days".
        trials : column, optional
            Each row's number of trials, for a binomial y that counts its successes.
        covariates : table, optional
            What the components' weights depend on, by a multinomial logit.
        """
        family, sizes = self._checked_settings()
        if y is None:
            raise ValueError("MixtureRegressor requires y to be passed, but the target y is None")
        if sparse.issparse(X):
            raise ValueError("MixtureRegressor needs dense rows, and X is sparse; pass X.toarray()")
        if not is_frame(y) and getattr(y, "shape", ())[1:] == (1,):
            warn("A column-vector y was passed when a 1d array was expected", DataConversionWarning)
        with reserved(self.checkpoint), parallel(self.n_jobs), progress(self.verbose, 10) as bar:
            X, weights, device = to_fit(self, X, sample_weight, takes_sparse=False)
            exposure = exposure_in(offset)
            given = {
                "y": y,
                "offset": exposure or offset,
                "trials": trials,
                "covariates": covariates,
            }
            parted = Parted(X, given, None if self.predictors is None else list(self.predictors))
            formula = Formula.of(parted, weights, family, exposure is not None)
            regression = formula.regression
            beside = Beside(
                parted.whole(), formula, regression.dimension, covariates_of(parted, weights)
            )
            plan = self._plan_for("em")
            request = Request(
                regression,
                sizes,
                lambda _: plan,
                criterion=self.criterion,
                weight_type=self.weight_type,
                device=device,
            )
            training = Training(Schema(), None, weights)
            found = fit_table(training, request, self.checkpoint, self.random_state, bar, beside)
            self._store(found, formula)
        return self

    @by_chunk(lambda _: Shape())
    def predict(
        self, X: Any, *, offset: Any = None, trials: Any = None, covariates: Any = None
    ) -> Array:
        """The mean of y for each row."""
        response = self._members.family.response

        def mean(block: Array, weights: Array) -> Array:
            return np.vecdot(response.mean(evaluated_at(self._members, block)).T, weights)

        return self._each_block(mean, X, offset, trials, covariates)

    @by_chunk(lambda self: Shape((self.n_components_,)))
    def predict_components(self, X: Any, *, offset: Any = None, trials: Any = None) -> Array:
        """The mean of y under each component, shape (rows, n_components)."""
        table = self._table(X, None, offset, trials)
        return self._members.family.response.mean(evaluated_at(self._members, table)).T

    @by_chunk(lambda _, q: Shape(np.shape(q)), setting="q")
    def predict_quantiles(
        self, X: Any, q: Any, *, offset: Any = None, trials: Any = None, covariates: Any = None
    ) -> Array:
        """The quantiles of y for each row, shape (rows,) + q.shape."""
        levels = line.as_levels(q)

        def quantiles(block: Array, weights: Array) -> Array:
            found = np.empty((len(block), levels.size))
            for rows, members in self._predictive(block):
                for place, level in enumerate(levels.flat):
                    found[rows, place] = line.each_quantile(weights[rows], members, level)
            return found.reshape(len(block), *levels.shape)

        return self._each_block(quantiles, X, offset, trials, covariates)

    def predict_mixtures(
        self, X: Any, *, offset: Any = None, trials: Any = None, covariates: Any = None
    ) -> list[Mixture]:
        """The whole distribution of y for each row of a table in memory."""

        def mixtures(block: Array, weights: Array) -> Array:
            found = np.empty(len(block), object)
            for rows, members in self._predictive(block):
                for row, own in zip(rows, members, strict=True):
                    found[row] = unchecked_mixture(np.array(weights[row]), own)
            return found

        return list(self._each_block(mixtures, X, offset, trials, covariates))

    @by_chunk(lambda self: Shape((self.n_components_,)))
    def posterior(
        self,
        X: Any,
        y: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        covariates: Any = None,
    ) -> Array:
        """Each component's probability given each row and its y, shape (rows, n_components)."""
        rows = self._rows(X, y, offset, trials, covariates)
        with parallel(self.n_jobs):
            return scorer(self._mixture).posteriors(rows)

    @by_chunk(lambda _: Shape())
    def log_density(
        self,
        X: Any,
        y: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        covariates: Any = None,
    ) -> Array:
        """The log-density of each row's y."""
        rows = self._rows(X, y, offset, trials, covariates)
        with parallel(self.n_jobs):
            return scorer(self._mixture).log_densities(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **beside: Any) -> float:
        """R² of `predict`, whose other arguments it takes."""
        beside = dict.fromkeys(self._beside()) | beside | {"y": y}
        work = partial(_residual_moments, portable(self), for_every_chunk(beside))
        if (source := source_with(self, X, sample_weight, beside)) is None:
            found = work(Chunk(Paired(X, beside), sample_weight, 0))
        else:
            found = source.fold(work, Summary.merge)
        if found is None:
            raise ValueError("X has no rows of weight above 0")
        spread, error = found.variances[0] + [0, found.mean[0, 1] ** 2]
        return float(1 - error / spread) if spread else float(error == 0)

    @property
    def aic_(self) -> float:
        """Akaike's information criterion for the rows of the fit. Lower is better."""
        return criteria.aic(self.log_likelihood_ / self._size, self._size, self.n_parameters_)

    @property
    def bic_(self) -> float:
        """The Bayesian information criterion for the rows of the fit. Lower is better."""
        return criteria.bic(self.log_likelihood_ / self._size, self._size, self.n_parameters_)

    @property
    def coef_(self) -> Array:
        return self._coefficients[:, 0, 1:]

    @property
    def intercept_(self) -> Array:
        return self._coefficients[:, 0, 0]

    @property
    def coef_stderr_(self) -> Array:
        return self._formula.design.errors(self._uncertainty.coef)[:, 0, 1:]

    @property
    def coef_names_(self) -> list[str]:
        return self._formula.design.terms.titles

    @property
    def family_(self) -> Family:
        return self._formula.family

    def summary(self) -> RegressionSummary:
        """Each component's share and coefficients, with standard errors from the observed
        information."""
        formula, found = self._formula_or_error(), self._uncertainty
        mean, *zeros = map(
            formula.design.estimates, self._coef.swapaxes(0, 1), found.coef.swapaxes(0, 1)
        )
        fit = (
            f"The log-likelihood is {self.log_likelihood_:,.2f} with {self.n_parameters_} "
            f"parameters, and BIC is {self.bic_:,.1f}"
        )
        return RegressionSummary(
            size=self._size,
            family=family_title(formula.family),
            link=formula.regression.response.link,
            log_likelihood=self.log_likelihood_,
            n_parameters=self.n_parameters_,
            bic=self.bic_,
            weights=Estimate(self.weights_, found.weights),
            coefficients=mean,
            zero_coefficients=zeros[0] if zeros else {},
            parameters=nuisances(formula.regression.response, self._nuisance, found.nuisance),
            covariates=self._covariates.estimates() if self._covariates else {},
            notes=[
                *[f"The coefficients are log odds of {formula.success}"] * bool(formula.success),
                fit,
                *self._notes,
            ],
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _checked_settings(self) -> tuple[Family | None, range]:
        self._check_search()
        self._check_choice_of_size()
        checks.check_number(k := self.n_components, "n_components", 1, whole=True, auto=True)
        sizes = range(1, self.max_components + 1) if isinstance(k, str) else range(k, k + 1)
        if self.predictors is not None and (
            isinstance(self.predictors, str) or names_in(list(self.predictors)) is None
        ):
            raise ValueError(
                f"predictors must be a list of different names, not {self.predictors!r}"
            )
        if self.family == "auto":
            return None, sizes
        name = self.family.lower() if isinstance(self.family, str) else ""
        family = as_family(ALIASES.get(name, self.family))
        return response_for(family).family, sizes

    def _store(self, found: Result, formula: Formula) -> None:
        mixture, covariates = found.groups.mixture, found.covariates
        logits = covariates.logits if covariates else finite_log_weights(mixture)[:, None]
        errors = uncertainty(mixture.components, logits, found.run.em.rows)
        notes = list(separations(formula, errors.least[mixture.weights > 0]))
        for words in notes:
            warn(words, CoefficientWarning)
        if covariates is not None:
            notes += filter(None, [covariates.separation()])
            covariates = covariates.with_covariances(errors.logits)
        self._formula, self._covariates = formula, covariates
        self._uncertainty, self._notes = errors, notes
        self._coef, self._nuisance = map(np.array, mixture.components.values)
        self.weights_, self.n_components_ = np.array(mixture.weights), len(mixture)
        self.log_likelihood_, self._size = found.log_likelihood, found.rows.size
        self.n_parameters_ = found.run.em.n_parameters(found.run.mixture)
        self.converged_, self.n_iter_ = found.fit.converged, len(found.fit.trace)
        self.collapsed_, self.candidates_ = found.fit.collapsed, found.candidates
        schema = formula.design.terms.schema
        shell.record_columns(self, schema, len(schema.fields))

    def _formula_or_error(self) -> Formula:
        check_is_fitted(self)
        return self._formula

    def _takes_matrices(self) -> bool:
        return False

    def _beside(self) -> dict[str, Terms]:
        formula = self._formula_or_error()
        own = {"y": formula.y, "offset": formula.offset, "trials": formula.trials}
        return {role: terms for role, terms in own.items() if terms} | super()._beside()

    @property
    def _coefficients(self) -> Array:
        return self._coef @ self._formula.design.to_terms.T

    @property
    def _members(self) -> Any:
        return Distribution(self._formula_or_error().regression, (self._coef, self._nuisance))

    @property
    def _mixture(self) -> Mixture:
        mixture = unchecked_mixture(self.weights_, self._members)
        return self._covariates.given(mixture) if self._covariates else mixture

    def _table(self, X: Any, y: Any, offset: Any, trials: Any) -> Array:
        """`y` is a table, or None where it is not needed."""
        formula, X = self._formula_or_error(), unwrapped(X, takes_sparse=False)
        if not is_frame(X):
            checks.check_shape((X := X if hasattr(X, "shape") else np.asarray(X)).shape, "X")
            shell.check_columns(self, X, self.n_features_in_)
        if not isinstance(X, Table | Values) and not formula.is_by_name:
            shell.check_names(self, X)
        is_exposure = formula.is_exposure if offset is None else exposure_in(offset) is not None
        offset = self._given("offset", X, exposure_in(offset) or offset)
        parts = Parts(
            {"X": X, "y": y, "offset": offset, "trials": self._given("trials", X, trials)}
        )
        return replace(formula, is_exposure=is_exposure)(parts, is_new=True)

    def _rows(self, X: Any, y: Any, offset: Any, trials: Any, covariates: Any) -> Rows:
        table = self._table(X, self._given("y", X, y), offset, trials)
        return rows_with(Rows(table), self._z(X, covariates))

    def _each_block(self, work: Any, X: Any, offset: Any, trials: Any, covariates: Any) -> Array:
        """`work` takes a block of rows and their (rows, k) weights."""
        table, z = self._table(X, None, offset, trials), self._z(X, covariates)

        def answer(span: slice) -> Array:
            if self._covariates is not None and z is not None:
                return work(table[span], self._covariates.weights(z[span]))
            return work(
                table[span], np.broadcast_to(self.weights_, (len(table[span]), self.n_components_))
            )

        with parallel(self.n_jobs):
            return np.concatenate(gather(answer, Rows(table).spans(_TABLE // self.n_components_)))

    def _predictive(self, block: Array) -> Iterator[tuple[Array, Distribution]]:
        """Rows that have the same number of trials, and their (rows, k) members."""
        for trials in np.unique(block[:, TRIALS]):
            rows = np.flatnonzero(block[:, TRIALS] == trials)
            at = evaluated_at(self._members, block[rows])
            turned: Any = (None if x is None else x.T for x in at[2:])
            yield rows, self._members.family.response.members(At(at.y, at.trials, *turned))


def _residual_moments(
    model: MixtureRegressor, common: dict[str, Any], chunk: Chunk
) -> Summary | None:
    """Of y, and of y less its prediction."""
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    X, beside = unpaired(chunk.data, common)
    y = model._formula.y(model._given("y", X, beside["y"]))[:, 0] - model._formula.baseline
    both = np.column_stack(
        [y, y - model.predict(X, **{role: x for role, x in beside.items() if role != "y"})]
    )
    mean = np.average(both, 0, weights, keepdims=True)
    variances = np.average((both - mean) ** 2, 0, weights, keepdims=True)
    return Summary(np.array([len(y) if weights is None else weights.sum()], float), mean, variances)
