"""What programs written for scikit-learn's mixtures do, beyond what its own tests cover."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from closures import closures
from hypothesis import given
from hypothesis import strategies as st
from members import blobs
from numpy.testing import assert_allclose
from skimage.feature import fisher_vector

import dualflat
from dualflat import BayesianGaussianMixture, BregmanKMeans, GaussianMixture, MixtureModel
from dualflat.numeric.warnings import CollapseWarning

FORMS = "full", "tied", "diag", "spherical"
SPREADS = "covariances_", "precisions_", "precisions_cholesky_"
X = blobs(np.random.default_rng(0), 200, 2, 4, spread=3)[0]


def twins(form):
    """Both libraries' models, after the same steps."""
    identity = {"full": [np.eye(2)] * 4, "tied": np.eye(2), "diag": np.ones((4, 2))}
    settings = {
        "weights_init": [0.1, 0.2, 0.3, 0.4],
        "means_init": X[:4],
        "precisions_init": np.array(identity.get(form, np.ones(4))),
    }
    with warnings.catch_warnings(action="ignore"):  # three steps do not converge
        return [
            make(4, covariance_type=form, reg_covar=0.1, tol=0, max_iter=3, **settings).fit(X)
            for make in (GaussianMixture, sklearn.mixture.GaussianMixture)
        ]


def select(model, which):
    for name in "weights_", "means_", *SPREADS * (model.covariance_type != "tied"):
        setattr(model, name, getattr(model, name)[which])
    model.weights_ /= model.weights_.sum()
    model.n_components = len(model.weights_)


EDITS = {
    "sort": lambda model: select(model, model.means_[:, 0].argsort()),
    "prune": lambda model: select(model, model.weights_ > model.weights_.min()),
    "move": lambda model: model.means_.__setitem__(0, 1.5),
    "widen": lambda model: [
        getattr(model, name).__imul__(factor)
        for name, factor in zip(SPREADS, (4, 1 / 4, 1 / 2), strict=True)
    ],
    "ask": lambda model: model.predict(X),
}


@given(st.sampled_from(FORMS), st.lists(st.sampled_from(sorted(EDITS)), min_size=1, max_size=3))
def test_edited_models_answer_alike(form, edits):
    ours, theirs = twins(form)
    for edit in edits:
        EDITS[edit](ours), EDITS[edit](theirs)
    for name in "weights_", "means_", *SPREADS:
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8, 1e-12)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert ours.bic(X) == pytest.approx(theirs.bic(X))


def test_one_edited_spread_is_enough_and_is_saved(tmp_path):
    ours, theirs = twins("full")
    ours.covariances_[0] *= 4
    theirs.precisions_cholesky_[0] /= 2
    dualflat.save(ours, tmp_path / "model")
    assert_allclose(dualflat.load(tmp_path / "model").score_samples(X), theirs.score_samples(X))
    ours.covariances_[0] *= -1
    with pytest.raises(ValueError, match=r"positive definite.* covariances_"):
        ours.predict(X)


def test_edits_reach_neither_an_earlier_mixture_nor_a_copy():
    model, theirs = twins("diag")
    mixture, other = model.mixture_, copy.copy(model)
    model.weights_ = [0.25] * 4
    model.means_ += 1
    assert_allclose(mixture.logpdf(X), theirs.score_samples(X))
    assert_allclose(other.score_samples(X), theirs.score_samples(X))


def test_fisher_vectors():
    ours, theirs = twins("diag")
    assert_allclose(fisher_vector(X, ours), fisher_vector(X, theirs), 1e-7)
    assert isinstance(BayesianGaussianMixture(), sklearn.mixture.BayesianGaussianMixture)


@pytest.mark.parametrize("base", [GaussianMixture, BayesianGaussianMixture])
def test_a_private_method_that_would_be_ignored_is_refused(base):
    class Constrained(base):
        def _m_step(self, X, log_resp): ...

    with pytest.raises(TypeError, match="Constrained defines _m_step"):
        Constrained().fit(X)


@pytest.mark.parametrize(
    "model",
    [GaussianMixture(3, covariance_type=form) for form in (*FORMS, "VEV")]
    + [BayesianGaussianMixture(3, covariance_type=form) for form in FORMS],
    ids=str,
)
def test_export(model):
    table = pd.DataFrame(X, columns=["a", "b"])
    theirs = model.set_params(random_state=0, n_init=1).fit(table).to_sklearn()
    assert type(theirs) is getattr(sklearn.mixture, type(model).__name__)
    assert_allclose(theirs.score_samples(table), model.score_samples(table))
    assert_allclose(theirs.predict_proba(table), model.predict_proba(table), atol=1e-12)
    theirs._validate_params()


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
def test_a_singular_component_is_survived_with_no_ridge(form):
    x = np.vstack([X, [[40, 40]] * 3])
    model = GaussianMixture(2, covariance_type=form, reg_covar=0, means_init=[[0, 0], [40, 40]])
    with pytest.warns(CollapseWarning, match=r"\[1\]"):
        model.fit(x)
    assert_allclose(model.means_, [X.mean(axis=0), [40, 40]])
    assert 0 < model.covariances_[1].max() < 1e-9


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(2, means_init=X[:2]),
        BayesianGaussianMixture(2, init_params="kmeans"),
        MixtureModel(2, "normal"),
        BregmanKMeans(2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_no_fitted_estimator_holds_a_lambda(model, method):
    getattr(fitted := copy.deepcopy(model).set_params(random_state=0), method)(X).predict(X)
    assert closures(fitted) == []


@pytest.mark.parametrize("divergence", ["kl", "cosine", "jensen_shannon", "total_kl", "alpha"])
def test_no_divergence_holds_a_lambda(divergence):
    options = {"alpha": 0.3} if divergence == "alpha" else None
    model = BregmanKMeans(2, divergence, divergence_params=options, random_state=0)
    assert closures(model.fit(np.random.default_rng(0).dirichlet([2, 2, 2], 30))) == []
