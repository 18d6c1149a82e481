"""Each classifier against its published formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import dualflat as df
from dualflat.classify.examples import Examples
from dualflat.classify.local_densities import with_ridges
from dualflat.classify.neighbourhoods import Neighbourhood
from dualflat.classify.qda import Prior, _Shape
from dualflat.classify.spectrum import Classes
from dualflat.classify.weights import lime

P = np.array([(1, 0, 0), (0, 2, 0), (1, 1, 2), (3, 0, 1)], dtype=float)
R = np.array([(-1, -1, 0), (0, -1, -1), (-2, 0, -1), (-1, -2, -2)], dtype=float)
ORIGIN = np.zeros((1, 3))


def groups(rng, n=60, d=4):
    y = np.arange(n) % 3
    return rng.normal(size=(n, d)) * (1 + y[:, None] / 2) + np.eye(3, d)[y], y


def student(rows, B, q):
    n, d = rows.shape
    gaps, freedom = rows - rows.mean(axis=0), n + q + 1 - d
    return stats.multivariate_t(
        rows.mean(axis=0), (n + 1) * (gaps.T @ gaps + B) / (n * freedom), freedom
    )


def test_check_values_of_the_local_classifiers():
    own = Neighbourhood(P, np.arange(1, 5))
    expected = [-2.871599, -3.359356, -4.457419, -5.155103]
    assert_allclose(with_ridges([own], np.ones(1), 6, ORIGIN).ravel(), expected, atol=1e-6)
    assert_allclose(
        own.terms(ORIGIN, np.array([1.0, 3]))[0, 1, :, 3] * [1, 3], [1.0416667, 1.6353659]
    )
    for average, share in (("posteriors", 0.760927), ("likelihoods", 0.960587)):
        model = df.LocalBDA(prior="diagonal", scaling=None, average=average)
        model.fit(np.vstack([P, R]), [0] * 4 + [1] * 4)
        assert model.n_neighbors_.tolist() == [2, 4]
        assert model.predict_proba(ORIGIN)[0, 0] == pytest.approx(share, abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "B", "q", "x", "expected"),
    [
        ([[2], [3], [7], [8]], 2, 4, [6], [0.1628655, 0.1318504]),
        ([(0, 0), (1, 0), (0, 2), (2, 3)], np.eye(2), 5, [1, 1], [0.1764787, 0.0942200]),
    ],
)
def test_check_values_of_the_predictive(rows, B, q, x, expected):
    X, y = np.vstack([rows, np.add(rows, 9)]), [0] * 4 + [1] * 4
    for estimate, density in zip(("distribution", "parameter"), expected, strict=True):
        model = df.BayesianQDA(B, q=q, estimate=estimate, scaling=None).fit(X, y)
        assert np.exp(model.log_likelihoods([x])[0, 0]) == pytest.approx(density, abs=1e-7)
        assert df.bayes.gaussian_predictive(rows, B, q, estimate).pdf(x) == pytest.approx(
            density, abs=1e-7
        )


@given(st.integers(0, 10**6), st.sampled_from([2, 30, 120]))
def test_one_factor_serves_every_size(seed, d):
    rng, sizes, ridges = np.random.default_rng(seed), np.array([1, 3, 20, 64]), np.array([0.3, 5])
    rows, x = rng.normal(size=(50, d)), rng.normal(size=(1, d))
    found = with_ridges([Neighbourhood(rows, sizes)], ridges, d + 3, x)
    near = rows[((rows - x) ** 2).sum(axis=1).argsort()]
    expected = [student(near[:k], b * np.eye(d), d + 3).logpdf(x) for b in ridges for k in sizes]
    assert_allclose(found.ravel(), expected, 1e-8)


@pytest.mark.parametrize("d", [4, 30])
@pytest.mark.parametrize("prior", ["identity", "trace", "diagonal", "plain_diagonal"])
def test_the_listed_priors(prior, d, rng):
    X, y = groups(rng, d=d)
    z, q = (X - X.mean(axis=0)) / X.std(axis=0), d + 3
    V = z[y == 1].var(axis=0)
    B = {
        "identity": 0 * V + 1,
        "trace": 0 * V + V.mean(),
        "diagonal": 0.95 * q * V + 0.05,
        "plain_diagonal": q * V,
    }
    expected = student(z[y == 1], np.diag(B[prior]), q).logpdf(z) - np.log(X.std(axis=0)).sum()
    assert_allclose(df.BayesianQDA(prior).fit(X, y).log_likelihoods(X)[:, 1], expected)
    if prior != "plain_diagonal":  # a neighbourhood of everything is the global model
        local, whole = df.LocalBDA(99, prior=prior), df.BayesianQDA(prior, class_prior="uniform")
        assert_allclose(
            local.fit(X, y).predict_proba(X), whole.fit(X, y).predict_proba(X), atol=1e-7
        )


@pytest.mark.parametrize("d", [4, 30])
def test_leaving_one_out_needs_no_refit(d, rng):
    X, y = groups(rng, d=d)
    scores = _Shape("identity", Classes(Examples(X, y)), X, 0, None).scores(
        X, [Prior("identity", 2, 40)], "distribution", Examples(X, y)
    )
    assert scores[0, 0, 0] == pytest.approx(student(X[y == 0][1:], 2 * np.eye(d), 40).logpdf(X[0]))


@pytest.mark.parametrize("d", [4, 70])
def test_rda(d, rng):
    X, y = groups(rng, d=d)
    scatters, logs = [20 * np.cov(X[y == h].T, bias=True) for h in range(3)], []
    for h, scatter in enumerate(scatters):
        V = (0.7 * scatter + 0.3 * sum(scatters)) / (0.7 * 20 + 0.3 * 60)
        V = 0.8 * V + 0.2 * np.trace(V) / d * np.eye(d)
        logs.append(stats.multivariate_normal(X[y == h].mean(axis=0), V).logpdf(X))
    assert_allclose(
        df.RDA(0.3, 0.2, scaling=None).fit(X, y).predict_proba(X),
        special.softmax(logs, 0).T,
        atol=1e-7,
    )
    if d == 4:
        assert_array_equal(
            df.RDA(1, 0).fit(X, y).predict(X), LinearDiscriminantAnalysis().fit(X, y).predict(X)
        )


def test_local_means_and_hyperplanes(rng):
    (X, y), x = groups(rng), rng.normal(size=4)
    means, planes = [], []
    for rows in (X[y == h] for h in range(3)):
        near = rows[((rows - x) ** 2).sum(axis=1).argsort()[:5]]
        z, gaps = x - near.mean(axis=0), near - near.mean(axis=0)
        means.append(z @ z)
        planes.append(
            np.linalg.lstsq(np.vstack([gaps.T, 2 * np.eye(5)]), np.append(z, np.zeros(5)))[1][0]
        )
    for model, squares in ((df.LocalNearestMeans(5), means), (df.HKNN(5, penalty=4), planes)):
        found = model.set_params(scaling=None).fit(X, y).predict_proba([x])[0]
        assert_allclose(found, np.reciprocal(squares) / np.reciprocal(squares).sum())


def test_minimum_risk(rng):
    X, y = groups(rng)
    plain = df.MinimumRiskKNN(5, alpha=0, scaling=None).fit(X, y).predict_proba(X + 0.3)
    assert_allclose(plain, KNeighborsClassifier(5).fit(X, y).predict_proba(X + 0.3), atol=1e-12)
    # Tricube weights of 0.4, 0.4 and 0.2.
    far = (1 - 0.5 ** (1 / 3)) ** (1 / 3)
    model = df.MinimumRiskKNN(3, weights="tricube", scaling=None).fit(
        [[0], [0], [far], [1]], [0, 0, 1, 1]
    )
    assert_allclose(model.predict_proba([[0]]), [[0.68, 0.32]])
    by_kl = df.MinimumRiskKNN(1, divergence="kl").fit([[0.01, 0.99], [0.25, 0.75]], ["a", "b"])
    assert by_kl.predict([[0.1, 0.9]]) == "b"


@given(st.integers(0, 10**6))
def test_lime_weights_minimise_their_objective(seed):
    gaps, entropy = (
        np.random.default_rng(seed).normal(size=(1, 6, 1 + seed % 8)),
        10.0 ** (seed % 3 - 2),
    )

    def objective(w):
        return ((w @ gaps[0]) ** 2).sum() + entropy * special.xlogy(w, w).sum()

    best = optimize.minimize(lambda v: objective(special.softmax(v)), np.zeros(6)).fun
    assert objective(lime(gaps, entropy)[0]) <= best + 1e-9


def test_svm_knn_agrees_with_libsvm(rng):
    (X, y), queries = groups(rng, 200), groups(rng, 150)[0]
    expected = []
    for x in queries:
        near = ((X - x) ** 2).sum(axis=1).argsort()[:20]
        expected.append(SVC(kernel="linear", tol=1e-6).fit(X[near], y[near]).predict([x])[0])
    assert (df.SVMKNN(20, scaling=None).fit(X, y).predict(queries) == expected).mean() > 0.98


def test_dann_sees_through_noise(rng):
    X = rng.normal(size=(1500, 10))
    y = X[:, 0] > 0
    scores = [
        model.fit(X[:500], y[:500]).score(X[500:], y[500:])
        for model in (df.DANN(5), df.MinimumRiskKNN(5))
    ]
    assert scores[0] > scores[1] + 0.05


def test_cross_validation_picks_a_size_that_suits_the_noise(rng):
    X = rng.random((800, 2))
    noisy, fine = (X[:, 0] > 0.5) ^ (rng.random(800) < 0.25), np.floor(8 * X).sum(axis=1) % 2
    assert (
        df.MinimumRiskKNN("cv").fit(X, fine).n_neighbors_
        < df.MinimumRiskKNN("cv").fit(X, noisy).n_neighbors_
    )


def test_mixtures_of_any_family(rng):
    X = rng.normal(size=(400, 2)) + 6 * (corners := rng.integers(2, size=(400, 2)))
    y = corners.sum(axis=1) % 2
    for predictive in (True, False):
        model = df.MixtureClassifier(predictive=predictive).fit(X, y)
        assert list(map(len, model.mixtures_)) == [2, 2]
        assert model.score(X, y) > 0.98
    counts = rng.poisson(1 + 9 * corners)
    assert (
        df.MixtureClassifier(family="poisson").fit(sparse.csr_array(counts), y).score(counts, y)
        > 0.9
    )
    with pytest.raises(ValueError, match="row 1, column 0"):
        df.MixtureClassifier(1, "poisson").fit(counts, y).predict([[1, 1], [-1, 1]])
    one = df.MixtureClassifier(1).fit(X, y).predict_proba(X)
    assert_allclose(one, df.BayesianQDA("diagonal").fit(X, y).predict_proba(X))


@pytest.mark.long_unless("optdigits")
@pytest.mark.parametrize(
    ("name", "most"), [("optdigits", 1.2), ("letter", 2.4), ("pendigits", 2.17), ("isolet", 3.7)]
)
def test_published_splits(data, name, most):
    table = pd.read_csv(data / "uci" / f"{name}.csv.gz")
    train, test = (table[table.split == part].drop(columns="split") for part in ("train", "test"))
    model = df.LocalBDA(metric="fixed").fit(train.drop(columns="label"), train.label)
    assert 100 * (1 - model.score(test.drop(columns="label"), test.label)) <= most


def test_a_row_is_left_out_with_all_its_weight(rng):
    X, y = groups(rng, d=4)
    examples = Examples(X, y, weights := rng.integers(2, 5, len(y)) * 1.0)
    shape = _Shape("identity", Classes(examples), X, 0, None)
    scores = shape.scores(X, [Prior("identity", 2, 9)], "distribution", examples)
    rest = X[y == 0][1:].repeat(weights[y == 0][1:].astype(int), axis=0)
    assert scores[0, 0, 0] == pytest.approx(student(rest, 2 * np.eye(4), 9).logpdf(X[0]))


def test_the_pooled_diagonal_prior_averages_local_variances_over_the_classes(rng):
    (X, y), x, q = groups(rng, d=4), rng.normal(size=(1, 4)), 9
    parts = [X[y == code] for code in np.unique(y)]
    near = [part[((part - x) ** 2).sum(axis=1).argsort()[:5]] for part in parts]
    b = np.diag(0.95 * q * np.mean(np.var(near, axis=1), axis=0) + 0.05)
    densities = np.array([student(rows, b, q).pdf(x) for rows in near])
    model = df.LocalBDA(5, prior="pooled_diagonal", q=q, scaling=None).fit(X, y)
    assert_allclose(model.predict_proba(x)[0], densities / densities.sum(), 1e-8)
