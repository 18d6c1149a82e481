import pickle

import numpy as np
import pytest
from members import blobs
from numpy.testing import assert_allclose
from sklearn.cluster import MiniBatchKMeans

from dualflat import BregmanKMeans, GaussianMixture, MixtureModel, load, save
from dualflat.engine.rows import Rows
from dualflat.engine.stream import Reservoir


def streamed(model, X, count):
    for chunk in np.array_split(X, count):
        model.partial_fit(chunk)
    return model


def centres(model):
    found = (
        model.cluster_centers_
        if isinstance(model, BregmanKMeans)
        else model.mixture_.components.mean()
    )
    return np.ravel(found)


def test_one_component_is_exact(rng):
    model = (
        GaussianMixture()
        .partial_fit([[0], [1]])
        .partial_fit(np.empty((0, 1)))
        .partial_fit([[4], [7]])
    )
    assert_allclose([model.means_.item(), model.covariances_.item()], [3, 7.5])
    X = np.sort(rng.normal(1e6, 1, (100_000, 1)), axis=0)
    assert_allclose(streamed(GaussianMixture(), X, 30).covariances_.item(), X.var(), rtol=1e-9)


@pytest.mark.parametrize("kind", [GaussianMixture, MixtureModel, BregmanKMeans])
def test_a_sorted_stream_is_not_forgotten(kind, rng):
    X = rng.normal(np.repeat([0, 10], 50_000))[:, None]
    model = streamed(kind(2, random_state=0), X, 100)
    assert_allclose(
        getattr(model, "mixture_", model).weights if kind is MixtureModel else model.weights_,
        0.5,
        atol=0.002,
    )
    assert_allclose(np.sort(centres(model)), [0, 10], atol=0.03)


@pytest.mark.parametrize("kind", [GaussianMixture, BregmanKMeans])
def test_forgetting_follows_a_drift(kind, rng):
    X = rng.normal(np.tile([0, 6], 30_000) + 20 * (np.arange(60_000) > 20_000))[:, None]
    model = streamed(kind(2, half_life=2000, random_state=0), X, 60)
    assert_allclose(np.sort(centres(model)), [20, 26], atol=0.15)
    assert model.n_samples_seen_ == pytest.approx(2000 / np.log(2), 1e-3)


@pytest.mark.long_if("sorted")
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_one_pass_comes_near_the_batch_fit(order, rng):
    X = blobs(rng, 60_000, 3, 6, 1.5)[0]
    X = X[X[:, 0].argsort()] if order == "sorted" else X
    found = streamed(GaussianMixture(6, n_init=2, random_state=0), X, 60).score(X)
    assert found > GaussianMixture(6, random_state=0).fit(X).score(X) - (
        0.01 if order == "shuffled" else 0.03
    )


def test_k_means_is_no_worse_than_mini_batches(rng):
    X = blobs(rng, 100_000, 8, 10, 2)[0]
    ours, theirs = (
        streamed(kind(10, random_state=0), X, 100) for kind in (BregmanKMeans, MiniBatchKMeans)
    )
    assert ours.score(X) >= theirs.score(X)


def test_counts_with_gaps_and_weights(rng):
    X = rng.poisson(np.tile([[2, 9], [12, 1]], (5000, 1))) * 1.0
    X[rng.random(X.shape) < 0.1] = np.nan
    model = MixtureModel(2, "poisson", random_state=0)
    for chunk in np.split(X, 20):
        model.partial_fit(chunk, sample_weight=np.tile([3, 1], 250))
    assert_allclose(model.mixture_.weights, [0.75, 0.25], atol=0.01)
    assert_allclose(centres(model), [2, 9, 12, 1], rtol=0.05)
    assert model.tail_probability([[40, 40]]) < 0.001


@pytest.mark.parametrize("kind", [GaussianMixture, BregmanKMeans])
def test_it_goes_on_from_a_fit_a_file_or_a_pickle(kind, rng, tmp_path):
    first, second = rng.normal(size=(3000, 1)), rng.normal(2, size=(1000, 1))
    save(model := kind(1).fit(first), tmp_path / "m")
    for again in (
        model,
        load(tmp_path / "m"),
        pickle.loads(pickle.dumps(kind(1).partial_fit(first))),
    ):
        assert_allclose(centres(again.partial_fit(second)), np.vstack([first, second]).mean())


def test_a_stream_that_starts_constant(rng):
    X = np.append(np.zeros(5000), rng.normal(8, size=5000))[:, None]
    assert_allclose(streamed(GaussianMixture(2, random_state=0), X, 20).weights_, 0.5)


@pytest.mark.parametrize("how", ["pickled", "row by row"])
def test_k_means_finds_a_later_group(how, rng):
    model = BregmanKMeans(2, random_state=0).fit(rng.normal(size=(2000, 1)))
    for chunk in np.split(rng.normal(10, size=(2000, 1)), 20 if how == "pickled" else 2000):
        model = (pickle.loads(pickle.dumps(model)) if how == "pickled" else model).partial_fit(
            chunk
        )
    assert_allclose(model.weights_, 0.5, atol=0.01)
    with pytest.raises(ValueError, match="n_clusters is now 3"):
        model.set_params(n_clusters=3).partial_fit(chunk)


def test_a_bad_chunk_changes_nothing(rng):
    model = MixtureModel(2, "gamma", random_state=0).partial_fit(rng.gamma(2, size=(100, 2)))
    before = model.mixture_
    for chunk, message in ([[1, -1]], "row 0, column 1"), ([[1]], "1 features"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(chunk)
    assert (model.mixture_, model.n_samples_seen_) == (before, pytest.approx(100))
    with pytest.raises(ValueError, match="give all the chunks to fit"):
        MixtureModel("auto").partial_fit([[1], [2]])


def test_a_reservoir_keeps_sums_and_stays_small(rng):
    x, weights, reservoir = (
        np.arange(50_000.0)[:, None],
        rng.lognormal(size=50_000),
        Reservoir(2000),
    )
    for start in range(0, 50_000, 500):
        reservoir.add(Rows(x[start : start + 500], weights[start : start + 500]))
    sample = reservoir.rows()
    assert len(sample) == 2000
    assert sample.weights @ sample.table == pytest.approx(weights @ x, 0.05)
