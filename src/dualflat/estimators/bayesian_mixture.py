"""A stand-in for scikit-learn's BayesianGaussianMixture."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import sklearn.mixture
from sklearn.utils.validation import check_is_fitted

from dualflat.assignments.dirichlet import WEIGHT_PRIORS, DirichletWeights
from dualflat.emissions.emission import Estimate
from dualflat.emissions.gaussian import GaussianEmission
from dualflat.emissions.normal_wishart import NormalWishart
from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.estimators import shell
from dualflat.estimators.base import MixtureEstimator
from dualflat.estimators.exporting import exported_gaussians, exported_posterior
from dualflat.estimators.gaussian_attributes import GaussianAttributes
from dualflat.estimators.gaussian_settings import check_settings, ridge_of
from dualflat.estimators.sklearn_variational import NamedStart, VariationalSpec
from dualflat.families import Gaussian
from dualflat.families.forms import BASIC_FORMS
from dualflat.families.gaussian_forms import moments
from dualflat.fitting.em import Iterate, plain, plain_em
from dualflat.fitting.fit import Plan
from dualflat.fitting.stream import MixtureStream
from dualflat.mixtures.mixture import scorer
from dualflat.mixtures.scorer import MixtureScorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed
from dualflat.numeric.domains import REAL
from dualflat.tables.fitting import Request, Result


class BayesianGaussianMixture(GaussianAttributes, MixtureEstimator):
    """A variational Gaussian mixture that can replace scikit-learn's.

    Give it more components than you expect to need, and it empties the spare ones. A value that
    scikit-learn accepts means the same here, and gives the same steps. Where there is a better
    default, it is spelled "auto".

    Parameters
    ----------
    n_components : int, default=1
        The most components that it may use.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        The form of the covariances.
    tol : float or "auto", default="auto"
        A run stops when an iteration changes the total lower bound by less than this. "auto"
        takes a cheap fit to the last digits, and stops a costly one sooner.
    reg_covar, max_iter, init_params
        As in `GaussianMixture`.
    n_init : int or "auto", default="auto"
        The number of independent starts. "auto" is 1.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The prior on the weights. The default is the first.
    weight_concentration_prior : float, optional
        A smaller one leaves fewer components in use. By default it is 1 / n_components.
    mean_precision_prior : float, optional
        How many rows the prior on each mean is worth. By default it is 1.
    mean_prior : array of shape (n_features,), optional
        The centre of that prior. By default it is the mean of X.
    degrees_of_freedom_prior : float, optional
        Of the Wishart prior on each precision. By default it is the number of columns.
    covariance_prior : float or array, optional
        The inverse of that prior's scale matrix. By default it is the covariance of X.
    random_state, warm_start, verbose, verbose_interval
        As in `GaussianMixture`.
    accelerate : bool or "auto", default="auto"
        Whether to take longer steps wherever they gain. "auto" does, unless `tol` or
        `init_params` is given, which asks for scikit-learn's steps.
    n_jobs, half_life, checkpoint, device
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_
        As in `GaussianMixture`.
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The parameters of the posterior, as in scikit-learn. The priors that were used are there
        too, each under its argument's name with an underscore after it.
    lower_bound_, lower_bounds_ : float, and list of float
        The variational bound at the last iteration, and at every one.
    mixture_ : Mixture
        The mixture of those weights, means and covariances. `score_samples` is a little lower
        than its log-density, because it is the expected log-density under the posterior, as in
        scikit-learn. Once the mixture is reordered or adapted, the two are the same.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import BayesianGaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(600, 2)) + 8 * (np.arange(600) % 3)[:, None]
    >>> int((BayesianGaussianMixture(8, random_state=0).fit(X).weights_ > 0.01).sum())
    3
    """

    weight_concentration_: Any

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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool | str = "auto",
        n_jobs: int | None = None,
        half_life: float | None = None,
        checkpoint: Any = None,
        device: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.half_life = half_life
        self.checkpoint = checkpoint
        self.device = device

    def simplify(self, k: int | None = None, **options: Any) -> Self:
        """Refused, since a merged mixture has no posterior. Use `mixture_.simplify`."""
        raise ValueError("a simplified mixture has no posterior; use mixture_.simplify")

    def to_sklearn(self) -> Any:
        """Copy the fitted model into scikit-learn's own class, as export to ONNX needs.

        Returns
        -------
        sklearn.mixture.BayesianGaussianMixture
            It gives the same answers. A model that has been reordered or adapted has no
            posterior, and so becomes a ``GaussianMixture``.
        """
        check_is_fitted(self)
        return exported_posterior(self) if self._has_posterior else exported_gaussians(self)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_settings(self, BASIC_FORMS)
        kind = self.weight_concentration_prior_type
        checks.check_choice(kind, "weight_concentration_prior_type", WEIGHT_PRIORS)
        for name in "weight_concentration_prior", "mean_precision_prior":
            if getattr(self, name) is not None:
                checks.check_number(getattr(self, name), name, 0, exclusive=True)

    def _family(self) -> Gaussian:
        return Gaussian(self.covariance_type)

    def _weights(self) -> DirichletWeights:
        concentration = self.weight_concentration_prior or 1 / self.n_components
        return WEIGHT_PRIORS[self.weight_concentration_prior_type](concentration)

    def _request(self, least: int = 1) -> Request:
        k = self._size(self.n_components, least)
        ridge = ridge_of(self)
        model = partial(
            VariationalSpec, ridge=ridge, prior=self._prior, weight_prior=self._weights()
        )
        return Request(self._family(), range(k, k + 1), self._plan, model)

    def _prior(self, gaussian: GaussianEmission) -> NormalWishart:
        s, d, n, pooled = (
            gaussian.structure,
            gaussian.rows.columns,
            gaussian.rows.size,
            gaussian.pooled,
        )
        assert pooled.spread is not None
        dof = d if self.degrees_of_freedom_prior is None else self.degrees_of_freedom_prior
        checks.check_number(dof, "degrees_of_freedom_prior", -np.inf)
        if dof <= d - 1:  # the second sentence is scikit-learn's, which programs match
            raise ValueError(
                f"X has {d} column(s). The parameter 'degrees_of_freedom_prior' should be greater "
                f"than {d - 1}, but got {dof:.3f}."
            )
        mean, scatter = pooled.mean[0], s.projected(pooled.spread[0]) * n / max(n - 1, 1)
        if self.mean_prior is not None:
            mean = _checked(self.mean_prior, "mean_prior", (d,), REAL)
        if self.covariance_prior is not None:
            scatter = s.spread(
                _checked(self.covariance_prior, "covariance_prior", (d,) * s.ndim, s.domain), d
            )
        return NormalWishart(mean, self.mean_precision_prior or 1.0, dof, scatter / dof, d)

    def _plan(self, rows: Rows) -> Plan:
        plan = self._plan_for("em", keep_order=True)
        plan = replace(plan, n_init=plan.n_init or 1, tol=plan.tol and plan.tol / rows.size)
        if self.accelerate == "auto" and (self.tol, self.init_params) != ("auto", "auto"):
            plan = replace(plan, algorithm=plain_em)
        if self.warm_start and self.__sklearn_is_fitted__():
            previous = getattr(self, "lower_bound_", -np.inf) / rows.size
            return replace(plan, start=self._iterate(), previous=previous)
        if self.init_params == "auto":
            return plan
        return replace(plan, start=NamedStart(self.init_params, self.random_state), is_in_turn=True)

    def _store(self, found: Result, training: Training) -> None:
        shell.record_columns(self, found.schema, found.rows.columns, training.seen(found.rows))
        self._hold_posterior(found.run.em, found.run.mixture)
        self.lower_bounds_ = [found.rows.size * bound for bound in found.fit.trace]
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf

    def _hold_stream(self, stream: MixtureStream) -> None:
        self._hold_posterior(*stream.posterior)
        self.mixture_ = stream.model

    def _hold_posterior(self, em: Any, found: Any) -> None:
        prior, posterior, s = em.emission.prior, found.estimate.state, self._family().structure
        weights, is_tied = self._weights(), self.covariance_type == "tied"
        concentrations = weights.concentrations(posterior.mean_weight - prior.mean_weight)
        self.mixture_, self.mean_precision_ = plain(found), posterior.mean_weight
        self.weight_concentration_ = (
            tuple(concentrations) if concentrations.ndim > 1 else concentrations
        )
        self.degrees_of_freedom_ = float(posterior.dof[0]) if is_tied else posterior.dof
        self.weight_concentration_prior_, self.mean_prior_ = weights.concentration, prior.mean
        self.mean_precision_prior_, self.degrees_of_freedom_prior_ = prior.mean_weight, prior.dof
        self.covariance_prior_ = s.from_spread(prior.spread * prior.dof)[()]

    def _iterate(self) -> Iterate:
        """The posterior, from attributes that the user may have assigned."""
        members, weights = self.mixture_.components, self._weights()
        (mean, spread), dof = moments(members), np.asarray(self.degrees_of_freedom_)
        posterior = NormalWishart(mean, self.mean_precision_, dof, spread, mean.shape[1])
        estimate = Estimate.given(members)._replace(offsets=posterior.offsets(), state=posterior)
        logs = weights.expected_logs(np.asarray(self.weight_concentration_))
        return Iterate.of(self.mixture_.weights, estimate, logs, 0.0)

    @property
    def _has_posterior(self) -> bool:
        """It has none of its own once the mixture has been reordered or adapted."""
        if not hasattr(self, "weight_concentration_"):
            return False
        fitted = self._weights().mean(np.asarray(self.weight_concentration_))
        now = self.mixture_.weights
        return fitted.shape == now.shape and bool(np.abs(fitted - now).max() <= 1e-12)

    @property
    def _scorer(self) -> MixtureScorer:
        if not self._has_posterior:
            return scorer(self.mixture_)
        found = self._iterate()
        assert found.bias is not None
        return MixtureScorer(found.bias + found.estimate.offsets, found.components)


# Code that checks `isinstance` accepts it, and it inherits nothing.
sklearn.mixture.BayesianGaussianMixture.register(BayesianGaussianMixture)


def _checked(value: Any, name: str, shape: tuple[int, ...], domain: Any) -> Array:
    array = checks.as_floats(value, name)
    if array.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, not {array.shape}")
    checks.check_values(array, domain, len(shape), "BayesianGaussianMixture", name)
    return array
