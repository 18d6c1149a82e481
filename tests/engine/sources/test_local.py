import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from members import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from source_cases import CASES, N, assert_same, case, fitted, k_means

import dualflat as df
from dualflat import BregmanKMeans, Chunks, GaussianMixture, MixtureModel, MixtureOutlierDetector
from dualflat.engine.sources import full_data

CUTS = [0, 1, 1, 250, 251, 600]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(full_data, "_ROWS", 2000)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("is_messy", [False, True])
def test_chunks_give_the_fit_in_memory(name, is_messy):
    model, X, weights = case(name, is_messy, is_messy)
    assert_same(fitted(model, np.split(X, CUTS), weights), fitted(model, X, weights))


@given(st.lists(st.integers(0, N), max_size=6))
def test_any_cuts_give_the_same(cuts):
    model, X, weights = case("full", True, True)
    pairs = list(zip(np.split(X, sorted(cuts)), np.split(weights, sorted(cuts)), strict=True))
    assert_same(fitted(model, pairs), fitted(model, X, weights))


def test_two_chunks_by_hand():
    model = GaussianMixture().fit([np.array([[0], [1]]), np.array([[4], [7]])])
    assert_allclose([model.means_.item(), model.covariances_.item()], [3, 7.5])


@pytest.mark.parametrize(
    "divergence", ["squared_euclidean", "kl", "jeffreys", "cosine", "total_kl"]
)
def test_k_means_in_chunks(divergence):
    model, X, weights = k_means(divergence)
    assert_same(fitted(model, np.split(X, CUTS), weights), fitted(model, X, weights))


def test_soft_k_means_in_chunks():
    model, X, weights = k_means()
    model.set_params(temperature=0.3)
    assert_same(fitted(model, np.split(X, CUTS), weights), fitted(model, X, weights))


def test_a_few_heavy_rows_are_seeds(rng, small_sample):
    X, weights = rng.normal(size=(40_000, 1)), np.ones(40_000)
    X[[5, 1001, 2003], 0], weights[[1001, 2003]] = [60, 20, 40], 2e4
    model = BregmanKMeans(3, random_state=0).fit(np.split(X, 4), sample_weight=np.split(weights, 4))
    assert_allclose(np.sort(model.cluster_centers_.ravel()), [0, 20, 40], atol=0.02)


def test_answers_line_up_with_the_rows_of_files(tmp_path):
    table = pd.DataFrame(case("full")[1], columns=list("abc"))
    table.iloc[5] = np.nan
    (tmp_path / "parts").mkdir()
    for number in range(12):
        table[75 * number :][:75].to_parquet(tmp_path / f"parts/part.{number}.parquet")
    table.to_csv(tmp_path / "t.csv", index=False)
    detector = MixtureOutlierDetector(n_components=2, family="gaussian").fit(tmp_path / "parts")
    for name in "parts", "t.csv":
        found = np.concatenate(list(detector.score_samples(tmp_path / name)))
        assert_allclose(found, detector.score_samples(table))


def test_weights_line_up_with_a_file_that_has_empty_rows(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1.5,2\n,\n3.5,4\n9.5,1\n")
    with pytest.warns(match="skips 1 empty row"):
        model = BregmanKMeans(1).fit(path, sample_weight=[1, 50, 3, 0])
    assert_allclose(model.cluster_centers_, [[3, 3.5]])
    with pytest.warns(match="empty row"), pytest.raises(ValueError, match="length 3, and X has 4"):
        model.fit(path, sample_weight=[1, 3, 0])


def test_sparse_chunks(rng):
    X = sparse.csr_array(rng.poisson(rng.gamma(0.3, size=(3, 40))[np.arange(300) % 3]))
    chunks = [X[:100], X[100:]]
    for model in (
        MixtureModel(3, "multinomial", random_state=0),
        BregmanKMeans(3, "kl", random_state=0),
    ):
        assert model.fit(chunks).score(X) == pytest.approx(model.fit(X).score(chunks), 1e-6)


def test_files(tmp_path):
    model, X, weights = case("full", True, True)
    table = pd.DataFrame(X, columns=list("abc")).assign(w=weights, name="x")
    (tmp_path / "parts").mkdir()
    for number, start in enumerate(range(0, N, 400)):
        table[start : start + 400].to_parquet(tmp_path / f"parts/{number}.parquet")
    table.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    np.save(tmp_path / "t.npy", X)
    expected = fitted(model, X, weights)
    assert_same(fitted(model, tmp_path / "t.npy", weights), expected)
    assert_same(
        fitted(model, Chunks(np.load(tmp_path / "t.npy", mmap_mode="r")), weights), expected
    )
    for name in "parts", "t.csv":
        assert_same(fitted(model, Chunks(tmp_path / name, ["a", "b", "c"]), "w"), expected)
        labels = np.concatenate(list(model.predict(tmp_path / name)))
        assert_array_equal(labels, model.predict(table[["a", "b", "c"]]))
        assert model.bic(tmp_path / name, "w") == pytest.approx(
            model.bic(table[["a", "b", "c"]], weights)
        )


@pytest.mark.parametrize("kind", [GaussianMixture, BregmanKMeans])
def test_a_sorted_source_is_seeded_from_all_of_it(kind, rng, small_sample):
    chunks = [rng.normal(20 * (number // 4), 1, (2000, 1)) for number in range(16)]
    model = kind(4, random_state=0).fit(lambda: iter(chunks))
    centres = np.sort(
        getattr(model, "means_", None) if kind is GaussianMixture else model.cluster_centers_, 0
    )
    assert_allclose(centres.ravel(), np.reshape(chunks, (4, -1)).mean(axis=1), atol=1e-9)


def test_automatic_families_see_what_a_sample_would_miss(rng, small_sample):
    x, labels = blobs(rng, 12_000, 2, 2)
    table = pd.DataFrame({"a": x[:, 0], "b": np.exp(x[:, 1]), "kind": np.array(["p", "q"])[labels]})
    table.loc[[1, 7001], "kind"], table.loc[9002, "a"] = "rare", np.nan
    chunks = [table[start : start + 5000] for start in range(0, len(table), 5000)]
    model, other = (MixtureModel("auto", "auto", random_state=0).fit(X) for X in (chunks, table))
    assert (model.n_components_, model.columns_[2].levels) == (2, ("p", "q", "rare"))
    assert min(c.bic for c in model.candidates_) == pytest.approx(other.bic(table), abs=0.5)
    assert model.summary(0).size == 12_000
    assert_allclose(
        np.concatenate(list(model.tail_probability(chunks))), model.tail_probability(table)
    )


def test_memory_does_not_grow_with_the_source(small_sample):
    def peak(count):
        def chunks():
            return (
                np.random.default_rng(i).normal(9 * (i % 2), 1, (20_000, 2)) for i in range(count)
            )

        tracemalloc.start()
        GaussianMixture(2, random_state=0).fit(chunks)
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    peak(2)
    assert peak(60) < 1.5 * peak(6)


def test_a_bad_row_is_reported_with_its_file_and_row(tmp_path):
    for name, last in ("a", 1.0), ("b", -2.0):
        pd.DataFrame({"dose": [1.5, 2, 3, last]}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(
        ValueError, match=r"b\.parquet: gamma needs .* row 3, column 'dose' of X is -2"
    ):
        MixtureModel(1, "gamma").fit(tmp_path)
    with pytest.raises(ValueError, match=r"row 5, column 0 of X is inf"):
        GaussianMixture().fit([np.ones((4, 1)), np.array([[1], [np.inf]])])


def test_what_cannot_be_read_alike_twice_is_an_error(rng):
    X = rng.normal(size=(100, 2))
    shared, passes = iter([X]), iter(range(10**6))
    sources = {
        "only once": iter([X]),
        "changed": lambda: [X + (next(passes) > 2) * np.eye(100, 2) * 1e-9],
        "changed|no rows": lambda: shared,
        "same order": lambda: [rng.permutation(X)],
        "columns": [X, X[:, :1]],
        r"\['b', 'a'\]": [pd.DataFrame(X, columns=list(names)) for names in ("ab", "ba")],
        "no rows": [X[:0]],
    }
    for message, source in sources.items():
        with pytest.raises(ValueError, match=message):
            GaussianMixture(2).fit(source)
    with pytest.raises(ValueError, match="sample_weight has length 101"):
        GaussianMixture(2).fit([X], sample_weight=np.ones(101))
    with pytest.raises(ValueError, match="changed"):
        MixtureModel(2, "auto").fit(lambda: [X + next(passes)])
    with pytest.raises(ValueError, match="own weights"):
        GaussianMixture(2).fit([(X, np.ones(100))], sample_weight=np.ones(100))
    with pytest.raises(ValueError, match="in memory"):
        MixtureModel(2, algorithm="kmle").fit([X])


def test_chunks_of_matrices(rng):
    family = df.families.Wishart(5)
    X = family.at(scale=np.eye(2)).sample(300, rng)
    for model in (
        df.MixtureModel(1, family).fit(np.split(X, 3)),
        df.MixtureModel(1, family).partial_fit(X[:100]).partial_fit(X[100:]),
    ):
        np.testing.assert_allclose(model.mixture_.mean(), X.mean(axis=0))
