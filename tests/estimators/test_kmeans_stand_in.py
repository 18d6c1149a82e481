"""What programs written for scikit-learn's KMeans do, beyond what its own tests cover."""

import numpy as np
import pandas as pd
import pytest
from closures import closures
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

import dualflat
from dualflat import BregmanKMeans


@given(st.integers(0, 10**6), st.sampled_from([0, 1e-4, 1e-2]), st.sampled_from([3, 300]))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterations_are_counted_alike(seed, tol, max_iter):
    x = np.random.default_rng(seed).normal(size=(200, 3))
    settings = {"init": x[:4], "tol": tol, "max_iter": max_iter}
    assert BregmanKMeans(4, **settings).fit(x).n_iter_ == KMeans(4, **settings).fit(x).n_iter_


def sort(model):
    model.cluster_centers_ = model.cluster_centers_[model.cluster_centers_[:, 0].argsort()]


def prune(model):
    model.cluster_centers_ = model.cluster_centers_[[0, 2]]


def edit(model):
    model.cluster_centers_[1] = 0.25


@pytest.mark.parametrize("change", [sort, prune, edit])
def test_changed_centres_answer_alike(change, rng):
    x = rng.normal(size=(200, 3))
    ours, theirs = (make(4, init=x[:4], tol=0).fit(x) for make in (BregmanKMeans, KMeans))
    change(ours), change(theirs)
    assert_array_equal(ours.predict(x), theirs.predict(x))
    assert_allclose(ours.transform(x), theirs.transform(x) ** 2)
    assert ours.score(x) == pytest.approx(theirs.score(x))


def test_a_stream_goes_on_from_centres_that_were_edited(rng):
    x = rng.normal(size=(300, 2)) + 20 * (np.arange(300) % 2)[:, None]
    model = BregmanKMeans(2, init=[[0, 0], [20, 20]]).partial_fit(x)
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    assert_allclose(model.partial_fit(x).cluster_centers_, [[20, 20], [0, 0]], atol=0.3)


def test_centres_make_an_unfitted_model_ready(tmp_path):
    model = BregmanKMeans(2, "kl")
    model.cluster_centers_ = [[0.01, 0.99], [0.25, 0.75]]
    dualflat.save(model, tmp_path / "model")
    assert dualflat.load(tmp_path / "model").predict([[0.1, 0.9]]) == 1  # the nearer one is 0
    with pytest.raises(ValueError, match="row 0, column 0 of cluster_centers_ is -1"):
        model.cluster_centers_ = [[-1, 1]]
    with pytest.raises(ValueError, match="has 3 features"):
        model.cluster_centers_ = [[1, 1, 1]]


def test_soft_clusters_need_their_weights_pruned_too(rng):
    model = BregmanKMeans(3, temperature=0.1, random_state=0).fit(x := rng.normal(size=(90, 2)))
    before = model.predict_proba(x)[:, [0, 2]]
    prune(model)
    with pytest.raises(ValueError, match="assign weights_ to match"):
        model.predict_proba(x)
    model.weights_ = model.weights_[[0, 2]]
    assert_allclose(model.predict_proba(x), before / before.sum(axis=1, keepdims=True), atol=1e-9)


def test_export(rng):
    x = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    ours = BregmanKMeans(4, random_state=rng).fit(x)
    theirs = ours.to_sklearn()
    assert type(theirs) is KMeans
    assert isinstance(ours, KMeans)
    assert_array_equal(theirs.predict(x), ours.labels_)
    assert -theirs.score(x) == pytest.approx(theirs.inertia_) == ours.inertia_
    assert not np.shares_memory(theirs.cluster_centers_, ours.cluster_centers_)
    theirs.fit(x)  # so its settings are valid there
    with pytest.raises(ValueError, match="cannot represent the divergence kl"):
        BregmanKMeans(2, "kl").fit(x.abs()).to_sklearn()


def test_a_private_method_that_would_be_ignored_is_refused():
    class Seeded(BregmanKMeans):
        def _init_centroids(self, *args, **kwargs): ...

    with pytest.raises(TypeError, match="Seeded defines _init_centroids"):
        Seeded(1).fit([[1.0]])


def test_a_stream_from_given_centres_holds_no_lambda(rng):
    x = rng.random((50, 2))
    assert closures(BregmanKMeans(2, init=x[:2]).partial_fit(x)) == []
