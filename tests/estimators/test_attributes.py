import pickle

import numpy as np
import pandas as pd
import pytest
from members import blobs
from numpy.testing import assert_array_equal

import dualflat as df

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (df.GaussianMixture(2), 11),
        (df.GaussianMixture(2, max_iter=2, tol=0, init_params="random"), 11),
        (df.GaussianMixture(2, max_iter=0), 11),
        (df.MixtureModel(2, "gamma", algorithm="kmle"), 9),
        (df.MixtureModel(2, "log_normal", algorithm="hartigan"), 9),
        (df.MixtureModel(2, "student_t", tol=0.01), 13),
        (df.MixtureModel(1, "auto", column_families=dict.fromkeys("ab", "log_gaussian")), 5),
    ],
    ids=repr,
)
def test_the_likelihood_is_that_of_the_final_mixture(model, count, rng, tmp_path):
    X = pd.DataFrame(
        np.exp(blobs(rng, 300, 2, 2, 2.0)[0] @ [[1, 1], [0, 1]] / 3), columns=["a", "b"]
    )
    weights = rng.integers(3, size=300)
    for name in "weights_", "log_likelihood_", "n_parameters_":
        assert not hasattr(model, name)
    model.set_params(random_state=0).fit(X, sample_weight=weights)
    df.save(model, tmp_path / "model")
    for own in model, df.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert own.log_likelihood_ == pytest.approx(weights @ model.score_samples(X), abs=1e-8)
        assert own.n_parameters_ == count
        assert_array_equal(own.weights_, model.mixture_.weights)


def test_a_changed_mixture_has_no_likelihood(rng):
    X = blobs(rng, 300, 2, 2)[0]
    model = df.GaussianMixture(2, random_state=0).fit(X)
    assert np.isnan(model.simplify(1).log_likelihood_)
    assert np.isfinite(model.log_likelihood_)
    model.means_ = model.means_ + 1
    assert np.isnan(model.log_likelihood_)
    assert np.isnan(model.fit(X).partial_fit(X).log_likelihood_)


def test_estimators_that_are_made_of_mixtures(rng):
    X, y = blobs(rng, 300, 2, 2)
    detector = df.MixtureOutlierDetector(n_components=2, family="gaussian").fit(X)
    assert detector.log_likelihood_ == pytest.approx(detector.model_.score_samples(X).sum())
    assert (len(detector.weights_), detector.n_parameters_) == (2, 11)
    classifier = df.MixtureClassifier(1).fit(X, y)
    each = sum(df.families.Gaussian().fit(X[y == c]).logpdf(X[y == c]).sum() for c in (0, 1))
    assert (classifier.log_likelihood_, classifier.n_parameters_) == (pytest.approx(each), 10)
    echoes = rng.rayleigh(np.where(np.arange(40) < 20, 1, 5), (40, 40))
    speckle = df.vision.SpeckleMixture(2).fit(echoes)
    assert speckle.log_likelihood_ == pytest.approx(speckle.mixture_.logpdf(echoes.ravel()).sum())


def test_sorting_keeps_an_earlier_edit_and_the_count_of_parameters(rng):
    X = rng.normal(size=(90, 3)) + 5 * (np.arange(90) % 3)[:, None]
    model = df.GaussianMixture(3, covariance_type="pooled", n_init=1, random_state=0).fit(X)
    count, model.covariances_ = model.n_parameters_, model.covariances_ * 4
    before = model.score(X)
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        setattr(model, name, getattr(model, name)[::-1])
    assert (model.score(X), model.n_parameters_) == (pytest.approx(before), count)
