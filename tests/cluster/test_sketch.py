"""Wide rows and many centres, against float64 brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from dualflat import BregmanKMeans
from dualflat.cluster import labels, sketch
from dualflat.cluster.euclidean import as_points
from dualflat.engine import effort


@pytest.fixture
def passes(monkeypatch):
    """Small jobs get a sketch too. Lists the blocks that are labelled through one."""
    calls, kernel = [], labels.relabel_sketched
    monkeypatch.setattr(sketch, "_LEAST_WORK", 0)
    monkeypatch.setattr(labels, "relabel_sketched", lambda *a: calls.append(1) or kernel(*a))
    return calls


def wide(rng, n=3200, d=160):
    """Rows near a few directions, as those of pictures are."""
    return rng.normal(size=(n, 6)) @ rng.normal(size=(6, d)) + 0.5 * rng.normal(size=(n, d))


def test_steps_are_those_of_scikit_learn(passes, rng):
    X = wide(rng)
    theirs = KMeans(300, init=X[:300], tol=0).fit(X)
    ours = BregmanKMeans(300, init=X[:300], tol=0).fit(X)
    assert passes
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11)


@pytest.mark.parametrize("kind", ["copies", "near ties", "far", "stray row", "tiny"])
def test_labels_are_exact(kind, passes, rng):
    X = wide(rng) * (1e-30 if kind == "tiny" else 1) + (1e7 if kind == "far" else 0)
    centres = X[:300] * 0.8 + 0.2 * X.mean(axis=0)
    if kind == "copies":
        centres[150:] = centres[:150]
    if kind == "near ties":  # some that float32 resolves with care, and some that it cannot
        centres[150:] = centres[:150] + np.geomspace(1e-9, 1e-2, 150)[:, None] * X[300:450]
    if kind == "stray row":
        X[1] = 1e12 * X[1]
    labeller = labels.Labeller(as_points(X))
    for _ in range(3):
        labeller.update(centres)
        gaps = cdist(X, centres, "sqeuclidean")
        assert_array_equal(labeller.labels, gaps.argmin(axis=1))
        centres = centres + 0.01 * (X[500] - X[501])
    assert passes


@pytest.mark.parametrize("divergence", ["kl", "cosine"])
def test_a_default_fit_under_another_divergence(divergence, passes, rng):
    X = np.exp(wide(rng, d=200) / 12)
    model = BregmanKMeans(300, divergence, random_state=0).fit(X)
    centres = model.cluster_centers_
    if divergence == "kl":
        table = (centres.sum(axis=1) - X @ np.log(centres).T) + special.entr(X).sum(axis=1)[
            :, None
        ] * -1
        table -= X.sum(axis=1)[:, None]
    else:
        table = cdist(X, centres, "cosine")
    assert passes
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert model.inertia_ == pytest.approx(table.min(axis=1).sum())
    assert model.inertia_ < BregmanKMeans(300, divergence, init=X[:300]).fit(X).inertia_


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1e-3, 1.0]), st.sampled_from([8, 48]))
def test_a_product_of_sketches_is_never_above_the_score(seed, noise, rank):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 5)) @ rng.normal(size=(5, 120)) + noise * rng.normal(size=(900, 120))
    points, scored = as_points(X), np.empty((50, 122))
    points.frame.centres(X[:50], scored, np.float32)
    own = sketch.Sketcher(*points.lifted, points.lifted[0], np.array([rank]))._sketch(rank)
    exact = np.empty((50, 122))
    points.frame.centres(X[:50], exact)
    scores = points.frame.points(X, np.empty((900, 122))) @ exact.T
    assert (own.rows @ own.centres(scored).T <= scores).all()


def test_rare_rows_outside_the_leading_directions_get_their_own_centres(passes, monkeypatch, rng):
    monkeypatch.setattr(effort, "SEEDING_WORK", 0)
    X = wide(rng, 12_000)
    X[[7, 8, 9], [0, 1, 2]] += 2000
    found = BregmanKMeans(200, random_state=0).fit(X).labels_
    assert np.bincount(found)[found[[7, 8, 9]]].tolist() == [1, 1, 1]


def test_a_costly_fit_stops_early_unless_tol_is_given(monkeypatch, rng):
    monkeypatch.setattr(effort, "HASTY_ROW", 1)
    monkeypatch.setattr(effort, "HASTY_STEP", 1)
    X = rng.normal(size=(5000, 8))
    quick, full = (BregmanKMeans(30, tol=tol, random_state=0).fit(X) for tol in ("auto", 1e-4))
    assert quick.converged_
    assert quick.n_iter_ < full.n_iter_ / 3
    assert full.inertia_ < quick.inertia_ < 1.1 * full.inertia_
    assert_array_equal(quick.labels_, cdist(X, quick.cluster_centers_).argmin(axis=1))


def test_threads_change_nothing(passes, rng):
    X = wide(rng, 6000)
    one, three = (BregmanKMeans(300, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)


def test_a_cell_beyond_the_frame_gets_its_own_centre(passes, rng):
    X = wide(rng, 4000)
    X[1, 5] = 1e9
    found = BregmanKMeans(60, random_state=0).fit(X).labels_
    assert np.count_nonzero(found == found[1]) == 1
