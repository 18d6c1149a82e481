"""A mixture for each class."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from dualflat.bayes import student
from dualflat.classify.automatic import TableDensities, class_models
from dualflat.classify.base import Classifier, Model, log_frequencies
from dualflat.classify.examples import Examples
from dualflat.classify.scaling import Scaler
from dualflat.classify.spectrum import Spectrum, squared_distances
from dualflat.data.inference import AUTO
from dualflat.data.learning import Wanted
from dualflat.data.schema import Schema
from dualflat.data.tables import unwrapped
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.observations import as_rows, family_and_rows
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.families import Categorical, Family, Gaussian
from dualflat.families.gaussian_forms import is_gaussian
from dualflat.families.registry import as_family
from dualflat.families.student import core_family
from dualflat.fitting.ranks import has_open_rank
from dualflat.fitting.sizes import search_sizes
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, Seed, as_rng
from dualflat.numeric.warnings import CollapseWarning, muted

_MOST_COMPONENTS = 10


class MixtureClassifier(Classifier):
    """Scores each class by a mixture of any family.

    Parameters
    ----------
    n_components : "auto" or int
        For each class, or fewer if it has few rows. "auto" adds them while BIC falls, up to 10.
    family : Family or str
        "auto" gives each column a family, as `MixtureModel` does, and the same one in every class.
        For a table with text columns, "gaussian" does so too.
    covariance_forms : list of str or "mclust", optional
        The forms among which each class chooses, as in `MixtureModel`.
    predictive : "auto" or bool
        Whether each full Gaussian gives way to its Bayesian predictive density, which stays sound
        on few rows. "auto" does so for "gaussian".
    random_state : int, optional
        The seed of the starts.
    class_prior : {"uniform", "frequency"}, array or dict, optional
        The classes' probabilities among new rows, if they differ from those in training.
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    mixtures_ : list of Mixture
        Gaussian ones are of the standardised columns that vary.
    weights_ : list of arrays
        Each class's mixing weights.
    log_likelihood_, n_parameters_
        The totals of those mixtures, for the training rows given their classes.
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import MixtureClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MixtureClassifier(1, "gamma").fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    """

    log_likelihood_ = np.nan  # until it is fitted, and in a file that lacks it

    def __init__(
        self,
        n_components: int | str = "auto",
        family: Family | str = "gaussian",
        *,
        covariance_forms: Sequence[str] | str | None = None,
        predictive: bool | str = "auto",
        class_prior: Any = None,
        cost: Any = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_forms = covariance_forms
        self.predictive = predictive
        self.class_prior = class_prior
        self.cost = cost
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def weights_(self) -> list[Array]:
        return [mixture.weights for mixture in self.mixtures_]

    @property
    def n_parameters_(self) -> int:
        return sum(mixture.n_parameters for mixture in self.mixtures_)

    def _read(self, X: Any, text: str = AUTO) -> tuple[Schema, Any]:
        if self.family != "auto":
            return super()._read(X)
        return reading.read(unwrapped(X), None, Wanted(AUTO))[:2]

    def _check_rows(self, rows: Rows) -> None:
        if self.family != "auto" and not self._is_scaled():
            (first := self.mixtures_[0]).family.check_rows(scorer(first).table_rows(rows.table))

    def _is_scaled(self) -> bool:
        if self.family == "auto":
            return False
        core = core_family(family := as_family(self.family))
        return is_gaussian(core) and family.location is not None and family.dimension is None

    def _block(self, rows: Rows, span: slice) -> Matrix:
        return rows.block(span, keep_sparse=not self._is_scaled())

    def _train(self, examples: Examples) -> Model:
        checks.check_number(self.n_components, "n_components", 1, whole=True, auto=True)
        checks.check_choice(self.predictive, "predictive", ("auto", True, False))
        is_full = self.family != "auto" and as_family(self.family) == Gaussian()
        # Indicators of categories are far from Gaussian, so each column then gets its own family.
        is_automatic = self.family == "auto" or (is_full and examples.levels.any())
        is_full = is_full and self.covariance_forms is None and not is_automatic
        if self.predictive is True and not is_full:
            raise ValueError(
                f"predictive=True needs family='gaussian', not {self.family!r}; no "
                f"covariance_forms; and no text columns"
            )
        if self.n_components == "auto":  # BIC needs a true sample size
            examples = examples.as_sampled()
        if is_automatic:
            return self._train_automatically(examples)
        return self._train_family(examples, is_full and bool(self.predictive))

    def _train_automatically(self, examples: Examples) -> Model:
        examples = examples.dense()
        template = MixtureModel(self.n_components, "auto", covariance_forms=self.covariance_forms)
        layout, models = class_models(examples, template._request(), as_rng(self.random_state))
        found = TableDensities(examples.schema, layout, models, log_frequencies(examples.counts))
        own = found.log_likelihoods(examples.x)[np.arange(len(examples.x)), examples.codes]
        self.mixtures_ = [model.mixture for model in models]
        self.log_likelihood_ = float(own @ examples.row_weights)
        return found

    def _train_family(self, examples: Examples, predictive: bool) -> Model:
        family, rng, scaler = as_family(self.family), as_rng(self.random_state), None
        if examples.levels.any() and not isinstance(family.factor, Categorical):
            name = examples.schema.used[examples.levels.argmax()].name
            raise ValueError(f"{name!r} is text, which {family!r} cannot take; use family='auto'")
        if self._is_scaled():
            scaler = Scaler(examples := examples.dense(), "standard")
            examples = examples.at(scaler(examples.x))
        family, rows = family_and_rows(family, as_rows(family, examples.x), None, "X", None)
        examples = examples.at(rows.exact.table)
        parts = [examples.take(examples.codes == code) for code in range(len(examples.counts))]
        with muted(CollapseWarning) if predictive else muted():  # its prior acts as a floor
            models = [self._mixture(family, part, rng) for part in parts]
        self.mixtures_ = [model.mixture_ for model in models]
        shift = examples.counts.sum() * scaler.log_jacobian if scaler else 0
        self.log_likelihood_ = sum(model.log_likelihood_ for model in models) + shift
        densities = list(map(_Predictive, self.mixtures_, parts)) if predictive else self.mixtures_
        return _Densities(scaler, densities, log_frequencies(examples.counts))

    def _mixture(self, family: Family, part: Examples, rng: np.random.Generator) -> MixtureModel:
        def fitted(k: int) -> MixtureModel:
            model = MixtureModel(k, family, n_init=1 if k == 1 else 3, random_state=rng)
            model.set_params(covariance_forms=self.covariance_forms, weight_type="frequency")
            return model.fit(part.x, sample_weight=part.weights)

        most = max(1, len(part.codes) // max(2, _least_rows(family, as_rows(family, part.x))))
        if not isinstance(self.n_components, str):
            return fitted(min(self.n_components, most))
        models = {1: fitted(1)}

        def attempt(k: int, _: None) -> float:
            if k > 1:
                with muted(Warning):  # about a fit that may not be kept
                    models[k] = fitted(k)
            is_unsound = k > 1 and models[k].collapsed_.any()
            return np.inf if is_unsound else models[k].bic(part.x, sample_weight=part.weights)

        sizes = range(1, min(most, _MOST_COMPONENTS) + 1)
        return models[search_sizes(sizes, attempt, [None])[1]]


def _least_rows(family: Any, rows: Rows) -> int:
    return emission_for(
        replace(family, rank=0) if has_open_rank(family) else family, rows
    ).least_rows


class _Predictive:
    """Student's t for each component, from its share of the rows."""

    def __init__(self, m: Mixture, examples: Examples) -> None:
        z, weights = examples.x, examples.row_weights
        self._parts, d = [], z.shape[1]
        for shares in m.posterior(z).T * weights:
            if (n := shares.sum()) > 1e-9:
                mean = shares @ z / n
                residuals = (z - mean) * np.sqrt(shares)[:, None]
                unit = np.sqrt(student.ridged_diagonal((residuals**2).sum(axis=0) / n, d + 3))
                weight = (n + 1) / (weights.sum() + len(m))
                self._parts.append((weight, n, mean, unit, Spectrum.of_rows(residuals / unit)))

    def logpdf(self, z: Array) -> Array:
        (weights, n, log_dets, squares), d = self._terms, z.shape[1]
        logs = student.log_density(n, d, student.usual_exponent(n, d), log_dets, squares(z))
        return special.logsumexp(logs + np.log(weights), axis=1)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array, Callable[[Array], Array]]:
        *arrays, spectra = zip(*self._parts, strict=True)
        (weights, n, means, units), ridges = map(np.array, arrays), np.ones(len(spectra))
        log_dets = np.concatenate([own.log_dets(ridges[:1]) for own in spectra])
        log_dets += 2 * np.log(units).sum(axis=1)
        return weights, n, log_dets, squared_distances(means, units, spectra, ridges)


class _Densities:
    block = 4096

    def __init__(self, scaler: Scaler | None, densities: list[Any], prior: Array) -> None:
        self._scaler, self._densities, self._prior = scaler, densities, prior

    def log_posteriors(self, x: Matrix, log_prior: Array | None) -> Array:
        z = x if self._scaler is None else self._scaler(x)
        logs = np.column_stack([density.logpdf(z) for density in self._densities])
        logs -= logs.max(axis=1, keepdims=True).clip(-1e300)
        return logs.clip(-1e6) + (self._prior if log_prior is None else log_prior)
