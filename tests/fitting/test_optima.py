"""Each kind of published fit, on simulated rows and against a general optimiser, so that the kind
is checked where the real data are absent."""

import numpy as np
import pytest
from direct import maximised, two_components
from numpy.testing import assert_allclose
from scipy import differentiate, sparse, stats
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture as Theirs
from sklearn.neighbors import KNeighborsClassifier

from dualflat import BregmanKMeans, GaussianMixture, LocalBDA, MixtureModel, families


@pytest.mark.parametrize("form", ["full", "tied"])
def test_gaussians(form, rng):
    X = rng.normal(size=(272, 2)) @ [[0.3, 2], [0, 5]] + np.outer(rng.random(272) < 0.6, [2, 25])
    theirs = Theirs(2, covariance_type=form, tol=1e-13, reg_covar=0, random_state=0).fit(X)
    ours = GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    assert ours.log_likelihood_ == pytest.approx(272 * theirs.score(X), abs=1e-7)
    assert ours.n_parameters_ == theirs._n_parameters()


def test_a_table_of_counts_and_its_standard_errors(rng):
    x, days = np.unique(rng.poisson(np.where(rng.random(1096) < 0.4, 1.0, 4.0)), return_counts=True)

    def likelihood(v):
        pmf = (stats.poisson.pmf(x, rate[..., None]) for rate in v[1:])
        return np.log((1 - v[0][..., None]) * next(pmf) + v[0][..., None] * next(pmf)) @ days

    best, at = maximised(lambda v: likelihood(v) / 1096, [0.6, 1, 4])
    model = MixtureModel(2, "poisson", random_state=0).fit(x[:, None], sample_weight=days)
    assert model.log_likelihood_ == pytest.approx(1096 * best, abs=1e-6)
    assert_allclose([model.weights_[1], *model.mixture_.components.mean()], at, rtol=1e-4)
    hessian = differentiate.hessian(likelihood, at, initial_step=0.02).ddf
    summary = model.summary(20)
    errors = [summary.weights.stderr[1], *summary.profile[0].stderr]
    assert_allclose(errors, np.sqrt(np.linalg.inv(-hessian).diagonal()), rtol=1e-3)


def test_binomials_that_overlap(rng):
    x = rng.binomial(12, np.where(rng.random(6115) < 0.7, 0.45, 0.65))
    x, counts = np.unique(x, return_counts=True)

    def likelihood(v):
        return (
            two_components(v[0], *stats.binom.logpmf(x, 12, 1 / (1 + np.exp(-v[1:, None]))))
            @ counts
        )

    model = MixtureModel(2, families.Binomial(12), random_state=0).fit(
        x[:, None], sample_weight=counts
    )
    assert model.log_likelihood_ == pytest.approx(
        maximised(likelihood, [-1, -0.2, 0.6])[0], abs=1e-5
    )


def test_directions(rng):
    truth = [[0, 0, 20], [60, 0, 80]]
    parts = [
        stats.vonmises_fisher(t / np.linalg.norm(t), np.linalg.norm(t)) for t in np.array(truth)
    ]
    X = np.vstack([part.rvs(20, rng) for part in parts])

    def likelihood(v):
        thetas = v[1:].reshape(2, 3)
        each = (stats.vonmises_fisher.logpdf(X, t / (n := np.linalg.norm(t)), n) for t in thetas)
        return two_components(v[0], *each).sum()

    model = MixtureModel(2, "von_mises_fisher", random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(
        maximised(likelihood, np.append(0, truth))[0], abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_topics_of_short_sparse_documents(seed, rng):
    common, topics = 1 / np.arange(1, 2001), np.arange(900) % 3
    words = common * rng.gamma(1, size=(3, 2000))
    words /= words.sum(axis=1, keepdims=True)
    counts = sparse.csr_array(rng.multinomial(rng.integers(20, 90, 900), words[topics]))
    found = MixtureModel(3, "multinomial", random_state=seed).fit_predict(counts)
    assert adjusted_rand_score(topics, found) >= 0.97
    shares = sparse.csr_array(counts / counts.sum(axis=1)[:, None])
    found = BregmanKMeans(3, "kl", random_state=seed).fit_predict(shares)
    assert adjusted_rand_score(topics, found) >= 0.95


@pytest.mark.long
def test_the_local_classifier_beats_nearest_neighbours_on_other_writers_digits():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        model.fit(X[:900], y[:900]).score(X[900:], y[900:])
        for model in (LocalBDA(), KNeighborsClassifier(3))
    )
    assert ours > theirs > 0.95
