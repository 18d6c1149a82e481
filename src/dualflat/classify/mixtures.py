"""A mixture for each class."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from dualflat.bayes import student
from dualflat.classify.base import Classifier, Model, as_dense, log_frequencies
from dualflat.classify.scaling import Scaler
from dualflat.classify.spectrum import Spectrum
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.observations import family_and_rows
from dualflat.engine.rows import Rows
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.families import Family, Gaussian
from dualflat.families.gaussian_forms import is_gaussian
from dualflat.families.registry import as_family
from dualflat.families.student import core_family
from dualflat.fitting.ranks import has_open_rank
from dualflat.fitting.sizes import search_sizes
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, Seed, as_rng
from dualflat.numeric.warnings import CollapseWarning, muted

_MOST_COMPONENTS = 10


class MixtureClassifier(Classifier):
    """Scores each class by a mixture of any family.

    Parameters that are not listed are those of `BayesianQDA`.

    Parameters
    ----------
    n_components : "auto" or int
        For each class, or fewer if it has few rows. "auto" adds them while BIC falls, up to 10.
    family : Family or str
    predictive : "auto" or bool
        Whether each full Gaussian gives way to its Bayesian predictive density, which stays sound
        on few rows. "auto" does so for "gaussian".
    random_state : int, optional

    Attributes
    ----------
    mixtures_ : list of Mixture
        Gaussian ones are of the standardised columns that vary.
    weights_ : list of arrays
        Each class's mixing weights.
    log_likelihood_, n_parameters_
        The totals of those mixtures, for the training rows given their classes.
    """

    log_likelihood_ = np.nan  # until it is fitted, and in a file that lacks it

    def __init__(
        self,
        n_components: int | str = "auto",
        family: Family | str = "gaussian",
        *,
        predictive: bool | str = "auto",
        class_prior: Any = None,
        cost: Any = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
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

    def _check_rows(self, rows: Rows) -> None:
        if not self._is_scaled():
            self.mixtures_[0].family.check_rows(rows)

    def _is_scaled(self) -> bool:
        family = as_family(self.family)
        core = core_family(family)
        return is_gaussian(core) and family.location is not None and family.dimension is None

    def _block(self, rows: Rows, span: slice) -> Matrix:
        return rows.block(span, keep_sparse=not self._is_scaled())

    def _train(self, table: Matrix, codes: Array) -> Model:
        checks.check_number(self.n_components, "n_components", 1, whole=True, auto=True)
        checks.check_choice(self.predictive, "predictive", ("auto", True, False))
        family, rng = as_family(self.family), as_rng(self.random_state)
        predictive = family == Gaussian() if self.predictive == "auto" else self.predictive
        if predictive and family != Gaussian():
            raise ValueError(f"predictive=True needs family='gaussian', not {family!r}")
        x = as_dense(table) if self._is_scaled() else table
        scaler = Scaler(x, "standard" if self._is_scaled() else None)
        family, rows = family_and_rows(family, Rows(scaler(x)), None, "X", None)
        parts = [rows.table[codes == code] for code in range(codes.max() + 1)]
        with muted(CollapseWarning) if predictive else muted():  # its prior acts as a floor
            models = [self._mixture(family, part, rng) for part in parts]
        self.mixtures_ = [model.mixture_ for model in models]
        self.log_likelihood_ = (
            sum(m.log_likelihood_ for m in models) + len(rows) * scaler.log_jacobian
        )
        densities = list(map(_Predictive, self.mixtures_, parts)) if predictive else self.mixtures_
        return _Densities(scaler, densities, log_frequencies(np.bincount(codes)))

    def _mixture(self, family: Family, rows: Matrix, rng: np.random.Generator) -> MixtureModel:
        def fitted(k: int) -> MixtureModel:
            return MixtureModel(k, family, n_init=1 if k == 1 else 3, random_state=rng).fit(rows)

        most = max(1, rows.shape[0] // max(2, _least_rows(family, Rows(rows))))
        if not isinstance(self.n_components, str):
            return fitted(min(self.n_components, most))
        models = {1: fitted(1)}

        def attempt(k: int, _: None) -> float:
            if k > 1:
                with muted(Warning):  # about a fit that may not be kept
                    models[k] = fitted(k)
            return np.inf if k > 1 and models[k].collapsed_.any() else models[k].bic(rows)

        sizes = range(1, min(most, _MOST_COMPONENTS) + 1)
        return models[search_sizes(sizes, attempt, [None])[1]]


def _least_rows(family: Any, rows: Rows) -> int:
    return emission_for(
        replace(family, rank=0) if has_open_rank(family) else family, rows
    ).least_rows


class _Predictive:
    """Student's t for each component, from its share of the rows."""

    def __init__(self, m: Mixture, z: Array) -> None:
        self._parts, d = [], z.shape[1]
        for shares in m.posterior(z).T:
            if (n := shares.sum()) > 1e-9:
                mean = shares @ z / n
                residuals = (z - mean) * np.sqrt(shares)[:, None]
                unit = np.sqrt(student.ridged_diagonal((residuals**2).sum(axis=0) / n, d + 3))
                weight = (n + 1) / (len(z) + len(m))
                self._parts.append((weight, n, mean, unit, Spectrum.of_rows(residuals / unit)))

    def logpdf(self, z: Array) -> Array:
        d, one, logs = z.shape[1], np.ones(1), []
        for weight, n, mean, unit, spectrum in self._parts:
            log_det = spectrum.log_dets(one) + 2 * np.log(unit).sum()
            squares = spectrum.squares((z - mean) / unit, one)[:, 0]
            logs.append(
                np.log(weight)
                + student.log_density(n, d, student.usual_exponent(n, d), log_det, squares)
            )
        return special.logsumexp(logs, axis=0)


class _Densities:
    block = 4096

    def __init__(self, scaler: Scaler, densities: list[Any], prior: Array) -> None:
        self._scaler, self._densities, self._prior = scaler, densities, prior

    def log_posteriors(self, x: Matrix, log_prior: Array | None) -> Array:
        z = self._scaler(x)
        logs = np.column_stack([density.logpdf(z) for density in self._densities])
        logs -= logs.max(axis=1, keepdims=True).clip(-1e300)
        return logs.clip(-1e6) + (self._prior if log_prior is None else log_prior)
