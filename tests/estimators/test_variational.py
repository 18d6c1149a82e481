"""Variational fits, conjugate priors and adaptation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import mixture
from sklearn.base import clone

import dualflat as df
from dualflat import BayesianGaussianMixture, MixtureModel
from dualflat.families import Gaussian, Poisson

ATTRIBUTES = """weights means covariances precisions precisions_cholesky weight_concentration
mean_precision degrees_of_freedom lower_bound lower_bounds n_iter converged covariance_prior
mean_prior degrees_of_freedom_prior weight_concentration_prior mean_precision_prior"""
z = np.arange(900) % 3
DRAWS = {
    "poisson": lambda rng: rng.poisson(np.array([[2, 9], [9, 30], [60, 3]])[z]),
    "multinomial": lambda rng: rng.multinomial(40, rng.dirichlet(np.full(50, 0.3), 3)[z]),
    "bernoulli": lambda rng: rng.random((900, 20)) < rng.beta(0.5, 0.5, (3, 20))[z],
    "categorical": lambda rng: (
        rng.random((900, 12, 1)) > rng.dirichlet([0.4] * 4, (3, 12)).cumsum(axis=2)[z]
    ).sum(axis=2),
    "gamma": lambda rng: rng.gamma(20, np.array([[1], [4], [20]])[z]),
    "gaussian": lambda rng: rng.normal(size=(900, 3)) + 6 * np.eye(3)[z],
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("start", ["kmeans", "random"])
@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_it_takes_scikit_learns_steps(form, kind, start, rng):
    X = DRAWS["gaussian"](rng)
    settings = {"covariance_type": form, "weight_concentration_prior_type": kind, "tol": 1e-3}
    settings |= {"n_components": 6, "init_params": start, "max_iter": 30, "reg_covar": 1e-6}
    settings |= {"random_state": 1, "warm_start": True}
    if start == "random":
        settings |= {"mean_prior": [1, 2, 3], "mean_precision_prior": 0.1}
        settings |= {"degrees_of_freedom_prior": 7, "weight_concentration_prior": 3}
    ours, theirs = BayesianGaussianMixture(**settings), mixture.BayesianGaussianMixture(**settings)
    for _ in range(2):
        ours.fit(X), theirs.fit(X)
        for name in ATTRIBUTES.split():
            both = (np.squeeze(getattr(model, f"{name}_")) * 1.0 for model in (ours, theirs))
            assert_allclose(*both, rtol=1e-9, atol=1e-8, err_msg=name)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_it_takes_weights_and_streams_and_is_saved(rng, tmp_path):
    X, counts = DRAWS["gaussian"](rng), rng.integers(1, 4, 900)
    repeated = rng.permutation(X.repeat(counts, axis=0))
    whole, weighted, streamed = (BayesianGaussianMixture(3, random_state=0) for _ in range(3))
    whole.fit(repeated), weighted.fit(X, sample_weight=counts)
    for chunk in np.array_split(repeated, 6):
        streamed.partial_fit(chunk)
    for other in weighted, streamed:
        assert_allclose(np.sort(other.mean_precision_), np.sort(whole.mean_precision_), rtol=2e-3)
        assert other.score(X) == pytest.approx(whole.score(X), abs=2e-3)
    df.save(streamed, tmp_path / "m")
    assert_allclose(df.load(tmp_path / "m").score_samples(X), streamed.score_samples(X))


@pytest.mark.parametrize("family", DRAWS)
def test_a_dirichlet_process_keeps_the_components_that_it_needs(family, rng, tmp_path):
    X = DRAWS[family](rng)
    model = MixtureModel(8, family, weight_prior="dirichlet_process", n_init=2, random_state=0)
    assert_allclose(np.sort(model.fit(X).weights_), [0] * 5 + [1 / 3] * 3, atol=0.02)
    assert np.diff(model.objective_trace_).min() > -1e-9
    df.save(model, tmp_path / "m")
    assert_allclose(df.load(tmp_path / "m").score_samples(X), model.score_samples(X))


@given(st.lists(st.integers(0, 30), min_size=2, max_size=20), st.floats(0.1, 20))
def test_one_poisson_has_the_gamma_posterior(counts, weight):
    prior = Poisson().at(rate=4.0)
    model = MixtureModel(1, "poisson", prior=prior, prior_weight=weight)
    model.fit(np.array(counts)[:, None])
    shape, rate = 4 * weight + 0.5, weight
    posterior = stats.gamma(shape + sum(counts), scale=1 / (rate + len(counts)))
    assert model.mixture_.mean() == pytest.approx(posterior.mean())
    evidence = stats.poisson.logpmf(counts, 3).sum() - posterior.logpdf(3)
    evidence += stats.gamma.logpdf(3, shape, scale=1 / rate)
    assert model.objective_trace_[-1] * len(counts) == pytest.approx(evidence)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weight_prior": "dp"}, "weight_prior must be one of"),
        ({"weight_concentration": 2}, "needs weight_prior"),
        ({"weight_prior": "dirichlet_process", "family": Gaussian("pooled")}, "no conjugate prior"),
        ({"weight_prior": "dirichlet_process", "n_components": "auto"}, "a prior needs"),
        ({"prior": Poisson().at(rate=1.0)}, "prior must be a single member"),
        ({"prior": Gaussian().at(mean=[0], cov=[[1]])}, "prior is a distribution of 1 column"),
        ({"covariance_forms": ["VVX"]}, "covariance_forms must be one of"),
    ],
)
def test_what_is_refused(settings, cause, rng):
    with pytest.raises(ValueError, match=cause):
        MixtureModel(**{"n_components": 2} | settings).fit(DRAWS["gaussian"](rng))


@pytest.mark.parametrize("family", [*DRAWS, Gaussian("VEV"), Gaussian("pooled")], ids=str)
@pytest.mark.parametrize("rows", [1, 2, 50])
def test_adaptation_moves_each_mean_by_its_share(family, rows, rng):
    X = DRAWS.get(family, DRAWS["gaussian"])(rng)
    model = MixtureModel(3, family, n_init=1, random_state=0).fit(X)
    before, shares = model.mixture_, model.predict_proba(X[:rows])
    moved, counts = model.adapt(X[:rows], relevance=4), shares.sum(axis=0)
    assert model.mixture_ is before
    expected = shares.T @ X[:rows] + 4 * before.components.mean().reshape(3, -1)
    found = moved.mixture_.components.mean().reshape(3, -1)
    assert_allclose(found, expected / (counts + 4)[:, None], atol=1e-9)


def test_adaptation_of_a_covariance_is_that_of_reynolds(rng):
    X, new = DRAWS["gaussian"](rng), rng.normal(size=(2, 3))
    model = df.GaussianMixture(3, random_state=0).fit(X)
    moved, r = model.adapt(new), model.predict_proba(new)
    squares = model.covariances_ + np.einsum("ka,kb->kab", model.means_, model.means_)
    squares = (np.einsum("ik,ia,ib->kab", r, new, new) + 16 * squares).T / (r.sum(axis=0) + 16)
    expected = squares.T - np.einsum("ka,kb->kab", moved.means_, moved.means_)
    assert_allclose(moved.covariances_, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (MixtureModel(1, "poisson", prior=Poisson().at(rate=90), prior_weight=15), "counts"),
        (MixtureModel(1, "multinomial", weight_prior="dirichlet_process"), "multinomial"),
        (MixtureModel(1, Gaussian("pooled")), "gaussian"),
        (BayesianGaussianMixture(covariance_prior=40 * np.eye(3)), "gaussian"),
    ],
)
def test_a_stream_that_goes_on_from_a_fit_counts_the_prior_once(model, family, rng):
    X = DRAWS.get(family, lambda rng: rng.poisson(3, (90, 1)))(rng)[:90:3]
    before, count = model.set_params(random_state=0).fit(X).mixture_, model.n_parameters_
    model.partial_fit(X[:1], sample_weight=[1e-6])
    assert_allclose(model.mixture_.var(), before.var(), rtol=0.03, atol=0.01)
    assert abs(model.n_parameters_ - count) <= 1


def test_a_reordered_mixture_is_not_scored_by_the_old_posterior(rng):
    X = DRAWS["gaussian"](rng)
    model = BayesianGaussianMixture(5, random_state=0).fit(X)
    before = model.score(X)
    model.mixture_ = model.mixture_.reordered([4, 3, 2, 1, 0])
    assert model.score(X) == pytest.approx(before, abs=0.03)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        MixtureModel(3, Gaussian("pooled")),
        MixtureModel(3, weight_prior="dirichlet_distribution"),
        BayesianGaussianMixture(3),
    ],
)
def test_the_scale_of_the_weights_does_not_strengthen_a_prior(model, method, rng):
    X = DRAWS["gaussian"](rng)[:90]
    fits = (getattr(clone(model).set_params(random_state=0), method) for _ in range(2))
    plain, small = (
        fit(X, sample_weight=np.full(90, w)) for fit, w in zip(fits, [1, 1e-3], strict=True)
    )
    assert small.score(X) == pytest.approx(plain.score(X), abs=1e-4)
