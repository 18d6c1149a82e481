import dask.array
import numpy as np
import pandas as pd
import pytest
from direct import maximised, two_components
from hypothesis import given
from hypothesis import strategies as st
from members import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestCentroid
from source_cases import assert_same, case, fitted

from dualflat import DataWarning, GaussianMixture, Mixture, MixtureModel, families
from dualflat.emissions.observations import rows_to_fit
from dualflat.engine.sources.dispatch import as_source
from dualflat.fitting.sampling import sampled
from dualflat.tables.groups import ModelSpec


def few_of(truth, count):
    """The first few rows of each class keep their label."""
    return np.where(pd.Series(truth).groupby(truth).cumcount() < count, truth, -1)


def test_the_likelihood_is_that_of_rows_and_known_labels(rng):
    z = (rng.random(300) < 0.3) * 1
    x, labels = rng.normal(-1.5 * z, 1 + z), np.where(np.arange(300) < 60, z, -1)

    def likelihood(v):
        first, second = stats.norm.logpdf(x, v[1:3, None], np.exp(v[3:, None]))
        first[labels == 1] = second[labels == 0] = -np.inf
        return two_components(v[0], first, second).sum()

    best, at = maximised(likelihood, [-1, 0, -1.5, 0, 0.7])
    for model in MixtureModel(family="normal", random_state=0), GaussianMixture(2, random_state=0):
        assert model.fit(x[:, None], labels=labels).log_likelihood_ == pytest.approx(best, abs=1e-6)
        assert_allclose(model.mixture_.components.mean().ravel(), at[1:3], atol=1e-4)


@pytest.mark.parametrize("algorithm", ["em", "kmle"])
def test_with_every_label_it_is_the_fit_of_each_class(algorithm):
    X, y = load_wine(return_X_y=True)
    model = MixtureModel(algorithm=algorithm, random_state=0)
    assert_array_equal(model.fit_predict(X, labels=y), y)
    assert_allclose(model.weights_, np.bincount(y) / len(y))
    assert_allclose(model.mixture_.components.cov()[2], np.cov(X[y == 2].T, bias=True), atol=1e-9)


@given(st.permutations(range(4)), st.integers(1, 3), st.sampled_from(["auto", 1]))
def test_components_take_the_labels_numbers_and_may_outnumber_them(numbers, named, n_init):
    truth = np.arange(400) % 4
    X = np.random.default_rng(1).normal(size=(400, 3)) + 12 * np.eye(4, 3)[truth]
    truth = np.array(numbers)[truth]
    labels = np.where(np.isin(truth, numbers[:named]), few_of(truth, 1), -1)
    found = MixtureModel(4, n_init=n_init, random_state=0).fit(X, labels=labels).predict(X)
    is_named = np.isin(truth, numbers[:named])
    assert_array_equal(found[is_named], truth[is_named])
    assert len(set(zip(found, truth, strict=True))) == 4


def test_a_handful_of_labels_among_many_rows_still_name_the_components(rng):
    X, truth = blobs(rng, 120_000, 2, 4, 10.0)
    for table in X, np.split(X, 4), dask.array.from_array(X, (40_000, 2)):
        model = GaussianMixture(4, random_state=0).fit(table, labels=few_of(truth[::-1], 1)[::-1])
        assert (model.predict(X) == truth).mean() > 0.95


@pytest.mark.parametrize("name", ["full", "t", "poisson", "product"])
def test_chunks_weights_and_missing_values(name, rng, monkeypatch):
    model, X, weights = case(name, True, True)
    labels, fit = np.where(rng.random(len(X)) < 0.2, np.arange(len(X)) % 3, -1), model.fit
    plain = fitted(model, X, weights)
    monkeypatch.setattr(model, "fit", lambda *a, **k: fit(*a, **k, labels=labels))
    assert_same(fitted(model, np.split(X, [100, 450]), weights), whole := fitted(model, X, weights))
    assert not np.allclose(whole[1], plain[1])


def test_sparse_counts_with_one_label_a_class(rng):
    truth = np.arange(600) % 3
    X = sparse.csr_array(rng.multinomial(40, rng.dirichlet(np.full(300, 0.3), 3)[truth]))
    model = MixtureModel(family="multinomial", random_state=0).fit(X, labels=few_of(truth, 1))
    assert (model.predict(X) == truth).mean() > 0.99


def test_an_automatic_fit_finds_a_group_that_no_label_names(rng):
    X, truth = blobs(rng, 600, 3, 3, 8.0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(d=np.array(["u", "v"])[truth % 2])
    labels = pd.Series(few_of(truth, 5)).where(lambda z: z.isin([0, 1])).astype("Int64")
    model = MixtureModel("auto", "auto", random_state=0).fit(frame, labels=labels)
    assert_array_equal(model.predict(frame), truth)
    assert model.summary(20).stability.min() > 0.95


def test_a_labelled_row_is_never_the_backgrounds(rng):
    x = np.append(rng.normal(size=200), 30)[:, None]
    free, told = (
        MixtureModel(1, background=True).fit(x, labels=np.append(np.full(200, -1), last))
        for last in (-1, 0)
    )
    assert free.mixture_.var() < 1.5 < 4 < told.mixture_.var()


def test_rows_of_weight_zero_say_nothing(rng):
    X, truth = blobs(rng, 200, 2, 2, 10.0)
    labels, weights = (
        np.where(np.arange(200) < 20, 1 - truth, few_of(truth, 12)),
        np.arange(200) >= 20,
    )
    model = MixtureModel(random_state=0).fit(X, sample_weight=weights, labels=labels)
    assert_array_equal(model.predict(X), truth)


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ([0, 1, 2, -1], {"n_components": 2}, "labels go up to 2, so they need 3"),
        ([0, 1, 2, -1], {"n_components": "auto", "max_components": 2}, "max_components"),
        ([0, 1, -1], {}, r"shape \(3,\), and X has 4 rows"),
        ([0, 1.5, -1, -1], {}, "1.5"),
        ([0, -2, -1, -1], {}, "-2"),
        (list("abab"), {}, "factorize"),
        ([0, 1, -1, -1], {"algorithm": "hartigan"}, "hartigan"),
    ],
)
def test_refusals(labels, settings, message):
    with pytest.raises(ValueError, match=message):
        MixtureModel(**settings).fit(np.c_[[1.0, 2, 5, 7]], labels=labels)


def test_three_labels_a_digit_do_better_than_their_means():
    X, y = load_digits(return_X_y=True)
    X, labels = PCA(12, random_state=0).fit_transform(X), few_of(y, 3)
    found = MixtureModel(random_state=0).fit(X, labels=labels).predict(X)
    means = NearestCentroid().fit(X[labels >= 0], y[labels >= 0]).score(X, y)
    assert (found == y).mean() > means + 0.04


@pytest.mark.parametrize("seed", range(4))
def test_a_named_start_is_numbered_by_the_labels(seed, rng):
    X, truth = blobs(rng, 400, 2, 4, 20.0)
    model = GaussianMixture(4, init_params="kmeans", random_state=seed)
    assert_array_equal(model.fit(X, labels=few_of(truth, 1)).predict(X), truth)


def test_every_sample_has_the_labelled_rows(rng):
    X, labels = rng.normal(size=(300_000, 1)), np.full(300_000, -1)
    labels[[5, 77_777, 299_998]] = 0, 1, 2
    rows = rows_to_fit(
        families.Normal(), as_source(np.split(X, 3)), None, aligned={"labels": labels}
    )[1]
    sample = sampled(ModelSpec(families.Normal()).em_step(rows, 3), 2000, rng).rows
    assert len(sample) < 2200
    assert_array_equal(sample.table[sample.aligned["labels"] >= 0], X[labels >= 0])


def test_masks_blanks_and_numbers_from_one(rng):
    X, truth = blobs(rng, 300, 2, 3, 10.0)
    labels, model = few_of(truth, 2), MixtureModel(3, random_state=0)
    assert_array_equal(
        model.fit(X, labels=np.ma.array(labels.clip(0), mask=labels < 0)).predict(X), truth
    )
    unlabelled = model.fit(X).mixture_
    assert model.fit(X, labels=np.full(300, np.nan)).mixture_ == unlabelled
    with pytest.warns(DataWarning, match="no row has the label 0"):
        MixtureModel(random_state=0).fit(X, labels=np.where(labels < 0, -1, labels + 1))


@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize("n_init", ["auto", 3])
def test_a_pile_takes_a_component_only_if_it_is_labelled(n_init, rng):
    x = np.append(rng.normal([60000, 90000], 7000, (990, 2)), np.full(20, 262143))[:, None]
    model, labels = GaussianMixture(2, n_init=n_init, random_state=0), np.full(2000, -1)
    assert model.fit(x).means_.max() < 1e5
    labels[0] = 0
    assert model.fit(x, labels=labels).means_.ravel() == pytest.approx([60000, 90000], rel=0.1)
    labels[-20:] = 1
    assert model.fit(x, labels=labels).means_[1] == 262143


def test_a_label_that_the_start_makes_impossible():
    model = MixtureModel(init=Mixture([1, 1], families.Poisson().at(rate=[0, 3])), fixed=[0])
    with pytest.raises(ValueError, match="probability of 0 in the component of its label"):
        model.fit(np.c_[[0, 1, 4]], labels=[-1, 0, -1])
