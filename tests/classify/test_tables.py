"""Text, missing values and weights, and the metric that is learnt for such tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import dualflat as df
from dualflat.classify.additive import Additive
from dualflat.classify.examples import Examples

KINDS = [
    df.LocalBDA(),
    df.LocalBDA(metric="fixed"),
    df.LocalNearestMeans(),
    df.HKNN(),
    df.DANN(),
    df.SVMKNN([4, 8]),
    df.MinimumRiskKNN(),
    df.BayesianQDA(),
    df.RDA(),
    df.MixtureClassifier(1),
    df.MixtureClassifier(1, "auto"),
]
every = pytest.mark.parametrize("model", KINDS, ids=repr)


def customers(rng, n):
    """The class is in the plan, and where that is missing, in the spending."""
    y = np.arange(n) % 2
    plan = np.where(y, "gold", rng.choice(["basic", "trial"], n)).astype(object)
    spending, gap = 5 * y + rng.normal(size=n), rng.integers(4, size=n)
    plan[gap == 0], spending[gap == 1] = None, np.nan
    return pd.DataFrame({"plan": plan, "spending": spending, "age": rng.normal(40, 9, n)}), y


@every
def test_text_and_missing_values_are_learnt_from_and_saved(model, rng, tmp_path):
    (X, y), (queries, truth) = customers(rng, 160), customers(rng, 200)
    fitted = clone(model).fit(X, y)
    assert fitted.score(queries, truth) > 0.95
    df.save(fitted, tmp_path / "model")
    assert_allclose(
        df.load(tmp_path / "model").predict_proba(queries), fitted.predict_proba(queries)
    )
    with pytest.warns(df.DataWarning, match="platinum"):
        new = fitted.predict(pd.DataFrame({"plan": "platinum", "spending": [0, 5], "age": 40}))
    assert new.tolist() == [0, 1]


@every
def test_a_value_that_was_never_missing_is_told_from_the_rest_of_its_row(model, rng):
    y = np.arange(300) % 2
    X = (6 * y + rng.normal(size=300))[:, None] + 0.1 * rng.normal(size=(300, 3))
    queries = X[150:].copy()
    queries[:, :2] = np.nan
    assert clone(model).fit(X[:150], y[:150]).score(queries, y[150:]) > 0.95


@every
def test_weights_move_the_boundary_where_they_apply(model, rng):
    """The labels are random, but for rows of little weight they would be the sign of x."""
    X, y = rng.normal(size=(400, 1)), np.arange(400) % 2
    weights = np.where(y == (X[:, 0] > 0), 1, 0.01)
    queries = rng.uniform(0.7, 1.5, (60, 1)) * np.resize([-1, 1], (60, 1))
    assert clone(model).fit(X, y, weights).score(queries, np.arange(60) % 2) > 0.9


@every
def test_rows_and_classes_of_no_weight_play_no_part(model, rng):
    y = np.arange(60) % 3
    X, weights = rng.normal(size=(60, 2)) + y[:, None], (y != 1) * (np.arange(60) > 8)
    found = clone(model).fit(X, y, weights).predict_proba(X)
    expected = clone(model).fit(X[weights], y[weights]).predict_proba(X)
    assert_allclose(found, np.insert(expected, 1, 0, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "model", [df.BayesianQDA("diagonal"), df.RDA(0.3, 0.2), df.MixtureClassifier(1)], ids=repr
)
def test_whole_weights_are_repeated_rows(model, rng):
    y, counts = np.arange(40) % 2, rng.integers(1, 5, 40)
    X = rng.normal(size=(40, 3)) + y[:, None]
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(clone(model).fit(X, y, counts).predict_proba(X), repeated.predict_proba(X))


def test_votes_are_weighted(rng):
    X, y, weights = rng.normal(size=(50, 2)), np.arange(50) % 2, rng.random(50)
    near = NearestNeighbors(n_neighbors=5).fit(X).kneighbors(X + 0.1)[1]
    model = df.MinimumRiskKNN(5, alpha=0, scaling=None).fit(X, y, weights)
    expected = np.average(y[near], 1, weights[near])
    assert_allclose(model.predict_proba(X + 0.1)[:, 1], expected, atol=1e-12)


def test_later_chunks_bring_categories_and_weights(rng):
    X, y = customers(rng, 120)
    order, weights = np.argsort(y, kind="stable"), rng.random(120)
    stream = df.HKNN()
    for part in np.array_split(order, 4):
        stream.partial_fit(X.iloc[part], y[part], sample_weight=weights[part])
    whole = df.HKNN().fit(X.iloc[order], y[order], weights[order])
    assert_allclose(stream.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def test_what_is_not_built_is_refused_by_name(rng):
    X, y = customers(rng, 40)
    for model, message in (
        (df.MixtureClassifier(1, "gamma"), "'plan' is text"),
        (df.BayesianQDA(np.eye(3)), "none missing"),
        (df.MinimumRiskKNN(divergence="kl"), "NaN"),
        (df.LocalBDA(metric="learnt", prior="trace"), "default prior"),
        (df.LocalBDA(q=9), "one prior"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


@pytest.mark.parametrize("form", ["tied", "diag", "spherical", "VEV", "pooled", "low_rank"])
def test_a_mixture_classifier_takes_every_covariance_form(form, rng):
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 3)) + 3 * y[:, None]
    by_family = df.MixtureClassifier(2, df.families.Gaussian(covariance=form)).fit(X, y)
    assert by_family.score(X, y) > 0.95
    if form != "low_rank":
        chosen = df.MixtureClassifier(1, covariance_forms=[form]).fit(X, y)
        assert chosen.mixtures_[0].family.covariance == form


def test_two_columns_that_matter_only_together_are_found_among_many(rng):
    X = rng.normal(size=(1600, 12))
    chances = special.expit(3 * np.sign(X[:, 3] * X[:, 7]))
    y = rng.random(1600) < chances
    model = df.LocalBDA().fit(X[:600], y[:600])
    assert set(model.feature_importances_.argsort()[-2:]) == {3, 7}
    assert np.abs(model.predict_proba(X[600:])[:, 1] - chances[600:]).mean() < 0.09


@pytest.mark.parametrize("is_counted", [False, True])
def test_cells_of_categories_get_their_own_chances(is_counted, rng):
    cells, chances = rng.integers(4, size=(1200, 3)), rng.beta(0.7, 0.7, (4, 4, 4))
    X = pd.DataFrame(np.array(list("abcd"))[cells], columns=list("uvw"))
    truth = chances[tuple(cells.T)]
    table = X.assign(y=rng.random(1200) < truth, count=1)
    table = table.groupby([*"uvwy"], as_index=False).sum() if is_counted else table
    model = df.LocalBDA().fit(table[X.columns], table.y, table["count"] if is_counted else None)
    assert np.abs(model.predict_proba(X[:200])[:, 1] - truth[:200]).mean() < 0.12


@pytest.mark.parametrize("model", [df.MinimumRiskKNN(), df.DANN()], ids=repr)
def test_equal_rows_vote_in_proportion_however_the_table_is_sorted(model):
    counts = [20, 180, 300, 100]
    X, y = np.repeat([[0.0], [0], [1], [1]], counts, axis=0), np.repeat([0, 1, 0, 1], counts)
    for order in slice(None), slice(None, None, -1):
        found = model.set_params(n_neighbors=20).fit(X[order], y[order]).predict_proba([[0], [1]])
        assert_allclose(found[:, 1], [0.9, 0.25], atol=0.06)


def test_a_typo_is_not_imputed_into_its_column(rng):
    X = rng.normal(size=(600, 3))
    y = X[:, 0] > 0
    X[1:90, 0], X[0, 0] = np.nan, 1e6
    assert df.HKNN().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_a_file_has_the_settings_of_the_fit(rng, tmp_path):
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    df.save(model := df.HKNN().fit(X, y).set_params(penalty=9.0), tmp_path / "model")
    assert_array_equal(df.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_labels_that_are_noise_get_their_frequency(rng):
    X, y = rng.normal(size=(700, 8)), rng.random(700) < 0.2
    found = df.LocalBDA().fit(X[:400], y[:400]).predict_proba(X[400:])[:, 1]
    assert np.abs(found - 0.2).mean() < 0.04


def test_the_additive_model_is_logistic_regression_where_the_prior_is_outweighed(rng):
    X = rng.integers(2, size=(5000, 3)) * 1.0
    y = (X @ [[2, 0, -1], [0, 1.5, 0], [-1, 0, 1]] + rng.gumbel(size=(5000, 3))).argmax(axis=1)
    found = special.softmax(Additive(Examples(X, y), np.arange(3))(X), axis=1)
    assert_allclose(found, LogisticRegression(C=1e6).fit(X, y).predict_proba(X), atol=0.005)


def test_the_additive_model_stays_finite_on_many_classes_that_lie_apart(rng):
    y = np.arange(600) % 20
    X = rng.normal(size=(20, 30))[y] * 2 + rng.normal(size=(600, 30))
    scores = Additive(Examples(X[:400], y[:400]), np.arange(30))(X[400:])
    assert (scores.argmax(axis=1) == y[400:]).mean() > 0.95
    assert np.abs(scores).max() < 100


def test_the_order_of_columns_in_the_importances_is_the_tables(rng):
    X, y = customers(rng, 80)
    X.insert(0, "name", [f"customer {i}" for i in range(80)])
    found = df.LocalBDA().fit(X, y).feature_importances_
    assert_array_equal(found > 0.1, [False, True, True, False])
    assert found[0] == 0


@pytest.mark.long
def test_churn_is_predicted_far_better_than_by_the_majority(data):
    table = pd.read_csv(data / "mixed/mlc_churn.csv.gz")
    X, y = table.drop(columns="label"), table.label
    assert df.LocalBDA().fit(X[:1500], y[:1500]).score(X[3000:], y[3000:]) > 0.935
