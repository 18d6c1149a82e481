import itertools

import numpy as np
import pytest
from members import blobs
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from dualflat import Mixture, MixtureModel, families

ECHOES = np.array([[0.5], [1], [1.5], [4], [6], [8]])


def test_one_em_step_and_its_criteria():
    x = np.array([[-1], [0], [1], [2], [4], [5], [7]])
    start = Mixture([0.5, 0.5], families.Normal().at(mean=[-1, 2], sd=1))
    with pytest.warns(ConvergenceWarning):
        model = MixtureModel(init=start, max_iter=1).fit(x)
    fit = model.mixture_
    assert fit.weights[0] == pytest.approx(0.2857184)
    assert_allclose(fit.components.mean(), [-0.3922426, 3.7569210], rtol=1e-6)
    assert_allclose(fit.components.var(), [0.4540676, 4.8424816], rtol=1e-6)
    criteria = 7 * model.score(x), model.aic(x), model.bic(x), model.icl(x)
    assert criteria == pytest.approx((-16.113779, 42.227559, 41.957109, 43.141131))


def test_two_rayleighs():
    model = MixtureModel(2, "rayleigh", random_state=0).fit(ECHOES)
    assert model.mixture_.weights[0] == pytest.approx(0.439225, abs=1e-6)
    assert_allclose(model.mixture_.components.params["scale"], [0.740081, 4.162832], rtol=1e-5)


@pytest.mark.parametrize("algorithm", ["kmle", "hartigan"])
def test_kmle_finds_the_best_split(algorithm):
    model = MixtureModel(2, "rayleigh", algorithm=algorithm, random_state=0).fit(ECHOES)
    assert model.predict(ECHOES).tolist() == [0, 0, 0, 1, 1, 1]
    assert 6 * model.objective_trace_[-1] == pytest.approx(-12.457572)


def complete_likelihood(X, labels, form):
    groups = [X[labels == j] for j in range(labels.max() + 1)]
    covs = [np.cov(group.T, bias=True) for group in groups]
    tied = sum(len(group) * cov for group, cov in zip(groups, covs, strict=True)) / len(X)
    total = 0
    for group, cov in zip(groups, covs, strict=True):
        cov = {"full": cov, "tied": tied, "diag": np.diag(cov), "spherical": np.diag(cov).mean()}[
            form
        ]
        total += stats.multivariate_normal(group.mean(axis=0), cov).logpdf(group).sum()
        total += len(group) * np.log(len(group) / len(X))
    return total


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_hartigan_leaves_no_gainful_move(form):
    X, _ = blobs(np.random.default_rng(3), 90, 2, 3, spread=3)
    model = MixtureModel(3, families.Gaussian(form), algorithm="hartigan", random_state=0).fit(X)
    labels = model.predict(X)
    reached = complete_likelihood(X, labels, form)
    assert reached == pytest.approx(90 * model.objective_trace_[-1])
    for row, target in itertools.product(range(90), range(3)):
        moved = np.where(np.arange(90) == row, target, labels)
        if np.bincount(moved).min() > 3:  # three rows may be collinear
            assert complete_likelihood(X, moved, form) <= reached + 1e-9


def test_hartigan_moves_where_lloyd_is_stuck():
    gains = []
    for seed in range(10):
        X, _ = blobs(np.random.default_rng(seed), 150, 6, 3, spread=1)
        stuck = MixtureModel(3, algorithm="kmle", n_init=1, random_state=0).fit(X)
        moved = MixtureModel(init=stuck.mixture_, algorithm="hartigan").fit(X)
        gains.append(moved.objective_trace_[-1] - stuck.objective_trace_[-1])
    assert min(gains) > -1e-9
    assert np.median(gains) > 0.01


def test_acceleration_reaches_the_same_optimum_sooner():
    truth = Mixture([0.4, 0.6], families.Poisson().at(rate=[1.2, 2.7]))
    x, days = np.arange(15)[:, None], 1000 * truth.pdf(np.arange(15))
    start = Mixture([0.5, 0.5], families.Poisson().at(rate=[1, 4]))
    fast, plain = (
        MixtureModel(init=start, accelerate=on, tol=1e-14, max_iter=9999).fit(x, sample_weight=days)
        for on in (True, False)
    )
    assert_allclose(fast.mixture_.components.mean(), [1.2, 2.7], rtol=1e-3)
    assert fast.n_iter_ < plain.n_iter_ / 10


@pytest.mark.parametrize("tol", ["auto", 1e-4])
def test_lloyd_stops_only_once_its_weights_settle(tol):
    x = Mixture([0.8, 0.2], families.Normal().at(mean=[0, 4], sd=1)).sample(50_000, 0)[:, None]
    start = Mixture([0.6, 0.4], families.Normal().at(mean=[0, 2], sd=1))
    quick, full = (MixtureModel(init=start, algorithm="kmle", tol=t).fit(x) for t in (tol, 0))
    assert quick.objective_trace_[-1] == pytest.approx(full.objective_trace_[-1], abs=1e-3)


def test_hartigan_keeps_overlapping_clusters_alive(rng):
    x = rng.poisson(2, (500, 1))
    assert (
        MixtureModel(2, "poisson", algorithm="hartigan", random_state=0)
        .fit(x)
        .mixture_.weights.all()
    )
