"""Sweeps that leave most components out, against formulas that leave none."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import mixture

from dualflat import GaussianMixture, Mixture, families
from dualflat.engine import shortlists, sweep
from dualflat.engine.forms import Quadratic
from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import scorer


def check(rows, form, scores):
    x, w = rows.block(), rows.block_weights()
    totals, shares = special.logsumexp(scores, axis=1), special.softmax(scores, axis=1)
    assert isinstance(shortlists.shortlist(form, rows, -40), shortlists.Screen)
    assert_allclose(sweep.log_totals(rows, form), totals, rtol=1e-10)
    assert_array_equal(sweep.assign(rows, form), scores.argmax(axis=1))
    for hard, own in (False, shares), (True, np.eye(scores.shape[1])[scores.argmax(axis=1)]):
        total, summary = sweep.sweep(rows, form, hard)
        assert total == pytest.approx(w @ (scores.max(axis=1) if hard else totals), rel=1e-10)
        assert_allclose(summary.count, w @ own, atol=1e-7)
        for j in np.flatnonzero(summary.count > 1)[:8]:
            mean = np.average(x, 0, w * own[:, j])
            assert_allclose(summary.mean[j], mean, rtol=1e-8, atol=1e-8)
            if summary.spread is not None:
                assert_allclose(
                    summary.spread[j], np.average((x - mean) ** 2, 0, w * own[:, j]), 1e-6, 1e-16
                )


@settings(max_examples=12)
@given(st.sampled_from([0.3, 1.5, 30]), st.sampled_from([70, 129]), st.integers(0, 99))
def test_diagonal_gaussians_at_any_distance(distance, k, seed):
    rng, d, n = np.random.default_rng(seed), 40, 5500
    centres, sd = distance * rng.normal(size=(k, d)), rng.uniform(0.5, 2, (k, d))
    sd[0], own = 1e-5, rng.integers(k, size=n)  # the first is too tight to expand
    x, bias = centres[own] + sd[own] * rng.normal(size=(n, d)), rng.normal(size=k)
    centres[2], sd[2], bias[2], bias[3] = centres[1], sd[1], bias[1] - 1, -np.inf
    scores = np.array(
        [
            b - np.square((x - c) / s).sum(axis=1) / 2
            for c, s, b in zip(centres, sd, bias, strict=True)
        ]
    )
    check(Rows(x, rng.random(n)), Quadratic(centres, 1 / sd, sd * sd, bias), scores.T)


def test_counts(rng):
    rates = rng.gamma(2, 5, (90, 60))
    x = rng.poisson(rates[rng.integers(90, size=6000)]).astype(float)
    m = Mixture(np.full(90, 1 / 90), families.Independent(families.Poisson(), 60).at(rate=rates))
    check(Rows(x), scorer(m).form, x @ np.log(rates).T - rates.sum(axis=1) - np.log(90))


def test_rows_beyond_float32_are_scored_all_the_same(rng):
    centres = 5 * rng.normal(size=(100, 40))
    x = centres[rng.integers(100, size=5000)] + rng.normal(size=(5000, 40))
    x[[0, 3000, 3001]] *= np.array([[1e6], [1e12], [1e30]])
    m = Mixture(
        np.full(100, 0.01), families.Gaussian("diag").at(mean=centres, cov=np.ones((100, 40)))
    )
    each = [stats.norm.logpdf(x, centre).sum(axis=1) for centre in centres]
    assert_allclose(m.logpdf(x), special.logsumexp(each, axis=0) + np.log(0.01), rtol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize(("form", "k", "d"), [("full", 12, 34), ("diag", 80, 50)])
def test_steps_are_those_of_scikit_learn(form, k, d, rng, monkeypatch):
    own = rng.integers(k, size=4500)
    X = (
        rng.normal(size=(k, d))[own] / 2
        + rng.normal(size=(4500, d)) * rng.uniform(0.3, 2, (k, 1))[own]
    )
    precisions = np.ones((k, d)) if form == "diag" else np.array([np.eye(d)] * k)
    start = {"weights_init": np.full(k, 1 / k), "means_init": X[:k], "precisions_init": precisions}
    given = start | {"covariance_type": form, "tol": 0, "max_iter": 12, "reg_covar": 1e-2}
    lists, find = [], sweep.shortlist
    monkeypatch.setattr(sweep, "shortlist", lambda *a: lists.append(find(*a)) or lists[-1])
    ours, other = (GaussianMixture(k, **given, n_jobs=n).fit(X) for n in (1, 3))
    theirs = mixture.GaussianMixture(k, **given, init_params="random_from_data").fit(X)
    assert all(lists[:12])
    assert_allclose(ours.lower_bound_, theirs.lower_bound_, rtol=1e-10)
    assert_allclose(ours.means_, theirs.means_, atol=1e-7)
    assert_allclose(ours.covariances_, theirs.covariances_, atol=1e-7)
    assert_array_equal(ours.covariances_, other.covariances_)


@pytest.mark.parametrize("change", ["none", "moved", "widened"])
def test_kept_distances_follow_the_components(change, rng):
    k, d, own = 10, 36, rng.integers(10, size=5000)
    centres, whiteners = 4 * rng.normal(size=(k, d)), np.array([np.eye(d)] * k)
    rows, distances = Rows(centres[own] + rng.normal(size=(5000, d))), shortlists.Distances()
    sweep.sweep(
        rows, Quadratic(centres, whiteners, np.ones((k, d)), np.zeros(k)), distances=distances
    )
    if change == "moved":
        centres = np.roll(centres, 1, axis=0)
    if change == "widened":
        whiteners = whiteners * np.append(1e-3, np.ones(k - 1))[:, None, None]
    form = Quadratic(centres, whiteners, np.ones((k, d)), np.zeros(k))
    scores = np.array(
        [
            -np.square((rows.table - c) @ w.T).sum(axis=1) / 2
            for c, w in zip(centres, whiteners, strict=True)
        ]
    )
    total, summary = sweep.sweep(rows, form, distances=distances)
    assert total == pytest.approx(special.logsumexp(scores, axis=0).sum(), rel=1e-9)
    assert_allclose(summary.count, special.softmax(scores, axis=0).sum(axis=1), atol=1e-6)
