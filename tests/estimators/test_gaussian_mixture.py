"""GaussianMixture against scikit-learn's."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.mixture
from members import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from dualflat import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
forms = pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
ARRAYS = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"


def settings(X, k, form):
    d = X.shape[1]
    identity = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d))}
    return {
        "n_components": k,
        "covariance_type": form,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k],
        "precisions_init": np.array(identity.get(form, np.ones(k))) / 4,
        "reg_covar": 1e-3,
        "tol": 0,
        "max_iter": 20,
    }


def reference(rng, form):
    X, _ = blobs(rng, 300, 3, 3)
    return X, sklearn.mixture.GaussianMixture(3, covariance_type=form, random_state=0).fit(X)


@forms
@pytest.mark.parametrize("d", [1, 5, 40])
def test_takes_the_same_steps(form, d, rng):
    X, _ = blobs(rng, 3000, d, 4, spread=3 / d**0.5)
    ours = GaussianMixture(**settings(X, 4, form)).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**settings(X, 4, form)).fit(X)
    for name in (*ARRAYS, "lower_bound_", "lower_bounds_", "n_iter_", "converged_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-10, strict=True)
    for name in ("score_samples", "predict", "predict_proba", "score", "aic", "bic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-9, 1e-10, strict=True)


def test_stops_at_the_same_step_and_continues_when_warm(rng):
    X, _ = blobs(rng, 1000, 2, 3, spread=2)
    given = settings(X, 3, "full") | {"tol": 1e-4, "max_iter": 4, "warm_start": True}
    ours, theirs = (
        GaussianMixture(accelerate=False, **given),
        sklearn.mixture.GaussianMixture(**given),
    )
    for _ in range(12):
        assert (ours.fit(X).n_iter_, ours.converged_) == (theirs.fit(X).n_iter_, theirs.converged_)
        assert_allclose(ours.means_, theirs.means_)
    assert ours.converged_


def test_has_every_argument_and_public_name(rng):
    X, theirs = reference(rng, "full")
    assert list(inspect.signature(GaussianMixture).parameters)[:14] == list(
        inspect.signature(sklearn.mixture.GaussianMixture).parameters
    )
    ours = GaussianMixture(**theirs.get_params()).fit(X)
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    rows, labels = ours.sample(50)
    assert_array_equal(ours.predict(rows), labels)
    assert_array_equal(labels, np.sort(labels))


@forms
@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_named_starts(init_params, form, rng):
    X, labels = blobs(rng, 300, 2, 2, spread=20)
    model = GaussianMixture(
        2, covariance_type=form, init_params=init_params, n_init=5, random_state=0
    )
    found = model.fit_predict(X)
    if (init_params, form) != ("random", "tied"):  # which starts at a saddle point
        assert adjusted_rand_score(labels, found) == 1
    assert np.isfinite(model.lower_bound_)


@forms
@pytest.mark.parametrize("init_params", ["auto", "kmeans"])
@pytest.mark.parametrize("part", ["weights", "means", "precisions"])
def test_a_part_of_the_start_is_used(part, init_params, form, rng):
    X, theirs = reference(rng, form)
    value = getattr(theirs, f"{part}_")
    given = {f"{part}_init": value, "init_params": init_params, "random_state": 0}
    model = GaussianMixture(3, covariance_type=form, max_iter=0, **given).fit(X)
    assert_allclose(getattr(model, f"{part}_"), value)
    assert model.n_iter_ == 0


@forms
@pytest.mark.parametrize("spread", ARRAYS[2:])
def test_a_model_can_be_built_by_assignment(spread, form, rng):
    X, theirs = reference(rng, form)
    ours = GaussianMixture(3, covariance_type=form)
    for name in ("weights_", "means_", spread):
        setattr(ours, name, getattr(theirs, name))
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_allclose(ours.covariances_, theirs.covariances_)


def test_assignment_takes_effect_or_raises(rng):
    X, _ = blobs(rng, 300, 3, 3)
    model = pickle.loads(pickle.dumps(GaussianMixture(3, random_state=0).fit(X)))
    before = model.score_samples(X)
    model.means_ = model.means_ + 5
    assert_allclose(model.score_samples(X + 5), before)
    with pytest.raises(ValueError, match=r"weights_\[1\] is -1"):
        model.weights_ = [1, -1, 1]
    model.weights_ = [0.5, 0.5]
    assert "fitted" not in repr(model)
    with pytest.raises(ValueError, match="weights_ has 2, means_ has 3"):
        model.predict(X)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"means_init": np.zeros((3, 2))}, r"means_init has the wrong shape.* \(2, 2\)"),
        ({"weights_init": [0.5, 0.6]}, "sum to 1"),
        ({"precisions_init": -np.array([np.eye(2)] * 2)}, "positive definite"),
        ({"covariance_type": "diagonal"}, "covariance_type must be one of"),
    ],
)
def test_bad_settings(given, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, **given).fit([[0, 1], [1, 1], [2, 1], [7, 1]])
