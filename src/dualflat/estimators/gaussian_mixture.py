"""A stand-in for scikit-learn's GaussianMixture."""

from functools import partial
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.estimators import shell
from dualflat.estimators.base import MixtureEstimator
from dualflat.estimators.gaussian_attributes import GaussianAttributes, assemble, parts_of
from dualflat.estimators.gaussian_settings import check_settings, ridge_of
from dualflat.families import Gaussian
from dualflat.families.forms import FORMS
from dualflat.fitting import named_starts
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan
from dualflat.fitting.starts import Seeder
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed
from dualflat.numeric.domains import REAL, SIMPLEX
from dualflat.tables.fitting import Request, Result
from dualflat.tables.groups import ModelSpec


class GaussianMixture(GaussianAttributes, MixtureEstimator):
    """A Gaussian mixture with the arguments, methods and attributes of scikit-learn's.

    A value that scikit-learn accepts means the same here. Better defaults are spelled "auto".

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "full", "tied", "diag" or "spherical"; "pooled"; "low_rank"; or one of mclust's 14 codes.
    rank : int or "auto"
        Of "low_rank" covariances.
    tol, max_iter, accelerate, random_state, n_jobs, verbose, half_life, checkpoint, device
        As in `MixtureModel`.
    reg_covar : float or "auto"
        A number is added to every variance. "auto" adds nothing, and floors each covariance at
        a millionth of the data's own within-cluster variance.
    n_init : int or "auto"
        The number of independent starts. "auto" searches as `MixtureModel` does, or is 1 if
        `init_params` or a start is given.
    init_params : {"auto", "kmeans", "k-means++", "random", "random_from_data"}
        "auto" is k-means++ in metrics that do not depend on the columns' units.
    weights_init, means_init, precisions_init : arrays, optional
        Parts of the start, shaped like the fitted attributes. Components keep their order.
    warm_start : bool
        Whether `fit` continues from the last fit.
    verbose_interval : int
        Iterations between the lines that `verbose=2` prints.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : read-only float64 arrays
        Assigning one changes the model.
    converged_, n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        As in scikit-learn.
    mixture_, collapsed_, log_likelihood_, n_parameters_
        As in `MixtureModel`.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int | str = "auto",
        n_init: int | str = "auto",
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        rank: int | str = "auto",
        accelerate: bool | str = "auto",
        n_jobs: int | None = None,
        half_life: float | None = None,
        checkpoint: Any = None,
        device: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.rank = rank
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.half_life = half_life
        self.checkpoint = checkpoint
        self.device = device

    def _check_settings(self) -> None:
        super()._check_settings()
        check_settings(self, FORMS)

    def _hold(self, mixture: Mixture) -> None:
        self.mixture_ = mixture
        self.covariance_type = self._parts_type
        self.rank = self.rank if self._parts_type == "low_rank" else "auto"

    def _family(self) -> Gaussian:
        return Gaussian(self.covariance_type, self.rank)

    def _request(self, least: int = 1) -> Request:
        k = self._size(self.n_components, least)
        ridge = ridge_of(self)
        return Request(self._family(), range(k, k + 1), self._plan, partial(ModelSpec, ridge=ridge))

    def _store(self, found: Result, training: Training) -> None:
        shell.record_columns(self, found.schema, found.rows.columns, training.seen(found.rows))
        self.mixture_, self.lower_bounds_ = found.fit.mixture, found.fit.trace
        self.lower_bound_ = found.fit.trace[-1] if found.fit.trace else -np.inf

    def _plan(self, rows: Rows) -> Plan:
        if self.warm_start and self.__sklearn_is_fitted__():
            previous = getattr(self, "lower_bound_", -np.inf)
            return self._plan_for("em", start=self.mixture_, keep_order=True, previous=previous)
        given, named = (
            self._given_start(rows.columns),
            named_starts.NAMED_STARTS.get(self.init_params),
        )
        if not given:
            return self._plan_for("em", start=named)
        if len(given) == 3:
            return self._plan_for(
                "em", start=assemble(self.covariance_type, **given), keep_order=True
            )

        def completed(em: EMStep, rng: np.random.Generator) -> Mixture:
            if named is not None:
                guess = named(em, rng)
            elif "means" in given:
                guess = named_starts.nearest_centres(em, given["means"])
            else:
                guess = Seeder(em).start(0, rng)
            return assemble(self.covariance_type, **(parts_of(guess) | given))

        return self._plan_for("em", start=completed, keep_order=True)

    def _given_start(self, d: int) -> dict[str, Array]:
        k, s = self.n_components, FORMS[self.covariance_type].structure
        spread_shape = (() if self.covariance_type == "tied" else (k,)) + (d,) * s.ndim
        given = {}
        for part, name, shape, domain, ndim in (
            ("weights", "weights_init", (k,), SIMPLEX, 1),
            ("means", "means_init", (k, d), REAL, 1),
            ("covariances", "precisions_init", spread_shape, s.domain, s.ndim),
        ):
            if getattr(self, name) is not None:
                given[part] = value = checks.as_floats(getattr(self, name), name)
                if value.shape != shape:
                    raise ValueError(f"{name} should have the shape {shape}, not {value.shape}")
                checks.check_values(value, domain, ndim, "GaussianMixture", name)
        if "covariances" in given:
            given["covariances"] = s.inverse(given["covariances"])
        return given
