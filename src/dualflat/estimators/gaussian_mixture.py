"""A stand-in for scikit-learn's GaussianMixture."""

from functools import partial
from typing import Any

import numpy as np
import sklearn.mixture

from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.estimators import shell
from dualflat.estimators.base import MixtureEstimator
from dualflat.estimators.exporting import exported_gaussians
from dualflat.estimators.gaussian_arrays import assemble
from dualflat.estimators.gaussian_attributes import GaussianAttributes
from dualflat.estimators.gaussian_settings import check_settings, ridge_of
from dualflat.estimators.gaussian_start import completed, given_parts
from dualflat.families import Gaussian
from dualflat.families.forms import FORMS
from dualflat.fitting.fit import Plan
from dualflat.fitting.named_starts import NAMED_STARTS
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Seed
from dualflat.tables.fitting import Request, Result
from dualflat.tables.groups import ModelSpec


class GaussianMixture(GaussianAttributes, MixtureEstimator):
    """A Gaussian mixture that can replace scikit-learn's.

    It has the same arguments, methods and attributes, and a value that scikit-learn accepts means
    the same here. Where there is a better default, it is spelled "auto". It also takes row
    weights, missing values and more covariance forms.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : str, default="full"
        "full", "tied", "diag" or "spherical", as in scikit-learn. It may also be "pooled" (drawn
        towards a shared covariance), "low_rank" (factor analysers), or one of mclust's 14 codes.
    tol : float or "auto", default="auto"
        EM stops when an iteration changes the mean log-likelihood by less than this. "auto" takes
        a cheap fit to the last digits, and stops a costly one sooner.
    reg_covar : float or "auto", default="auto"
        A number is added to every variance. "auto" adds nothing, but keeps each covariance above
        a millionth of the data's own within-cluster variance.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 1000.
    n_init : int or "auto", default="auto"
        The number of independent starts. "auto" searches, by short runs from many starts and then
        split-and-merge moves. It is 1 if `init_params` or a start is given.
    init_params : {"auto", "kmeans", "k-means++", "random", "random_from_data"}, default="auto"
        How to make a start. "auto" is k-means++ in metrics that ignore the columns' units.
    weights_init, means_init, precisions_init : arrays, optional
        Parts of the start, shaped like the fitted attributes. The components keep their order.
    random_state : int, Generator or RandomState, optional
        Give a number for the same result every time.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    verbose : int, default=0
        1 shows a progress bar on standard error, and 2 also prints the objective.
    verbose_interval : int, default=10
        The iterations between the lines that ``verbose=2`` prints.
    rank : int or "auto", default="auto"
        The number of factors in a "low_rank" covariance.
    accelerate : bool or "auto", default="auto"
        Whether EM takes longer steps wherever they gain. "auto" does, unless `tol` is 0.
    n_jobs : int, optional
        The number of threads; by default as many as BLAS may use. It never changes a result.
    half_life : float, optional
        In `partial_fit`, the number of later rows after which a row counts half as much.
    checkpoint : path, optional
        A folder in which a long fit records its progress, and from which it resumes.
    device : str or torch.device, optional
        Where rows are fitted and scored, such as "cuda". By default that is where X is.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        Each component's share of the rows.
    means_ : array of shape (n_components, n_features)
        Each component's mean.
    covariances_, precisions_, precisions_cholesky_ : arrays
        The covariances, their inverses, and factors of those, in scikit-learn's shapes. Like
        `weights_` and `means_` they can be edited, sorted or pruned, and the model follows.
    mixture_ : Mixture
        The fitted distribution, as a value that can be compared, conditioned and simplified.
    converged_ : bool
        Whether the best run stopped before `max_iter` ran out.
    n_iter_ : int
        The number of iterations in that run.
    lower_bound_, lower_bounds_ : float, and list of float
        The mean log-likelihood at its last iteration, and at every one.
    log_likelihood_ : float
        The total log-likelihood of the rows of the fit.
    n_parameters_ : int
        The number of estimated parameters, which `aic` and `bic` count.
    collapsed_ : boolean array of shape (n_components,)
        Which components have shrunk onto tied values or too few rows.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import GaussianMixture
    >>> X = load_iris().data
    >>> model = GaussianMixture(3, random_state=0).fit(X)
    >>> model.weights_.round(2)
    array([0.37, 0.33, 0.3 ])
    >>> round(model.bic(X))
    581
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

    def to_sklearn(self) -> sklearn.mixture.GaussianMixture:
        """Copy the fitted model into scikit-learn's own class, as export to ONNX needs.

        Returns
        -------
        sklearn.mixture.GaussianMixture
            It has the same density. A covariance form that scikit-learn lacks becomes the
            simplest of its four that can hold the fitted values.
        """
        return exported_gaussians(self)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_settings(self, FORMS)

    def _hold(self, mixture: Mixture) -> None:
        self.mixture_ = mixture
        assert isinstance(mixture.family, Gaussian)
        self.covariance_type = mixture.family.covariance
        self.rank = self.rank if self.covariance_type == "low_rank" else "auto"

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
        given, form = given_parts(self, rows.columns), self.covariance_type
        named = NAMED_STARTS.get(self.init_params)
        if not given:
            return self._plan_for("em", start=named)
        start = (
            assemble(form, **given) if len(given) == 3 else partial(completed, form, given, named)
        )
        return self._plan_for("em", start=start, keep_order=True)


# Code that checks `isinstance` accepts it, and it inherits nothing.
sklearn.mixture.GaussianMixture.register(GaussianMixture)
