"""Mixtures from kernel estimates, and to and from scikit-learn."""

from typing import Any

import numpy as np

from dualflat.families import Distribution, Gaussian
from dualflat.families.gaussian_forms import as_full, is_gaussian, untied
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import checks, domains, linalg
from dualflat.numeric.arrays import dense


def from_kde(X: Any, weights: Any, bandwidth: Any) -> Mixture:
    x = np.array(dense(checks.as_column(X, "X") if np.ndim(X) == 1 else checks.as_table(X)), float)
    (n, d), shares = (
        x.shape,
        checks.as_weights(1 if weights is None else weights, len(x), "weights"),
    )
    assert shares is not None
    shares = shares / shares.sum()
    if np.ndim(bandwidth) == 2:
        cov = checks.as_floats(bandwidth, "bandwidth")
        if cov.shape != (d, d):
            raise ValueError(f"bandwidth has shape {cov.shape}, and X has {d} column(s)")
        checks.check_values(cov, domains.POSITIVE_DEFINITE, 2, "from_kde", "bandwidth")
    else:
        size, factor = 1 / (shares @ shares), bandwidth
        if isinstance(bandwidth, str):
            checks.check_choice(bandwidth, "bandwidth", ("scott", "silverman"))
            factor = (size if bandwidth == "scott" else size * (d + 2) / 4) ** (-1 / (d + 4))
        checks.check_number(factor, "bandwidth", 0, exclusive=True)
        checks.check_memory(4 * d * d, f"a covariance of {d:,} columns", "use fewer")
        gaps = x - x[shares.argmax()]
        gaps -= shares @ gaps
        cov = gaps.T * shares @ gaps * (factor**2 / max(1 - 1 / size, 1e-300))
        if not linalg.has_cholesky(cov * (1 - 1e-13 * np.eye(d))):
            raise ValueError(
                f"the {n} row(s) of X have no spread in some direction, so no rule gives a "
                f"bandwidth; drop constant or repeated columns, or give a matrix as bandwidth"
            )
    shared = np.broadcast_to(linalg.symmetrised(cov), (n, d, d))
    return unchecked_mixture(shares, Distribution(Gaussian("tied"), (x, shared)))


def from_sklearn(model: Any) -> Mixture:
    if not all(hasattr(model, name) for name in ("weights_", "means_", "covariances_")):
        raise ValueError(
            f"expected a fitted GaussianMixture or BayesianGaussianMixture, not {model!r}"
        )
    if isinstance(own := getattr(model, "mixture_", None), Mixture):
        return own
    family = Gaussian(model.covariance_type)
    return Mixture(model.weights_, family.at(mean=model.means_, cov=model.covariances_))


def to_sklearn(m: Mixture) -> Any:
    from sklearn.mixture import GaussianMixture

    if not is_gaussian(m.family):
        raise ValueError(f"scikit-learn has Gaussian mixtures alone, not {m.family.name} ones")
    p = untied(m.components) if isinstance(m.family, Gaussian) else as_full(m.components)
    assert isinstance(p.family, Gaussian)
    structure, (mean, cov) = p.family.structure, p.values
    is_tied = m.family == Gaussian("tied") and not np.ptp(cov, axis=0).any()
    cov = np.array(cov[0] if is_tied else cov)
    model = GaussianMixture(len(m), covariance_type="tied" if is_tied else structure.name)
    # Its own fits have no weight of 0, and it takes their logs.
    model.weights_, model.means_, model.covariances_ = (
        np.maximum(m.weights, 1e-300),
        np.array(mean),
        cov,
    )
    model.precisions_ = structure.inverse(cov)
    model.precisions_cholesky_ = linalg.whitener(cov).mT if structure.ndim == 2 else cov**-0.5
    model.n_features_in_, model.converged_, model.n_iter_, model.lower_bound_ = (
        mean.shape[1],
        True,
        0,
        -np.inf,
    )
    return model
