"""Fitted models as scikit-learn's own classes, for tools that go by the exact type."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualflat.estimators import shell
from dualflat.numeric.warnings import filtered


def exported_kmeans(ours: Any) -> Any:
    from sklearn.cluster import KMeans

    centres = np.array(ours.cluster_centers_, dtype=float)
    # A step on the centres themselves sets whatever private state this release needs.
    with filtered("ignore"):  # centres may be equal
        theirs = KMeans(len(centres), init=centres, max_iter=1).fit(centres)
    for name in "labels_", "inertia_":
        delattr(theirs, name)
    theirs.set_params(**KMeans().get_params() | _settings(ours, theirs))
    theirs.n_clusters, theirs.cluster_centers_ = len(centres), centres
    return _with_fitted(theirs, ours, ("labels_", "inertia_", "n_iter_"))


def exported_gaussians(ours: Any) -> Any:
    check_is_fitted(ours)
    ours._refuse_covariates("to_sklearn")
    theirs = ours.mixture_.to_sklearn()
    shape = {name: getattr(theirs, name) for name in ("n_components", "covariance_type")}
    theirs.set_params(**_settings(ours, theirs) | shape)
    return _with_fitted(theirs, ours, ("converged_", "n_iter_", "lower_bound_", "lower_bounds_"))


def exported_posterior(ours: Any) -> Any:
    from sklearn.mixture import BayesianGaussianMixture

    point, theirs = exported_gaussians(ours), BayesianGaussianMixture()
    theirs.set_params(**_settings(ours, theirs) | {"n_components": point.n_components})
    vars(theirs).update({name: x for name, x in vars(point).items() if name.endswith("_")})
    posterior = "weight_concentration", "mean_precision", "degrees_of_freedom"
    priors = [f"{name}_prior_" for name in (*posterior, "mean", "covariance")]
    return _with_fitted(theirs, ours, [f"{name}_" for name in posterior] + priors)


def _settings(ours: Any, theirs: Any) -> dict[str, Any]:
    """Those that both take. Our "auto" becomes their default, and they take no Generator."""
    known = theirs.get_params()
    return {
        name: copy.deepcopy(value)
        for name, value in ours.get_params().items()
        if name in known
        and not (isinstance(value, str) and value == "auto")
        and not isinstance(value, np.random.Generator | np.random.SeedSequence)
    }


def _with_fitted(theirs: Any, ours: Any, attributes: Iterable[str]) -> Any:
    for name in attributes:
        if hasattr(ours, name):
            setattr(theirs, name, copy.deepcopy(getattr(ours, name)))
    if (names := shell.names(ours)) is not None:
        theirs.feature_names_in_ = np.array(names, dtype=object)
    return theirs
