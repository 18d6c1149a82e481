"""A mixture of any exponential family."""

from typing import Any

import numpy as np

from dualflat.estimators.base import MixtureEstimator
from dualflat.families import Family, Gaussian
from dualflat.families.learner import Learner
from dualflat.families.registry import as_family
from dualflat.mixtures.fit import ALGORITHMS, Fit, Plan
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Matrix, Seed


class MixtureModel(MixtureEstimator):
    """A mixture of any exponential family, fitted by EM or k-MLE.

    Parameters
    ----------
    n_components : int, optional
        By default 1, or as many as `init` has.
    family : Family or str, optional
        By default "gaussian", or that of `init`. A scalar family is applied to each column
        independently.
    algorithm : {"em", "kmle", "hartigan"}
        EM maximises the likelihood. k-MLE, in Lloyd's form ("kmle") or Hartigan's, maximises the
        likelihood of the rows together with hard labels.
    init : Mixture, optional
        The one start to fit from, in place of `n_init` others. Its components keep their order.
    n_init : int or "auto"
        The number of independent k-MLE++ starts. "auto" searches: short runs from many starts,
        then split-and-merge moves.
    max_iter : int or "auto"
        The most iterations of a run. "auto" is 1000.
    tol : float or "auto"
        Stop when an iteration changes the objective by less. "auto" takes a cheap fit to the
        last digits, and stops a costly one sooner.
    accelerate : bool or "auto"
        Whether EM extrapolates its path, keeping only leaps that gain. "auto" does unless
        `tol` is 0.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads; −1 is every core. By default, as many as BLAS may use. It never changes a result.
    verbose : int
        1 shows a progress bar on standard error, and 2 also prints every tenth iteration.

    Attributes
    ----------
    mixture_ : Mixture
        With no `init`, components are ordered by mean in one dimension, else heaviest first.
    objective_trace_ : array of shape (n_iter_,)
        The mean log-likelihood (for k-MLE, of rows and labels) at each iteration. It never falls.
    converged_ : bool
    collapsed_ : boolean array of shape (n_components,)
        The components that have no spread of their own in some direction where X has.
    n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        n_components: int | None = None,
        family: Family | str | None = None,
        *,
        algorithm: str = "em",
        init: Mixture | None = None,
        n_init: int | str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        accelerate: bool | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.algorithm = algorithm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_settings(self) -> None:
        super()._check_settings()
        checks.check_choice(self.algorithm, "algorithm", ALGORITHMS)
        if not isinstance(self.init, Mixture | None):
            raise ValueError(f"init must be a Mixture or None, not {self.init!r}")

    def _family(self) -> Family:
        default = self.init.family if isinstance(self.init, Mixture) else "gaussian"
        return as_family(default if self.family is None else self.family)

    def _takes_sparse(self) -> bool:
        # scikit-learn's checks fail any sparse estimator with predict_proba that is no
        # classifier, so the default family, which gains nothing from sparsity, declines it.
        family = self._family()
        return not (isinstance(family, Gaussian) and family.structure.ndim == 2)

    def _learner(self, table: Matrix, sample_weight: Any, X: Any) -> Learner:
        family, rows = self._family().rows_to_fit(table, sample_weight, "X", X)
        return family.learner(rows)

    def _plan(self, learner: Learner) -> Plan:
        default = 1 if self.init is None else len(self.init)
        k = default if self.n_components is None else self.n_components
        return self._plan_for(k, self.algorithm, start=self.init, keep_order=self.init is not None)

    def _store(self, fit: Fit) -> None:
        self.objective_trace_ = np.array(fit.trace)
