"""Fits from one start, which every kind of source must repeat."""

import warnings
from unittest import mock

import numpy as np
from members import blobs
from numpy.testing import assert_allclose

from dualflat import BregmanKMeans, MixtureModel, families
from dualflat.engine.sources import full_data

N = 900
CASES = {
    "full": ("gaussian", lambda x: x),
    "tied": (families.Gaussian("tied"), lambda x: x),
    "diagonal": (families.Gaussian("diag"), lambda x: x),
    "far apart": ("gaussian", lambda x: x + 1e4 * (np.arange(N) % 3)[:, None]),
    "wide": (
        "gaussian",
        lambda x: np.hstack([x, np.random.default_rng(1).normal(size=(N, 30))]),
    ),
    "t": ("student_t", lambda x: x * np.abs(x) ** 0.5),
    "diagonal t": (families.StudentT("diag", 4), lambda x: x),
    "log-normal": ("log_normal", lambda x: np.exp(x / 3)),
    "gamma": ("gamma", lambda x: np.exp(x / 3)),
    "poisson": ("poisson", lambda x: np.abs(3 * x).round()),
    "negative binomial": ("negative_binomial", lambda x: np.exp(x / 2).round()),
    "product": (
        families.Product([("gaussian", 2), "categorical"]),
        lambda x: np.column_stack([x[:, :2], np.abs(x[:, 2]).round() % 4]),
    ),
}


def case(name, has_gaps=False, has_weights=False):
    """An estimator that takes five plain steps, its rows and their weights."""
    rng, (family, transform) = np.random.default_rng(0), CASES[name]
    X = transform(blobs(rng, N, 3, 3, 1.5)[0])
    with warnings.catch_warnings(action="ignore"):
        start = MixtureModel(3, family, n_init=1, max_iter=1, random_state=0).fit(X).mixture_
    if has_gaps:
        X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.random(N) * (np.arange(N) // 100 != 2) if has_weights else None
    return MixtureModel(init=start, max_iter=5, tol=0), X, weights


def k_means(divergence="squared_euclidean"):
    rng = np.random.default_rng(0)
    X = np.exp(blobs(rng, N, 3, 4, 1)[0] / 2)
    return BregmanKMeans(4, divergence, init=X[:4], max_iter=4, tol=0), X, rng.random(N)


def fitted(model, X, weights=None):
    small = mock.patch.multiple(
        full_data, _FEWEST=200, _ROWS=200
    )  # or the sample would be all the rows
    with small, warnings.catch_warnings(action="ignore"):  # so few steps do not converge
        model.fit(X, sample_weight=weights)
    if isinstance(model, BregmanKMeans):
        return [model.cluster_centers_, model.weights_, model.inertia_]
    return [model.mixture_.weights, model.objective_trace_, *model.mixture_.components.values]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)
