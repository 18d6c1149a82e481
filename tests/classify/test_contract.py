"""What every classifier promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import dualflat as df

LAZY = [
    df.LocalBDA(),
    df.LocalNearestMeans(),
    df.HKNN(),
    df.DANN(),
    df.SVMKNN(),
    df.MinimumRiskKNN(),
]
DEFAULTS = [*LAZY, df.BayesianQDA(), df.RDA(), df.MixtureClassifier()]
LAZY_VARIANTS = [
    *(df.LocalBDA(prior=prior) for prior in ("identity", "trace", "diagonal", 4.0)),
    df.LocalBDA(prior="pooled_diagonal"),
    df.LocalBDA(metric="fixed"),
    df.LocalBDA("cv"),
    df.LocalBDA(5, average="posteriors"),
    df.HKNN("cv"),
    df.LocalNearestMeans(average="likelihoods"),
    df.MinimumRiskKNN(weights="tricube", average="weighted"),
    df.MinimumRiskKNN([3, 9], weights="lime"),
]
PRIORS = "identity", "trace", "diagonal", "plain_diagonal", "pooled", "bda7", "quadratic_bayes", 2.0
ALL = [
    *DEFAULTS,
    *LAZY_VARIANTS,
    *(df.BayesianQDA(prior) for prior in PRIORS),
    df.BayesianQDA(estimate="parameter"),
    df.RDA(0, 0),
    df.MixtureClassifier(2),
]


def every(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def groups(rng, n=90, d=3):
    y = np.arange(n) % 3
    return rng.normal(size=(n, d)) + 2.5 * np.eye(3, d)[y], y


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    DEFAULTS,
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "neighbourhoods and folds count rows"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every(ALL)
def test_it_learns_and_pickles(model, rng):
    (X, y), (queries, truth) = groups(rng), groups(rng, 300)
    fitted = clone(model).fit(X, np.array(["b", "a", "c"])[y])
    assert (fitted.predict(queries) == np.array(["b", "a", "c"])[truth]).mean() > 0.8
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(queries), fitted.predict_proba(queries)
    )


@every(ALL)
def test_units_never_change_a_label(model, rng):
    (X, y), queries = groups(rng), np.round(groups(rng, 200)[0])
    X, units = np.round(X), np.array([1e-3, 7.3, 1e6])  # a grid, so that distances tie
    labels = [
        clone(model).fit(X * u + s, y).predict(queries * u + s)
        for u, s in ((1, 0), (units, 0.1 * units))
    ]
    assert_array_equal(*labels)


def awkward(name, rng):
    X, y = groups(rng, 40, 2)
    y = y % 2
    if name == "a line and a cloud":
        X[y == 0, 1] = X[y == 0, 0]
    elif name == "constant in one class":
        X[:, 1] = np.where(y == 0, 1, rng.integers(2, size=40))
    elif name == "a class of one row":
        y[0] = 2
    elif name == "wide":
        X = np.hstack([X, X, np.ones((40, 1)), rng.normal(size=(40, 150))])
    elif name == "nothing varies":
        X[:] = 3
    elif name == "copies":
        X = np.column_stack([y, y]).astype(float)
    else:
        X, y = X[:2], y[:2]
    return X, y


@pytest.mark.sampled
@every(ALL)
@pytest.mark.parametrize(
    "name",
    [
        "a line and a cloud",
        "constant in one class",
        "a class of one row",
        "wide",
        "nothing varies",
        "copies",
        "two rows",
    ],
)
def test_it_never_fails_to_fit(model, name, rng):
    X, y = awkward(name, rng)
    queries = np.vstack([X, X[:2] + 1e9, X[:2] - 1e99])
    fitted = clone(model).fit(X, y)
    probabilities = fitted.predict_proba(queries)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    if name == "a line and a cloud":
        assert_array_equal(clone(model).fit(X / 1000, y).predict(X / 1000), fitted.predict(X))


@every(DEFAULTS)
def test_costs_and_class_priors(model, rng):
    (X, y), queries = groups(rng), groups(rng, 200)[0]
    cost = np.array([[0, 1, 9], [1, 0, 9], [1, 1, 0]])
    costly = clone(model).set_params(cost=cost).fit(X, y)
    assert_array_equal(
        costly.predict(queries), (costly.predict_proba(queries) @ cost.T).argmin(axis=1)
    )
    shares = [
        clone(model).set_params(class_prior=prior).fit(X, y).predict_proba(queries).mean(axis=0)[0]
        for prior in ([0.01, 1, 1], "uniform", {2: 1, 1: 1, 0: 100})
    ]
    assert shares[0] < shares[1] < shares[2]


@every(LAZY + LAZY_VARIANTS)
def test_partial_fit_equals_fit(model, rng):
    X, y = groups(rng)
    order = np.argsort(-y, kind="stable")  # classes arrive one at a time
    X, y, stream = X[order], np.array(["one", "three", "two"])[y[order]], clone(model)
    for part in np.array_split(np.arange(90), 7):
        stream.partial_fit(X[part], y[part])
        if len(stream.classes_) > 1:
            stream.predict(X[:2])
    assert_array_equal(stream.predict_proba(X + 0.1), clone(model).fit(X, y).predict_proba(X + 0.1))


def test_a_class_that_is_yet_to_come_and_a_bad_chunk(rng):
    X, y = groups(rng)
    model = df.HKNN().partial_fit(X, y, classes=[0, 1, 2, -1])
    before = model.predict_proba(X)
    assert not before[:, 0].any()
    for chunk in ((X[:, :2], y), (X, y.astype(str)), (X * np.inf, y)):
        with pytest.raises(ValueError, match=r"features|one type|inf"):
            model.partial_fit(*chunk)
    X[:] = 0
    assert_array_equal(model.partial_fit(X[:1], y[:1]).class_count_, [0, 31, 30, 30])


@pytest.mark.parametrize(
    "labels", [[True, False], [2.0, -1.0], pd.Categorical(["x", "y"]), [b"u", b"v"]]
)
def test_any_labels(labels, rng):
    X, y = groups(rng)
    given = pd.Series(labels).iloc[y % 2]
    assert set(df.BayesianQDA().fit(X, given).predict(X).tolist()) == set(labels)


@every(DEFAULTS)
@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"cost": np.ones((3, 3))}, [0, 1, 0, 1], r"cost has shape \(3, 3\)"),
        ({"cost": [[0, np.nan], [1, 0]]}, [0, 1, 0, 1], "cost .* NaN"),
        ({"class_prior": [1, -1]}, [0, 1, 0, 1], "class_prior"),
        ({}, ["a"] * 4, "one class, 'a'"),
        ({}, [0, 1, np.nan, 1], "no label in row 2"),
        ({}, np.array(["a", None, "b", "a"]), "no label in row 1"),
        ({}, [0, 1, 0], "4 rows and y has 3"),
    ],
)
def test_bad_input(model, options, y, message):
    with pytest.raises(ValueError, match=message):
        clone(model).set_params(**options).fit(np.eye(4), y)
